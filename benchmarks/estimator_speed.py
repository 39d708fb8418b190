"""CPU milliseconds to fit and predict: each method's slowest container, beside scikit-learn.

python benchmarks/estimator_speed.py [METHOD...]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from common import nsl_kdd, print_header, print_row
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from tocsin.evaluation import datasets
from tocsin.learn import METHODS, make_method

SMALL, LARGE = 1000, 20_000  # rows
TARGET_LABELS = 200
ENOUGH = 0.25  # seconds; quicker work is repeated, up to five times


class Several(BaseEstimator):
    """Fits (estimator, most rows) pairs. Those in `first` only prepare; `voters` also predict."""

    def __init__(self, first, voters):
        self.first = first
        self.voters = voters

    def fit(self, X, y):
        fitted = [clone(it).fit(X[:rows], y[:rows]) for it, rows in self.first + self.voters]
        self.voters_ = fitted[len(self.first) :]
        return self

    def predict(self, X):
        return [voter.predict(X) for voter in self.voters_]


def scaled(*steps):
    """A pipeline that starts with the preparation that Tocsin's methods do for themselves."""
    return make_pipeline(SimpleImputer(), FunctionTransformer(np.arcsinh), StandardScaler(), *steps)


def with_text(model):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), model)


def together(*voters):
    return Several([], [(voter, None) for voter in voters])


FOREST = RandomForestClassifier(random_state=0)
TREE = DecisionTreeClassifier(criterion="entropy", random_state=0)
BAYES = make_pipeline(SimpleImputer(), KBinsDiscretizer(10, encode="ordinal"), CategoricalNB())
KNN = scaled(KNeighborsClassifier())
SVM = SVC(C=10)
LATENT_SVM = make_pipeline(PCA(20), LinearSVC())
# As many settings and folds as BatSVM tries.
SEARCH = RandomizedSearchCV(
    SVC(),
    {"C": loguniform(0.5, 512), "gamma": loguniform(1e-3, 0.1)},
    n_iter=36,
    cv=KFold(3),
    refit=False,
    random_state=0,
)
CONTRAST = ExtraTreesClassifier(150, min_samples_leaf=10, max_features=0.3, random_state=0)

# Each counterpart, and the methods that it stands beside.
COUNTERPARTS = {
    "Random forest": (FOREST, "adaptive forest cirafid rafid"),
    "Tree": (TREE, "acdt id3 c45"),
    "Binned NB": (BAYES, "nb idnbc"),
    "Tree, binned NB": (together(TREE, BAYES), "nbdtaid nbtree"),
    "30 boosted NB": (scaled(AdaBoostClassifier(GaussianNB(), n_estimators=30)), "boosted-nb"),
    "Tree, binned NB, kNN": (together(TREE, BAYES, KNN), "bagging"),
    "kNN": (KNN, "knn"),
    "SVC": (scaled(SVM), "svm"),
    "MLP": (scaled(MLPClassifier(learning_rate_init=0.003, tol=1e-3, n_iter_no_change=5)), "mlp"),
    "PCA, LDA, NB": (
        scaled(PCA(0.95), LinearDiscriminantAnalysis(), GaussianNB()),
        "pca-lda-bayes",
    ),
    "Search, SVC": (scaled(Several([(SEARCH, 600)], [(SVM, 10_000)])), "bat-svm"),
    "Search, 5 SVCs": (
        scaled(Several([(SEARCH, TARGET_LABELS)], [(SVM, 5000 + TARGET_LABELS)] * 5)),
        "tradaboost actradaboost",
    ),
    "PCA, linear SVM": (scaled(LATENT_SVM), "hetl hemap"),
    "150 trees, PCA, linear SVM": (
        scaled(Several([(CONTRAST, None)], [(LATENT_SVM, None)])),
        "cehtl",
    ),
    "Kernel map, PCA, linear SVM": (scaled(Nystroem(n_components=1000), LATENT_SVM), "tca"),
    "Linear SVM": (scaled(LinearSVC()), "coral"),
}
TEXT_COUNTERPARTS = {
    "Encoder, random forest": (with_text(FOREST), "adaptive"),
    "Encoder, tree": (with_text(TREE), "c45"),
}


def to_pandas(X):
    return pd.DataFrame({column.name: column.to_numpy() for column in X})


class Task(NamedTuple):
    load: Callable[[], Any]
    counterparts: dict[str, tuple[Any, str]]
    their_container: Callable[[pl.DataFrame], Any]
    suffix: str


CONTAINERS = (pl.DataFrame.to_numpy, to_pandas, pl.DataFrame.rechunk)
TASKS = (
    Task(lambda: datasets.load("cicids2017-improved"), COUNTERPARTS, pl.DataFrame.to_numpy, ""),
    Task(lambda: nsl_kdd("train"), TEXT_COUNTERPARTS, to_pandas, ", text"),
)


@cache
def shuffled(load):
    X, y = load()
    order = np.random.default_rng(0).permutation(len(y))[: 2 * LARGE]
    return X[order], np.asarray(y)[order]


def milliseconds(work, *arguments, **options):
    times = []
    while sum(times) < ENOUGH and len(times) < 5:
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def measure(model, task, container, method=None, sizes=(SMALL, LARGE)):
    """The time to fit at each size, and then to predict one row and as many as were fitted."""
    (X, y), fits, predictions = shuffled(task.load), [], []
    for size in sizes:
        new, target = container(X[-size:]), {}
        if method and method.needs_target_labels:
            target = {"X_target": new[:TARGET_LABELS], "y_target": y[-size:][:TARGET_LABELS]}
        elif method and method.takes_target:
            target = {"X_target": new}
        fits.append(milliseconds(model.fit, container(X[:size]), y[:size], **target))
        predictions.append(milliseconds(model.predict, new))
    return [*fits, milliseconds(model.predict, new[:1]), *predictions]


def in_slowest_container(name, task):
    model, method = make_method(name, random_state=0), METHODS[name]
    measure(model, task, CONTAINERS[0], method, [TARGET_LABELS])  # loads the compiled kernels
    return np.max([measure(model, task, container, method) for container in CONTAINERS], axis=0)


def cell(ours, theirs):
    ours, theirs = (f"{value:,.{int(value < 9.95)}f}" for value in (ours, theirs))
    return f"{ours} ({theirs})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    chosen = parser.parse_args().methods
    if strangers := set(chosen) - set(METHODS):
        parser.error(f"{min(strangers)}: choose from {', '.join(METHODS)}")
    warnings.simplefilter("ignore")
    fits = [f"Fit {size:,}" for size in (SMALL, LARGE)]
    print_header("Method", "Counterpart", *fits, *(f"Predict {n:,}" for n in (1, SMALL, LARGE)))
    for task in TASKS:
        for title, (counterpart, methods) in task.counterparts.items():
            if names := [name for name in methods.split() if name in chosen]:
                theirs = measure(clone(counterpart), task, task.their_container)
                for name in names:
                    ours = in_slowest_container(name, task)
                    print_row(f"`{name}`{task.suffix}", title, *map(cell, ours, theirs))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
