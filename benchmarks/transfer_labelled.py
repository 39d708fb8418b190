"""ACTrAdaBoost and its baselines: KDDTrain+ as source, 200 labelled rows of KDDTest+ as target.

Scored on the rest of KDDTest+. Figures are percentages, mean ± standard deviation of 10 seeds.
"""

import numpy as np
from common import nsl_kdd, over_seeds, print_header, print_row
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from transfer_tasks import SEEDS, binary, pooled_svm, split_test_file

from tocsin.learn import ACTrAdaBoost, BatSVM, TableClassifier, TrAdaBoost

POOLED_ROWS = 10_000  # transfer_speed.py fits one SVM on them all


def target_only(X, y, target, labels, seed):
    grid = {"C": [1, 10, 100, 1000], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1]}
    return TableClassifier(GridSearchCV(SVC(), grid, cv=3)).fit(target, labels)


def pooled(X, y, target, labels, seed):
    rows = np.random.default_rng(seed).choice(len(X), POOLED_ROWS, replace=False)
    return pooled_svm(X[rows], y[rows], target, labels)


def bat_svm(X, y, target, labels, seed):
    return BatSVM(random_state=seed).fit(target, labels)


def boosted(cls, **settings):
    return lambda X, y, target, labels, seed: cls(random_state=seed, **settings).fit(
        X, y, target, labels
    )


METHODS = {
    "ACTrAdaBoost": boosted(ACTrAdaBoost),
    "ACTrAdaBoost, printed loss and scaling, no guard": boosted(
        ACTrAdaBoost, loss="zero-one", source_weight=1, scaling="minmax"
    ),
    "TrAdaBoost": boosted(TrAdaBoost),
    "SVM, target only, grid search": target_only,
    "BatSVM, target only": bat_svm,
    "SVMt, 10,000 source rows and the target": pooled,
}
FLIPPED = ("ACTrAdaBoost", "ACTrAdaBoost, printed loss and scaling, no guard")
FIVE_CLASSES = ("ACTrAdaBoost", "BatSVM, target only")


def run(method, *, label=binary, flip=False):
    (X, families), (test, test_families) = nsl_kdd("train"), nsl_kdd("test")
    accuracies, queries = [], []
    for seed in SEEDS:
        y, truth = label(families), label(test_families)
        if flip:
            half = np.random.default_rng(seed).permutation(len(y))[: len(y) // 2]
            y[half] = np.where(y[half] == "normal", "attack", "normal")
        known, rest = split_test_file(seed)
        model = METHODS[method](X, y, test[known], truth[known], seed)
        accuracies.append(model.score(test[rest], truth[rest]))
        queries.append(getattr(model, "n_queries_", 0))
    asked = f"{np.mean(queries):.0f}, at most {max(queries) / len(X):.2%}" if any(queries) else ""
    print_row(method, over_seeds(accuracies), asked)


if __name__ == "__main__":
    columns = "Method", "Accuracy", "Source labels asked for"
    print_header(*columns, title="Attack or normal")
    for method in METHODS:
        run(method)
    print_header(*columns, title="Half of the source's labels flipped")
    for method in FLIPPED:
        run(method, flip=True)
    print_header(*columns, title="Five classes")
    for method in FIVE_CLASSES:
        run(method, label=np.copy)
