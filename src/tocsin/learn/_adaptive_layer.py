"""Grow the default detector's layer from verdicts and the base's prototypes."""

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeClassifier

from tocsin.kernels.detector_base import Base, Forest
from tocsin.kernels.detector_layer import ATTACK_PROTOTYPE, BENIGN_PROTOTYPE, FIRST_REACH, Layer
from tocsin.kernels.detector_space import gaps
from tocsin.kernels.row_hash import row_keys
from tocsin.learn._export import export_splits

TREES = 64
VERDICT_WEIGHT = 20  # against a prototype's 1
# Each tree sees only some prototypes, so that in some trees a verdict carries further.
BENIGN_SHOWN, ATTACKS_SHOWN = 0.25, 0.6
MOST_BLURRED = 500
MOST_ANCHORS = 64  # of each kind; so many have a boundless reach
BLUR = 0.8  # in spreads of a column


def fit_layer(base: Base, rows: np.ndarray, verdicts: np.ndarray, size: int, seed: int) -> Layer:
    """Fit on encoded rows and their verdicts among `size` classes, whatever their order."""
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
        noise = blur * rng.normal(size=shape) * (rng.random(shape) < 0.3)
        table = np.vstack([inputs[sample], inputs[copied] + noise], dtype=np.float32)
        sample = np.concatenate([sample, copied])
        tree = ExtraTreeClassifier(max_features=0.5, random_state=int(rng.integers(2**31)))
        with config_context(skip_parameter_validation=True):
            grown.append(tree.fit(table, classes[sample], weight[sample]))
        totals = np.zeros((tree.tree_.node_count, size + 3))
        np.add.at(totals, (tree.tree_.apply(table), outputs[sample]), weight[sample])
        totals = totals[tree.tree_.children_left < 0]
        shares.append(totals / totals.sum(axis=1, keepdims=True))
    forest = Forest(export_splits(grown), np.concatenate(shares).astype(np.float16))
    return Layer(rows, verdicts, _anchors(base.space.points(rows), verdicts != 0), forest)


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
