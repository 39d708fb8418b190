"""HeTL, CeHTL and their baselines: one attack family as source, another as unlabelled target.

The source is 1,000 rows of KDDTrain+ and the target 1,000 of KDDTest+. Figures are percentages,
mean ± standard deviation of 10 seeds. Name sections as arguments to run only those.
"""

import warnings
from functools import cache

import numpy as np
import polars as pl
from common import nsl_kdd, over_seeds, print_header, print_row, run_parts
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from transfer_tasks import SEEDS

from tocsin import InputWarning
from tocsin.evaluation.papers.zhao_tasks import MAIN_TASKS, by_information_gain, draw
from tocsin.learn import CORAL, TCA, CeHTL, HeMap, HeTL

TITLES = [f"{source} to {target}" for source, target in MAIN_TASKS]
NO_TRANSFER = "No transfer"
METHODS = {
    "CeHTL, contrast": (CeHTL, {}),
    "CeHTL, centroid": (CeHTL, {"correspondence": "centroid"}),
    "HeTL": (HeTL, {}),
    "HeMap": (HeMap, {}),
    "TCA": (TCA, {}),
    "CORAL": (CORAL, {}),
    NO_TRANSFER: (CORAL, {}),  # given no target, it is its base learner
}


@cache
def most_informative(family, count):
    """The columns of highest information gain for a family, judged on KDDTrain+."""
    rows = draw(*nsl_kdd("train"), family, np.random.default_rng(0), rows=1900)
    return by_information_gain(*rows)[:count]


def columns_of(pair, layout):
    source, target = most_informative(pair[0], 20), most_informative(pair[1], 15)
    if layout == "disjoint":
        target = [name for name in most_informative(pair[1], 41) if name not in source][:15]
    return source, target


@cache
def run(method, pair, share=0.5, layout=None, sort=False, **settings):
    """Accuracy and F1 on the target's rows, and accuracy on a second draw; one row a seed."""
    results = []
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        X, y = draw(*nsl_kdd("train"), pair[0], random)
        (target, truth), (new, new_truth) = (
            draw(*nsl_kdd("test"), pair[1], random, share) for _ in range(2)
        )
        if sort:
            source_order, order = np.argsort(y, kind="stable"), np.argsort(truth, kind="stable")
            target, truth = target[order], truth[order]
            if not settings.get("shuffle", True):
                X, y = X[source_order], y[source_order]
        if layout:
            source_columns, target_columns = columns_of(pair, layout)
            X, target, new = X[source_columns], target[target_columns], new[target_columns]
        cls, fixed = METHODS[method]
        model = cls(random_state=seed, **fixed, **settings)
        model.fit(X, y, None if method == NO_TRANSFER else target)
        if method == NO_TRANSFER:  # the paper's mapping by hand: a column that is absent is blank
            blank = {name: pl.lit(None) for name in X.columns if name not in target.columns}
            target, new = target.with_columns(**blank), new.with_columns(**blank)
        predicted = model.predict(target)
        f1 = f1_score(truth, predicted, pos_label="attack")
        results.append((np.mean(predicted == truth), f1, model.score(new, new_truth)))
    return np.array(results)


def accuracy_row(name, method, **settings):
    accuracies = [run(method, pair, **settings)[:, 0] for pair in MAIN_TASKS]
    return name, *map(over_seeds, accuracies), f"{100 * np.mean(accuracies):.1f}"


def main_tasks():
    print_header("Method", *TITLES, "Mean", "Mean on a second draw", title="Accuracy")
    for method in METHODS:
        fresh = np.mean([run(method, pair)[:, 2] for pair in MAIN_TASKS])
        print_row(*accuracy_row(method, method), f"{100 * fresh:.1f}")


def base_learners():
    print_header("Method", *TITLES, "Mean", title="Other base learners")
    for name, base in {"CART": DecisionTreeClassifier(), "kNN": KNeighborsClassifier()}.items():
        for method in ("CeHTL, contrast", NO_TRANSFER):
            print_row(*accuracy_row(f"{method}, {name}", method, estimator=base))


def row_order():
    print_header("Method", "Shuffled", "Sorted", title="Sorting the target by its true label")
    for method in METHODS:
        print_row(method, accuracy_row("", method)[-1], accuracy_row("", method, sort=True)[-1])
    for method in ("HeTL", "HeMap"):
        means = (accuracy_row("", method, shuffle=False, sort=sort)[-1] for sort in (False, True))
        print_row(f"{method}, shuffle=False", *means)


def feature_sets():
    shared = [len(set.intersection(*map(set, columns_of(pair, "own")))) for pair in MAIN_TASKS]
    print_header(
        "Method", *TITLES, "Mean", title=f"20 source and 15 target columns, {shared} shared"
    )
    for method in METHODS:
        print_row(*accuracy_row(method, method, layout="own"))
    print_header("Method", *TITLES, "Mean", title="No column shared")
    for method in ("CeHTL, centroid", "HeTL", "HeMap"):
        print_row(*accuracy_row(method, method, layout="disjoint"))


def attack_shares():
    shares = (0.1, 0.2, 0.3, 0.4, 0.5)
    print_header("Method", *(f"{s:.0%}" for s in shares), title="Accuracy / F1, mean of the tasks")
    for method in ("CeHTL, contrast", "CeHTL, centroid", "HeTL", NO_TRANSFER):
        means = [
            100 * np.mean([run(method, pair, s) for pair in MAIN_TASKS], (0, 1)) for s in shares
        ]
        print_row(method, *(f"{accuracy:.1f} / {f1:.1f}" for accuracy, f1, _ in means))


if __name__ == "__main__":
    warnings.simplefilter("ignore", InputWarning)
    run_parts(main_tasks, base_learners, row_order, feature_sets, attack_shares)
