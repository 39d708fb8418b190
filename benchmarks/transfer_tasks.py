"""What the transfer benchmarks share."""

import numpy as np
import polars as pl
from common import nsl_kdd
from sklearn.svm import SVC

from tocsin.learn import TableClassifier

SEEDS = range(10)


def binary(families):
    return np.where(families == "normal", "normal", "attack")


def split_test_file(seed, labelled=200):
    """Positions in KDDTest+ of the labelled target, and of the rest."""
    order = np.random.default_rng(seed).permutation(len(nsl_kdd("test")[0]))
    return order[:labelled], order[labelled:]


def pooled_svm(X, y, target, labels):
    """The paper's SVMt: a default SVM, fitted on the source and the labelled target together."""
    both = pl.concat([X, target], how="vertical_relaxed")
    return TableClassifier(SVC()).fit(both, np.concatenate([y, labels]))
