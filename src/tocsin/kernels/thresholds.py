"""The threshold of highest information gain in each column of numbers."""

from typing import NamedTuple

import numba
import numpy as np

_MISSING = 0xFFFFFFFF


class Thresholds(NamedTuple):
    """An entry for each column."""

    gain: np.ndarray
    """In bits a row, times the share of rows that have a value; -inf where no cut is allowed."""
    cut: np.ndarray
    sizes: np.ndarray
    """The weight below the cut, above it, and without a value."""
    n_candidates: np.ndarray


def best_thresholds(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, min_side: float = 0.0
) -> Thresholds:
    """Search float32 columns for cuts that leave at least `min_side` weight on either side."""
    # Sorting integers that hold a value above its row number is several times faster than argsort.
    values = np.ascontiguousarray(X.T, np.float32) + np.float32(0)  # -0.0 becomes 0.0
    bits = values.view(np.uint32)
    ranks = np.where(values < 0, ~bits, bits | np.uint32(1 << 31))
    ranks[np.isnan(values)] = _MISSING
    keys = ranks.astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= np.arange(len(X), dtype=np.uint64)
    keys.sort(axis=1)

    n_columns = len(values)
    found = Thresholds(
        np.full(n_columns, -np.inf),
        np.zeros(n_columns),
        np.zeros((n_columns, 3)),
        np.zeros(n_columns),
    )
    totals = np.bincount(y, weight)
    _scan(keys.view(np.int64), values, y, weight, totals, float(min_side), *found)
    return found


@numba.njit(cache=True, nogil=True)
def _xlogx(x: float) -> float:
    return x * np.log2(x) if x > 1e-9 else 0.0


@numba.njit(cache=True, nogil=True)
def _scan(
    keys: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    totals: np.ndarray,
    min_side: float,
    gain: np.ndarray,
    cut: np.ndarray,
    sizes: np.ndarray,
    n_candidates: np.ndarray,
) -> None:
    n_classes = len(totals)
    known, below = np.empty(n_classes), np.empty(n_classes)
    # Each class's part of the entropy, and its weight below the cut when that was worked out.
    term, term_at = np.empty(n_classes), np.empty(n_classes)
    for column in range(len(keys)):
        ordered = keys[column]
        for label in range(n_classes):
            known[label], below[label], term_at[label] = totals[label], 0.0, -1.0
        end, unknown = len(ordered), 0.0
        while end and (ordered[end - 1] >> 32) & _MISSING == _MISSING:
            end -= 1
            row = ordered[end] & _MISSING
            known[y[row]] -= weight[row]
            unknown += weight[row]
        size, before = 0.0, 0.0
        for label in range(n_classes):
            size += known[label]
            before -= _xlogx(known[label])
        before += _xlogx(size)

        left = 0.0
        for place in range(end - 1):
            row = ordered[place] & _MISSING
            below[y[row]] += weight[row]
            left += weight[row]
            if ordered[place] >> 32 == ordered[place + 1] >> 32:
                continue
            if left < min_side or size - left < min_side:
                continue
            n_candidates[column] += 1
            after = _xlogx(left) + _xlogx(size - left)
            for label in range(n_classes):
                if term_at[label] != below[label]:
                    term_at[label] = below[label]
                    term[label] = _xlogx(below[label]) + _xlogx(known[label] - below[label])
                after -= term[label]
            gained = (before - after) / (size + unknown)
            if gained > gain[column] + 1e-12:
                following = values[column, ordered[place + 1] & _MISSING]
                gain[column] = gained
                cut[column] = (np.float64(values[column, row]) + following) / 2
                sizes[column, 0], sizes[column, 1], sizes[column, 2] = left, size - left, unknown
