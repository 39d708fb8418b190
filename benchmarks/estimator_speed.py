"""CPU time to fit and predict, for every method and container, beside scikit-learn's nearest.

python benchmarks/estimator_speed.py [METHOD...]
"""

import argparse
import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from tocsin.evaluation import datasets
from tocsin.learn import METHODS, make_method
from tocsin.text import markdown_table

SIZES = ((1000, 1000), (30_000, 10_000))  # rows fitted, rows predicted
TARGET_LABELS = 200
ENOUGH = 0.1  # seconds; quicker work is repeated, up to five times

CONTAINERS = (
    pl.DataFrame.to_numpy,
    lambda X: pd.DataFrame(X.to_numpy(), columns=X.columns),
    pl.DataFrame.rechunk,
)


def scaled(*steps):
    """A pipeline that starts with the preparation that Tocsin's methods do for themselves."""
    return make_pipeline(SimpleImputer(), FunctionTransformer(np.arcsinh), StandardScaler(), *steps)


TREE = DecisionTreeClassifier(criterion="entropy", random_state=0)
# Each counterpart, and the methods that it stands beside.
PEERS = {
    "Random forest": (RandomForestClassifier(random_state=0), "adaptive forest cirafid rafid"),
    "Decision tree": (TREE, "nbdtaid acdt nbtree id3 c45"),
    "Categorical NB": (scaled(KBinsDiscretizer(10, encode="ordinal"), CategoricalNB()), "nb idnbc"),
    "10 boosted NB": (scaled(AdaBoostClassifier(GaussianNB(), n_estimators=10)), "boosted-nb"),
    "Vote of tree, NB, kNN": (
        scaled(VotingClassifier([("t", TREE), ("b", GaussianNB()), ("k", KNeighborsClassifier())])),
        "bagging",
    ),
    "kNN": (scaled(KNeighborsClassifier()), "knn"),
    "SVC": (scaled(SVC(C=10)), "svm bat-svm tradaboost actradaboost"),
    "MLP": (scaled(MLPClassifier(learning_rate_init=0.003, tol=1e-3, n_iter_no_change=5)), "mlp"),
    "PCA, LDA, NB": (
        scaled(PCA(0.95), LinearDiscriminantAnalysis(), GaussianNB()),
        "pca-lda-bayes",
    ),
    "PCA, linear SVM": (scaled(PCA(10), LinearSVC()), "hetl cehtl hemap"),
    "Kernel map, linear SVM": (scaled(Nystroem(n_components=500), PCA(30), LinearSVC()), "tca"),
    "Linear SVM": (scaled(LinearSVC()), "coral"),
}
PEER_OF = {method: peer for peer, (_, methods) in PEERS.items() for method in methods.split()}


@cache
def shuffled():
    X, y = datasets.load("cicids2017-improved")
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y.to_numpy()[order]


def milliseconds(work, *arguments, **options):
    times = []
    while sum(times) < ENOUGH and len(times) < 5:
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def measure(name, container, sizes=SIZES):
    """The times to fit and to predict at each size, and first to predict one row."""
    (X, y), times = shuffled(), []
    for fitted, predicted in sizes:
        model = clone(PEERS[name][0]) if name in PEERS else make_method(name, random_state=0)
        new, target = container(X[-predicted:]), {}
        if name in METHODS and METHODS[name].needs_target_labels:
            target = {"X_target": new[:TARGET_LABELS], "y_target": y[-predicted:][:TARGET_LABELS]}
        elif name in METHODS and METHODS[name].takes_target:
            target = {"X_target": new}
        fit = milliseconds(model.fit, container(X[:fitted]), y[:fitted], **target)
        if not times:
            times.append(milliseconds(model.predict, new[:1]))
        times += [fit, milliseconds(model.predict, new)]
    return times


def in_containers(name):
    warnings.simplefilter("ignore")
    measure(name, CONTAINERS[0], [(200, 200)])  # loads the compiled kernels
    return np.transpose([measure(name, it) for it in CONTAINERS[: 1 if name in PEERS else None]])


def cell(ours, theirs):
    def text(value):
        return f"{value:,.{int(value < 9.95)}f}"

    return f"{' / '.join(map(text, ours))} ({text(theirs[0])})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    methods = parser.parse_args().methods
    names = [*dict.fromkeys(PEER_OF[name] for name in methods), *methods]
    with threadpool_limits(1):
        found = [in_containers(name) for name in names]
    times = dict(zip(names, found, strict=True))
    header = ["Method", "Counterpart", "Predict 1"]
    for fitted, predicted in SIZES:
        header += [f"Fit {fitted:,}", f"Predict {predicted:,}"]
    rows = [
        [f"`{name}`", PEER_OF[name], *map(cell, times[name], times[PEER_OF[name]])]
        for name in methods
    ]
    print("CPU milliseconds on NumPy / pandas / Polars input (scikit-learn on NumPy).\n")
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
