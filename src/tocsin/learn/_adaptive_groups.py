"""Summarise training rows by groups: the benign profile, and each class's prototypes."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tocsin.kernels.detector_profile import BINS, MISSING, Profile, to_bins
from tocsin.kernels.detector_space import Space, cluster, draw, group_means, nearest

PROFILE_GROUPS, PROFILE_ROWS, PROFILE_BYTES = 256, 20_000, 2_100_000
PROTOTYPES = 1200
SMALLEST_GROUP = 3  # distinct rows; an average of fewer would give them away


def fit_profile(
    matrix: np.ndarray,
    weight: np.ndarray,
    space: Space,
    is_context: np.ndarray,
    rng: np.random.Generator,
) -> Profile:
    """Group the rows that have weight, and price each bin by how rare it is in each group."""
    rows, weight = draw(weight, PROFILE_ROWS, rng)
    matrix = matrix[rows]
    # Rare flags must stay surprises, so they are not stretched until they get groups of their own.
    points = replace(space, spread=np.maximum(space.spread, 0.3)).points(matrix, ~is_context)
    room = max(PROFILE_BYTES // (BINS * int(np.sum(~is_context))), 16)
    groups = _group(points, weight, min(PROFILE_GROUPS, room, 1 + len(matrix) // 10), rng)
    size = groups.max() + 1
    bins = to_bins(matrix, space.positions(matrix), space.is_text)
    columns = np.flatnonzero(~is_context).astype(np.uint32)
    # A heavy row counts for more, but a thousand copies are not a thousand witnesses.
    counts_as = 1 + np.log(np.maximum(weight / np.median(weight), 1))
    surprise = np.zeros((len(columns), BINS, size), np.uint8)
    for at, column in enumerate(columns):
        cells = bins[:, column].astype(np.intp) * size + groups
        counts = np.bincount(cells, counts_as, BINS * size).reshape(BINS, size)[:MISSING]
        surprise[at, :MISSING] = _surprise(counts, space.is_text[column])
    return Profile(columns, surprise, _average(matrix, weight, groups, space))


def _surprise(counts: np.ndarray, is_text: bool) -> np.ndarray:
    """From one column's counts, shape (bins, groups), to eighths of a nat."""
    if not is_text:
        near, far = (gaussian_filter1d(counts, width, axis=0) for width in (1, 5))
        counts = 0.9 * near + 0.1 * far
    # A bin that a group lacks is less of a surprise if other groups have it.
    overall = counts.sum(axis=1, keepdims=True) / max(counts.sum(), 1)
    chance = counts + 0.5 * overall + 0.02 / BINS
    chance /= chance.sum(axis=0)
    nats = -np.log(chance)
    # Only surprise well beyond the group's usual amount counts.
    excess = nats - (chance * nats).sum(axis=0) - 1
    if not is_text:
        excess[[0, -1]] += 20  # far beyond every training row, of any class
    return np.rint(np.clip(8 * excess, 0, 255))


def fit_prototypes(
    matrix: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    space: Space,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Averages of like rows of one class, and that class."""
    sizes = np.bincount(classes)
    # Classes share the prototypes by the roots of their sizes, but benign gets at least half.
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
    averages[np.bincount(groups) < SMALLEST_GROUP] = np.nan
    return averages
