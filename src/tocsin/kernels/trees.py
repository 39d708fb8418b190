"""Binary decision trees as flat arrays, and the one routine that walks them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tocsin.kernels.compiling import kernel

# Rows walked through one tree together: they and the tree stay in the processor's nearest caches.
_BLOCK = 256


class Nodes(NamedTuple):
    """One tree, an entry per node. The root comes first and parents precede their children."""

    column: np.ndarray
    threshold: np.ndarray  # a row goes left if its value is at most this
    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    missing_left: np.ndarray  # where NaN goes


@dataclass(frozen=True, eq=False)
class Trees:
    """Any number of trees. Leaves are numbered through all of them, in the order they were given.

    The arrays are checked on construction, so damaged ones cannot send a walk astray.
    """

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray  # float32; rows are compared at this precision
    child: np.ndarray  # the left child, with the right one after it; at a leaf, ~(its number)
    missing_right: np.ndarray

    def __post_init__(self) -> None:
        size = self.child.size
        per_node = (self.column, self.threshold, self.child, self.missing_right)
        if not (
            all(array.shape == (size,) for array in per_node)
            and self.roots.ndim == 1
            and self.roots.dtype == self.column.dtype == self.child.dtype == np.int32
            and self.threshold.dtype == np.float32
            and self.missing_right.dtype == np.bool_
        ):
            raise ValueError("the trees' arrays have the wrong shapes or types")
        splits = np.flatnonzero(self.child >= 0)
        if not (
            np.all((self.roots >= 0) & (self.roots < size))
            and np.all(self.column >= 0)
            and np.all((self.child[splits] > splits) & (self.child[splits] < size - 1))
            and np.all(~self.child < size - len(splits))
        ):
            raise ValueError("the trees' nodes do not form trees")

    @classmethod
    def from_nodes(cls, trees: Iterable[Nodes]) -> "Trees":
        """Lay out trees. Leaf values follow as `values[left < 0]`."""
        roots, parts = [], []
        first_node = first_leaf = 0
        for tree in trees:
            is_split = np.asarray(tree.left) >= 0
            lefts = 1 + 2 * np.arange(is_split.sum())
            order = np.zeros(len(is_split), np.intp)
            order[lefts] = np.asarray(tree.left)[is_split]
            order[lefts + 1] = np.asarray(tree.right)[is_split]
            child = ~(first_leaf + np.cumsum(~is_split) - 1)
            child[is_split] = first_node + lefts
            part = (
                np.where(is_split, tree.column, 0).astype(np.int32),
                _round_down(np.asarray(tree.threshold)),
                child.astype(np.int32),
                ~np.asarray(tree.missing_left, bool),
            )
            parts.append([array[order] for array in part])
            roots.append(first_node)
            first_node += len(is_split)
            first_leaf += len(is_split) - len(lefts)
        return cls(np.array(roots, np.int32), *map(np.concatenate, zip(*parts, strict=True)))

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.child < 0))

    def leaves(self, X: np.ndarray, which: slice = slice(None)) -> np.ndarray:
        """The leaf that each row reaches in each of the trees `which`, shape (rows, trees)."""
        X = np.ascontiguousarray(X, np.float32)
        if X.ndim != 2 or X.shape[1] <= self.column.max(initial=-1):
            raise ValueError("the rows have fewer columns than the trees test")
        roots = np.ascontiguousarray(self.roots[which])
        leaves = np.empty((len(roots), len(X)), np.int32)
        _walk(X, roots, self.column, self.threshold, self.child, self.missing_right, leaves)
        return leaves.T

    def total(self, X: np.ndarray, values: np.ndarray, which: slice = slice(None)) -> np.ndarray:
        """Sum `values`, shape (leaves, outputs), over the leaves that each row reaches."""
        if values.ndim != 2 or len(values) != self.n_leaves:
            raise ValueError("the trees need one row of values for each leaf")
        values = np.ascontiguousarray(values)
        totals = np.zeros((len(X), values.shape[1]), values.dtype)
        step = 64 * _BLOCK  # bounds the memory that leaf numbers take
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            _add_values(self.leaves(X[rows], which).T, values, totals[rows])
        return totals


def _round_down(threshold: np.ndarray) -> np.ndarray:
    """Narrow thresholds so that every float32 value still goes the same way."""
    with np.errstate(over="ignore"):
        narrow = threshold.astype(np.float32)
    return np.where(narrow > threshold, np.nextafter(narrow, np.float32(-np.inf)), narrow)


@kernel
def _walk(
    X: np.ndarray,
    roots: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    missing_right: np.ndarray,
    leaves: np.ndarray,
) -> None:
    # A block of rows descends one level at a time, and rows that reach a leaf drop out of the list.
    # No branch depends on the data, so the processor overlaps many rows' steps. Unsigned indices
    # spare Numba's test for negative ones.
    rows = np.empty(_BLOCK, np.uint32)
    nodes = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(X), _BLOCK):
        size = min(_BLOCK, len(X) - start)
        for tree in range(len(roots)):
            reached = leaves[tree]
            for i in range(size):
                rows[i] = start + i
                nodes[i] = roots[tree]
            walking = size
            while walking:
                kept = 0
                for i in range(walking):
                    row, node = rows[np.uint32(i)], nodes[np.uint32(i)]
                    left = child[node]
                    value = X[row, np.uint32(column[node])]
                    right = (value > threshold[node]) | ((value != value) & missing_right[node])
                    reached[row] = ~left
                    rows[np.uint32(kept)] = row
                    nodes[np.uint32(kept)] = left + right
                    kept += left >= 0
                walking = kept


@kernel
def _add_values(leaves: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for output in range(values.shape[1]):
        for row in range(leaves.shape[1]):
            total = totals[row, output]
            for tree in range(leaves.shape[0]):
                total += values[np.uint32(leaves[tree, row]), output]
            totals[row, output] = total
