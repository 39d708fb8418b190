"""Turns a frame into a packet record: the innermost IP header and what it carries."""

# ruff: noqa: SIM109 (Numba compiles `in` to a loop)

import numpy as np

from tocsin.flows._formats.icmp import REPLIES_V4, REPLIES_V6
from tocsin.flows.capture._layout import (
    ARP_FRAME,
    DATAGRAM,
    HEAD,
    ICMP,
    ICMP6,
    IPV4_PREFIX,
    NO_FLAGS,
    ONE_WAY,
    PORTLESS,
    TAIL,
    TCP,
    TUNNEL_HEAD,
    UDP,
    WHOLE,
    Record,
    kernel,
    part,
)

MAX_TUNNEL_DEPTH = 8
RECORDS_PER_FRAME = MAX_TUNNEL_DEPTH + 3  # each IP header may announce a fragment

# Why a frame gives no packet.
OK, ARP, NOT_IP, SNAPPED, SHORT, BAD_IP, TOO_DEEP, BAD_LINK = OUTCOMES = range(8)
IGNORED = {ARP: "ARP", NOT_IP: "not IP", SNAPPED: "cut before the IP addresses by the snap length"}
MALFORMED = {
    SHORT: "frame shorter than its headers",
    BAD_IP: "invalid IP header",
    TOO_DEEP: f"more than {MAX_TUNNEL_DEPTH} nested tunnels",
    BAD_LINK: "unsupported link type",
}

# A layer is named by its EtherType, or by a number beyond those.
_IPV4, _IPV6, _ARP, _ETHERNET, _PPPOE = 0x0800, 0x86DD, 0x0806, 0x6558, 0x8864
_ANY_IP, _PPP, _SLL, _SLL2, _LOOPBACK, _HDLC, _NONE = range(0x10000, 0x10007)
_MPLS, _ERSPAN, _ERSPAN_III = 0x8847, 0x88BE, 0x22EB
_IP_IN_IP, _IPV6_IN_IP, _GRE, _MPLS_IN_IP = 4, 41, 47, 137
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _NO_NEXT, _OPTIONS = 0, 43, 44, 51, 59, 60
_VLAN, _QINQ, _OLD_QINQ = 0x8100, 0x88A8, 0x9100
_VXLAN_PORT, _GENEVE_PORT = 4789, 6081

# The first layer of each link type in tcpdump.org's list; 0 where it is not supported.
LINK_LAYERS = np.zeros(277, np.int64)
LINK_LAYERS[[1, 104, 113, 276]] = _ETHERNET, _HDLC, _SLL, _SLL2
LINK_LAYERS[[0, 108]] = _LOOPBACK
LINK_LAYERS[[9, 50, 51]] = _PPP, _PPP, _PPPOE
LINK_LAYERS[[12, 14, 101, 228, 229]] = _ANY_IP

# The ICMP types (row 0) and ICMPv6 types (row 1) that Zeek pairs as question and answer.
ICMP_COUNTERPARTS = np.full((2, 256), -1, np.int64)
for _row, _replies in enumerate([REPLIES_V4, REPLIES_V6 | {144: 145}]):  # with Mobile IPv6's
    for _question, _answer in _replies.items():
        ICMP_COUNTERPARTS[_row, [_question, _answer]] = _answer, _question


# Unsigned indices spare the check for a negative one, and let neighbouring loads be fused.
@part
def _u8(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uintp(at)])  # type: ignore[return-value]


@part
def _u16(data: np.ndarray, at: int) -> int:
    return _u8(data, at) << 8 | _u8(data, at + 1)


@part
def _u32(data: np.ndarray, at: int) -> int:
    return _u16(data, at) << 16 | _u16(data, at + 2)


@part
def _i64(data: np.ndarray, at: int) -> int:
    return _u32(data, at) << 32 | _u32(data, at + 4)


@part
def _find_ip(data: np.ndarray, at: int, end: int, layer: int) -> tuple[int, int]:
    """Skip link headers. Returns an outcome and, if that is OK, where a whole IP header starts."""
    while True:
        left = end - at
        size = field = 0  # of a header that names the next layer with an EtherType
        if layer == _ETHERNET:
            size, field = 14, 12
        elif layer == _IPV4 or layer == _IPV6 or layer == _ANY_IP:
            if left < 20:
                break
            if _u8(data, at) >> 4 == 6:
                return (OK if left >= 40 else SHORT), at
            return (OK if 0x45 <= _u8(data, at) <= 0x4F else BAD_IP), at
        elif layer == _VLAN or layer == _QINQ or layer == _OLD_QINQ or layer == _HDLC:
            size, field = 4, 2
        elif layer == _SLL:
            size, field = 16, 14
        elif layer == _SLL2:
            size, field = 20, 0
        elif layer <= 1500 and left >= 8 and _u32(data, at) == 0xAAAA0300:  # 802.3 with SNAP
            size, field = 8, 6
        elif layer == _MPLS or layer == _MPLS + 1 or layer == _LOOPBACK:
            # A label does not name what follows, and address families differ between systems.
            if left < 6:
                break
            at += 4
            if layer == _LOOPBACK or _u8(data, at - 2) & 1:
                if _u8(data, at) & 0xD0 == 0x40:  # version 4 or 6
                    layer = _ANY_IP
                else:  # an Ethernet pseudowire, perhaps with a control word
                    layer = _NONE if layer == _LOOPBACK else _ETHERNET
                    at += 0 if _u16(data, at) else 4
        elif layer == _PPPOE:
            layer = _PPP
            at += 6
        elif layer == _PPP:
            if left < 4:
                break
            at += 2 if _u16(data, at) == 0xFF03 else 0
            at += 0 if _u8(data, at) else 1  # the protocol's leading zero is optional
            layer = _ANY_IP if _u8(data, at) == 0x21 or _u8(data, at) == 0x57 else _NONE
            at += 1
        else:
            return (ARP if layer == _ARP else NOT_IP), at
        if size > 0:
            if left < size:
                break
            layer = _u16(data, at + field)
            at += size
    return SHORT, at


@part
def _read_ip(
    data: np.ndarray, start: int, end: int, wire_end: int, packet: Record
) -> tuple[int, int, int, int]:
    """Fill in addresses and sizes. Returns the protocol, its position, and for a fragment its
    datagram's key (else 0) and offset."""
    datagram = offset = 0
    if _u8(data, start) >> 4 == 4:
        packet.src_high = packet.dst_high = 0
        packet.src_low = IPV4_PREFIX | _u32(data, start + 12)
        packet.dst_low = IPV4_PREFIX | _u32(data, start + 16)
        size = _u16(data, start + 2)
        protocol, at = _u8(data, start + 9), start + (_u8(data, start) & 15) * 4
        if _u16(data, start + 6) & 0x3FFF:
            datagram = DATAGRAM | protocol << 32 | _u16(data, start + 4)
            offset = (_u16(data, start + 6) & 0x1FFF) * 8
    else:
        packet.src_high, packet.src_low = _i64(data, start + 8), _i64(data, start + 16)
        packet.dst_high, packet.dst_low = _i64(data, start + 24), _i64(data, start + 32)
        size = _u16(data, start + 4)
        protocol, at = _u8(data, start + 6), start + 40
        if size or protocol == _NO_NEXT:
            size += 40
            end = min(end, start + size)
        while end - at >= 8 and not offset:
            following, length = _u8(data, at), _u8(data, at + 1)
            if protocol == _HOP_BY_HOP or protocol == _ROUTING or protocol == _OPTIONS:
                at += length * 8 + 8
            elif protocol == _AUTHENTICATION:
                at += length * 4 + 8
            elif protocol == _FRAGMENT:
                if _u16(data, at + 2) & 0xFFF9:
                    datagram = DATAGRAM | following << 32 | _u32(data, at + 4)
                    offset = _u16(data, at + 2) & 0xFFF8
                at += 8
            else:
                break
            protocol = following
    if size == 0:  # left for the network card to fill in, or a jumbogram
        size = wire_end - start
    packet.size = size
    packet.payload = max(start + size - at, 0)
    return protocol, at, datagram, offset


@part
def _read_transport(
    data: np.ndarray, at: int, end: int, protocol: int, counterparts: np.ndarray, packet: Record
) -> None:
    """Fill in as much as is there. A packet without a sound header still belongs to a flow."""
    key, header = PORTLESS, 0
    if (protocol == TCP or protocol == UDP) and end - at >= 4:
        key, header = _u32(data, at), 8
        if protocol == TCP:
            header = 20
            if end - at >= 14 and _u8(data, at + 12) >= 0x50:
                header = (_u8(data, at + 12) >> 4) * 4
                packet.seq, packet.ack = _u32(data, at + 4), _u32(data, at + 8)
                packet.flags = _u8(data, at + 13)
    elif (protocol == ICMP or protocol == ICMP6) and end - at >= 2:
        kind, header = _u8(data, at), 8
        counterpart = counterparts[1 if protocol == ICMP6 else 0, kind]
        key = kind << 16 | (counterpart if counterpart >= 0 else ONE_WAY | _u8(data, at + 1))
    packet.key = protocol << 32 | key
    packet.payload = max(packet.payload - header, 0)
    at += header
    if header and key != PORTLESS and (protocol != TCP or packet.flags != NO_FLAGS):
        packet.start, packet.end = at, end
    if end - at >= 8:
        packet.lead = _i64(data, at)
    while at < end < at + 8:  # a shorter payload, a byte at a time
        end -= 1
        packet.lead |= _u8(data, end) << (56 - 8 * (end - at))


@part
def _find_tunnel(data: np.ndarray, at: int, end: int, protocol: int) -> tuple[int, int]:
    """The layer inside a tunnel and its position; the layer is _NONE if this is no tunnel."""
    layer = _NONE
    if end - at < 20:
        return layer, at
    if protocol == UDP:
        port, first = _u16(data, at + 2), _u8(data, at + 8)
        if port == _VXLAN_PORT and first & 8:
            layer = _ETHERNET
            at += 16
        elif port == _GENEVE_PORT and first < 64:
            layer = _u16(data, at + 10)
            at += 16 + first * 4
    elif protocol == _IP_IN_IP or protocol == _IPV6_IN_IP:
        layer = _ANY_IP
    elif protocol == _MPLS_IN_IP:
        layer = _MPLS
    elif protocol == _GRE and _u16(data, at) & 0x4007 == 0:  # version 0, no source route
        flags, layer = _u8(data, at), _u16(data, at + 2)
        sequenced = flags >> 4 & 1
        at += 4 * (1 + (flags >> 7) + (flags >> 5 & 1) + sequenced)
        if layer == _ERSPAN:  # type I has neither a sequence number nor a header
            layer = _ETHERNET
            at += 8 * sequenced
        elif layer == _ERSPAN_III and end - at >= 12:
            layer = _ETHERNET
            at += 12 + 8 * (_u8(data, at + 11) & 1)
    return layer, at


@kernel
def decode(
    data: np.ndarray,
    frames: np.ndarray,
    link_layers: np.ndarray,
    counterparts: np.ndarray,
    packets: np.ndarray,
    outcomes: np.ndarray,
) -> int:
    """Fill `packets` and return how many there are. Each frame adds one to `outcomes`."""
    count = 0
    for index in range(len(frames)):
        frame = frames[index]
        layer = link_layers[frame.link] if frame.link < len(link_layers) else 0
        if layer == 0:
            outcomes[BAD_LINK] += 1
            continue
        at = frame.start + 0
        end, wire_end = at + frame.captured, at + frame.length
        before, depth, datagram, start = count, 0, 0, 0
        while True:  # a turn for each IP header, from the outermost in
            outcome, start = _find_ip(data, at, end, layer)
            if outcome != OK:
                # What only looks like a tunnel is ordinary traffic between its two ends.
                if depth and not (layer == _ETHERNET and outcome <= NOT_IP):
                    outcome = OK
                elif outcome == SHORT and end < wire_end:
                    outcome = SNAPPED
                break
            if depth > MAX_TUNNEL_DEPTH:
                outcome = TOO_DEEP
                break
            if depth:  # the inner packet takes the outer one's place
                count -= 1
                if datagram:
                    packets[count - 1].role = TUNNEL_HEAD

            packet = packets[count]
            packet.time, packet.count, packet.flags, packet.role = frame.time, 1, NO_FLAGS, WHOLE
            packet.lead = packet.seq = packet.ack = packet.start = packet.slot = 0
            protocol, at, datagram, offset = _read_ip(data, start, end, wire_end, packet)
            if packet.size < 20:
                outcome = BAD_IP
                break
            end = min(end, start + packet.size)
            count += 1
            if datagram:  # a later fragment is one record, and a first fragment two
                packet.key = datagram
                if offset:
                    packet.role = TAIL
                    if protocol == TCP and offset < 20:  # a header split to slip past filters
                        packet.payload = max(packet.payload + offset - 20, 0)
                        if offset == 8 and end - at >= 6:
                            packet.flags = _u8(data, at + 5)
                    break
                packets[count] = packet
                packet.role = HEAD
                packet = packets[count]
                count += 1
            _read_transport(data, at, end, protocol, counterparts, packet)
            if protocol == TCP:
                break
            layer, at = _find_tunnel(data, at, end, protocol)
            if layer == _NONE:
                break
            depth += 1
        outcomes[outcome] += 1
        if outcome != OK:
            count = before
        if outcome == ARP:
            packet = packets[count]
            packet.time, packet.role, packet.slot = frame.time, ARP_FRAME, 0
            packet.start, packet.end = start, end
            count += 1
    return count
