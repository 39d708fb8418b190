"""Signs that a result will look better than the detector is."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.evaluation._data import Data
from tocsin.kernels.encoding import Encoding

GIVEAWAY = 0.98  # balanced accuracy from one column
_ROWS_A_CLASS = 4000
_LEAST_A_CLASS = 20


def giveaways(data: Data, benign: str) -> Iterator[str]:
    """Warn of each column that alone tells attacks from benign rows, or every class apart."""
    rows = data.rows.with_row_index("position")
    copies_aside = rows.filter(pl.struct("group", "label").is_first_distinct())
    rows = copies_aside if len(copies_aside) >= 5 * _LEAST_A_CLASS else rows
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    rows = rows.filter(pl.int_range(pl.len()).over("label") < _ROWS_A_CLASS)
    sample = data.take(rows["position"].to_numpy())
    encoding = Encoding.fit(sample.seen)
    matrix = np.nan_to_num(encoding.transform(sample.seen, np.float64), nan=-1e300)  # a value apart

    found: dict[str, float] = {}
    for labels in (sample.y == benign, sample.y):
        _, codes, counts = np.unique(labels.to_numpy(), return_inverse=True, return_counts=True)
        usable = counts[codes] >= _LEAST_A_CLASS
        if np.count_nonzero(counts >= _LEAST_A_CLASS) > 1:
            for name, column in zip(encoding.columns, matrix[usable].T, strict=True):
                found[name] = max(found.get(name, 0), _accuracy_alone(column, codes[usable]))
    if telling := sorted((it for it in found if found[it] >= GIVEAWAY), key=lambda it: -found[it]):
        shown = [f"{name} ({found[name]:.1%})" for name in telling[:5]]
        shown += [f"{len(telling) - 5} more"] if telling[5:] else []
        yield (
            "One column alone gives the label away, by balanced accuracy: "
            f"{wording.listed(shown)}. That may be a leak, or an artefact of how the data was made."
        )


def _accuracy_alone(column: np.ndarray, codes: np.ndarray) -> float:
    """Give half of the rows the class of the nearest value in the other half."""
    codes = np.unique(codes, return_inverse=True)[1]
    # Every other row of each class.
    learns = np.argsort(np.argsort(codes, kind="stable")) % 2 == 0
    values, place = np.unique(column[learns], return_inverse=True)
    votes = np.zeros((len(values), codes.max() + 1))
    np.add.at(votes, (place, codes[learns]), 1 / np.bincount(codes)[codes[learns]])
    nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, column[~learns])
    right = votes.argmax(axis=1)[nearest] == codes[~learns]
    return float(np.mean(np.bincount(codes[~learns], right) / np.bincount(codes[~learns])))


def copies(data: Data, role: str) -> Iterator[str]:
    """Tell of repeated rows, and of those that no model can all get right."""
    repeats = len(data) - data.rows["group"].n_unique()
    sizes = data.rows.group_by("group", "label").len()
    unreachable = len(data) - sizes.group_by("group").agg(pl.max("len"))["len"].sum()
    if repeats:
        yield (
            f"{repeats:,} of {len(data):,} {role} rows repeat another's features"
            + (f", {unreachable:,} of them under another label." if unreachable else ".")
        )
