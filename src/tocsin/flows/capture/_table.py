"""The table of open flows: finds a packet's flow, and the flows that are over.

Flows are chained in hash buckets, and each waits on one of a wheel of lists, one list a second.
A packet that extends a flow's deadline leaves it on its list; it moves when that list comes due.
"""

from typing import NamedTuple

import numpy as np

from tocsin.flows.capture._layout import (
    DATAGRAM,
    FLUSH,
    ONE_WAY,
    SECOND,
    Record,
    part,
    prefetch,
)
from tocsin.flows.capture._statistics import FIGURES

MAX_DISORDER = 60 * SECOND  # a longer step back in time starts the clock afresh
WHEEL = 4096  # lists; more than the longest time-out has seconds

_BEFORE, _AFTER = 0, 1

CONTROL = np.dtype(
    [
        (name, "i8")
        for name in (
            "now",  # the latest time seen
            "tick",  # the second whose list comes due next
            "draining",  # every flow is being ended
            "rewinds",
            "open",
            "opened",
            "used",  # slots above this have never been touched
            "hand",  # where eviction looked last
            "evicted",
            "absorbed",  # later fragments of tunnel packets
            "ended",
            "seed",
        )
    ]
)


class Flows(NamedTuple):
    records: np.ndarray  # FLOW
    sides: np.ndarray  # SIDE, two to a flow
    figures: np.ndarray  # a row of both sides' FIGURES to a flow; empty unless statistics are kept


@part
def _scramble(high: int, low: int, port: int, seed: int) -> int:
    mixed = (high ^ seed) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ mixed >> 32 ^ low) * seed
    mixed = (mixed ^ mixed >> 32 ^ port) * 0x5851F42D4C957F2D
    return mixed >> 32


@part
def bucket_of(packet: Record, seed: int, buckets: int) -> int:
    """A hash that is the same in both directions."""
    key = packet.key
    src = _scramble(packet.src_high, packet.src_low, key >> 16, seed)
    dst = _scramble(packet.dst_high, packet.dst_low, key >> 32 << 16 | key & 0xFFFF, seed)
    return (src + dst) & (buckets - 1)


@part
def find(records: np.ndarray, buckets: np.ndarray, packet: Record) -> tuple[int, int]:
    """The slot of a packet's flow (or 0), and its side."""
    key = packet.key
    reverse = key >> 32 << 32 | (key & 0xFFFF) << 16 | key >> 16 & 0xFFFF
    slot, side = buckets[packet.bucket] + 0, 0
    while slot:
        flow = records[slot]
        # Each test is "all of these are equal", in one branch rather than five.
        if not (
            flow.key ^ key
            | flow.src_low ^ packet.src_low | flow.src_high ^ packet.src_high
            | flow.dst_low ^ packet.dst_low | flow.dst_high ^ packet.dst_high
        ):  # fmt: skip
            break
        if not (
            flow.key ^ reverse | key & (ONE_WAY | DATAGRAM)
            | flow.src_low ^ packet.dst_low | flow.src_high ^ packet.dst_high
            | flow.dst_low ^ packet.src_low | flow.dst_high ^ packet.src_high
        ):  # fmt: skip
            side = 1
            break
        slot = flow.next
    return slot, side


@part
def prefetch_flow(table: Flows, slot: int) -> None:
    """A large table is bound by the wait for memory, so flows are asked for ahead of their turn."""
    prefetch(table.records, slot)
    prefetch(table.records, slot + 1)
    prefetch(table.sides, 2 * slot)
    prefetch(table.sides, 2 * slot + 2)


@part
def unschedule(timers: np.ndarray, slot: int) -> None:
    before, after = timers[WHEEL + slot, _BEFORE], timers[WHEEL + slot, _AFTER]
    timers[before, _AFTER], timers[after, _BEFORE] = after, before


@part
def schedule(timers: np.ndarray, slot: int, deadline: int) -> None:
    """Put a flow last on a list. The lists are rings, and the first WHEEL rows are their heads."""
    node, head = WHEEL + slot, deadline // SECOND & (WHEEL - 1)
    last = timers[head, _BEFORE]
    timers[node, _BEFORE], timers[node, _AFTER] = last, head
    timers[last, _AFTER] = timers[head, _BEFORE] = node


@part
def next_due(control: Record, table: Flows, timers: np.ndarray, packet: Record) -> int:
    """Move the clock to a packet's time. Stops at a flow that is over, and returns its slot."""
    time = packet.time
    if not control.draining and (packet.role == FLUSH or time < control.now - MAX_DISORDER):
        control.draining = 1
        control.rewinds += packet.role != FLUSH
    while control.open and (control.draining or (control.tick + 1) * SECOND <= time):
        slot = timers[control.tick & (WHEEL - 1), _AFTER] - WHEEL
        if slot < 0:
            control.tick += 1
            continue
        flow = table.records[slot]
        following = timers[WHEEL + slot, _AFTER]
        prefetch(timers, following)
        prefetch_flow(table, following - WHEEL)
        if control.draining or flow.deadline < (control.tick + 1) * SECOND:
            return slot
        unschedule(timers, slot)
        schedule(timers, slot, flow.deadline)
    control.now = time if control.draining else max(control.now, time)
    control.tick = control.now // SECOND
    control.draining = 0
    return 0


@part
def evict(control: Record, records: np.ndarray) -> int:
    """Choose a flow to end in a full table: an old one, and one of a single packet first."""
    while True:
        control.hand = control.hand + 1 if control.hand < control.used else 1
        flow = records[control.hand]
        if flow.credit == 0:
            control.evicted += 1
            return control.hand
        flow.credit -= 1


@part
def open_flow(
    control: Record, table: Flows, buckets: np.ndarray, free: np.ndarray, packet: Record
) -> int:
    """Start a flow with a packet's ends and no counts yet, and return its slot."""
    spare = control.used - control.open  # so many slots are on the stack of free ones
    if spare:
        slot = free[spare - 1]
        prefetch_flow(table, free[max(spare - 8, 0)] + 0)
    else:
        slot = control.used = control.used + 1
    control.open += 1
    flow = table.records[slot]
    flow.src_high, flow.src_low = packet.src_high, packet.src_low
    flow.dst_high, flow.dst_low = packet.dst_high, packet.dst_low
    flow.key = packet.key
    flow.first = flow.last = packet.time
    flow.deadline = flow.parent = flow.service = flow.closed = flow.opaque = 0
    flow.number = control.opened = control.opened + 1
    flow.bucket, flow.previous, flow.next = packet.bucket, 0, buckets[packet.bucket]
    buckets[packet.bucket] = table.records[flow.next].previous = slot
    table.sides[2 * slot] = table.sides[2 * slot + 1] = table.sides[0]  # which stay blank
    for figure in range(table.figures.shape[1]):
        table.figures[slot, figure] = 0
    return slot


@part
def end_flow(
    control: Record, table: Flows, buckets: np.ndarray, free: np.ndarray, slot: int, ended: Flows
) -> None:
    """Free a flow's slot, and copy the flow to `ended`."""
    records = table.records
    flow = records[slot]
    if flow.previous:
        records[flow.previous].next = flow.next
    else:
        buckets[flow.bucket] = flow.next
    records[flow.next].previous = flow.previous
    control.open -= 1
    free[control.used - control.open - 1] = slot
    # A datagram that found its flow has handed its packets over.
    if table.sides[2 * slot].packets or table.sides[2 * slot + 1].packets:
        row = control.ended
        control.ended += 1
        ended.records[row] = flow
        ended.sides[2 * row] = table.sides[2 * slot]
        ended.sides[2 * row + 1] = table.sides[2 * slot + 1]
        shift = flow.opener * FIGURES  # the opener's figures come first
        for figure in range(table.figures.shape[1]):
            ended.figures[row, figure] = table.figures[slot, (figure + shift) % (2 * FIGURES)]
