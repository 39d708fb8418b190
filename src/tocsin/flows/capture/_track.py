"""The loop that takes packets into flows."""

from typing import NamedTuple

import numpy as np

from tocsin.flows.capture._connection import (
    BRIEF,
    IDLE,
    add_packet,
    follow_tcp,
    guess_opener,
    hand_on,
    is_reuse,
    measure,
    tcp_deadline,
)
from tocsin.flows.capture._layout import (
    ARP_FRAME,
    DATAGRAM,
    HEAD,
    TAIL,
    TCP,
    TICK,
    TUNNEL_HEAD,
    WHOLE,
    kernel,
    prefetch,
)
from tocsin.flows.capture._statistics import FIGURES
from tocsin.flows.capture._table import (
    Flows,
    bucket_of,
    end_flow,
    evict,
    find,
    next_due,
    open_flow,
    prefetch_flow,
    schedule,
    unschedule,
)

_IN_TUNNEL = -1  # a datagram's parent, when its inner packet has been counted already
_LOOKAHEAD = 8  # packets whose flows are on their way into the processor's cache
_NEW_CREDIT, _LIVE_CREDIT = 1, 4  # so that a flood of lone packets evicts itself


class Rules(NamedTuple):
    transitions: np.ndarray
    ports: np.ndarray
    services: np.ndarray


@kernel
def track(
    packets: np.ndarray,
    controls: np.ndarray,
    table: Flows,
    buckets: np.ndarray,
    timers: np.ndarray,
    free: np.ndarray,
    rules: Rules,
    ended: Flows,
) -> int:
    """Add packets to their flows until `ended` is full. Returns how many were taken."""
    control, records, sides = controls[0], table.records, table.sides
    for index in range(len(packets)):
        packets[index].bucket = bucket_of(packets[index], control.seed, len(buckets))
        prefetch(buckets, packets[index].bucket)
    index = 0
    # Each turn either ends one flow or takes one packet, so the work can stop at any point.
    while index < len(packets) and control.ended < len(ended.records):
        packet = packets[index]
        coming = packets[min(index + _LOOKAHEAD, len(packets) - 1)]
        prefetch_flow(table, buckets[coming.bucket] + 0)
        slot = side = 0
        if packet.role == ARP_FRAME:
            index += 1
            continue
        over = next_due(control, table, timers, packet)
        if not over and packet.role < TICK:
            slot, side = find(records, buckets, packet)
            if slot:
                flow = records[slot]
                orig, resp = sides[2 * slot + flow.opener], sides[2 * slot + 1 - flow.opener]
                if flow.deadline <= control.now or is_reuse(orig, resp, packet):
                    over = slot
            elif control.open == len(records) - 1:
                over = evict(control, records)
        if over:
            unschedule(timers, over)
            end_flow(control, table, buckets, free, over, ended)
            continue
        if packet.role >= TICK:
            index += 1
            continue

        is_new = not slot
        if is_new:
            slot = open_flow(control, table, buckets, free, packet)
            records[slot].opener = guess_opener(rules.ports, packet)
        flow, own, peer = records[slot], sides[2 * slot + side], sides[2 * slot + 1 - side]
        if packet.role == TAIL and flow.parent > 0:  # it goes round again, as part of that flow
            packet.key, packet.role = flow.parent, WHOLE
            packet.bucket = bucket_of(packet, control.seed, len(buckets))
            continue
        index += 1
        flow.credit = _NEW_CREDIT if is_new else _LIVE_CREDIT
        deadline = control.now + (BRIEF if packet.key & DATAGRAM else IDLE)
        if packet.role == HEAD:  # fragments that came early join the first
            first = packets[index]
            first.count += own.packets
            first.size += own.bytes
            first.payload += own.payload
            flow.parent, sides[2 * slot] = first.key, sides[0]
        elif packet.role == TUNNEL_HEAD or flow.parent == _IN_TUNNEL:
            control.absorbed += 1 if packet.role == TAIL else own.packets
            flow.parent, sides[2 * slot] = _IN_TUNNEL, sides[0]
        else:
            add_packet(flow, own, peer, packet, rules.services)
            if table.figures.shape[1]:
                measure(table.figures, slot, side * FIGURES, packet)
            if packet.key >> 32 == TCP:
                timer = follow_tcp(flow, own, peer, side, packet, rules.transitions)
                deadline = tcp_deadline(flow, own, timer, control.now, rules.ports)
            if packet.payload and not flow.opaque and packet.start:
                hand_on(flow, own, slot, side, packet)
        if is_new or deadline < flow.deadline:
            if not is_new:
                unschedule(timers, slot)
            schedule(timers, slot, deadline)
        flow.deadline = deadline
    return index
