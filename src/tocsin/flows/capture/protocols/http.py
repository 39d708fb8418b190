"""HTTP/1 (RFC 9112): the head of each message, and the size and type of its body."""

import numpy as np
import polars as pl

from tocsin.flows.capture._layout import Record, routine
from tocsin.flows.capture.protocols.assembly import Transactions, beginnings, joined
from tocsin.flows.capture.protocols.events import (
    HTTP,
    Events,
    add_event,
    end_text,
    number,
    put_text,
    u8,
    word,
)

# What a side sends next. Events have the same steps.
HEAD, BODY, CHUNK, REST = range(4)
VERSION = word(b"HTTP/1.")

_SNIFFED = 8  # bytes of a body
_LONGEST_TARGET, _LONGEST_FIELD, _LONGEST_METHOD = 4096, 512, 20
_LARGEST = 1 << 50
_NEWLINE, _RETURN, _SPACE, _COLON = b"\n\r :"
_LOWER = 0x20  # the bit that makes a letter so


def _field(name: bytes) -> int:
    """A header's name, by its length and its last seven letters."""
    return len(name) << 56 | word(bytes(it | _LOWER for it in name[-7:]))


_HOST, _AGENT, _REFERRER, _LENGTH, _TRANSFER, _ENCODING = map(
    _field,
    b"host user-agent referer content-length transfer-encoding content-encoding".split(),
)
_HEAD_METHOD, _CONNECT = word(b"HEAD "), word(b"CONNECT ")
_UNASKED = (
    1 << 10
)  # in a response's `code`, beside its status. A request's says if it was referred.

BODY_TYPES = (None, "other", "text", "image", "document", "archive", "program")
_OTHER, _TEXT = 1, 2
_MAGICS = np.array(
    [
        (len(magic), word(magic), BODY_TYPES.index(kind))
        for kind, magics in {
            "program": (b"MZ", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"),
            "archive": (
                b"PK\3\4",
                b"\x1f\x8b",
                b"7z\xbc\xaf",
                b"Rar!",
                b"MSCF",
                b"BZh",
                b"\xfd7zXZ",
                b"!<arch>",
            ),
            "document": (b"\xd0\xcf\x11\xe0", b"%PDF", b"{\\rt"),
            "image": (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"\0\0\1\0"),
        }.items()
        for magic in magics
    ]
)


@routine
def begins(data: np.ndarray, start: int, end: int) -> bool:
    """Whether these look like the first bytes of a request or a response."""
    at = start
    while at - start < _LONGEST_METHOD and 65 <= u8(data, at, end) <= 90:
        at += 1
    if at - start < 3 or u8(data, at, end) != _SPACE:
        return number(data, start, end, 7) == VERSION
    if u8(data, at + 1, end) in (47, 104, 42) or number(data, start, end, 8) == _CONNECT:  # /h*
        return True
    at = _line_end(data, at, end)  # any other target needs the version to end its line
    return at - start > 12 and number(data, at - 10, end, 7) == VERSION


@routine
def _line_end(data: np.ndarray, at: int, end: int) -> int:
    """The position after the next newline, which is beyond `end` if there is none."""
    while at < end and data[np.uintp(at)] != _NEWLINE:
        at += 1
    return at + 1


@routine
def measure(side: Record, data: np.ndarray, start: int, end: int) -> int:
    """How many bytes `parse` needs. It is more than there are while that cannot be told."""
    if side.step == BODY:
        return min(side.remaining, _SNIFFED)
    if side.step == REST:
        return min(end - start, _SNIFFED)
    at = start
    while at < end and u8(data, at, end) in (_RETURN, _NEWLINE):  # left over from the last message
        at += 1
    if at > start:
        return at - start
    at = _line_end(data, at, end)
    if side.step == CHUNK:
        return at - start + (min(_amount(data, start, end, 16), _SNIFFED) if side.sniffs else 0)
    while at <= end:
        line, at = at, _line_end(data, at, end)
        if at <= end and at - line <= 2:
            break
    return at - start


@routine
def _amount(data: np.ndarray, at: int, end: int, base: int) -> int:
    value = 0
    while True:
        byte = u8(data, at, end) | _LOWER
        digit = byte - 48 if byte < 58 else byte - 87
        if not 0 <= digit < base or at >= end:
            return value
        value, at = min(value * base + digit, _LARGEST), at + 1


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
) -> int:
    """Returns how far off the next message is, or 0 if this is none.

    `arrived` counts the bytes from `start` to the end of the packet.
    """
    if side.step in (HEAD, CHUNK) and u8(data, start, end) in (_RETURN, _NEWLINE):
        return end - start
    if side.step == HEAD:
        return _head(events, packet, stream, side, data, start, end)
    size, first = side.remaining, start
    if side.step == REST:
        size = arrived
    elif side.step == CHUNK:
        size, first = _amount(data, start, end, 16), _line_end(data, start, end)
    if size and (side.sniffs or side.step != BODY):
        event = events.rows[add_event(events, packet, HTTP, side.serves != 0)]
        event.step, event.number = side.step, side.number
        event.size = 0 if side.step == BODY else size
        event.code = _body_type(data, first, end) if side.sniffs else 0
        for _ in range(4):
            end_text(events)
    side.sniffs = 0
    if side.step == BODY or not size:
        side.step = HEAD
    return first - start + size


@routine
def _body_type(data: np.ndarray, at: int, end: int) -> int:
    for index in range(len(_MAGICS)):
        if at + _MAGICS[index, 0] <= end and (
            number(data, at, end, _MAGICS[index, 0]) == _MAGICS[index, 1]
        ):
            return _MAGICS[index, 2]
    for place in range(at, end):
        if not 9 <= data[place] < 127:
            return _OTHER
    return _TEXT if at < end else 0


@routine
def _head(
    events: Events,
    packet: Record,
    stream: Record,
    side: Record,
    data: np.ndarray,
    start: int,
    end: int,
) -> int:
    is_reply = number(data, start, end, 7) == VERSION
    at = stop = min(_line_end(data, start, end), end)
    target = start
    if not is_reply:
        while target < stop and u8(data, target, end) != _SPACE:
            target += 1
        if u8(data, stop - 1, end) == _NEWLINE:  # else the snap length has cut the line
            stop -= 10 + (u8(data, stop - 2, end) == _RETURN)
            if stop <= target or number(data, stop + 1, end, 5) != VERSION >> 16:
                return 0
        if not begins(data, start, end) and (stop == at or target - start > _LONGEST_METHOD):
            return 0
    host = agent = host_end = agent_end = flags = chunked = encoded = 0
    length = -1
    while True:
        after = _line_end(data, at, end)
        if after > end:
            break
        name, line = 0, at
        while at < after - 1 and u8(data, at, end) != _COLON:
            name, at = (name << 8 | u8(data, at, end) | _LOWER) & (1 << 56) - 1, at + 1
        name |= min(at - line, 127) << 56
        at += 1
        while u8(data, at, end) == _SPACE:
            at += 1
        last = min(after - 1 - (u8(data, after - 2, end) == _RETURN), at + _LONGEST_FIELD)
        if name == _HOST and not host:
            host, host_end = at, last
        elif name == _AGENT:
            agent, agent_end = at, last
        elif name == _LENGTH:
            length = _amount(data, at, end, 10)
        flags |= name == _REFERRER
        chunked |= name == _TRANSFER
        encoded |= name == _ENCODING
        at = after

    status = _amount(data, start + 9, end, 10) % 1000 if is_reply else 0
    if 100 <= status < 200 and status != 101:  # the real response is yet to come
        return end - start
    if is_reply:
        flags = status | (_UNASKED if stream.responses == stream.requests else 0)
        stream.requests += stream.responses == stream.requests
        side.number = stream.requests - 1 if side.has_jumped else stream.responses
        stream.responses = side.number + 1
        if status in (204, 304) or (stream.bodiless and stream.responses == stream.requests):
            length = chunked = 0
    else:
        side.number, length = stream.requests, max(length, 0)
        stream.requests += 1
        stream.bodiless = number(data, start, end, 5) == _HEAD_METHOD
        stream.bodiless |= number(data, start, end, 8) == _CONNECT
    side.serves, side.sniffs, side.has_jumped = is_reply, is_reply and not encoded, 0
    side.step = CHUNK if chunked else REST if length < 0 else BODY if length else HEAD
    side.remaining = length

    event = events.rows[add_event(events, packet, HTTP, is_reply)]
    event.number, event.code, event.size = side.number, flags, 0 if chunked else max(length, 0)
    last = target if is_reply else min(stop, target + _LONGEST_TARGET)
    for span in ((start, target), (target + 1, last), (host, host_end), (agent, agent_end)):
        put_text(events, data, span[0], span[1])
        end_text(events)
    return end - start


class Requests(Transactions):
    kind, texts = "http", ("method", "target", "host", "agent")
    opens = (pl.col("step") == HEAD) & (~pl.col("is_reply") | (pl.col("code") >= _UNASKED))

    def records(self, events: pl.DataFrame) -> pl.DataFrame:
        code, is_reply = pl.col("code"), pl.col("is_reply")
        heads = events.filter(step=HEAD)
        requests = heads.filter(~is_reply).select("transaction", *self.texts, referred=code > 0)
        responses = heads.filter(is_reply).select("transaction", status=code % _UNASKED)
        sizes = (
            events.filter(chosen).group_by("transaction").agg(pl.sum("size").alias(name))
            for name, chosen in (("request_size", ~is_reply), ("response_size", is_reply))
        )
        types = events.filter(pl.col("step") != HEAD, code > 0).select(
            "transaction", body_type=pl.lit(pl.Series(BODY_TYPES)).gather(code)
        )
        return joined(beginnings(events), requests, responses, *sizes, types)
