"""The NSL-KDD tasks and the table printing that the transfer benchmarks share."""

import os
from functools import cache
from pathlib import Path

import numpy as np

import tocsin
from tocsin.evaluation.kdd import to_families

SEEDS = range(10)


@cache
def nsl_kdd(name):
    """KDDTrain+ or KDDTest+, and each row's family."""
    X, labels = tocsin.read_table(Path(os.environ["TOCSIN_DATA"], f"tables/nsl-kdd/{name}.txt.gz"))
    return X, to_families(labels)


def binary(families):
    return np.where(families == "normal", "normal", "attack")


def split_test_file(seed, labelled=200):
    """Positions in KDDTest+ of the labelled target, and of the rest."""
    order = np.random.default_rng(seed).permutation(len(nsl_kdd("KDDTest+")[0]))
    return order[:labelled], order[labelled:]


def percent(values):
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values):.1f}"


def print_header(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
