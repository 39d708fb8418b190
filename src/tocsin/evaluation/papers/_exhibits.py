"""The kinds of table and plot that several papers have."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import Curve
from tocsin.evaluation.papers._rows import Rows
from tocsin.evaluation.papers.findings import OURS, PRINTED, Exhibit, Plot

CLASS_NAMES = dict(zip(kdd.CLASSES, ("Normal", "Probe", "DoS", "U2R", "R2L"), strict=True))
ROC_AXES = "False alarms, %", "Detection rate, %"
ON_A_SAMPLE = "run on a sample"
LOST = "The printed figures are lost from our copy of the paper."


def lost_figure(
    number: int, title: str, frame: pl.DataFrame, plot: Plot, remark: str = ""
) -> Exhibit:
    """Our version of one of a paper's plots, with no printed one to set it beside."""
    note = f"{LOST} {remark}".strip()
    return Exhibit.of(f"figure-{number}", f"Figure {number}. {title}", frame, plot=plot, note=note)


def row_counts(
    number: int,
    title: str,
    classes: Mapping[str, str],
    given: Mapping[str, list[int]],
    files: Mapping[str, Rows],
) -> Exhibit:
    """Each class's rows in each file, beside the counts that the paper has `given`."""
    rows = []
    for label, name in classes.items():
        ours = [it.count(label) for it in files.values()]
        rows.append([name, *chain.from_iterable(zip(given[label], ours, strict=True))])
    columns = [f"{file}: {whose}" for file in files for whose in (PRINTED, OURS)]
    return Exhibit(f"table-{number}", f"Table {number}. {title}", ["Class", *columns], rows)


def marked(exhibits: Iterable[Exhibit], status: str) -> list[Exhibit]:
    return [replace(exhibit, status=status) for exhibit in exhibits]


def roc_points(curve: Curve, size: int = 80) -> list[list[float]]:
    """About `size` points spread along a curve, in the order of ROC_AXES."""
    points = 100 * np.column_stack([curve.false_alarm_rate, curve.detection_rate])
    along = points.sum(axis=1)
    after = np.searchsorted(along, np.linspace(0, along[-1], size))
    # The point before each keeps the corners of a curve that jumps.
    return points[np.union1d(after, (after - 1).clip(0))].tolist()
