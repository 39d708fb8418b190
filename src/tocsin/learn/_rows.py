"""Merging and sampling training rows."""

import numpy as np

from tocsin.kernels.row_hash import hash_bytes
from tocsin.learn._input import Training

_BLOCK = 8192


def distinct(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give one position for each distinct row, and each row's place among those.

    Rows are compared by their bytes. Their order depends on their content alone.
    """
    matrix = np.ascontiguousarray(matrix)
    keys, as_bytes = hash_bytes(matrix), matrix.view(np.uint8)
    order = np.argsort(keys)
    is_new = np.append(True, keys[order[1:]] != keys[order[:-1]])
    # Equal hashes almost always mean equal rows, but a mistake would give one row another's class.
    repeats = np.flatnonzero(~is_new)
    for start in range(0, len(repeats), _BLOCK):
        at = repeats[start : start + _BLOCK]
        is_new[at] = (as_bytes[order[at]] != as_bytes[order[at - 1]]).any(axis=1)
    place = np.empty(len(matrix), np.intp)
    place[order] = np.cumsum(is_new) - 1
    return order[is_new], place


def first_copies(matrix: np.ndarray) -> np.ndarray:
    """The earliest position of each distinct row, in the order of `distinct`."""
    return np.unique(distinct(matrix)[1], return_index=True)[1]


def merge_rows(data: Training) -> Training:
    """Replace the copies of a labelled row by one row with their total weight.

    Traffic repeats itself, so this saves most of the work. It also makes a fit independent of
    row order, and a whole-number weight the same as that many copies, even where rows are drawn
    at random. Weights are read as counts, so ones that average below 1 are scaled up to that.
    """
    _, same_values = distinct(data.X)
    key = same_values * (data.y.max() + 1) + data.y
    _, first, place = np.unique(key, return_index=True, return_inverse=True)
    weight = np.bincount(place, data.weight)
    weight = weight * max(1.0, np.count_nonzero(data.weight) / weight.sum())
    kept = first[weight > 0]
    return Training(data.X[kept], data.y[kept], weight[weight > 0])


def take(data: Training, rows: np.ndarray) -> Training:
    """The rows at some positions, or under a mask."""
    return Training(data.X[rows], data.y[rows], data.weight[rows])


def resample(weight: np.ndarray, size: float, random: np.random.RandomState) -> np.ndarray:
    """How often each row comes up in `size` weighted draws with replacement."""
    draws = max(1, round(min(size, 2**31 - 1)))
    return random.multinomial(draws, weight / weight.sum()).astype(np.float64)


def within_class_cap(y: np.ndarray, size: int) -> np.ndarray:
    """Mark the first rows of each class: at most `size` in all, though one of every class.

    Small classes stay whole, and the large ones are cut to one length.
    """
    counts = np.bincount(y)
    ascending = np.sort(counts)
    # The cap that would use up the rest if every smaller class were kept whole.
    caps = (size - (np.cumsum(ascending) - ascending)) // np.arange(len(counts), 0, -1)
    rank = np.empty(len(y), np.intp)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    rank[np.argsort(y, kind="stable")] = np.arange(len(y)) - starts
    return rank < max(1, caps.max())


def sample_sparing_rare(y: np.ndarray, size: int, random: np.random.RandomState) -> np.ndarray:
    """Choose at most `size` positions at random, thinning the largest classes first."""
    order = random.permutation(len(y))
    return order[within_class_cap(y[order], size)]


def draw_rows(codes: np.ndarray, weight: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Draw rows in proportion to their weights; a class that is lost gets its heaviest back."""
    drawn = np.repeat(np.arange(len(codes)), resample(weight, len(codes), random).astype(np.intp))
    lost = [np.argmax(weight * (codes == code)) for code in np.setdiff1d(codes, codes[drawn])]
    return np.concatenate([drawn, np.array(lost, dtype=drawn.dtype)])


def thin(
    codes: np.ndarray, weight: np.ndarray, size: int | None, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` rows, sparing rare classes, with weights that keep each class's share."""
    if size is None or len(codes) <= size:
        return np.arange(len(codes)), weight
    kept = sample_sparing_rare(codes, size, random)
    totals, kept_totals = np.bincount(codes, weight), np.bincount(codes[kept], weight[kept])
    return kept, weight[kept] * totals[codes[kept]] / kept_totals[codes[kept]] * size / len(codes)


def deal_folds(codes: np.ndarray, n_folds: int, random: np.random.RandomState) -> list[np.ndarray]:
    """Masks of held-out rows. Each class is dealt round the folds, however few rows it has."""
    order = np.lexsort([random.random_sample(len(codes)), codes])
    fold = np.argsort(order) % n_folds
    return [fold == number for number in range(min(n_folds, len(codes)))]


def at_most(size: int, rows: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """All of `rows`, or `size` of them at random."""
    return rows if len(rows) <= size else rows[random.choice(len(rows), size, replace=False)]
