"""An evaluation as one page, with its curves laid out for SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tocsin.evaluation.metrics import METRICS
from tocsin.files import replacing
from tocsin.outputs import _fields
from tocsin.outputs._report import page_environment
from tocsin.outputs.evaluation._tables import IN_SUMMARY, details, headline, summary

if TYPE_CHECKING:
    from tocsin.evaluation import Evaluation, Result

MOST_CURVES = 8
MOST_IN_MATRIX = 60  # classes

Line = list[tuple[float, float]]  # each point's place across the plot, from 0 to 1, and its rate


def write_page(
    found: "Evaluation", path: str | Path, *, inputs: Sequence[str] = (), test: Sequence[str] = ()
) -> None:
    """Write the tables, confusion matrices and curves as one self-contained HTML page."""
    drawn = sorted(found.results, key=lambda it: -(it.metrics["macro_f1"] or 0))[:MOST_CURVES]
    page = page_environment().get_template("evaluation.html")
    text = page.render(
        found=found,
        headline=headline(found),
        inputs=inputs,
        test=test,
        summary=summary(found, IN_SUMMARY),
        details=[details(found, result) for result in found.results],
        drawn=drawn,
        charts=[chart for chart in _charts(drawn) if any(chart.paths)],
        most_in_matrix=MOST_IN_MATRIX,
        version=_fields.tocsin_version(),
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


@dataclass
class _Chart:
    """Places are in percent of the plot, from its left and from its top."""

    title: str
    across: str
    up: str
    ticks: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    paths: list[str]  # the points of each drawn result's line


def _chart(title: str, across: str, up: str, ticks: dict[float, str], lines: list[Line]) -> _Chart:
    # Where every line stays high, only the top of the range is shown.
    lowest = min((y for line in lines for _, y in line), default=0)
    floor = next((it for it in (0.95, 0.9, 0.75, 0.5) if lowest >= it), 0)

    def top(y: float) -> float:
        return round(100 * (1 - y) / (1 - floor), 2)

    levels = [floor + (1 - floor) * step / 5 for step in range(6)]
    paths = [" ".join(f"{100 * x:.2f},{top(y)}" for x, y in line) for line in lines]
    placed = [(round(100 * x, 2), text) for x, text in ticks.items()]
    return _Chart(title, across, up, placed, [(top(y), f"{y:.0%}") for y in levels], paths)


def _charts(drawn: list["Result"]) -> Iterator[_Chart]:
    # Four decades of false alarms, from 0.01% to 100%.
    decades = {1 + power / 4: f"{10.0 ** (power + 2):g}%" for power in range(-4, 1)}
    rocs = [[(1 + math.log10(x) / 4, y) for x, y in _points(it.roc)] for it in drawn]
    yield _chart("ROC", "False alarms (log scale)", "Detection", decades, rocs)
    fifths = {step / 5: f"{step / 5:.0%}" for step in range(6)}
    precisions = [_points(it.precision_recall) for it in drawn]
    yield _chart("Precision against detection", "Detection", "Precision", fifths, precisions)
    if drawn and drawn[0].by_verdicts[1:]:
        yield from (_against_verdicts(drawn, name) for name in ("accuracy", "macro_f1"))


def _points(curve: dict[str, list[float]] | None) -> Line:
    return list(zip(*curve.values(), strict=True)) if curve else []


def _against_verdicts(drawn: list["Result"], name: str) -> _Chart:
    """The first verdicts gain most, so they get most of the width."""
    stops = [it["verdicts"] for it in drawn[0].by_verdicts]
    place = {stop: math.sqrt(stop / stops[-1]) for stop in stops}
    lines = [
        [(place[it["verdicts"]], it["metrics"][name]) for it in result.by_verdicts]
        for result in drawn
    ]
    ticks = {x: f"{stop:,}" for stop, x in place.items()}
    return _chart(f"{METRICS[name]} against verdicts", "Verdicts", METRICS[name], ticks, lines)
