"""The CIRAFID paper's tables, with our rows among its own."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tocsin.evaluation.metrics import Confusion
from tocsin.evaluation.papers._claims import printed
from tocsin.evaluation.papers._exhibits import CLASS_NAMES
from tocsin.evaluation.papers._rows import NORMAL
from tocsin.evaluation.papers._trials import normal_as_positive, rates
from tocsin.evaluation.papers.findings import DEFAULT_DETECTOR, LEAKY, PRINTED, QUOTED, Exhibit

#: For each method and way of running it, a confusion matrix a seed.
Runs = dict[tuple[str, str], list[Confusion]]

PROPOSED = ("CIRAFID", "RAFID")

# Each label and its name, in the paper's order.
KDD_CLASSES = {it: CLASS_NAMES[it] for it in (NORMAL, "dos", "probe", "u2r", "r2l")}
CIC_CLASSES = {
    {"Benign": NORMAL, "Port scan": "portscan"}.get(name, name.lower()): name
    for name in printed("cirafid")["table-2"]
}


def printed_confusion(number: int, classes: dict[str, str]) -> Confusion:
    by_prediction = np.array(list(printed("cirafid")[f"table-{number}"].values()))
    return Confusion(tuple(classes), by_prediction.T, NORMAL)


def mean_rates(confusions: list[Confusion], figure: str, classes: Collection[str]) -> np.ndarray:
    return np.mean([rates(it, figure, classes) for it in confusions], axis=0)


def _in_order(given: dict[str, Any], runs: Runs) -> Iterator[tuple[str, str, Any]]:
    """Method by method: what the paper says of it, then our runs. Quoted baselines come last."""
    ours = [method for method, _ in runs]
    for method in dict.fromkeys([*PROPOSED, *ours, *given]):
        if method in given:
            yield method, PRINTED if method in PROPOSED else QUOTED, given[method]
        yield from ((*key, found) for key, found in runs.items() if key[0] == method)


def detection_table(runs: Runs) -> Exhibit:
    rows = []
    for method, source, found in _in_order(printed("cirafid")["table-7"], runs):
        if source not in (PRINTED, QUOTED):
            accuracy = 100 * np.mean([it.accuracy for it in found])
            found = [*mean_rates(found, "detection_rate", KDD_CLASSES), accuracy]
        elif method == "CIRAFID":
            found = [*found, 100 * printed_confusion(4, KDD_CLASSES).accuracy]
        rows.append([method, source, *found])
    columns = [f"Detection rate, %: {name}" for name in KDD_CLASSES.values()]
    return Exhibit(
        "table-7",
        "Table 7. Five classes on KDDTest+",
        ["Method", "Figures", *columns, "Accuracy, %"],
        rows,
        "The printed accuracy is worked out from table 4.",
    )


def anomaly_table(runs: Runs) -> Exhibit:
    def figures(confusion: Confusion) -> list[float]:
        found = normal_as_positive(confusion)
        return [
            found[it]
            for it in ("detection_rate", "accuracy", "false_alarm_rate", "precision", "f1")
        ]

    rows = [
        [method, source, *(it if source in (PRINTED, QUOTED) else np.mean([*map(figures, it)], 0))]
        for method, source, it in _in_order(printed("cirafid")["table-6"], runs)
    ]
    implied = figures(printed_confusion(4, KDD_CLASSES))
    rows.insert(1, ["CIRAFID", f"{PRINTED}, worked out from table 4", *implied])
    return Exhibit(
        "table-6",
        "Table 6. Attack or normal on KDDTest+, %",
        ["Method", "Figures", "DR", "Accuracy", "FAR", "Precision", "F1"],
        rows,
        "The paper counts normal as the positive class. Its DR is the share of normal rows passed, "
        f"so its false alarms are really {100 - implied[0]:.2f}%, and its FAR is the share of "
        "attacks missed. The printed row does not follow from the paper's own table 4.",
    )


def confusion_table(number: int, title: str, classes: dict[str, str], runs: Runs) -> Exhibit:
    shown = {("CIRAFID", PRINTED): printed_confusion(number, classes)} | {
        (method, source): found[0]
        for (method, source), found in runs.items()
        if method in ("CIRAFID", DEFAULT_DETECTOR) and not source.startswith(LEAKY)
    }
    # Adding to an empty matrix puts the classes in the paper's order.
    empty = Confusion(tuple(classes), np.zeros((len(classes),) * 2, np.int64), NORMAL)
    rows = [
        [*key, name, *counts[: len(classes)]]
        for key, confusion in shown.items()
        for name, counts in zip(classes.values(), (empty + confusion).counts.T, strict=False)
    ]
    columns = ["Method", "Figures", "Predicted", *(f"True class: {it}" for it in classes.values())]
    return Exhibit(f"table-{number}", f"Table {number}. Confusion on {title}", columns, rows)


def per_class_table(number: int, title: str, classes: dict[str, str], runs: Runs) -> Exhibit:
    measures = {"DR": "detection_rate", "Precision": "precision", "F1": "f1"}
    rows = []
    for at, (measure, figure) in enumerate(measures.items()):
        for method, source, found in _in_order(printed("cirafid")[f"table-{number}"], runs):
            if source in (PRINTED, QUOTED):
                figures = [its[at] for its in found.values()]
            else:
                by_class = mean_rates(found, figure, classes)
                figures = [*by_class, np.nanmean(by_class)]
            rows.append([measure, method, source, *figures])
    return Exhibit(
        f"table-{number}",
        f"Table {number}. Each class of {title}, %",
        ["Measure", "Method", "Figures", *classes.values(), "Mean"],
        rows,
        "Our means are over the classes that have test rows.",
    )
