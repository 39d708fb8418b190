"""Statistics over a trailing window, for events in time order that fall into groups.

Every result for an event depends only on that event and those before it. That is what lets a
stream be cut anywhere without changing an answer.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Positions = NDArray[np.int32]
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]


@njit(cache=True, nogil=True)
def mix(first: Keys, second: Keys) -> Keys:
    """Hash pairs of keys. Sites store the results, so the constants must never change."""
    mixed = np.empty_like(first)
    for i in range(len(first)):
        key = (first[i] ^ (first[i] >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ (key >> np.uint64(32)) ^ second[i]) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed[i] = key ^ (key >> np.uint64(31))
    return mixed


def first_of(keys: Keys) -> Positions:
    """Name each event's group by the position of the first event with the same key."""
    slots = np.full(1 << (2 * len(keys)).bit_length(), -1, np.int32)
    # Senders choose their addresses and ports. A secret multiplier keeps them from choosing keys
    # that pile up in one slot; it has no bearing on the result.
    multiplier = np.random.default_rng().integers(1 << 63, dtype=np.uint64) | np.uint64(1)
    return _first_of(keys, slots, multiplier)


@njit(cache=True, nogil=True)
def _first_of(keys: Keys, slots: Positions, multiplier: np.uint64) -> Positions:
    group = np.empty(len(keys), np.int32)
    last_slot = len(slots) - 1
    for i in range(len(keys)):
        slot = np.int64((keys[i] * multiplier) >> np.uint64(33)) & last_slot
        while slots[slot] >= 0 and keys[slots[slot]] != keys[i]:
            slot = (slot + 1) & last_slot
        if slots[slot] < 0:
            slots[slot] = i
        group[i] = slots[slot]
    return group


@njit(cache=True, nogil=True)
def trailing_sum(
    time: Numbers, group: Positions, weight: Numbers, width: float, totals: Numbers
) -> Numbers:
    """Sum the weights of the group's events in the last `width`. `totals` is zeroed scratch."""
    sums = np.empty(len(time), np.float64)
    oldest = 0
    for i in range(len(time)):
        while time[oldest] < time[i] - width:
            totals[group[oldest]] -= weight[oldest]
            oldest += 1
        totals[group[i]] += weight[i]
        sums[i] = totals[group[i]]
    return sums


@njit(cache=True, nogil=True)
def trailing_distinct(
    time: Numbers,
    group: Positions,
    member: Positions,
    counted: Mask,
    width: float,
    totals: NDArray[np.int32],
) -> Positions:
    """Count the group's distinct members among counted events in the last `width`.

    A member belongs to one group only. `totals` is zeroed scratch with two rows.
    """
    distinct = np.empty(len(time), np.int32)
    oldest = 0
    for i in range(len(time)):
        while time[oldest] < time[i] - width:
            if counted[oldest]:
                totals[1, member[oldest]] -= 1
                totals[0, group[oldest]] -= totals[1, member[oldest]] == 0
            oldest += 1
        if counted[i]:
            totals[0, group[i]] += totals[1, member[i]] == 0
            totals[1, member[i]] += 1
        distinct[i] = totals[0, group[i]]
    return distinct


@njit(cache=True, nogil=True)
def latest_before(group: Positions, chosen: Mask, latest: Positions) -> Positions:
    """Find the group's last chosen event before each event, or -1. `latest` is scratch of -1."""
    found = np.empty(len(group), np.int32)
    for i in range(len(group)):
        found[i] = latest[group[i]]
        if chosen[i]:
            latest[group[i]] = i
    return found


@njit(cache=True, nogil=True)
def typical(
    previous: Positions, value: Numbers, ends: Positions, length: int, tolerance: float
) -> tuple[Numbers, Numbers]:
    """For the `length` events that lead up to each end, the median value and the share near it.

    `previous` links each event to the one before it in its group. Near means within `tolerance`
    times the median. Where a group is too short, both are 0.
    """
    medians = np.zeros(len(ends), np.float64)
    shares = np.zeros(len(ends), np.float64)
    recent = np.zeros(length, np.float32)
    for k in range(len(ends)):
        event, count = ends[k], 0
        while event >= 0 and count < length:
            recent[count] = value[event]
            event = previous[event]
            count += 1
        if count == length:
            # Counting has no branches to mispredict, which beats sorting so few values.
            for candidate in recent:
                below = up_to = np.int32(0)
                for place in range(length):
                    below += np.int32(recent[place] < candidate)
                    up_to += np.int32(recent[place] <= candidate)
                if below <= length // 2 < up_to:
                    medians[k] = candidate
                    break
            near = 0
            for place in range(length):
                near += abs(recent[place] - medians[k]) <= tolerance * medians[k]
            shares[k] = near / length
    return medians, shares
