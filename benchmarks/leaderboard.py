"""Every method and three peers on NSL-KDD, KDD Cup 99 and CICIDS2017, through `evaluate`.

Rows are kept in leaderboard.json as they are measured, and only absent ones are run:

    python benchmarks/leaderboard.py            # fill the gaps, and rewrite docs/results.md
    python benchmarks/leaderboard.py adaptive   # measure these methods again
    python benchmarks/leaderboard.py all
"""

import argparse
import json
import warnings
from pathlib import Path

from common import publish
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

from tocsin.evaluation import datasets, evaluate
from tocsin.evaluation.metrics import METRICS
from tocsin.files import replacing
from tocsin.learn import METHODS, TableClassifier
from tocsin.outputs.evaluation import figure
from tocsin.text import markdown_table

MEASURED = Path(__file__).with_suffix(".json")

PEERS = {
    "LightGBM": TableClassifier(LGBMClassifier(class_weight="balanced", n_jobs=1, verbose=-1)),
    "XGBoost": TableClassifier(XGBClassifier(n_jobs=1)),
}
CONTENDERS = {"adaptive": "adaptive", **PEERS} | {name: name for name in METHODS}
# Repeating the others as well would double the eight minutes that the whole takes.
REPEATED, SEEDS = ("adaptive", "forest", *PEERS), 3

TITLES = {"nsl-kdd": "NSL-KDD", "kdd99": "KDD Cup 99", "cicids2017": "CICIDS2017"}
SHOWN = ("macro_f1", "accuracy", "detection_rate", "false_alarm_rate", "auc", "kdd_cost")
TIMES = {"fit_cpu_seconds": "Fit (CPU s)", "predict_cpu_seconds": "Predict (CPU s)"}


def task(name):
    """The arguments of `evaluate`."""
    if name == "cicids2017":
        X, y = datasets.load(name)
        return {"X": X, "y": y, "distinct": True}
    X, y = datasets.load(name, "train")
    return {"X": X, "y": y, "test": datasets.load(name, "test")}


def measure(method, arguments):
    # By default these two draw nothing at random, so a seed matters only if it draws the split.
    fixed = method in PEERS and "test" in arguments
    seeds = SEEDS if method in REPEATED and not fixed else 1
    found = evaluate({method: CONTENDERS[method]}, **arguments, seeds=seeds)
    result, names = found[method], (*SHOWN, *TIMES)
    return found.splits[0], {name: [result.metrics[name], result.spread[name]] for name in names}


def section(measured):
    parts = []
    for name, title in TITLES.items():
        split, rows = measured[name]["split"], measured[name]["rows"]
        names = [it for it in (*SHOWN, *TIMES) if any(row[it][0] for row in rows.values())]
        ranked = sorted(rows.items(), key=lambda item: -item[1]["macro_f1"][0])
        parts += [
            f"### {title}",
            f"{split['train_rows']:,} training rows and {split['test_rows']:,} test rows, of which "
            f"{split['duplicates']:,} have a copy in training.\n{against_peers(rows)}",
            markdown_table(
                ["Method", *((METRICS | TIMES)[it] for it in names)],
                [
                    [named(method), *(figure(it, *row[it]) for it in names)]
                    for method, row in ranked
                ],
            ),
        ]
    return "\n\n".join(parts)


def against_peers(rows):
    best = max(("forest", *PEERS), key=lambda method: rows[method]["macro_f1"][0])
    lead = 100 * (rows["adaptive"]["macro_f1"][0] - rows[best]["macro_f1"][0])
    return (
        f"The default detector's macro-F1 is {abs(lead):.1f} points "
        f"{'above' if lead >= 0 else 'below'} that of the best peer, {best}."
    )


def named(method):
    if method in PEERS:
        return f"{method} (peer)"
    if method in ("adaptive", "forest"):
        return "**`adaptive`** (default)" if method == "adaptive" else "`forest` (peer)"
    takes = METHODS[method]
    return f"`{method}`" + (" ‡" if takes.needs_target_labels else " †" * takes.takes_target)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("again", nargs="*", metavar="METHOD", help="measure it again, or all")
    again = parser.parse_args().again
    if strangers := set(again) - {*CONTENDERS, "all"}:
        parser.error(f"unknown method: {', '.join(strangers)}")
    warnings.simplefilter("ignore")
    measured = json.loads(MEASURED.read_text()) if MEASURED.exists() else {}
    for name in TITLES:
        board = measured.setdefault(name, {"split": None, "rows": {}})
        due = [it for it in CONTENDERS if it not in board["rows"] or {it, "all"} & set(again)]
        arguments = task(name) if due else None
        for method in due:
            board["split"], board["rows"][method] = measure(method, arguments)
            print(
                f"{name}, {method}: macro-F1",
                figure("macro_f1", *board["rows"][method]["macro_f1"]),
            )
            with replacing(MEASURED) as draft:
                draft.write_text(json.dumps(measured) + "\n")
    publish("leaderboard", section(measured))


if __name__ == "__main__":
    main()
