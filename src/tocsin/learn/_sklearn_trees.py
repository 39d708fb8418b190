"""Growing scikit-learn's trees by the dozen, and laying them out as flat arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context

from tocsin.kernels.trees import Nodes, Trees


def fit_tree(tree: Any, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Any:
    """Fit to rows that are known to be sound. Checking takes as long as growing a small tree."""
    X = np.asarray(X, np.float32)
    has_gaps = bool(np.isnan(X).any())  # a tree learns of them only by checking its input
    with config_context(skip_parameter_validation=True):
        return tree.fit(X, y, weight, check_input=has_gaps)


def export_splits(estimators: Sequence[Any]) -> Trees:
    """Flatten fitted decision trees. Leaves keep the order that they have in `tree_`."""
    return Trees.from_nodes(
        Nodes(t.feature, t.threshold, t.children_left, t.children_right, t.missing_go_to_left)
        for t in (estimator.tree_ for estimator in estimators)
    )


def export_trees(estimators: Sequence[Any]) -> tuple[Trees, np.ndarray]:
    """Flatten one ensemble's trees; also return each leaf's class shares (or predicted values)."""
    values = np.concatenate([e.tree_.value[e.tree_.children_left < 0] for e in estimators])
    return export_splits(estimators), values.reshape(len(values), -1)
