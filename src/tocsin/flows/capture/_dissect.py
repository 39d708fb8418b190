"""The loop that takes packets' payloads to their parsers."""

from typing import NamedTuple

import numpy as np

from tocsin.flows.capture._layout import ARP_FRAME, DECRYPTED, TCP, UDP, kernel
from tocsin.flows.capture._reassembly import DONE, Streams, follow, stream_of
from tocsin.flows.capture.protocols import arp, dns, framing, icmp, tls
from tocsin.flows.capture.protocols.events import (
    ARP,
    DHCP,
    DNS,
    ECHO,
    KERBEROS,
    LONGEST_MESSAGE,
    QUIC,
    TLS,
    UNKNOWN,
    Events,
    has_room,
)

_BY_PORT = np.zeros(1 << 16, np.uint8)
_BY_PORT[[53, 5353, 5355, 88, 67]] = DNS, DNS, DNS, KERBEROS, DHCP
# After its id, on any port: recursion is desired, and there is one question and no answer.
_NETBIOS = 137  # its queries have the form of DNS
_DNS_MASK, _DNS_QUERY = 0xFFCF_FFFF_FFFF, 0x0100_0001_0000
_SMALLEST_INITIAL = 1200  # bytes of a datagram with which a QUIC client begins
_MOST_INITIALS = 8


class Written(NamedTuple):
    """A copy of the part of `Events` that was in use."""

    rows: np.ndarray
    text: np.ndarray
    raw: bytes


class Dissector:
    """Parses the `wanted` protocols in the packets of a table of flows."""

    def __init__(self, flows: np.ndarray, wanted: int) -> None:
        self._events = Events.empty()
        self._state = flows, Streams.empty(len(flows)), self._events, wanted
        self._written: list[Written] = []

    @property
    def waiting(self) -> int:
        """How many events have had to make room since the last `take`."""
        return sum(len(it.rows) for it in self._written)

    def feed(self, data: np.ndarray, packets: np.ndarray) -> None:
        while (taken := _dissect(data, packets, *self._state)) < len(packets):
            self._make_room()
            packets = packets[taken:]

    def take(self) -> list[Written]:
        self._make_room()
        written, self._written = self._written, []
        return written

    def _make_room(self) -> None:
        rows, (used,), text, raw, _ = self._events
        if used["events"]:
            # As plain bytes, records are copied several times faster.
            rows = rows[: used["events"]].view(np.uint8).copy().view(rows.dtype)
            self._written.append(
                Written(rows, text[: used["text"]].copy(), raw[: used["raw"]].tobytes())
            )
            self._events.used[:] = 0


@kernel
def _dissect(
    data: np.ndarray,
    packets: np.ndarray,
    flows: np.ndarray,
    state: Streams,
    events: Events,
    wanted: int,
) -> int:
    """Parse tracked packets until the events are full. Returns how many were taken.

    `wanted` has a bit for each protocol. A flow with no more to show is marked `opaque`.
    """
    for index in range(len(packets)):
        packet = packets[index]
        if not packet.slot and packet.role < ARP_FRAME:
            continue
        if not has_room(events):
            return index
        start, transport, opaque = packet.start + 0, packet.key >> 32 & 255, False
        end = min(max(packet.end + 0, start), start + LONGEST_MESSAGE)
        if packet.role == ARP_FRAME:
            if wanted >> ARP & 1:
                arp.parse(events, packet, data)
        elif packet.role == DECRYPTED:
            tls.parse(events, packet, data, start, end, wanted >> TLS & 1)
        elif transport == TCP:
            if not follow(events, state, packet, data, wanted):
                return index
            sides = state.sides[2 * packet.slot], state.sides[2 * packet.slot + 1]
            done = (sides[0].mode == DONE) + (sides[1].mode == DONE)
            # If only a name is wanted, the client has given it.
            opaque = done == 2 or (done == 1 and not wanted >> TLS & 1 and not packet.from_server)
        elif transport == UDP:
            protocol = _BY_PORT[packet.key & 0xFFFF] or _BY_PORT[packet.key >> 16 & 0xFFFF]
            if not protocol:
                stream = state.streams[stream_of(state, packet)]
                asks = packet.lead & _DNS_MASK == _DNS_QUERY and not stream.messages
                if asks and _NETBIOS not in (packet.key & 0xFFFF, packet.key >> 16 & 0xFFFF):
                    stream.protocol = DNS
                protocol = stream.protocol or (
                    QUIC if packet.lead < 0 else UNKNOWN
                )  # a long header
            if protocol == UNKNOWN or not wanted >> protocol & 1:
                opaque = True
            elif protocol == DNS:
                dns.parse(events, packet, data, start, end, packet.payload)
            elif protocol != QUIC:
                framing.pass_on(events, packet, protocol, data, start, end, packet.payload)
            else:
                stream = state.streams[stream_of(state, packet)]
                stream.messages += 1
                opaque = stream.messages > 4 * _MOST_INITIALS
                if packet.payload >= _SMALLEST_INITIAL and not packet.from_server:
                    framing.pass_on(events, packet, protocol, data, start, end, packet.payload)
        else:
            stream = state.streams[stream_of(state, packet)]
            stream.messages += 1
            opaque = not wanted >> ECHO & 1 or stream.messages > icmp.MOST_ECHOES
            opaque = opaque or not icmp.parse(events, packet, data)
        if opaque and flows[packet.slot].number == packet.flow:
            flows[packet.slot].opaque = 1
    return len(packets)
