"""Loops over discretised rows. A row is one slot for each column; slots run through all columns.

Nothing here checks bounds: callers do.
"""

import numpy as np

from tocsin.kernels.compiling import kernel

_BLOCK = 64  # rows


@kernel
def find_slots(
    X: np.ndarray, first_slot: np.ndarray, upper_bound: np.ndarray, slots: np.ndarray
) -> None:
    """Give each value the first of its column's slots whose upper bound it does not exceed.

    NaN exceeds nothing, so it takes the column's first slot, as does a value above them all.
    """
    # The binary searches of a block of rows advance in step, so the processor overlaps them.
    values, found = np.empty(_BLOCK, np.float64), np.empty(_BLOCK, np.int64)
    for start in range(0, len(X), _BLOCK):
        block, out = X[start : start + _BLOCK], slots[start : start + _BLOCK]
        for column in range(X.shape[1]):
            first, end = first_slot[column], first_slot[column + 1]
            for row in range(len(block)):
                values[row], found[row] = block[row, column], first
            size = end - first
            while size > 1:
                half = size >> 1
                for row in range(len(block)):
                    found[row] += half * (
                        values[row] > upper_bound[np.uint64(found[row] + half - 1)]
                    )
                size -= half
            highest = upper_bound[end - 1]
            for row in range(len(block)):
                out[row, column] = first if values[row] > highest else found[row]


@kernel
def add_counts(slots: np.ndarray, group: np.ndarray, weight: np.ndarray, table: np.ndarray) -> None:
    """Add each row's weight to `table[its group, each of its slots]`."""
    for row in range(slots.shape[0]):
        counts, amount = table[group[row]], weight[row]
        for column in range(slots.shape[1]):
            counts[slots[row, column]] += amount


@kernel
def sum_evidence(
    slots: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    label: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write each row's log P(class) + sum of log P(slot | class), for entries first to last."""
    for row in range(slots.shape[0]):
        for entry in range(first[row], last[row]):
            evidence, total = log_likelihood[entry], log_prior[entry]
            for column in range(slots.shape[1]):
                total += evidence[slots[row, column]]
            scores[row, label[entry]] = total


@kernel
def sum_all_evidence(slots: np.ndarray, by_slot: np.ndarray, totals: np.ndarray) -> None:
    """Add to `totals`, shape (rows, entries), the evidence for every entry.

    `by_slot` is (slots, entries), so that one instruction adds to many of them.
    """
    for row in range(slots.shape[0]):
        total = totals[row]
        for column in range(slots.shape[1]):
            evidence = by_slot[slots[row, column]]
            for entry in range(len(total)):
                total[entry] += evidence[entry]


@kernel
def find_most_alike(slots: np.ndarray, reference: np.ndarray, found: np.ndarray) -> None:
    """Fill each row of `found` with the references that share most slots with it, best first.

    `reference` is (columns, references), so that one instruction compares many of them.
    """
    last = found.shape[1] - 1
    matches = np.empty(reference.shape[1], slots.dtype)
    best = np.empty(last + 1, np.int64)
    for row in range(slots.shape[0]):
        matches[:] = 0
        for column in range(slots.shape[1]):
            slot, others = slots[row, column], reference[column]
            for other in range(len(others)):
                matches[other] += others[other] == slot
        best[:] = -1
        to_beat = -1
        for other in range(len(matches)):
            if matches[other] > to_beat:
                place = last
                while place and best[place - 1] < matches[other]:
                    best[place], found[row, place] = best[place - 1], found[row, place - 1]
                    place -= 1
                best[place], found[row, place] = matches[other], other
                to_beat = best[last]
