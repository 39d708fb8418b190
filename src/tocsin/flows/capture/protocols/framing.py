"""Which protocol a TCP segment begins, how long each message is, and who parses it."""

import numpy as np

from tocsin.flows.capture._layout import Record, routine
from tocsin.flows.capture._services import SERVICES
from tocsin.flows.capture.protocols import dns, http, tls
from tocsin.flows.capture.protocols.events import (
    DNS,
    HTTP,
    KERBEROS,
    LDAP,
    LOGINS,
    NAMES,
    RPC,
    SMB,
    TLS,
    UNKNOWN,
    Events,
    add_event,
    copy,
    number,
    u8,
    word,
)

DONE = -1  # from `parse`: the sender has no more to show

_HEAD = 2048  # bytes that are read of an SMB message or an RPC call; the rest is content
_MOST_LINES = 200  # of a flow, within which its logins must come
_LOGIN_SERVICES = tuple(SERVICES.index(it) for it in ("ftp", "smtp", "imap", "pop3"))
_LOGIN_PORTS, _HTTP_SERVICE = (21, 25, 587, 110, 143), SERVICES.index("http")
_SMB, _SMB2, _ENCRYPTED_SMB = word(b"SMB"), 0xFE, 0xFD
_SMB2_SETUP, _SMB2_TREE, _SMB2_CREATE, _SMB2_WRITE, _SMB2_IOCTL = 1, 3, 5, 9, 11
_FIRST_UNPRIVILEGED = 1024
_RPC_RESPONSE, _SEQUENCE, _NEWLINE = 2, 0x30, 10


@routine
def recognise(packet: Record, data: np.ndarray, at: int, end: int, known: int) -> int:
    """The protocol of which a message begins here, if any, in a flow that has `known` so far."""
    lead = packet.lead
    first, fifth = lead >> 56 & 255, lead >> 24 & 255
    port = packet.key >> 16 * packet.from_server & 0xFFFF
    opening = packet.seq == 0  # too short a segment is given the benefit of the doubt
    if lead >> 48 == tls.HANDSHAKE << 8 | 3 and lead >> 40 & 255 <= 4:
        return TLS if lead >> 16 & 255 in (1, 2, tls.CERTIFICATE) or end - at < 6 else UNKNOWN
    if lead >> 48 == tls.APPLICATION_DATA << 8 | 3 and 0 < lead >> 40 & 255 <= 4:
        return TLS
    if first == 0 and (lead & 0xFFFFFF == _SMB or (end - at == 4 and port == 445)):
        return SMB
    if lead >> 49 == 0x0500 >> 1 and lead >> 40 & 255 < 20 and lead & 0xFFFFFFFF == 0x10 << 24:
        return RPC
    if packet.key >> 16 & 0xFFFF in _LOGIN_PORTS and port >= _FIRST_UNPRIVILEGED and not known:
        return LOGINS  # a flow whose start went unseen, and whose server spoke first
    if packet.service in _LOGIN_SERVICES:
        return LOGINS
    if http.begins(data, at, end):
        return HTTP
    if port in _LOGIN_PORTS and packet.service != _HTTP_SERVICE:
        return LOGINS
    if port == 53 and (opening or lead & 0xFFFF == 1):
        return DNS
    if port == 88 and first == 0 and (opening or fifth >> 5 == 3):
        return KERBEROS
    if port in (389, 3268) and (first == _SEQUENCE or (first == 0 and fifth in (1, 5, 0x60))):
        return LDAP
    if opening and end - at < 8 and not known:
        return TLS if first == tls.HANDSHAKE else HTTP if 65 <= first <= 90 else UNKNOWN
    return UNKNOWN


@routine
def _size(protocol: int, data: np.ndarray, start: int, end: int) -> int:
    """Of a whole message that gives its length. While that is unknown, it is more than there is."""
    if protocol == DNS:
        return 2 + number(data, start, end, 2)
    if protocol == RPC:
        return max(u8(data, start + 8, end) | u8(data, start + 9, end) << 8, 16)
    if protocol == LDAP and u8(data, start, end) == _SEQUENCE:
        length = u8(data, start + 1, end)
        digits = min(length - 128, 4) if length > 128 else 0
        return 2 + digits + (number(data, start + 2, end, digits) if digits else length)
    if protocol == LOGINS:
        at = start
        while at < end and data[at] != _NEWLINE:
            at += 1
        return at + 1 - start
    return 4 + number(data, start + 1, end, 3)


@routine
def measure(stream: Record, side: Record, data: np.ndarray, start: int, end: int) -> int:
    """How many bytes `parse` needs."""
    if stream.protocol == HTTP:
        return http.measure(side, data, start, end)
    if stream.protocol == TLS:
        return tls.measure(data, start, end)
    size = _size(stream.protocol, data, start, end)
    return min(size, _HEAD) if stream.protocol in (SMB, RPC) else size


@routine
def parse(
    events: Events,
    packet: Record,
    stream: Record,
    side: Record,
    data: np.ndarray,
    start: int,
    end: int,
    arrived: int,
    wanted: int,
) -> int:
    """Returns how far off the next message is, 0 if this is none, or DONE."""
    protocol = stream.protocol
    in_full = wanted >> protocol & 1
    for_name = wanted >> NAMES & 1 and protocol in (HTTP, TLS)
    if not (in_full or for_name or protocol == LOGINS):  # logins may yet turn to TLS
        return DONE
    if protocol == HTTP:
        step = http.parse(events, packet, stream, side, data, start, end, arrived)
        stream.messages += step > 0
        return step if in_full or wanted >> TLS & 1 or not stream.requests else DONE
    stream.messages += 1
    if protocol == TLS:
        if not in_full and u8(data, start + tls.RECORD_HEADER, end) != tls.CLIENT_HELLO:
            return DONE
        more = tls.parse(events, packet, data, start, end, in_full)
        return max(tls.measure(data, start, end), 1) if more else DONE
    size, first = _size(protocol, data, start, end), u8(data, start, end)
    if protocol == DNS:
        dns.parse(events, packet, data, start + 2, end, size - 2)
        return size
    if protocol == SMB:
        version, command = u8(data, start + 4, end), u8(data, start + 16, end)
        if size > 8 and first == 0 and number(data, start + 5, end, 3) != _SMB:
            return 0
        dull = command not in (_SMB2_SETUP, _SMB2_TREE, _SMB2_CREATE, _SMB2_WRITE, _SMB2_IOCTL)
        dull |= command >= _SMB2_WRITE and u8(data, start + 20, end) & 1 == 1  # a response
        chained = number(data, start + 24, end, 4) != 0
        if first or version == _ENCRYPTED_SMB or (version == _SMB2 and dull and not chained):
            return size
    elif protocol == RPC:
        if first != 5:
            return 0
        if u8(data, start + 2, end) == _RPC_RESPONSE:
            return size
    elif protocol == LOGINS:
        if stream.messages > _MOST_LINES:
            return DONE
        src, dst = packet.key >> 16 & 0xFFFF in _LOGIN_PORTS, packet.key & 0xFFFF in _LOGIN_PORTS
        packet.from_server = src if src != dst else packet.from_server != 0
    elif first not in (0, _SEQUENCE):
        return 0
    if wanted >> protocol & 1:
        pass_on(events, packet, protocol, data, start, end, size)
    return size


@routine
def pass_on(
    events: Events, packet: Record, protocol: int, data: np.ndarray, start: int, end: int, size: int
) -> None:
    """Leave what there is of a message of `size` bytes for Python."""
    event = events.rows[add_event(events, packet, protocol, packet.from_server != 0)]
    event.first, event.code, event.size = events.used[0].raw, end - start, size
    copy(data, start, end - start, events.raw, event.first)
    events.used[0].raw += end - start
