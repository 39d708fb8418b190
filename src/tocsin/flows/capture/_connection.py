"""What a packet does to its flow: direction, counts, TCP state, service and deadline."""

import numpy as np

from tocsin.flows._states import ACK, SYN
from tocsin.flows.capture._layout import (
    IPV4_PREFIX,
    NO_FLAGS,
    SECOND,
    TCP,
    UDP,
    Record,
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
    RETRY,
    SYN_ACK_SENT,
)

# Zeek's time-outs.
BRIEF = 5 * SECOND  # an unanswered SYN, a closed connection, a datagram's fragments
IDLE, _TCP_IDLE, _INTERACTIVE_IDLE = 60 * SECOND, 300 * SECOND, 3600 * SECOND

_LONGEST_ATTEMPT = 135 * SECOND  # Linux gives up on a SYN after about 130 s
_SEQ = 0xFFFFFFFF
_BROADCAST = IPV4_PREFIX | 0xFFFFFFFF


@part
def guess_opener(ports: np.ndarray, packet: Record) -> int:
    """1 if a flow's first packet seems to come from a server, else 0."""
    protocol, src, dst = packet.key >> 32, packet.key >> 16 & 0xFFFF, packet.key & 0xFFFF
    row = 1 if protocol == TCP else 0
    if (protocol != TCP and protocol != UDP) or not ports[row, src] & SERVER:
        return 0
    if protocol == TCP and (packet.flags == NO_FLAGS or packet.flags & (SYN | ACK) == SYN):
        return 0
    if ports[row, dst] & SERVER:
        return 1 if protocol == TCP and not packet.flags & SYN and src < dst else 0
    return 0 if packet.dst_low == _BROADCAST else 1  # a broadcast address opens nothing


@part
def is_reuse(orig: Record, resp: Record, packet: Record) -> bool:
    """Whether a packet starts a new connection between the same ports."""
    if packet.flags == NO_FLAGS or not packet.flags & SYN or packet.key >> 32 != TCP:
        return False
    if packet.flags & ACK:
        return orig.state == INACTIVE and resp.state != INACTIVE and packet.seq != resp.first_seq
    if min(orig.state, resp.state) >= CLOSED:
        return True
    if orig.state == SYN_ACK_SENT and resp.state == INACTIVE and packet.seq == resp.first_seq:
        return False  # the SYN was captured after its answer
    return packet.seq != orig.first_seq


@part
def follow_tcp(
    flow: Record,
    own: Record,
    peer: Record,
    side: int,
    packet: Record,
    table: np.ndarray,
) -> int:
    """Advance both endpoints. Returns what happens to the connection's deadline."""
    flags = packet.flags
    if flags == NO_FLAGS:
        own.span += packet.payload
        return HOLD
    start = packet.seq + (1 if flags & SYN else 0)
    if own.state == INACTIVE:
        own.first_seq = start - 1
        if flags & (SYN | ACK) == SYN and peer.state == SYN_ACK_SENT:
            flow.opener = side
            own.state = peer.state = ESTABLISHED
    if peer.state == INACTIVE and flags & ACK:
        peer.first_seq = packet.ack - 1
    if packet.payload:  # sequence numbers wrap, so the upper half of them counts as behind
        ahead = (start + packet.payload - (own.first_seq + 1 + own.span)) & _SEQ
        own.span += ahead if ahead < 1 << 31 else 0
    flags = flags & (31 - DATA) | (DATA if packet.payload else 0)
    step: Record = table[own.state, peer.state, 1 if side == flow.opener else 0, flags]
    own.state, peer.state = step.sender, step.peer
    return step.timer


@part
def tcp_deadline(flow: Record, own: Record, timer: int, now: int, ports: np.ndarray) -> int:
    """When the connection ends if no more packets come, given what `follow_tcp` returned."""
    if timer == CLOSE or (timer == ATTEMPT and not flow.closed):
        flow.closed = timer == CLOSE
        return now + BRIEF
    if flow.closed or (timer == HOLD and flow.deadline):
        return flow.deadline
    if timer == RETRY:
        # Unlike Zeek, wait for the next retry. Gaps double, so it is about as far off as the first.
        age = flow.last - flow.first
        return max(flow.deadline, now + min(age + BRIEF, _LONGEST_ATTEMPT - age))
    port = flow.key >> 16 * flow.opener & 0xFFFF  # the responder's
    if SSH <= flow.service <= FTP or (ports[1, port] & INTERACTIVE and own.state >= ESTABLISHED):
        return now + _INTERACTIVE_IDLE
    return now + _TCP_IDLE


@part
def _recognise(rules: np.ndarray, service: int, packet: Record) -> int:
    """The service that a side's first payload shows, or else `service` as it was."""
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
def add_packet(
    flow: Record, own: Record, peer: Record, packet: Record, services: np.ndarray
) -> None:
    if packet.payload and not own.payload and flow.service <= GREETED:
        flow.service = _recognise(services, flow.service + 0, packet)
    own.packets += packet.count
    own.bytes += packet.size
    own.payload += packet.payload
    flow.first = min(flow.first, packet.time)
    if min(own.state, peer.state) < CLOSED:  # Zeek leaves out the last ACK
        flow.last = max(flow.last, packet.time)


@part
def hand_on(flow: Record, own: Record, slot: int, side: int, packet: Record) -> None:
    """Tell the next stage what it needs to know of a packet's flow."""
    packet.slot, packet.flow, packet.service = slot, flow.number, flow.service
    packet.side, packet.from_server = side, side != flow.opener
    packet.seq -= own.first_seq + (0 if packet.flags & SYN else 1)


@part
def measure(figures: np.ndarray, slot: int, base: int, packet: Record) -> None:
    """Add a packet to the figures of its side, which start at column `base`."""
    count = figures[slot, base + COUNT] + 1
    gap = max(packet.time - figures[slot, base + LATEST], 0.0) / SECOND
    figures[slot, base + COUNT], figures[slot, base + LATEST] = count, packet.time
    at, value = base + SIZE, packet.size / packet.count
    while count and at <= base + GAP:  # the size, then the gap, of which there is one fewer
        change = value - figures[slot, at + MEAN]  # Welford's method
        figures[slot, at + MEAN] += change / count
        figures[slot, at + SQUARES] += change * change * (count - 1) / count
        figures[slot, at + LEAST] = min(figures[slot, at + LEAST], value) if count > 1 else value
        figures[slot, at + MOST] = max(figures[slot, at + MOST], value)
        at, value, count = at + GAP - SIZE, gap, count - 1
    for bit in range(FIGURES - FLAGS):
        figures[slot, base + FLAGS + bit] += max(packet.flags, 0) >> bit & 1
