"""Fit the default detector's base: a forest, a benign profile, their threshold and prototypes."""

from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.ndimage import gaussian_filter1d
from sklearn.tree import ExtraTreeClassifier

from tocsin.kernels.detector_base import Base, Forest, Tail, is_split
from tocsin.kernels.detector_profile import BINS, MISSING, Profile, to_bins
from tocsin.kernels.detector_space import Space, cluster, draw, group_means, nearest, row_keys
from tocsin.learn._export import export_splits

TREES = 48
ROWS_PER_TREE = 30_000
FOREST_BYTES = 2_500_000
MAX_FEATURES = 0.2
SHRINKAGE = 1.0
BALANCE = 1.0
HELD_OUT_SHARE, HELD_OUT_ROWS = 0.3, 8000
PROFILE_GROUPS, PROFILE_ROWS = 128, 20_000
PROTOTYPES = 1200
SMALLEST_GROUP = 3  # distinct rows; an average of fewer would give them away


def fit_base(
    matrix: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
    *,
    is_text: np.ndarray,
    is_context: np.ndarray,
    false_alarm_rate: float,
    seed: int,
) -> Base:
    """Fit on encoded rows whose class 0 is benign. The order of the rows makes no difference."""
    rng = np.random.default_rng(seed)
    matrix, classes, weight = merge_duplicates(matrix, classes, weight)
    space = Space.fit(matrix, is_text)
    positions = space.positions(matrix)
    columns = np.flatnonzero(~is_context)

    benign = np.flatnonzero(classes == 0)
    size = min(int(HELD_OUT_SHARE * len(benign)), HELD_OUT_ROWS)
    held_out = rng.choice(benign, size, replace=False) if size else benign
    fitting = weight.copy()
    fitting[held_out[:size]] = 0

    forest = _fit_forest(positions, columns, classes, fitting, n_classes, rng)
    rows, stands_for = draw(fitting * (classes == 0), PROFILE_ROWS, rng)
    profile = _fit_profile(matrix[rows], stands_for, space, is_context, rng)

    held_weight = weight[held_out]
    suspicion = forest.vote(positions[held_out], is_split)[1:].sum(axis=0)
    novelty = profile.novelty(to_bins(matrix[held_out], positions[held_out], is_text))
    known = _fit_tail(suspicion, held_weight, top=1.001)
    novel = _fit_tail(novelty, held_weight, top=4.0 * novelty.max() + 8)
    evidence = known(suspicion) + novel(novelty)
    threshold = np.quantile(
        evidence, 1 - false_alarm_rate, weights=held_weight, method="inverted_cdf"
    )
    # Each signal alone passes -log(rate) that often; too few rows must not suggest otherwise.
    threshold = max(float(threshold) + 1e-3, -float(np.log(false_alarm_rate)))
    prototypes = _fit_prototypes(matrix, classes, weight, space, rng)
    return Base(space, forest, profile, known, novel, threshold, *prototypes)


def merge_duplicates(
    matrix: np.ndarray, classes: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct labelled row once, with its total weight, in an order of their own."""
    keys = row_keys(matrix) + classes.astype(np.uint64)
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(same, weight)
    return matrix[first[totals > 0]], classes[first[totals > 0]], totals[totals > 0]


def _fit_forest(
    positions: np.ndarray,
    columns: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
) -> Forest:
    """Extremely randomised trees on class-balanced samples, within a budget of bytes."""
    balanced = weight / np.bincount(classes, weight)[classes] ** BALANCE
    leaves = max(FOREST_BYTES // (TREES * (26 + 2 * n_classes)), 2 * n_classes)

    def grow(rng: np.random.Generator) -> ExtraTreeClassifier:
        rows, stands_for = draw(balanced, ROWS_PER_TREE, rng)
        tree = ExtraTreeClassifier(
            max_features=max(int(MAX_FEATURES * len(columns)), int(np.sqrt(len(columns)))),
            max_leaf_nodes=leaves,
            random_state=int(rng.integers(2**31)),
        )
        sample = np.asfortranarray(positions[rows][:, columns])
        return tree.fit(sample, classes[rows], stands_for / stands_for.mean())

    grown = Parallel(n_jobs=-1, prefer="threads")(delayed(grow)(r) for r in rng.spawn(TREES))
    trees = export_splits(grown)
    shares = np.concatenate([_leaf_shares(tree, n_classes) for tree in grown])
    trees = replace(trees, column=columns[trees.column].astype(np.int32))
    return Forest(trees, shares.astype(np.float16))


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


def _fit_profile(
    matrix: np.ndarray,
    weight: np.ndarray,
    space: Space,
    is_context: np.ndarray,
    rng: np.random.Generator,
) -> Profile:
    """Group benign rows, and price each bin of each column by how rare it is in the group."""
    points = space.points(matrix, ~is_context)
    groups = _group(points, weight, min(PROFILE_GROUPS, 1 + len(matrix) // 20), rng)
    size = groups.max() + 1
    bins = to_bins(matrix, space.positions(matrix), space.is_text)
    columns = np.flatnonzero(~is_context).astype(np.uint32)
    # A heavy row counts for more, but a thousand copies are not a thousand witnesses.
    counts_as = 1 + np.log(np.maximum(weight / np.median(weight), 1))
    surprise = np.zeros((len(columns), BINS, size), np.uint8)
    for at, column in enumerate(columns):
        cells = bins[:, column].astype(np.intp) * size + groups
        counts = np.bincount(cells, counts_as, BINS * size).reshape(BINS, size)[:MISSING]
        if not space.is_text[column]:
            near, far = (gaussian_filter1d(counts, width, axis=0) for width in (1, 5))
            counts = 0.9 * near + 0.1 * far
        overall = counts.sum(axis=1, keepdims=True) / max(counts.sum(), 1)
        chance = counts + 0.5 * overall + 0.02 / BINS
        chance /= chance.sum(axis=0)
        nats = -np.log(chance)
        # Only surprise well beyond the group's usual amount counts.
        excess = nats - (chance * nats).sum(axis=0) - 1
        surprise[at, :MISSING] = np.rint(np.clip(8 * excess, 0, 255))
    return Profile(columns, surprise, _average(matrix, weight, groups, space))


def _fit_tail(signal: np.ndarray, weight: np.ndarray, top: float) -> Tail:
    """Calibrate a signal on benign rows. Past the highest of them, evidence rises up to `top`."""
    values, same = np.unique(signal.astype(np.float64), return_inverse=True)
    reaching = np.cumsum(np.bincount(same, weight)[::-1])[::-1] / weight.sum()
    evidence = -np.log((reaching * len(signal) + 1) / (len(signal) + 1))
    knots = np.unique(np.searchsorted(evidence, np.linspace(0, evidence[-1], 24)))
    return Tail(
        np.append(values[knots], max(top, values[-1] + 1e-3)),
        np.append(evidence[knots], evidence[-1] + 8),
    )


def _fit_prototypes(
    matrix: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    space: Space,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Averages of like rows of one class, and that class."""
    sizes = np.bincount(classes)
    quota = np.sqrt(sizes)
    quota[0] = max(quota[0], quota[1:].sum())
    quota = np.ceil(PROTOTYPES * quota / quota.sum()).astype(int)
    parts = [(matrix[:0], np.zeros(0, np.int32))]
    for label in np.flatnonzero(sizes >= SMALLEST_GROUP):
        rows, stands_for = draw(np.sqrt(weight) * (classes == label), 12 * quota[label], rng)
        k = max(min(quota[label], len(rows) // SMALLEST_GROUP), 1)
        groups = _group(space.points(matrix[rows]), stands_for, k, rng)
        averages = _average(matrix[rows], stands_for, groups, space)
        parts.append((averages, np.full(len(averages), label, np.int32)))
    prototypes, labels = map(np.concatenate, zip(*parts, strict=True))
    return prototypes, labels


def _group(points: np.ndarray, weight: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster, and hand the members of too small a group to their nearest other."""
    groups = cluster(points, weight, k, rng)
    large = np.bincount(groups) >= SMALLEST_GROUP
    if not large.any():
        return np.zeros(len(points), np.intp)
    centres = group_means(points, weight, groups)[large]
    strays = ~large[groups]
    groups = np.cumsum(large)[groups] - 1
    groups[strays] = nearest(points[strays], centres)
    return groups


def _average(
    matrix: np.ndarray, weight: np.ndarray, groups: np.ndarray, space: Space
) -> np.ndarray:
    """Each group as one encoded row: geometric means, and the commonest categories."""
    positions = space.positions(matrix)
    present = group_means(~np.isnan(positions), weight, groups)
    means = group_means(np.nan_to_num(positions), weight, groups) / np.maximum(present, 0.5)
    averages = space.values(means)
    for column in np.flatnonzero(space.is_text):
        codes, same = np.unique(matrix[:, column], return_inverse=True)
        counts = np.zeros((len(averages), len(codes)))
        np.add.at(counts, (groups, same), weight)
        averages[:, column] = codes[counts.argmax(axis=1)]
    averages[present < 0.5] = np.nan
    return averages
