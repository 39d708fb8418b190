"""Grow the default detector's layer from verdicts and the base's prototypes."""

from typing import Any

import numpy as np
from sklearn.tree import ExtraTreeClassifier

from tocsin.kernels.detector_base import Base, Forest
from tocsin.kernels.detector_layer import (
    ATTACK_PROTOTYPE,
    BENIGN_PROTOTYPE,
    EXTRA_OUTPUTS,
    FIRST_REACH,
    Layer,
)
from tocsin.kernels.detector_space import gaps
from tocsin.kernels.row_hash import row_keys
from tocsin.learn._sklearn_trees import export_splits, fit_tree

TREES = 64
VERDICT_WEIGHT = 20  # against a prototype's 1
# Each tree sees only some prototypes, so that in some trees a verdict carries further.
BENIGN_SHOWN, ATTACKS_SHOWN = 0.25, 0.6
MOST_BLURRED = 500
MOST_ANCHORS = 64  # of each kind; so many have a boundless reach
BLUR = 0.8  # in spreads of a column
BLURRED_SHARE = 0.3  # of a copy's columns


def fit_layer(
    base: Base, rows: np.ndarray, verdicts: np.ndarray, n_classes: int, seed: int
) -> Layer:
    """Fit on encoded rows and their verdicts among `n_classes`, whatever their order."""
    order = np.lexsort([verdicts, row_keys(rows)])
    rows, verdicts = rows[order], verdicts[order]
    matrix = np.vstack([rows, base.prototypes])
    positions = base.space.positions(matrix)
    inputs = np.column_stack([positions, base.signals(matrix, positions).known])
    classes = np.concatenate([verdicts, base.prototype_classes])
    is_benign = base.prototype_classes == 0
    outputs = np.concatenate([verdicts, np.where(is_benign, BENIGN_PROTOTYPE, ATTACK_PROTOTYPE)])
    weight = np.where(np.arange(len(matrix)) < len(rows), float(VERDICT_WEIGHT), 1.0)
    chance = np.where(is_benign, BENIGN_SHOWN, ATTACKS_SHOWN)
    blur = BLUR * np.append(base.space.spread * ~base.space.is_text, 2)  # the last is in nats

    rng = np.random.default_rng(seed)
    grown, shares = [], []
    for _ in range(TREES):
        shown = np.flatnonzero(rng.random(len(chance)) < chance)
        sample = np.concatenate([np.arange(len(rows)), len(rows) + shown])
        # A blurred copy of each verdict keeps the splits from hugging it.
        copied = rng.permutation(len(rows))[:MOST_BLURRED]
        shape = (len(copied), len(blur))
        noise = blur * rng.normal(size=shape) * (rng.random(shape) < BLURRED_SHARE)
        table = np.vstack([inputs[sample], inputs[copied] + noise], dtype=np.float32)
        sample = np.concatenate([sample, copied])
        tree = ExtraTreeClassifier(max_features=0.5, random_state=int(rng.integers(2**31)))
        grown.append(fit_tree(tree, table, classes[sample], weight[sample]))
        shares.append(_leaf_shares(tree.tree_, table, outputs[sample], weight[sample], n_classes))
    forest = Forest(export_splits(grown), np.concatenate(shares).astype(np.float16))
    return Layer(rows, verdicts, _anchors(base.space.points(rows), verdicts != 0), forest)


def _leaf_shares(
    tree: Any, table: np.ndarray, outputs: np.ndarray, weight: np.ndarray, n_classes: int
) -> np.ndarray:
    """Each output's share of each leaf. Unlike the classes, outputs set prototypes apart."""
    totals = np.zeros((tree.node_count, n_classes + EXTRA_OUTPUTS))
    np.add.at(totals, (tree.apply(table), outputs), weight)
    totals = totals[tree.children_left < 0]
    return totals / totals.sum(axis=1, keepdims=True)


def _anchors(points: np.ndarray, is_attack: np.ndarray) -> np.ndarray:
    """Of each kind of verdict, a few that lie close to all: a hundred near-copies count as one."""
    anchors = []
    for kind in (is_attack, ~is_attack):
        gap = np.where(kind, np.inf, 0)
        for _ in range(MOST_ANCHORS):
            if gap.max() < FIRST_REACH / 4:
                break
            anchors.append(gap.argmax())
            gap = np.minimum(gap, gaps(points, points[anchors[-1:]]))
    return np.array(anchors, np.int32)
