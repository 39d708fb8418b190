"""A fitted tree as readable rules."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tocsin.kernels.encoding import Encoding
from tocsin.learn._tree import Tree


class RulesMixin:
    """Lets an estimator with a `tree_` print it."""

    tree_: Tree
    encoding_: Encoding
    classes_: np.ndarray

    def rules(self, limit: int | None = None) -> str:
        """One line for each leaf, or for the `limit` that hold the most training rows."""
        check_is_fitted(self)
        leaves = np.flatnonzero(self.tree_.is_leaf)
        sizes = self.tree_.counts[leaves].sum(axis=1)
        lines = []
        for leaf in leaves[np.argsort(-sizes, kind="stable")][:limit]:
            conditions = " and ".join(self._conditions(leaf))
            premise = f"if {conditions} then" if conditions else "always"
            lines.append(f"{premise} {self._conclusion(leaf)}")
        return "\n".join(lines)

    def _conclusion(self, leaf: int) -> str:
        counts = self.tree_.counts[leaf]
        label = _printable(self.classes_[self.tree_.shares(np.array([leaf])).argmax()])
        return f"{label} ({counts.max():,.0f} of {counts.sum():,.0f} rows)"

    def _conditions(self, node: int) -> list[str]:
        tree, path = self.tree_, []
        while node:
            path.append(node)
            node = tree.parent[node]
        # A later test of a column lies within the earlier ones, except for its open end.
        bounds: dict[int, tuple[float, float]] = {}
        for node in reversed(path):
            low, high = bounds.get(tree.column[node], (-np.inf, np.inf))
            bounds[tree.column[node]] = max(low, tree.low[node]), min(high, tree.high[node])
        return [self._condition(column, *limits) for column, limits in bounds.items()]

    def _condition(self, column: int, low: float, high: float) -> str:
        name = self.encoding_.columns[column]
        if name in self.encoding_.categories:
            return f"{_printable(name)} = {_printable(self.encoding_.categories[name][int(high)])}"
        name = _printable(name)
        if high == np.inf:
            return f"{name} > {_number(low)}"
        at_most = f"{name} <= {_number(high)}"
        return at_most if low == -np.inf else f"{_number(low)} < {at_most}"


def _number(value: float) -> str:
    return np.format_float_positional(np.float32(value), trim="-")


def _printable(value: Any) -> str:
    """Names come from the data, which must not be able to drive a terminal or forge a line."""
    text = str(value)
    return text if text.isprintable() and text else repr(text)
