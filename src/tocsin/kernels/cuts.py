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
        best = _best_cut(counts, start, last, whole)
        _add_up(counts, start, best, below)
        for label in range(n_classes):
            above[label] = whole[label] - below[label]
        if best >= 0 and _pays(whole, below, above):
            kept[best] = True
        else:
            start = last + 1


@numba.njit(cache=True, nogil=True)
def _best_cut(counts: np.ndarray, first: int, last: int, whole: np.ndarray) -> int:
    """The run after which a cut leaves the least entropy, or -1 if there is only one."""
    n_classes = len(whole)
    below = np.zeros(n_classes)
    # A run holds few classes, so most classes' logarithms carry over from the cut before.
    term_below, term_above = np.zeros(n_classes), np.empty(n_classes)
    for label in range(n_classes):
        term_above[label] = _xlogx(whole[label])
    best, least = -1, np.inf
    for run in range(first, last):
        size_below = size_above = terms_below = terms_above = 0.0
        for label in range(n_classes):
            if counts[run, label]:
                below[label] += counts[run, label]
                term_below[label] = _xlogx(below[label])
                term_above[label] = _xlogx(whole[label] - below[label])
            size_below += below[label]
            size_above += whole[label] - below[label]
            terms_below += term_below[label]
            terms_above += term_above[label]
        left = _bits(size_below, terms_below) + _bits(size_above, terms_above)
        if left < least:
            best, least = run, left
    return best


@numba.njit(cache=True, nogil=True)
def _xlogx(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@numba.njit(cache=True, nogil=True)
def _bits(size: float, terms: float) -> float:
    """Entropy times the total, from that total and the sum of the classes' `_xlogx`."""
    return (_xlogx(size) - terms) / math.log(2)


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
            terms += _xlogx(count)
            present += 1
    return _bits(size, terms), size, present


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
