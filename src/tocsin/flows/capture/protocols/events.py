"""What the compiled parsers write, and how they read."""

from typing import NamedTuple

import numpy as np

from tocsin.flows.capture._layout import ENDPOINTS, Record, part, routine

# What a flow carries, and so the kind of its events. The first few are compiled.
(
    UNKNOWN, DNS, TLS, HTTP, ECHO, ARP,
    QUIC, SMB, RPC, KERBEROS, LDAP, LOGINS, DHCP,
) = PROTOCOLS = range(13)  # fmt: skip

NAMES = len(PROTOCOLS)  # may be wanted like a protocol: each flow's first hello or request

# A message may take this many bytes: a TLS record fits, and so do most requests for tickets.
LONGEST_MESSAGE = 20 << 10
# The most that one message writes. A byte of text may take four.
EVENTS_A_MESSAGE, TEXT_A_MESSAGE = 8, 4 * LONGEST_MESSAGE
_EVENTS, _BYTES = 1 << 17, 8 << 20

# The ends are those of the packet. What `number`, `code` and `size` mean is up to the protocol.
EVENT = np.dtype(
    [
        *ENDPOINTS,
        *((name, "i8") for name in ("time", "flow", "number", "code", "size")),
        ("first", "i4"),  # the number of its first text, or where its raw bytes begin
        ("protocol", "u1"),
        ("step", "u1"),  # which of its protocol's messages it is
        ("is_reply", "?"),
    ],
    align=True,
)
USED = np.dtype([(name, "i8") for name in ("events", "texts", "text", "raw")])

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_BACKSLASH, _X, _NEWLINE = b"\\x\n"


class Events(NamedTuple):
    rows: np.ndarray  # EVENT
    used: np.ndarray  # one of USED
    text: np.ndarray  # printable ASCII, with a newline after each text
    raw: np.ndarray  # the messages that are parsed in Python
    scratch: np.ndarray

    @classmethod
    def empty(cls) -> "Events":
        sizes = (_BYTES, _BYTES, LONGEST_MESSAGE)
        buffers = (np.empty(size, np.uint8) for size in sizes)
        return cls(np.empty(_EVENTS, EVENT), np.zeros(1, USED), *buffers)


@part
def has_room(events: Events) -> bool:
    used = events.used[0]
    return (
        used.events + EVENTS_A_MESSAGE <= len(events.rows)
        and used.text + TEXT_A_MESSAGE <= len(events.text)
        and used.raw + LONGEST_MESSAGE <= len(events.raw)
    )


# Bytes beyond the `end` of a message read as 0, so that no length in it can lead outside.
@part
def u8(data: np.ndarray, at: int, end: int) -> int:
    return np.int64(data[np.uintp(at)]) if at < end else 0  # type: ignore[return-value]


@routine
def number(data: np.ndarray, at: int, end: int, size: int) -> int:
    """Big-endian, of up to 8 bytes."""
    value = 0
    for place in range(at, at + size):
        value = value << 8 | u8(data, place, end)
    return value


def word(text: bytes) -> int:
    """What `number` gives for this text."""
    return int.from_bytes(text, "big", signed=len(text) == 8)


@routine
def add_event(events: Events, packet: Record, protocol: int, is_reply: bool) -> int:
    """Returns its position. Its texts must follow, each with an `end_text`."""
    used = events.used[0]
    event = events.rows[used.events]
    event.src_high, event.src_low = packet.src_high, packet.src_low
    event.dst_high, event.dst_low = packet.dst_high, packet.dst_low
    event.key, event.time, event.flow = packet.key, packet.time, packet.flow
    event.number = event.code = event.size = event.step = 0
    event.first, event.protocol, event.is_reply = used.texts, protocol, is_reply
    used.events += 1
    return used.events - 1


@part
def put(events: Events, character: int) -> None:
    used = events.used[0]
    events.text[np.uintp(used.text)] = character
    used.text += 1


@routine
def put_hex(events: Events, value: int, digits: int) -> None:
    for place in range(digits):
        put(events, _HEX[value >> 4 * (digits - 1 - place) & 15] + 0)


@routine
def put_text(events: Events, data: np.ndarray, at: int, end: int) -> None:
    text, size = events.text, np.uintp(events.used[0].text)
    for place in range(at, end):
        byte = data[np.uintp(place)]
        if 32 <= byte < 127:
            text[size] = byte
            size += np.uintp(1)
        else:
            for character in (_BACKSLASH, _X, np.int64(_HEX[byte >> 4]), np.int64(_HEX[byte & 15])):
                text[size] = character
                size += np.uintp(1)
    events.used[0].text = size


@part
def end_text(events: Events) -> None:
    put(events, _NEWLINE)
    events.used[0].texts += 1


@routine
def copy(source: np.ndarray, at: int, size: int, target: np.ndarray, to: int) -> None:
    for place in range(size):
        target[np.uintp(to + place)] = source[np.uintp(at + place)]
