"""How ID3 and C4.5 choose a node's test, and how C4.5 prunes."""

import numpy as np
from scipy.special import betaincinv

from tocsin.kernels.thresholds import best_thresholds
from tocsin.learn._discretiser import Discretiser, information
from tocsin.learn._input import Training
from tocsin.learn._tree import Node, Reach, Split


def split_by_gain(
    binned: Training, discretiser: Discretiser, is_text: np.ndarray, n_classes: int
) -> Split | None:
    """A branch for each value of the discretised column of highest information gain."""
    table = discretiser.count(binned.X, binned.y, binned.weight, n_classes)
    table = table[table.any(axis=1)]
    occupied = discretiser.without_missing(np.sign(table.sum(axis=0)))
    varies = discretiser.sum_by_column(occupied) > 1
    if not varies.any():
        return None
    # Rounding lets the first of equally good columns win, whatever the order of the sums.
    column = int(np.where(varies, discretiser.gains(table).round(12), -np.inf).argmax())
    bins = np.flatnonzero(occupied[discretiser.bins(column)])
    if is_text[column]:
        return Split.by_category(column, bins)
    # An interval that no row here falls in joins its nearest neighbour.
    return Split.at(column, discretiser.cuts(column)[(bins[:-1] + bins[1:] - 1) // 2])


class GainRatio:
    """C4.5's choice: the best gain ratio among the tests of at least average gain."""

    def __init__(self, data: Training, is_text: np.ndarray, n_classes: int, min_leaf: float):
        self.data, self.n_classes, self.min_leaf = data, n_classes, min_leaf
        self.text, self.numeric = np.flatnonzero(is_text), np.flatnonzero(~is_text)
        self.numbers = data._replace(X=np.ascontiguousarray(data.X[:, self.numeric]))
        if len(self.text):
            words = data._replace(X=data.X[:, self.text])
            self.categories = Discretiser.fit(words, is_text[self.text])
            self.words = words._replace(X=self.categories.transform(words.X))

    def __call__(self, reach: Reach) -> Split | None:
        total = reach.weight.sum()
        gain = np.full(self.data.X.shape[1], -np.inf)
        split_bits, cut = np.ones_like(gain), np.full_like(gain, np.nan)

        min_side = max(self.min_leaf, min(0.1 * total / self.n_classes, 25))
        found = best_thresholds(*reach.of(self.numbers), min_side)
        # Release 8 charges a threshold for the bits that it takes to say which one it is.
        net = found.gain - np.log2(np.maximum(found.n_candidates, 1)) / total
        gain[self.numeric] = np.where(net > 1e-6, net, -np.inf)
        split_bits[self.numeric], cut[self.numeric] = information(found.sizes) / total, found.cut

        if len(self.text):
            table = self.categories.count(*reach.of(self.words), self.n_classes)
            sizes = np.split(table.sum(axis=0), self.categories.first_slot[1:-1])
            allowed = [np.count_nonzero(size[1:] >= self.min_leaf) > 1 for size in sizes]
            gain[self.text] = np.where(allowed, self.categories.gains(table), -np.inf)
            split_bits[self.text] = [information(size) / total for size in sizes]

        if gain.max() <= 1e-6:
            return None
        eligible = np.flatnonzero(gain >= gain[np.isfinite(gain)].mean() - 1e-3)
        column = int(eligible[(gain[eligible] / split_bits[eligible]).round(12).argmax()])
        if np.isnan(cut[column]):
            return Split.by_category(column, self.data.X[reach.rows, column])
        return Split.at(column, [cut[column]])


def pessimistic_errors(counts: np.ndarray, confidence: float) -> float:
    """The errors to expect of a leaf: its rows times the upper limit of its error rate."""
    size, right = counts.sum(), counts.max()
    return size * betaincinv(size - right + 1, right, 1 - confidence) if size else 0.0


class Pruner:
    """C4.5's error-based pruning: a subtree gives way to a leaf or to its largest branch."""

    # The simpler tree wins unless it is worse by more errors than this.
    _SLACK = 0.1

    def __init__(self, data: Training, n_classes: int, confidence: float):
        self.data, self.n_classes, self.confidence = data, n_classes, confidence

    def prune(self, node: Node, reach: Reach) -> float:
        """Prune in place, and give the errors to expect of what is left."""
        node.counts = reach.class_counts(self.data.y, self.n_classes)
        as_leaf = pessimistic_errors(node.counts, self.confidence)
        if node.split is None:
            return as_leaf
        node.split, node.children, parts = self._route(node, node.split, reach)
        as_tree = sum(map(self.prune, node.children, parts))
        largest = max(node.children, key=lambda child: child.counts.sum())
        as_largest = self._errors(largest, reach)
        if as_leaf <= min(as_tree, as_largest) + self._SLACK:
            node.split, node.children = None, []
            return as_leaf
        if as_largest <= as_tree + self._SLACK:
            node.split, node.children = largest.split, largest.children
            return self.prune(node, reach)
        return as_tree

    def _errors(self, node: Node, reach: Reach) -> float:
        """The errors to expect of a subtree, left as it is, on these rows."""
        if node.split is None or not len(reach.rows):
            counts = reach.class_counts(self.data.y, self.n_classes)
            return pessimistic_errors(counts, self.confidence)
        _, children, parts = self._route(node, node.split, reach)
        return sum(map(self._errors, children, parts))

    def _route(
        self, node: Node, split: Split, reach: Reach
    ) -> tuple[Split, list[Node], list[Reach]]:
        """Divide rows among a node's children, with new leaves for categories that lack one."""
        parts, stray = split.divide(self.data.X, reach)
        if not len(stray.rows):
            return split, node.children, parts
        child_of = dict(zip(split.high, node.children, strict=True))
        codes = np.append(split.high - 0.5, self.data.X[stray.rows, split.column])
        wider = Split.by_category(split.column, codes)
        children = [child_of.get(high, Node(node.counts)) for high in wider.high]
        return wider, children, wider.divide(self.data.X, reach)[0]
