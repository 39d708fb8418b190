"""The one discretiser, and the one table of counts over its bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from tocsin.kernels.counts import add_counts, find_most_alike, find_slots
from tocsin.kernels.cuts import mark_worthwhile_cuts
from tocsin.learn._input import Training

CUT_RULES = ("mdl", "boundary")


def information(counts: np.ndarray, axis: int = -1) -> np.ndarray:
    """The entropy of class counts, in bits, times their total."""
    total = counts.sum(axis)
    return (xlogy(total, total) - xlogy(counts, counts).sum(axis)) / np.log(2)


@dataclass(frozen=True, eq=False)
class Discretiser:
    """Maps each value to a *slot*. Slots are numbered through all the columns.

    A column's first slot is for missing values and unseen categories; its bins follow.
    """

    first_slot: np.ndarray
    """For each column, and then the number of slots."""
    upper_bound: np.ndarray
    """For each slot, the largest value that it holds."""

    def __post_init__(self) -> None:
        if not (
            self.first_slot.ndim == self.upper_bound.ndim == 1
            and self.first_slot.dtype == np.int64
            and self.upper_bound.dtype == np.float64
            and self.first_slot[0] == 0
            and self.first_slot[-1] == len(self.upper_bound)
            and np.all(self.first_slot[1:] > self.first_slot[:-1])
        ):
            raise ValueError("the discretiser's slots are out of order")

    @classmethod
    def fit(cls, data: Training, is_text: np.ndarray, cuts: str = "mdl") -> "Discretiser":
        """Give each category a bin, and cut columns of numbers where the class changes.

        `cuts="boundary"` keeps every such cut; `"mdl"` those that pass Fayyad and Irani's test.
        """
        bounds = []
        for column, text in enumerate(is_text):
            values = np.ascontiguousarray(data.X[:, column])
            known = ~np.isnan(values)
            if text:
                bounds.append(np.arange(values[known].max(initial=-1) + 2) - 0.5)
                continue
            places, counts = _boundaries(values[known], data.y[known], data.weight[known])
            if cuts == "mdl":
                kept = np.zeros(len(places), np.bool_)
                mark_worthwhile_cuts(counts, kept)
                places = places[kept]
            bounds.append(np.concatenate([[-np.inf], places, [np.inf]]))
        return cls.from_bounds(bounds)

    @classmethod
    def from_bounds(cls, bounds: list[np.ndarray]) -> "Discretiser":
        """Join the upper bounds of each column's slots."""
        return cls(np.cumsum([0, *map(len, bounds)], dtype=np.int64), np.concatenate(bounds))

    @property
    def n_slots(self) -> int:
        return len(self.upper_bound)

    @cached_property
    def n_bins(self) -> np.ndarray:
        """For each column."""
        return np.diff(self.first_slot) - 1

    @cached_property
    def column(self) -> np.ndarray:
        """For each slot."""
        return np.repeat(np.arange(len(self.n_bins)), self.n_bins + 1)

    def slots(self, column: int) -> slice:
        """All of a column's slots."""
        return slice(self.first_slot[column], self.first_slot[column + 1])

    def bins(self, column: int) -> slice:
        """The slots of a column's bins."""
        return slice(self.first_slot[column] + 1, self.first_slot[column + 1])

    def cuts(self, column: int) -> np.ndarray:
        """The values at which a column's bins meet."""
        return self.upper_bound[self.bins(column)][:-1]

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The slot of each value of an encoded matrix."""
        if X.shape[1] != len(self.n_bins):
            raise ValueError("the rows do not have the discretiser's columns")
        slots = np.empty(X.shape, np.uint16 if self.n_slots < 2**16 else np.uint32)
        find_slots(np.require(X, np.float32, ["C", "W"]), self.first_slot, self.upper_bound, slots)
        return slots

    def count(
        self, slots: np.ndarray, group: np.ndarray, weight: np.ndarray, n_groups: int
    ) -> np.ndarray:
        """The weight in each slot for each group of rows, shape (groups, slots)."""
        table = np.zeros((n_groups, self.n_slots))
        add_counts(slots, group, weight, table)
        return table

    def without_missing(self, table: np.ndarray) -> np.ndarray:
        """Clear, in place, what a table holds for missing values."""
        table[..., self.first_slot[:-1]] = 0
        return table

    def sum_by_column(self, table: np.ndarray) -> np.ndarray:
        """Add up a table's last axis within each column."""
        return np.add.reduceat(table, self.first_slot[:-1], axis=-1)

    def gains(self, table: np.ndarray) -> np.ndarray:
        """The information gain, in bits a row, of a branch for each bin; eq. (9) to (11).

        `table` is (classes, slots). As in C4.5, a row without a value gains nothing.
        """
        total = table[:, : self.first_slot[1]].sum()
        known = self.without_missing(table.copy())
        before = information(self.sum_by_column(known), axis=0)
        return (before - self.sum_by_column(information(known, axis=0))) / total


def most_alike(slots: np.ndarray, reference: np.ndarray, k: int = 1) -> np.ndarray:
    """For each row, the k rows of `reference` with the largest share of matching values."""
    if reference.ndim != 2 or reference.shape[1] != slots.shape[1] or min(k, len(reference)) < 1:
        raise ValueError("there are no rows of this width to compare with")
    found = np.zeros((len(slots), min(k, len(reference))), np.intp)
    find_most_alike(slots, np.array(reference.T, slots.dtype, order="C"), found)
    return found


def _boundaries(
    values: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The midpoints at which the class changes, and the class counts of the runs between them."""
    levels = np.unique(values)
    if len(levels) < 2:
        return np.empty(0), np.zeros((1, 1))
    n_classes = y.max() + 1
    # A slot for each level finds the values' levels several times faster than NumPy can.
    level = Discretiser.from_bounds([levels.astype(np.float64)]).transform(values[:, None])[:, 0]
    cell = level.astype(np.intp) * n_classes + y
    counts = np.bincount(cell, weight, len(levels) * n_classes).reshape(-1, n_classes)
    present = counts > 0
    changes = np.flatnonzero((present[:-1] | present[1:]).sum(axis=1) > 1)
    midpoints = (levels[changes].astype(np.float64) + levels[changes + 1]) / 2
    return midpoints, np.add.reduceat(counts, np.append(0, changes + 1))
