"""Accuracy of the papers' classifiers, and the cost of each printed step that is not a default.

python benchmarks/classifiers_accuracy.py [methods] [printed] [shen] [immune]
"""

import numpy as np
import polars as pl
from common import DATA, print_header, print_row, run_parts
from sklearn.metrics import recall_score
from sklearn.model_selection import train_test_split

from tocsin import read_table
from tocsin.evaluation import datasets
from tocsin.evaluation.kdd import CIRAFID_FAMILIES, to_families
from tocsin.learn import ImmuneSampler, TableClassifier, make_method

METHODS = (
    "nb", "id3", "c45", "acdt", "nbdtaid", "nbtree", "idnbc", "boosted-nb", "bagging",
    "pca-lda-bayes", "cirafid", "rafid", "knn", "svm", "mlp", "forest",
)  # fmt: skip
AS_PRINTED = [
    ("nbdtaid", {"relabel": True}),
    ("nbdtaid", {"cuts": "boundary"}),
    ("nbtree", {"relabel": True}),
    ("nbtree", {"look_ahead": False}),
    ("boosted-nb", {"vote": "equal"}),
    ("bagging", {"n_rounds": 1, "weigh_on": "training"}),
    ("cirafid", {"reduce": True}),
    ("cirafid", {"coding": "minmax"}),
    ("cirafid", {"max_samples": 0.2}),
    ("cirafid", dict(reduce=True, coding="minmax", max_samples=0.2, n_bits=92, radius=40)),  # noqa: C408
]
SHEN = [
    {},
    {"bayes": "bernoulli"},
    {"bayes": "discrete"},
    {"weighted": False},
    {"leading_weight": 1},
    {"n_components": 8},
    {"n_components": 8, "lda": False},
    {"pca": False, "lda": False},
    {"scaling": "standard"},
    {"missing": "mean"},
]


def nsl_kdd(part):
    """In the CIRAFID paper's classes."""
    X, labels = datasets.load("nsl-kdd", part, families=False)
    return X, to_families(labels, CIRAFID_FAMILIES)


def cicids():
    """The files overlap, and a row must not be on both sides of a split."""
    X, y = read_table(DATA / "tables/cicids2017")
    first = X.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return X.filter(first), y.filter(first).to_numpy()


def split(X, y, share, seed=0):
    parts = train_test_split(np.arange(len(y)), train_size=share, stratify=y, random_state=seed)
    return [(X[rows], y[rows]) for rows in parts]


def row(name, settings, cells):
    shown = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    title = " ".join(part for part in (name, shown and f"`{shown}`") if part) or "defaults"
    print_row(title, *cells)


def compare(variants):
    (train, rest), test = split(*nsl_kdd("train"), 0.6), nsl_kdd("test")
    cic_train, cic_rest = split(*cicids(), 0.6)
    print_header("Method", "KDDTrain+ 60/40", "Mean recall", "KDDTest+", "CICIDS2017 60/40")
    for name, settings in variants:
        model = make_method(name, random_state=0).set_params(**settings)
        predicted = model.fit(*train).predict(rest[0])
        scores = [
            np.mean(predicted == rest[1]),
            recall_score(rest[1], predicted, average="macro"),
            model.score(*test),
            model.fit(*cic_train).score(*cic_rest),
        ]
        row(f"`{name}`", settings, [f"{100 * score:.2f}" for score in scores])


def methods():
    compare([(name, {}) for name in METHODS])


def printed():
    compare(AS_PRINTED)


def with_holes(X, share, seed):
    random = np.random.default_rng(seed)
    kept = {name: pl.Series(random.random(len(X)) >= share) for name in X.columns}
    return X.select(pl.when(mask).then(name).alias(name) for name, mask in kept.items())


def shen():
    """Binary accuracy after training on a tenth, over five splits."""
    table = cicids()
    print_header("Settings", "Two labels", "13 labels", "10% missing", "30% missing", "50% missing")
    for name, settings in [*(("pca-lda-bayes", it) for it in SHEN), ("nb", {})]:
        model, scores = make_method(name).set_params(**settings), []
        for seed in range(5):
            (X, y), (X_rest, y_rest) = split(*table, 0.1, seed)
            benign = y_rest == "BENIGN"
            scores.append([model.fit(X, y == "BENIGN").score(X_rest, benign)])
            model.fit(X, y)
            for share in (0, 0.1, 0.3, 0.5):
                predicted = model.predict(with_holes(X_rest, share, seed))
                scores[-1].append(np.mean((predicted == "BENIGN") == benign))
        title = "`NaiveBayes`" if name == "nb" else ""
        row(title, settings, [f"{100 * score:.1f}" for score in np.mean(scores, axis=0)])
    print(f"\n{len(table[1]):,} rows, {np.mean(table[1] == 'BENIGN'):.1%} benign")


def immune():
    """All of KDDTrain+ to KDDTest+, over five seeds."""
    train, (X, y) = nsl_kdd("train"), nsl_kdd("test")

    def oversampled(seed):
        more = ImmuneSampler(random_state=seed).fit_resample(*train)
        return TableClassifier("forest", random_state=seed).fit(*more)

    fits = {
        "CIRAFID": lambda seed: make_method("cirafid", random_state=seed).fit(*train),
        "RAFID": lambda seed: make_method("rafid", random_state=seed).fit(*train),
        "Random forest": lambda seed: make_method("forest", random_state=seed).fit(*train),
        "`ImmuneSampler`, random forest": oversampled,
    }
    print_header("Method", "U2R recall", "R2L recall", "Their mean", "False alarms", "Accuracy")
    for name, fit in fits.items():
        scores = []
        for seed in range(5):
            right = fit(seed).predict(X) == y
            u2r, r2l, normal = (right[y == kind].mean() for kind in ("u2r", "r2l", "normal"))
            scores.append([u2r, r2l, (u2r + r2l) / 2, 1 - normal, right.mean()])
        percent = 100 * np.array(scores)
        row(name, {}, [f"{seeds.mean():.1f} ± {seeds.std(ddof=1):.1f}" for seeds in percent.T])


if __name__ == "__main__":
    run_parts(methods, printed, shen, immune)
