"""Cuts each side of a TCP connection into messages, and holds those that span segments.

Bytes that no parser wants are stepped over, and then look like retransmissions. After a gap, a side
is lost until a segment begins with a message.
"""

from typing import NamedTuple

import numpy as np

from tocsin.flows.capture._layout import Record, part, routine
from tocsin.flows.capture.protocols import framing, http
from tocsin.flows.capture.protocols.events import (
    HTTP,
    LONGEST_MESSAGE,
    TLS,
    UNKNOWN,
    Events,
    copy,
    has_room,
)

BUFFERS = 4096  # beyond so many unfinished messages, the oldest are given up
_LONGEST_STEP = 1 << 30  # positions wrap at 32 bits
_NEW, _IN_STEP, _LOST, DONE = range(4)

STREAM = np.dtype(
    [("flow", "i8")]
    + [(name, "i4") for name in ("messages", "requests", "responses")]
    + [("protocol", "u1"), ("bodiless", "u1")],
    align=True,
)
SIDE = np.dtype(
    [("remaining", "i8"), ("next", "u4"), ("number", "i4")]
    + [(name, "u1") for name in ("mode", "step", "serves", "sniffs", "has_jumped")],
    align=True,
)
# A side has two: the start of a message, and segments that came before their turn.
HOLD = np.dtype([("buffer", "i4"), ("size", "i4"), ("position", "u4")])


class Streams(NamedTuple):
    """By the slots of the table of flows."""

    streams: np.ndarray  # STREAM
    sides: np.ndarray  # SIDE
    holds: np.ndarray  # HOLD
    pool: np.ndarray  # the bytes of all buffers
    owners: np.ndarray  # of each buffer: the number of its hold, or 0
    free: np.ndarray  # how many buffers are stacked after the first two; the last that was lent

    @classmethod
    def empty(cls, slots: int) -> "Streams":
        states = np.zeros(slots, STREAM), np.zeros(2 * slots, SIDE), np.zeros(4 * slots, HOLD)
        pool = np.empty(BUFFERS * LONGEST_MESSAGE, np.uint8)  # unused pages cost nothing
        return cls(*states, pool, np.zeros(BUFFERS, np.int64), np.zeros(BUFFERS + 2, np.int64))


@routine
def _append(state: Streams, number: int, data: np.ndarray, at: int, end: int) -> int:
    """Add as many bytes to a hold as fit. Returns where its bytes begin in the pool."""
    hold, free = state.holds[number], state.free
    if not hold.size:
        if free[0]:
            hold.buffer = free[free[0] + 1]
            free[0] -= 1
        else:
            hold.buffer = free[1] = (free[1] + 1) % BUFFERS
            state.holds[state.owners[hold.buffer]].size = 0
        state.owners[hold.buffer] = number
    start, size = hold.buffer * LONGEST_MESSAGE, min(end - at, LONGEST_MESSAGE - hold.size)
    copy(data, at, size, state.pool, start + hold.size)
    hold.size += size
    return start


@routine
def _release(state: Streams, number: int) -> None:
    hold, free = state.holds[number], state.free
    if hold.size:
        hold.size = state.owners[hold.buffer] = 0
        free[0] += 1
        free[free[0] + 1] = hold.buffer


@routine
def stream_of(state: Streams, packet: Record) -> int:
    """The slot of a packet's flow, cleared of any earlier flow."""
    slot = packet.slot + 0
    if state.streams[slot].flow != packet.flow:
        state.streams[slot] = state.streams[0]  # which stays blank
        state.sides[2 * slot] = state.sides[2 * slot + 1] = state.sides[0]
        state.streams[slot].flow = packet.flow
        for number in range(4 * slot, 4 * slot + 4):
            _release(state, number)
    return slot


@part
def _ahead(position: int, side: Record) -> int:
    return (position - side.next + (1 << 31)) % (1 << 32) - (1 << 31)


@routine
def follow(events: Events, state: Streams, packet: Record, data: np.ndarray, wanted: int) -> bool:
    """Take a TCP segment. If the events have no room, returns False and must get it again."""
    slot = stream_of(state, packet)
    own = 2 * slot + packet.side
    stream, side, early = state.streams[slot], state.sides[own], state.holds[2 * own + 1]
    if side.mode == DONE:
        return True
    at, end, position = packet.start + 0, max(packet.end, packet.start) + 0, packet.seq + 0
    ahead, held = _ahead(position, side), state.holds[2 * own].size
    begins = UNKNOWN
    if ahead > 0 or (ahead == 0 and not held) or side.mode == _NEW:
        begins = framing.recognise(packet, data, at, end, stream.protocol)
        if stream.messages and begins not in (stream.protocol + 0, TLS):
            begins = UNKNOWN
    if begins:
        if held:  # the rest of this message will never come
            _consume(events, state, packet, data, at, at, 1, wanted)
        side.has_jumped |= ahead != 0 or side.mode == _LOST
        stream.protocol, side.mode, side.next, side.step = begins, _IN_STEP, position, http.HEAD
    elif ahead > 0 and stream.protocol == HTTP and side.step == http.REST:
        side.next = position
    elif ahead > 0:
        joins = not early.size or position == (early.position + early.size) % (1 << 32)
        awaited = side.mode == _IN_STEP or (side.mode == _NEW and position < LONGEST_MESSAGE)
        if awaited and joins and 0 < end - at <= LONGEST_MESSAGE - early.size:
            early.position = early.position if early.size else position
            _append(state, 2 * own + 1, data, at, end)
            return True
        if held:
            _consume(events, state, packet, data, at, at, 1, wanted)
        _release(state, 2 * own + 1)
        side.mode = max(side.mode, _LOST)
    if side.mode != _IN_STEP:
        if side.mode != DONE and (ahead >= 0 or side.mode == _NEW):
            side.mode, side.next = _LOST, position + packet.payload
        return True
    missing = packet.payload - (end - at)
    if not _consume(events, state, packet, data, at - _ahead(position, side), end, missing, wanted):
        return False
    ahead = _ahead(early.position, side)
    if early.size and ahead <= 0:
        start, size = early.buffer * LONGEST_MESSAGE, early.size
        # Kept from being lent to the hold that its bytes may go to.
        state.free[1] = early.buffer
        if not _consume(events, state, packet, state.pool, start - ahead, start + size, 0, wanted):
            return False
        _release(state, 2 * own + 1)
    return True


@routine
def _consume(
    events: Events,
    state: Streams,
    packet: Record,
    data: np.ndarray,
    at: int,
    end: int,
    missing: int,
    wanted: int,
) -> bool:
    """Take a side's next bytes, after which so many are `missing`."""
    own = 2 * packet.slot + packet.side
    stream, side, hold = state.streams[packet.slot], state.sides[own], state.holds[2 * own]
    while side.mode == _IN_STEP and at < end + missing:
        if not has_room(events):
            return False
        held = hold.size + 0
        message, start, stop = data, at, min(end, at + LONGEST_MESSAGE)
        if held:
            message, start = state.pool, _append(state, 2 * own, data, at, max(at, end))
            stop = start + hold.size
        step = 0
        if stop > start:
            needed = framing.measure(stream, side, message, start, stop)
            if needed > stop - start and stop - start < LONGEST_MESSAGE and not missing:
                if not held:
                    _append(state, 2 * own, data, at, end)
                side.next += end - at
                break
            stop, arrived = min(stop, start + needed), held + end - at + missing
            step = framing.parse(
                events, packet, stream, side, message, start, stop, arrived, wanted
            )
        _release(state, 2 * own)
        if step < 0:
            side.mode = DONE
        elif step <= held or step > _LONGEST_STEP:
            side.mode, step = _LOST, held + end - at + missing
        side.next += step - held
        at += step - held
    return True
