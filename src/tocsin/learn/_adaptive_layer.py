"""Grow the default detector's layer from verdicts and the base's prototypes."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from tocsin.kernels.detector_parts import Base, Forest, Layer, layer_inputs
from tocsin.learn._adaptive_base import merge_duplicates
from tocsin.learn._export import export_trees


def fit_layer(base: Base, rows: np.ndarray, verdicts: np.ndarray, size: int, seed: int) -> Layer:
    """Fit on encoded rows and their classes, of which there are `size`; -1 is any attack."""
    matrix, classes, weight = merge_duplicates(rows, verdicts, np.ones(len(rows)))
    taught = len(matrix)
    matrix = np.vstack([matrix, base.prototypes])
    positions = base.space.positions(matrix)
    signals = base.signals(matrix, positions)
    classes = np.where(classes < 0, 1 + signals.votes[1:, :taught].argmax(axis=0), classes)
    targets = np.concatenate([classes, np.full(len(base.prototypes), size)])
    weight = np.concatenate([20 * weight, np.ones(len(base.prototypes))])
    grown = ExtraTreesClassifier(32, random_state=seed)
    grown.fit(layer_inputs(positions, signals), targets, weight)
    trees, values = export_trees(grown.estimators_)
    shares = np.zeros((len(values), size + 1), np.float16)
    shares[:, grown.classes_] = values
    return Layer(rows, verdicts, Forest(trees, shares))
