"""With shuffled labels, every protocol must score every method at chance.

The rows are a sample of NSL-KDD, each given twice, and both copies get the same shuffled label. The
last column splits those rows without regard to copies, to show what a leak would look like.
"""

import sys
import warnings

import numpy as np
import polars as pl

from tocsin.evaluation import datasets, evaluate
from tocsin.learn import METHODS
from tocsin.text import markdown_table

ROWS, COPIES = 1500, 2
LIMIT = 4  # standard errors, which one of some hundreds of figures is unlikely to pass by chance


def protocols():
    X, y = datasets.load("nsl-kdd", "train-20")
    rows = (
        X.with_columns(y)
        .filter(y.is_in(["normal", "dos", "probe"]))
        .unique(X.columns, maintain_order=True)
    )
    origin = np.repeat(np.arange(ROWS), COPIES)
    rows = rows.sample(ROWS, seed=0, shuffle=True)[origin]
    whole = {"X": rows.drop(y.name), "y": rows[y.name]}

    def split(tested):
        train, test = rows.filter(pl.Series(~tested)), rows.filter(pl.Series(tested))
        return {
            "X": train.drop(y.name),
            "y": train[y.name],
            "test": (test.drop(y.name), test[y.name]),
        }

    random = np.random.default_rng(0)
    return {
        "given": split(origin % 2 == 0),
        "stratified": whole,
        "folds": whole | {"folds": 2},
        # Times and networks are dealt by row, so copies do fall on both sides of these cuts.
        "time": whole | {"protocol": "time", "times": random.permutation(len(rows))},
        "family": whole | {"protocol": "family"},
        "network": whole | {"protocol": "network", "networks": random.integers(2, size=len(rows))},
        "verdicts": split(origin % 3 > 0) | {"verdicts": 10},
        "leaky": split(random.random(len(rows)) < 0.3),
    }


def errors_from_chance(result):
    """How many standard errors the AUC, and detection less false alarms, lie from chance."""
    # Folds may share rows, so only one fold's worth counts, and a copy adds nothing.
    sizes = [it["rows"] / COPIES / len(result.folds) for it in result.per_class]
    spread = 1 / sizes[0] + 1 / sum(sizes[1:])
    gain = result.metrics["detection_rate"] - result.metrics["false_alarm_rate"]
    return max(
        abs(result.metrics["auc"] - 0.5) / (spread / 12) ** 0.5, abs(gain) / (spread / 4) ** 0.5
    )


def main():
    warnings.simplefilter("ignore")
    found = {
        name: evaluate(list(METHODS), **arguments, shuffle_labels=True, seeds=1)
        for name, arguments in protocols().items()
    }
    aucs = {name: [it[method].metrics["auc"] for method in METHODS] for name, it in found.items()}
    errors = {
        name: [errors_from_chance(result) for result in it.results] for name, it in found.items()
    }
    rows = [
        [method, *(f"{it[at]:.3f}" for it in aucs.values())] for at, method in enumerate(METHODS)
    ]
    rows += [
        [name, *(f"{of(it):.3f}" for it in aucs.values())]
        for name, of in (("least", min), ("mean", np.mean), ("most", max))
    ]
    rows.append(["most standard errors", *(f"{max(it):.1f}" for it in errors.values())])
    print(markdown_table(["AUC", *found], rows))
    leaky = errors.pop("leaky")
    if max(map(max, errors.values())) > LIMIT:
        sys.exit("A protocol beats chance.")
    if max(leaky) <= LIMIT:
        sys.exit("The leaky split went unnoticed, so this shows nothing.")


if __name__ == "__main__":
    main()
