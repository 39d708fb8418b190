"""The table of open flows: finds each packet's flow, updates it, and ends flows that are over.

Flows are chained in hash buckets, and each waits on one of a wheel of lists, one list a second.
A packet that extends a flow's deadline leaves it on its list; it moves when that list comes due.
"""

from typing import NamedTuple

import numpy as np

from tocsin.flows.capture._layout import (
    ACK,
    DATAGRAM,
    FLUSH,
    HEAD,
    NO_FLAGS,
    ONE_WAY,
    SECOND,
    SYN,
    TAIL,
    TCP,
    TICK,
    UDP,
    WHOLE,
    Record,
    kernel,
    part,
)
from tocsin.flows.capture._services import FTP, GREETED, INTERACTIVE, SERVER, SSH
from tocsin.flows.capture._statistics import (
    COUNT,
    FIGURES,
    FLAGS,
    GAP,
    LATEST,
    LEAST,
    MEAN,
    MOST,
    SIZE,
    SQUARES,
)
from tocsin.flows.capture._tcp import (
    ATTEMPT,
    CLOSE,
    CLOSED,
    DATA,
    ESTABLISHED,
    HOLD,
    INACTIVE,
    SYN_ACK_SENT,
)

# Zeek's time-outs.
_BRIEF = 5 * SECOND  # an unanswered SYN, a closed connection, a datagram's fragments
_IDLE, _TCP_IDLE, _INTERACTIVE_IDLE = 60 * SECOND, 300 * SECOND, 3600 * SECOND
MAX_DISORDER = 60 * SECOND  # a longer step back in time starts the clock afresh
WHEEL = 4096  # lists; more than the longest time-out has seconds

_BEFORE, _AFTER = 0, 1
_IN_TUNNEL = -1  # a datagram's parent, when its inner packet has been counted already
_SEQ = 0xFFFFFFFF

CONTROL = np.dtype(
    [
        (name, "i8")
        for name in (
            "now",  # the latest time seen
            "tick",  # the second whose list comes due next
            "draining",  # every flow is being ended
            "rewinds",
            "open",
            "used",  # slots above this have never been touched
            "free",
            "hand",  # where eviction looked last
            "evicted",
            "ended",
            "seed",
        )
    ]
)


class Flows(NamedTuple):
    records: np.ndarray  # FLOW
    sides: np.ndarray  # SIDE, two to a flow
    figures: np.ndarray  # a row of both sides' FIGURES to a flow; empty unless statistics are kept


class Rules(NamedTuple):
    transitions: np.ndarray
    ports: np.ndarray
    services: np.ndarray


@part
def _scramble(high: int, low: int, port: int, seed: int) -> int:
    mixed = (high ^ seed) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ mixed >> 32 ^ low) * seed
    mixed = (mixed ^ mixed >> 32 ^ port) * 0x5851F42D4C957F2D
    return mixed >> 32


@part
def _find(
    records: np.ndarray, buckets: np.ndarray, seed: int, packet: Record, key: int
) -> tuple[int, int, int]:
    """The packet's bucket, its flow's slot (or 0) and its side."""
    src = _scramble(packet.src_high, packet.src_low, key >> 16, seed)
    dst = _scramble(packet.dst_high, packet.dst_low, key >> 32 << 16 | key & 0xFFFF, seed)
    bucket = (src + dst) & (len(buckets) - 1)
    reverse = key >> 32 << 32 | (key & 0xFFFF) << 16 | key >> 16 & 0xFFFF
    slot, side = buckets[bucket] + 0, 0
    while slot:
        flow = records[slot]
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
        slot = flow.chain
    return bucket, slot, side


@part
def _unschedule(timers: np.ndarray, slot: int) -> None:
    before, after = timers[WHEEL + slot, _BEFORE], timers[WHEEL + slot, _AFTER]
    timers[before, _AFTER], timers[after, _BEFORE] = after, before


@part
def _schedule(timers: np.ndarray, slot: int, deadline: int) -> None:
    """Put a flow last on a list. The lists are rings, and the first WHEEL rows are their heads."""
    node, head = WHEEL + slot, deadline // SECOND & (WHEEL - 1)
    last = timers[head, _BEFORE]
    timers[node, _BEFORE], timers[node, _AFTER] = last, head
    timers[last, _AFTER] = timers[head, _BEFORE] = node


@part
def _next_due(control: Record, records: np.ndarray, timers: np.ndarray, time: int) -> int:
    """Move the clock towards `time`. Stops at the first flow that is over, and returns its slot."""
    while control.open and (control.draining or (control.tick + 1) * SECOND <= time):
        slot = timers[control.tick & (WHEEL - 1), _AFTER] - WHEEL
        if slot < 0:
            control.tick += 1
            continue
        flow = records[slot]
        if control.draining or flow.deadline < (control.tick + 1) * SECOND:
            return slot
        _unschedule(timers, slot)
        _schedule(timers, slot, flow.deadline)
    control.now = time if control.draining else max(control.now, time)
    control.tick = control.now // SECOND
    control.draining = 0
    return 0


@part
def _evict(control: Record, records: np.ndarray) -> int:
    """Choose a flow to end in a full table: an old one, and one of a single packet first."""
    while True:
        control.hand = control.hand + 1 if control.hand < control.used else 1
        flow = records[control.hand]
        if flow.credit == 0:
            control.evicted += 1
            return control.hand
        flow.credit -= 1


@part
def _end(control: Record, table: Flows, buckets: np.ndarray, slot: int, ended: Flows) -> None:
    records = table.records
    flow = records[slot]
    if buckets[flow.bucket] == slot:
        buckets[flow.bucket] = flow.chain
    else:
        earlier = records[buckets[flow.bucket]]
        while earlier.chain != slot:
            earlier = records[earlier.chain]
        earlier.chain = flow.chain
    flow.chain, control.free = control.free, slot
    control.open -= 1
    # A datagram that found its flow has handed its packets over.
    if table.sides[2 * slot].packets or table.sides[2 * slot + 1].packets:
        row = control.ended
        control.ended += 1
        ended.records[row] = flow
        ended.sides[2 * row] = table.sides[2 * slot]
        ended.sides[2 * row + 1] = table.sides[2 * slot + 1]
        for figure in range(table.figures.shape[1]):  # the opener's come first
            ended.figures[row, figure] = table.figures[slot, figure ^ flow.opener * FIGURES]


@part
def _opener(ports: np.ndarray, packet: Record, key: int) -> int:
    """1 if a flow's first packet seems to come from a server, else 0."""
    protocol, src, dst = key >> 32, key >> 16 & 0xFFFF, key & 0xFFFF
    row = 1 if protocol == TCP else 0
    if (protocol != TCP and protocol != UDP) or not ports[row, src] & SERVER:
        return 0
    if protocol == TCP and packet.flags & (SYN | ACK) == SYN:
        return 0
    if ports[row, dst] & SERVER:
        return 1 if protocol == TCP and not packet.flags & SYN and src < dst else 0
    return 0 if packet.dst_low & _SEQ == _SEQ else 1  # a broadcast address opens nothing


@part
def _is_reuse(orig: Record, resp: Record, packet: Record) -> bool:
    """Whether a SYN starts a new connection between the same ports."""
    if packet.flags & ACK:
        return orig.state == INACTIVE and resp.state != INACTIVE and packet.seq != resp.first_seq
    if min(orig.state, resp.state) >= CLOSED:
        return True
    if orig.state == SYN_ACK_SENT and resp.state == INACTIVE and packet.seq == resp.first_seq:
        return False  # the SYN was captured after its answer
    return packet.seq != orig.first_seq


@part
def _follow_tcp(
    flow: Record,
    own: Record,
    peer: Record,
    side: int,
    packet: Record,
    table: np.ndarray,
) -> int:
    """Advance both endpoints. Returns what happens to the connection's deadline."""
    flags = packet.flags
    start = packet.seq + (1 if flags & SYN else 0)
    if own.state == INACTIVE:
        own.first_seq = start - 1
        if flags & (SYN | ACK) == SYN and peer.state == SYN_ACK_SENT:
            flow.opener = side
            own.state = peer.state = ESTABLISHED
    if peer.state == INACTIVE and flags & ACK:
        peer.first_seq = packet.ack - 1
    if packet.payload:
        ahead = (start + packet.payload - (own.first_seq + 1 + own.span)) & _SEQ
        own.span += ahead if ahead < 1 << 31 else 0
    flags = flags & (31 - DATA) | (DATA if packet.payload else 0)
    step: Record = table[own.state, peer.state, 1 if side == flow.opener else 0, flags]
    own.state, peer.state = step.sender, step.peer
    return step.timer


@part
def _recognise(rules: np.ndarray, service: int, packet: Record) -> int:
    src, dst = packet.key >> 16 & 0xFFFF, packet.key & 0xFFFF
    for index in range(len(rules)):
        rule = rules[index]
        if (
            packet.lead & rule.mask == rule.value
            and packet.key >> 32 == rule.protocol
            and packet.payload >= rule.payload
            and service >= rule.after
            and (rule.port == src) | (rule.port == dst) | (rule.port == 0)
        ):
            return rule.service
    return service


@part
def _measure(figures: np.ndarray, slot: int, base: int, packet: Record) -> None:
    count = figures[slot, base + COUNT] + 1
    gap = max(packet.time - figures[slot, base + LATEST], 0.0) / SECOND
    figures[slot, base + COUNT], figures[slot, base + LATEST] = count, packet.time
    at, value = base + SIZE, float(packet.size)
    while count and at <= base + GAP:
        change = value - figures[slot, at + MEAN]  # Welford's method
        figures[slot, at + MEAN] += change / count
        figures[slot, at + SQUARES] += change * change * (count - 1) / count
        figures[slot, at + LEAST] = min(figures[slot, at + LEAST], value) if count > 1 else value
        figures[slot, at + MOST] = max(figures[slot, at + MOST], value)
        at, value, count = at + GAP - SIZE, gap, count - 1
    for bit in range(FIGURES - FLAGS):
        figures[slot, base + FLAGS + bit] += max(packet.flags, 0) >> bit & 1


@kernel
def track(
    packets: np.ndarray,
    controls: np.ndarray,
    table: Flows,
    buckets: np.ndarray,
    timers: np.ndarray,
    rules: Rules,
    ended: Flows,
) -> int:
    """Add packets to their flows until `ended` is full. Returns how many were taken."""
    control, records, sides = controls[0], table.records, table.sides
    index = 0
    # Each turn either ends one flow or takes one packet, so the work can stop at any point.
    while index < len(packets) and control.ended < len(ended.records):
        packet = packets[index]
        key = packet.key
        if not control.draining and (
            packet.role == FLUSH or packet.time < control.now - MAX_DISORDER
        ):
            control.draining = 1
            control.rewinds += packet.role != FLUSH
        over = _next_due(control, records, timers, packet.time)
        if not over and packet.role >= TICK:
            index += 1
            continue

        bucket = slot = side = 0
        if not over:
            bucket, slot, side = _find(records, buckets, control.seed, packet, key)
            if slot:
                flow = records[slot]
                if flow.deadline <= control.now or (
                    packet.flags & SYN
                    and packet.flags != NO_FLAGS
                    and key >> 32 == TCP
                    and _is_reuse(
                        sides[2 * slot + flow.opener], sides[2 * slot + 1 - flow.opener], packet
                    )
                ):
                    over = slot
            elif control.open == len(records) - 1:
                over = _evict(control, records)
        if over:
            _unschedule(timers, over)
            _end(control, table, buckets, over, ended)
            continue

        is_new = not slot
        if is_new:
            slot = control.free
            if slot:
                control.free = records[slot].chain
            else:
                slot = control.used = control.used + 1
            control.open += 1
            flow = records[slot]
            flow.src_high, flow.src_low = packet.src_high, packet.src_low
            flow.dst_high, flow.dst_low = packet.dst_high, packet.dst_low
            flow.key = key
            flow.first = flow.last = packet.time
            flow.parent = flow.service = flow.closed = 0
            flow.opener = _opener(rules.ports, packet, key)
            flow.bucket, flow.chain = bucket, buckets[bucket]
            buckets[bucket] = slot
            sides[2 * slot] = sides[2 * slot + 1] = sides[0]  # slot 0 stays blank
            for figure in range(table.figures.shape[1]):
                table.figures[slot, figure] = 0
        flow, own, peer = records[slot], sides[2 * slot + side], sides[2 * slot + 1 - side]
        flow.credit = 1 if is_new else 4
        deadline = control.now + (_BRIEF if key & DATAGRAM else _IDLE)

        if packet.role == TAIL and flow.parent > 0:
            packet.key, packet.role = flow.parent, WHOLE  # it goes round again
            continue
        index += 1
        if packet.role != WHOLE and packet.role != TAIL:
            first = packets[index]
            flow.parent = first.key if packet.role == HEAD else _IN_TUNNEL
            if packet.role == HEAD:
                first.count += own.packets
                first.size += own.bytes
                first.payload += own.payload
            sides[2 * slot] = sides[0]
        elif flow.parent == 0:
            if packet.payload and not own.payload and flow.service <= GREETED:
                flow.service = _recognise(rules.services, flow.service + 0, packet)
            own.packets += packet.count
            own.bytes += packet.size
            own.payload += packet.payload
            flow.first = min(flow.first, packet.time)
            if min(own.state, peer.state) < CLOSED:  # Zeek leaves out the last ACK
                flow.last = max(flow.last, packet.time)
            if table.figures.shape[1]:
                _measure(table.figures, slot, side * FIGURES, packet)
            if key >> 32 == TCP:
                timer = HOLD
                if packet.flags != NO_FLAGS:
                    timer = _follow_tcp(flow, own, peer, side, packet, rules.transitions)
                else:
                    own.span += packet.payload
                if timer == CLOSE or (timer == ATTEMPT and not flow.closed):
                    deadline, flow.closed = control.now + _BRIEF, timer == CLOSE
                elif flow.closed or (timer == HOLD and not is_new):
                    deadline = flow.deadline
                else:
                    port = flow.key >> 16 * flow.opener & 0xFFFF
                    interactive = SSH <= flow.service <= FTP or (
                        rules.ports[1, port] & INTERACTIVE and own.state == ESTABLISHED
                    )
                    deadline = control.now + (_INTERACTIVE_IDLE if interactive else _TCP_IDLE)
        if is_new or deadline < flow.deadline:
            if not is_new:
                _unschedule(timers, slot)
            _schedule(timers, slot, deadline)
        flow.deadline = deadline
    return index
