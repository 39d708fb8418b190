"""The default detector with no verdicts: the KDD test files, and attack families it never met.

python benchmarks/detector_accuracy.py [--seeds 5]
"""

import argparse

import numpy as np
from common import over_seeds

from tocsin.evaluation import datasets, kdd, splits
from tocsin.evaluation.metrics import measure
from tocsin.learn import AdaptiveDetector
from tocsin.text import markdown_table


def kdd_row(name, seeds):
    X, kinds = datasets.load(name, "train", families=False)
    X_test, test_kinds = datasets.load(name, "test", families=False)
    y, truth = kdd.to_families(kinds), kdd.to_families(test_kinds)
    unseen = ~test_kinds.is_in(kinds.unique().to_list()).to_numpy()
    runs = []
    for seed in range(seeds):
        predicted = AdaptiveDetector(random_state=seed).fit(X, y).predict(X_test)
        found = measure(truth, predicted, benign="normal")
        runs.append(found | {"unseen": np.mean(predicted[unseen] != "normal")})
    shown = ("binary_accuracy", "false_alarm_rate", "accuracy", "unseen", "macro_f1")
    cost = over_seeds([run["kdd_cost"] for run in runs], scale=1, digits=4)
    return [name, *(over_seeds([run[key] for run in runs]) for key in shown), cost]


def left_out_rows(seeds):
    X, y = datasets.load("cicids2017-improved")
    groups, is_benign = splits.distinct_rows(X), (y == "benign").to_numpy()
    runs = {}
    for seed in range(seeds):
        for family, (train, test) in splits.leave_families_out(y, groups, "benign", seed=seed):
            model = AdaptiveDetector(random_state=seed).fit(X[train], y[train])
            flagged = model.assess(X[test])["attack"].to_numpy()
            rates = [flagged[~is_benign[test]].mean(), flagged[is_benign[test]].mean()]
            runs.setdefault(family, []).append(rates)
    runs["mean"] = np.mean(list(runs.values()), axis=0)
    return [[family, *map(over_seeds, np.transpose(rates))] for family, rates in runs.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    header = ["Data", "Binary", "False alarms", "Five-class", "Unseen types", "Macro-F1", "Cost"]
    rows = [kdd_row(name, seeds) for name in ("nsl-kdd", "kdd99")]
    print(markdown_table(header, rows), end="\n\n", flush=True)
    print(markdown_table(["Family left out", "Flagged", "False alarms"], left_out_rows(seeds)))


if __name__ == "__main__":
    main()
