"""Fayyad and Irani's choice of the cuts in a column of numbers."""

import math

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def mark_worthwhile_cuts(counts: np.ndarray, kept: np.ndarray) -> None:
    """Halve runs of values by information gain for as long as a cut pays for its own description.

    `counts` is (runs, classes). `kept` starts all False, and has an entry for the cut after each
    run but the last.
    """
    n_runs, n_classes = counts.shape
    whole, below, above = np.empty(n_classes), np.empty(n_classes), np.empty(n_classes)
    start = 0
    while start < n_runs - 1:
        # The cuts kept so far bound the part that is next, so no stack is needed.
        last = start
        while last < n_runs - 1 and not kept[last]:
            last += 1
        _add_up(counts, start, last, whole)
        below[:] = 0
        best, least = -1, np.inf
        for run in range(start, last):
            for label in range(n_classes):
                below[label] += counts[run, label]
                above[label] = whole[label] - below[label]
            left = _information(below)[0] + _information(above)[0]
            if left < least:
                best, least = run, left
        _add_up(counts, start, best, below)
        for label in range(n_classes):
            above[label] = whole[label] - below[label]
        if best >= 0 and _pays(whole, below, above):
            kept[best] = True
        else:
            start = last + 1


@numba.njit(cache=True, nogil=True)
def _add_up(counts: np.ndarray, first: int, last: int, totals: np.ndarray) -> None:
    for label in range(len(totals)):
        totals[label] = 0
        for run in range(first, last + 1):
            totals[label] += counts[run, label]


@numba.njit(cache=True, nogil=True)
def _information(counts: np.ndarray) -> tuple[float, float, int]:
    """The entropy of class counts in bits times their total, that total, and the classes met."""
    size, terms, present = 0.0, 0.0, 0
    for count in counts:
        if count > 0:
            size += count
            terms += count * math.log(count)
            present += 1
    return ((size * math.log(size) - terms) / math.log(2) if present else 0.0), size, present


@numba.njit(cache=True, nogil=True)
def _pays(whole: np.ndarray, below: np.ndarray, above: np.ndarray) -> bool:
    gain, size, present = _information(whole)
    spread = present * gain / max(size, 1e-12)
    for part in (below, above):
        bits, part_size, part_present = _information(part)
        gain -= bits
        spread -= part_present * bits / max(part_size, 1e-12)
    # log2(3^k - 2), in a form that cannot overflow.
    labelling = present * np.log2(3.0) + np.log2(1 - 2 * 3.0 ** -float(present))
    return gain > max(np.log2(max(size - 1, 1.0)) + labelling - spread, 0.0)
