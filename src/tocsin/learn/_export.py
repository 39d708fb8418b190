"""scikit-learn's fitted trees as flat arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tocsin.kernels.trees import Nodes, Trees


def export_trees(estimators: Sequence[Any]) -> tuple[Trees, np.ndarray]:
    """Flatten fitted decision trees; also return each leaf's class shares (or predicted values)."""
    fitted = [estimator.tree_ for estimator in estimators]
    trees = Trees.from_nodes(
        Nodes(t.feature, t.threshold, t.children_left, t.children_right, t.missing_go_to_left)
        for t in fitted
    )
    values = np.concatenate([t.value[t.children_left < 0] for t in fitted])
    return trees, values.reshape(len(values), -1)
