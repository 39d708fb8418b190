"""Statistics over a trailing window, for events in time order that fall into groups.

A trailing statistic depends only on its event and those before it, so later traffic cannot take
back what was found.
"""

import numpy as np

from tocsin.kernels.arrays import Labels, Mask, Numbers, Positions
from tocsin.kernels.compiling import kernel


@kernel
def trailing_sum(
    time: Numbers, group: Labels, weight: Numbers, width: float, totals: Numbers
) -> Numbers:
    """Sum the weights of the group's events in the last `width`. `totals` is 0 for each group."""
    sums = np.empty(len(time), np.float64)
    oldest = np.uint64(0)
    for i in range(len(time)):
        while time[oldest] < time[i] - width:
            totals[group[oldest]] -= weight[oldest]
            oldest += np.uint64(1)
        totals[group[i]] += weight[i]
        sums[i] = totals[group[i]]
    return sums


@kernel
def trailing_distinct(
    time: Numbers,
    group: Labels,
    member: Labels,
    counted: Mask,
    width: float,
    members: Positions,
    events: Positions,
) -> Positions:
    """Count the group's distinct members among counted events in the last `width`.

    A member belongs to one group only. `members` is zero for each group, and `events` for each
    member.
    """
    distinct = np.empty(len(time), np.int32)
    oldest = np.uint64(0)
    for i in range(len(time)):
        while time[oldest] < time[i] - width:
            events[member[oldest]] -= counted[oldest]
            members[group[oldest]] -= counted[oldest] & (events[member[oldest]] == 0)
            oldest += np.uint64(1)
        members[group[i]] += counted[i] & (events[member[i]] == 0)
        events[member[i]] += counted[i]
        distinct[i] = members[group[i]]
    return distinct


@kernel
def nearest(group: Labels, chosen: Mask, after: bool, latest: Positions) -> Positions:
    """Find the group's nearest chosen event before, or after, each event.

    `latest` is -1 for each group.
    """
    found = np.empty(len(group), np.int32)
    for step in range(len(group)):
        i = np.uint32(len(group) - 1 - step if after else step)
        found[i] = latest[group[i]]
        latest[group[i]] = np.int32(i) if chosen[i] else found[i]
    return found


@kernel
def typical(
    previous: Positions, value: Numbers, ends: Labels, length: int, tolerances: Numbers
) -> Numbers:
    """For the `length` events that lead up to each end, the median value and the shares near it.

    The medians are the first row. Each further row is the share within one of the `tolerances`
    times the median. `previous` links each event to the one before it in its group; where a group
    is too short, all are 0.
    """
    found = np.zeros((1 + len(tolerances), len(ends)), np.float64)
    recent = np.zeros(length, np.float32)
    for k in range(len(ends)):
        event, count = np.int32(ends[k]), 0
        while event >= 0 and count < length:
            recent[count] = value[np.uint32(event)]
            event = previous[np.uint32(event)]
            count += 1
        if count < length:
            continue
        # Counting has no branches to mispredict, which beats sorting so few values.
        median = 0.0
        for candidate in recent:
            below = up_to = np.int32(0)
            for place in range(length):
                below += np.int32(recent[place] < candidate)
                up_to += np.int32(recent[place] <= candidate)
            if below <= length // 2 < up_to:
                median = np.float64(candidate)
                break
        found[0, k] = median
        for row in range(len(tolerances)):
            near, limit = 0, tolerances[row] * median
            for place in range(length):
                near += abs(recent[place] - median) <= limit
            found[1 + row, k] = near / length
    return found
