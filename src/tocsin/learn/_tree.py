"""The one tree grower, and the fitted tree with multiway splits that it leaves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tocsin.kernels.trees import Nodes, Trees
from tocsin.learn._input import Training

# Keeps pruning, which recurses, well inside Python's stack.
MAX_DEPTH = 200

# A row without a value goes down every branch in pieces. Smaller pieces than this are let go.
_LEAST_PIECE = 0.01
_BLOCK_ROWS = 65_536  # rows whose pieces are followed at a time
_MISSING = -1  # in the place of a node: where a row without a value leaves the flat tree


class Reach(NamedTuple):
    """The rows that reach a node, and how much of each."""

    rows: np.ndarray
    weight: np.ndarray

    @classmethod
    def root(cls, weight: np.ndarray) -> "Reach":
        return cls(np.arange(len(weight)), weight)

    def take(self, which: np.ndarray) -> "Reach":
        return Reach(self.rows[which], self.weight[which])

    def of(self, data: Training) -> Training:
        return Training(data.X[self.rows], data.y[self.rows], self.weight)

    def class_counts(self, y: np.ndarray, n_classes: int) -> np.ndarray:
        return np.bincount(y[self.rows], self.weight, n_classes)


class Split(NamedTuple):
    """A test of one column. Branch i takes low[i] < value <= high[i]; they ascend."""

    column: int
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def at(cls, column: int, cuts: Sequence[float] | np.ndarray) -> "Split":
        """A branch for each interval between cuts."""
        return cls(column, np.append(-np.inf, cuts), np.append(cuts, np.inf))

    @classmethod
    def by_category(cls, column: int, values: np.ndarray) -> "Split":
        """A branch for each of the category codes in `values`."""
        codes = np.unique(values[values >= 0]).astype(np.float64)
        return cls(column, codes - 0.5, codes + 0.5)

    def branch(self, values: np.ndarray) -> np.ndarray:
        """Each value's branch, or -1 if it is missing or has none."""
        at = np.minimum(np.searchsorted(self.high, values), len(self.high) - 1)
        return np.where((values > self.low[at]) & (values <= self.high[at]), at, -1)

    def divide(
        self, X: np.ndarray, reach: Reach, sizes: np.ndarray | None = None
    ) -> tuple[list[Reach], Reach]:
        """Give the rows of each branch, and those whose category has no branch.

        As in C4.5, a row without a value is shared out by the `sizes` of the branches.
        """
        values = X[reach.rows, self.column]
        branch, missing = self.branch(values), np.isnan(values)
        order = np.argsort(branch, kind="stable")
        ends = np.searchsorted(branch[order], np.arange(len(self.high)))
        stray, *parts = np.split(order, ends)
        branches = [reach.take(part) for part in parts]
        if missing.any():
            if sizes is None:
                sizes = np.array([part.weight.sum() for part in branches]) + 1e-12
            unknown = reach.take(missing)
            for at, (part, share) in enumerate(zip(branches, sizes / sizes.sum(), strict=True)):
                pieces = unknown.weight * share
                kept = (pieces >= _LEAST_PIECE) | (at == sizes.argmax())
                branches[at] = Reach(
                    np.append(part.rows, unknown.rows[kept]), np.append(part.weight, pieces[kept])
                )
        return branches, reach.take(stray[~missing[stray]])


@dataclass
class Node:
    """A node of a tree that is still being grown or pruned."""

    counts: np.ndarray
    split: Split | None = None
    children: list["Node"] = field(default_factory=list)


def is_mixed(counts: np.ndarray) -> np.ndarray:
    """Whether class counts hold more than crumbs of rows outside their largest class."""
    return counts.sum(axis=-1) - counts.max(axis=-1) >= 0.5


def grow(
    data: Training,
    n_classes: int,
    choose_split: Callable[[Reach], Split | None],
    max_depth: int | None = None,
) -> Node:
    """Split every node of mixed classes for which `choose_split` finds a test."""
    depth_limit = min(max_depth or MAX_DEPTH, MAX_DEPTH)

    def subtree(reach: Reach, depth: int) -> Node:
        node = Node(reach.class_counts(data.y, n_classes))
        if depth < depth_limit and is_mixed(node.counts):
            node.split = choose_split(reach)
        if node.split is not None:
            for part in node.split.divide(data.X, reach)[0]:
                node.children.append(subtree(part, depth + 1))
        return node

    return subtree(Reach.root(data.weight), 0)


class _Range(NamedTuple):
    """The values of a tested column up to `high`, and the node that they lead to."""

    high: float
    node: int
    stops: bool
    """Whether rows go no further, even if that node has children."""


@dataclass(frozen=True, eq=False)
class Tree:
    """A fitted tree, an entry per node, level by level. Siblings are adjacent.

    A row passes from `parent` to a node if `low < row[column] <= high`. A category for which
    there is no branch stops at the node that tests it.
    """

    parent: np.ndarray
    column: np.ndarray
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    """The training weight of each class."""

    def __post_init__(self) -> None:
        size = len(self.counts)
        if not (
            self.counts.ndim == 2
            and all(a.shape == (size,) for a in (self.parent, self.column, self.low, self.high))
            and self.parent.dtype == self.column.dtype == np.int64
            and self.parent[0] == -1
            and np.all((self.parent[1:] >= 0) & (self.parent[1:] < np.arange(1, size)))
            and np.all(np.diff(self.parent) >= 0)
        ):
            raise ValueError("the tree's nodes do not form a tree")

    @classmethod
    def from_root(cls, root: Node) -> "Tree":
        nodes, tests = [root], [(-1, 0, -np.inf, np.inf)]
        for number, node in enumerate(nodes):
            if (split := node.split) is not None:
                nodes += node.children
                bounds = zip(split.low, split.high, strict=True)
                tests += [(number, split.column, low, high) for low, high in bounds]
        parent, column, low, high = map(np.array, zip(*tests, strict=True))
        return cls(parent, column, low, high, np.array([node.counts for node in nodes]))

    @cached_property
    def _first_child(self) -> np.ndarray:
        return np.searchsorted(self.parent, np.arange(len(self.parent) + 1))

    def children(self, node: int) -> range:
        return range(self._first_child[node], self._first_child[node + 1])

    @property
    def is_leaf(self) -> np.ndarray:
        return np.diff(self._first_child) == 0

    @property
    def depth(self) -> np.ndarray:
        """For each node, how many tests lead to it."""
        depth = np.zeros(len(self.parent), np.intp)
        for node in range(1, len(depth)):
            depth[node] = depth[self.parent[node]] + 1
        return depth

    def shares(self, nodes: np.ndarray) -> np.ndarray:
        """The class shares of the training rows at some nodes."""
        return self._shares.take(nodes, axis=0)

    @cached_property
    def _shares(self) -> np.ndarray:
        # A trace of the parent's rows settles ties, which the classes' names would otherwise do.
        above = self.counts[np.maximum(self.parent, 0)]
        counts = self.counts + 1e-9 * above / above.sum(axis=1, keepdims=True)
        return counts / counts.sum(axis=1, keepdims=True)

    def descend(self, X: np.ndarray, start: Reach) -> Iterator[tuple[int, Reach, Reach]]:
        """Yield each node that is reached, the rows that reach it and those that stop there."""
        pending = [(0, start)]
        while pending:
            node, reach = pending.pop()
            stopped = reach
            if children := self.children(node):
                split = Split(self.column[children[0]], self.low[children], self.high[children])
                parts, stopped = split.divide(X, reach, self.counts[children].sum(axis=1))
                pending += [pair for pair in zip(children, parts, strict=True) if len(pair[1].rows)]
            yield node, reach, stopped

    def predict_proba(
        self, X: np.ndarray, judge: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Class probabilities from `judge(nodes, rows)` where rows stop; by default, `shares`."""
        judge = judge or (lambda nodes, _: self.shares(nodes))
        scorer, stops = self._flat
        nodes = stops[scorer.leaves(X)[:, 0]]
        whole, incomplete = np.flatnonzero(nodes != _MISSING), np.flatnonzero(nodes == _MISSING)
        proba = np.zeros((len(X), self.counts.shape[1]))
        proba[whole] = judge(nodes[whole], whole)
        for start in range(0, len(incomplete), _BLOCK_ROWS):
            rows = incomplete[start : start + _BLOCK_ROWS]
            for node, _, pieces in self.descend(X, Reach(rows, np.ones(len(rows)))):
                if len(pieces.rows):
                    verdict = judge(np.full(len(pieces.rows), node), pieces.rows)
                    proba[pieces.rows] += pieces.weight[:, None] * verdict
        return proba / proba.sum(axis=1, keepdims=True)

    @cached_property
    def _flat(self) -> tuple[Trees, np.ndarray]:
        """The tree as binary nodes, and the node that each of their leaves stands for.

        A multiway split becomes a binary search among the ranges of its column.
        """
        entries: list[tuple[int, float, int, int, bool]] = []  # the fields of Nodes
        stops = []
        searches = [(0, [_Range(np.inf, 0, stops=False)])]  # each makes one binary node
        for column, ranges in searches:
            first = ranges[0]
            if len(ranges) > 1:
                half = len(ranges) // 2
                left, right, threshold = ranges[:half], ranges[half:], ranges[half - 1].high
            elif not first.stops and (children := self.children(first.node)):
                # No number is at most -inf, so this first test parts the missing from the rest.
                column, threshold = self.column[children[0]], -np.inf
                left, right = [_Range(-np.inf, _MISSING, stops=True)], self._ranges(first.node)
            else:
                entries.append((0, 0.0, -1, -1, False))
                stops.append(first.node)
                continue
            entries.append((column, threshold, len(searches), len(searches) + 1, True))
            searches += [(column, left), (column, right)]
        nodes = Nodes(*map(np.array, zip(*entries, strict=True)))
        return Trees.from_nodes([nodes]), np.array(stops)

    def _ranges(self, node: int) -> list[_Range]:
        """A range for each child, and for each gap between them one that stops at the node."""
        ranges, covered = [], -np.inf
        for child in self.children(node):
            if self.low[child] > covered:
                ranges.append(_Range(self.low[child], node, stops=True))
            covered = self.high[child]
            ranges.append(_Range(covered, child, stops=False))
        return ranges if covered == np.inf else [*ranges, _Range(np.inf, node, stops=True)]
