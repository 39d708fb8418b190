"""Grow the trees by which the default detector recognises known attacks. Class 0 is benign."""

from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from tocsin.kernels.detector_base import Booster, Forest
from tocsin.kernels.detector_space import draw
from tocsin.kernels.trees import Trees
from tocsin.learn._sklearn_trees import export_splits, fit_tree

TREES = 48
ROWS_PER_TREE = 20_000
FOREST_BYTES = 2_200_000
SHRINKAGE = 1.0  # how many rows' worth of its parent a node is given
BOOSTS, BOOST_ROWS, ROWS_PER_BOOST = 48, 30_000, 3000
LEARNING_RATE = 0.4


def fit_forest(
    positions: np.ndarray,
    columns: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
) -> Forest:
    """Trees on class-balanced samples of the given columns, within a budget of bytes.

    Most split at random, which gives smooth votes between the classes. Every third takes the best
    split, which finds the narrow gaps.
    """
    balanced = _balance(classes, weight)
    leaves = max(FOREST_BYTES // (TREES * (26 + 2 * n_classes)), 2 * n_classes)
    table = positions[:, columns]

    def grow(number: int, rng: np.random.Generator) -> Any:
        rows, stands_for = draw(balanced, ROWS_PER_TREE, rng)
        tree = (ExtraTreeClassifier if number % 3 else DecisionTreeClassifier)(
            max_features=_columns_per_split(len(columns)),
            max_leaf_nodes=leaves,
            random_state=int(rng.integers(2**31)),
        )
        sample = np.asfortranarray(table[rows])
        return fit_tree(tree, sample, classes[rows], stands_for / stands_for.mean())

    jobs = (delayed(grow)(*job) for job in enumerate(rng.spawn(TREES)))
    grown = Parallel(n_jobs=-1, require="sharedmem")(jobs)
    shares = np.concatenate([_leaf_shares(tree, n_classes) for tree in grown])
    return Forest(_export(grown, columns), shares.astype(np.float16))


def fit_booster(
    positions: np.ndarray,
    columns: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
) -> Booster:
    """Newton boosting of two-level trees, attack against benign, with the classes balanced."""
    rows, weight = draw(_balance(classes, weight), BOOST_ROWS, rng)
    table, is_attack = np.ascontiguousarray(positions[rows][:, columns]), classes[rows] > 0
    weight = weight / weight.mean()
    log_odds = np.zeros(len(rows))
    grown, steps = [], []
    for _ in range(BOOSTS):
        chance = expit(log_odds)
        slope, curvature = weight * (is_attack - chance), weight * chance * (1 - chance) + 1e-9
        # Splits are sought on a sample of the rows that still matter; all rows set the leaves.
        interest = np.abs(slope) + curvature
        sample, stands_for = draw(interest, ROWS_PER_BOOST, rng)
        tree = DecisionTreeRegressor(
            max_depth=2,
            max_features=_columns_per_split(len(columns)),
            random_state=int(rng.integers(2**31)),
        )
        target = np.clip(slope[sample] / curvature[sample], -4, 4)
        fit_tree(tree, table[sample], target, stands_for * curvature[sample] / interest[sample])
        reached, size = tree.tree_.apply(table), tree.tree_.node_count
        newton = np.bincount(reached, slope, size) / (np.bincount(reached, curvature, size) + 1)
        step = LEARNING_RATE * np.clip(newton, -4, 4)
        log_odds += step[reached]
        grown.append(tree)
        steps.append(step[tree.tree_.children_left < 0])
    return Booster(_export(grown, columns), np.concatenate(steps, dtype=np.float32)[:, None])


def _balance(classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return weight / np.bincount(classes, weight)[classes]


def _columns_per_split(n_columns: int) -> int:
    return int(max(n_columns / 5, np.sqrt(n_columns)))


def _export(grown: list[Any], columns: np.ndarray) -> Trees:
    """Trees that were grown on some columns, made to read rows that have them all."""
    trees = export_splits(grown)
    return replace(trees, column=columns[trees.column].astype(np.int32))


def _leaf_shares(estimator: Any, n_classes: int) -> np.ndarray:
    """Class shares, each node's drawn a little towards its parent's.

    A small benign leaf among attacks is then more suspect than a large one, and it knows which
    attack it lies beside.
    """
    tree = estimator.tree_
    shares = np.zeros((tree.node_count, n_classes))
    shares[:, estimator.classes_] = tree.value[:, 0]
    size = np.maximum(tree.weighted_n_node_samples, tree.n_node_samples)
    pull = (SHRINKAGE / (SHRINKAGE + size))[:, None]
    left, right = tree.children_left, tree.children_right
    level = np.array([0])
    while len(parents := level[left[level] >= 0]):
        level = np.concatenate([left[parents], right[parents]])
        shares[level] += pull[level] * (shares[np.tile(parents, 2)] - shares[level])
    return shares[left < 0]
