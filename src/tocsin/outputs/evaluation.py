"""An evaluation as text for a terminal, and as one page that fetches nothing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tocsin.detection import wording
from tocsin.evaluation.metrics import METRICS
from tocsin.files import replacing
from tocsin.outputs import _fields
from tocsin.outputs._report import page_environment
from tocsin.outputs.terminal import aligned, wrapped
from tocsin.text import printable

if TYPE_CHECKING:
    from tocsin.evaluation import Evaluation, Result

MOST_CURVES = 8
MOST_IN_MATRIX = 60  # classes
MOST_SIDE_BY_SIDE = 4  # methods

_TITLES = METRICS | {
    "flagged": "Flagged",
    "verdicts": "Verdicts",
    "fit_seconds": "Fit (s)",
    "predict_seconds": "Predict (s)",
}
_TIMES = ("fit_seconds", "predict_seconds")
_SUMMARY = (*METRICS, *_TIMES)
_BRIEF = ("accuracy", "macro_f1", "detection_rate", "false_alarm_rate", "auc")
_OF_CLASS = ("detection_rate", "false_alarm_rate", "miss_rate", "precision", "f1", "flagged")


def figure(name: str, mean: float | None, spread: float | None = None) -> str:
    """A figure as tables show it: rates in percent, and the spread over seeds after ±."""
    if mean is None:
        return "-"
    if name == "verdicts":
        return f"{mean:.0f}"
    if name.endswith("seconds"):
        return f"{mean:.2f}"
    scale, digits = (1, 4) if name == "kdd_cost" else (100, 2)
    return f"{mean * scale:.{digits}f}" + (
        "" if spread is None else f" ±{spread * scale:.{digits}f}"
    )


def lines(found: "Evaluation") -> Iterator[str]:
    yield from wrapped(_headline(found), "")
    if found.results:
        yield ""
        if len(found.results) <= MOST_SIDE_BY_SIDE:
            yield from aligned(list(zip(*_summary(found, _SUMMARY), strict=True)))
        else:
            yield from aligned(_summary(found, (*_BRIEF, "kdd_cost", *_TIMES)))
    for result in found.results:
        for title, table in _details(found, result).items():
            yield from ("", printable(f"{result.method}, {title}:"))
            yield from (f"  {line}" for line in aligned(table))
    failures = [f"{name} could not be run: {cause}" for name, cause in found.failed.items()]
    remarks = [*(f"Warning: {it}" for it in (*failures, *found.warnings)), *found.notes]
    yield from [""] if remarks else []
    for remark in remarks:
        first, *rest = wrapped(remark)
        yield from (f"-{first[1:]}", *rest)


def write_page(
    found: "Evaluation", path: str | Path, *, inputs: Sequence[str] = (), test: Sequence[str] = ()
) -> None:
    """Write the tables, confusion matrices and curves as one self-contained HTML page."""
    drawn = sorted(found.results, key=lambda it: -(it.metrics["macro_f1"] or 0))[:MOST_CURVES]
    page = page_environment().get_template("evaluation.html")
    text = page.render(
        found=found,
        headline=_headline(found),
        inputs=inputs,
        test=test,
        summary=_summary(found, _SUMMARY),
        details=[_details(found, result) for result in found.results],
        drawn=drawn,
        charts=[chart for chart in _charts(found, drawn) if any(chart.paths)],
        most_in_matrix=MOST_IN_MATRIX,
        version=_fields.tocsin_version(),
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def _headline(found: "Evaluation") -> str:
    train, test = (sum(it[side] for it in found.splits) for side in ("train_rows", "test_rows"))
    sizes = f"{wording.counted(test, 'row')} scored"
    if found.splits[1:]:
        how = "pooled" if found.protocol == "stratified" else "which count equally"
        sizes += f" in {len(found.splits)} folds, {how}"
    elif train:
        sizes = f"{wording.counted(train, 'training row')}, {sizes}"
    repeats = (
        f", mean ± standard deviation over {len(found.seeds)} seeds" if found.seeds[1:] else ""
    )
    stop = max((it.by_verdicts[-1]["verdicts"] for it in found.results), default=0)
    taught = f", after up to {wording.counted(stop, 'verdict')}" if stop else ""
    benign = f"Benign class: {printable(found.benign)}"
    return f"{found.description}: {sizes}. {benign}. Rates in percent{taught}{repeats}."


def _table(
    found: "Evaluation", header: list[str], rows: list[tuple[list[str], Any]], names: Sequence[str]
) -> list[list[str]]:
    """Rows of leading cells and what holds `metrics` and `spread`, less any empty column."""
    names = [name for name in names if any(it["metrics"][name] is not None for _, it in rows)]
    titles = _TITLES | {"detection_at_budget": f"Detection at {found.budget * 100:g}%"}
    return [header + [titles[name] for name in names]] + [
        cells + [figure(name, it["metrics"][name], it["spread"][name]) for name in names]
        for cells, it in rows
    ]


def _summary(found: "Evaluation", names: Sequence[str]) -> list[list[str]]:
    return _table(found, ["Method"], [([it.method], vars(it)) for it in found.results], names)


def _details(found: "Evaluation", result: "Result") -> dict[str, list[list[str]]]:
    tables = {}
    if result.by_verdicts[1:]:
        # Once the rows to ask about have run out, later stops only repeat the last.
        given = {it["metrics"]["verdicts"]: it for it in result.by_verdicts}
        stops: list[tuple[list[str], Any]] = [([], it) for it in given.values()]
        tables["by verdicts"] = _table(found, [], stops, ("verdicts", *_BRIEF))
    if result.folds[1:] or found.protocol == "family":
        sizes = {it["name"]: f"{it['test_rows']:,}" for it in found.splits}
        folds = [([it["name"], sizes.get(it["name"], "")], it) for it in result.folds]
        what = found.protocol if found.protocol in ("family", "network") else "fold"
        names = (*_BRIEF, "detection_at_budget")
        tables[f"by {what}"] = _table(found, [what.capitalize(), "Rows"], folds, names)
    if found.protocol != "family":
        classes = [([it["class"], f"{it['rows']:,}"], it) for it in result.per_class]
        tables["by class"] = _table(found, ["Class", "Rows"], classes, _OF_CLASS)
    return tables


@dataclass
class _Chart:
    """Places are in percent of the plot, from its left and from its top."""

    title: str
    across: str
    up: str
    ticks: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    paths: list[str]  # the points of each drawn result's line


def _charts(found: "Evaluation", drawn: list["Result"]) -> Iterator[_Chart]:
    def chart(
        title: str, across: str, up: str, ticks: dict[float, str], curves: list[Any]
    ) -> _Chart:
        lowest = min((y for curve in curves for _, y in curve), default=0)
        floor = next((it for it in (0.95, 0.9, 0.75, 0.5) if lowest >= it), 0)

        def top(y: float) -> float:
            return round(100 * (1 - y) / (1 - floor), 2)

        levels = [floor + (1 - floor) * step / 5 for step in range(6)]
        paths = [" ".join(f"{100 * x:.2f},{top(y)}" for x, y in curve) for curve in curves]
        placed = [(round(100 * x, 2), text) for x, text in ticks.items()]
        return _Chart(title, across, up, placed, [(top(y), f"{y:.0%}") for y in levels], paths)

    def points(curve: dict[str, list[float]] | None) -> list[Any]:
        return list(zip(*curve.values(), strict=True)) if curve else []

    decades = {1 + power / 4: f"{10.0 ** (power + 2):g}%" for power in range(-4, 1)}
    rocs = [[(1 + math.log10(x) / 4, y) for x, y in points(it.roc)] for it in drawn]
    yield chart("ROC", "False alarms (log scale)", "Detection", decades, rocs)
    fifths = {step / 5: f"{step / 5:.0%}" for step in range(6)}
    precisions = [points(it.precision_recall) for it in drawn]
    yield chart("Precision against detection", "Detection", "Precision", fifths, precisions)
    stops = [it["verdicts"] for result in drawn[:1] for it in result.by_verdicts]
    if stops[1:]:
        place = {stop: math.sqrt(stop / stops[-1]) for stop in stops}
        for name in ("accuracy", "macro_f1"):
            curves = [
                [(place[it["verdicts"]], it["metrics"][name]) for it in result.by_verdicts]
                for result in drawn
            ]
            ticks = {x: f"{stop:,}" for stop, x in place.items()}
            yield chart(
                f"{METRICS[name]} against verdicts", "Verdicts", METRICS[name], ticks, curves
            )
