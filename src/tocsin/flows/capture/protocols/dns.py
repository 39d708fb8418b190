"""DNS over UDP and TCP, with mDNS and LLMNR (RFC 1035)."""

import numpy as np
import polars as pl

from tocsin.flows._dns_numbers import code_name, type_name
from tocsin.flows._exchanges import Exchanges
from tocsin.flows._values import mapped
from tocsin.flows.capture._columns import write_address
from tocsin.flows.capture._layout import IPV4_PREFIX, Record, routine
from tocsin.flows.capture.protocols.assembly import Assembler, with_ends
from tocsin.flows.capture.protocols.events import (
    DNS,
    Events,
    add_event,
    end_text,
    number,
    put,
    put_text,
    u8,
)

_HEADER, _LONGEST_NAME, _MOST_ANSWERS, _MOST_POINTERS = 12, 255, 32, 32
_POINTER = 0xC0
_A, _NS, _CNAME, _PTR, _MX, _AAAA, _SRV = 1, 2, 5, 12, 15, 28, 33
_DOT, _SPACE = b". "


@routine
def _name(events: Events, data: np.ndarray, start: int, at: int, end: int, room: int) -> int:
    """Write up to `room` bytes of a name. Returns the position after it."""
    after = pointers = written = 0
    while u8(data, at, end):
        size = u8(data, at, end)
        if size >= _POINTER:
            after, pointers = after or at + 2, pointers + 1
            if pointers > _MOST_POINTERS or not room:
                break
            at = start + (number(data, at, end, 2) & 0x3FFF)
            continue
        if written + size > _LONGEST_NAME:
            return end
        if room:
            if written:
                put(events, _DOT)
            put_text(events, data, at + 1, min(at + 1 + size, end))
        written += size + 1
        at += size + 1
    return after or at + 1


@routine
def parse(
    events: Events, packet: Record, data: np.ndarray, start: int, end: int, size: int
) -> None:
    """A message without a question is left out, as nothing says what it is about."""
    flags, questions = number(data, start + 2, end, 2), number(data, start + 4, end, 2)
    answers = number(data, start + 6, end, 2)
    if end - start <= _HEADER or not 0 < questions < 64 or flags >> 11 & 15 > 5:
        return
    used = events.used[0]
    event = events.rows[add_event(events, packet, DNS, flags >= 0x8000)]
    began = used.text
    at = _name(events, data, start, start + _HEADER, end, _LONGEST_NAME)
    # Some clients give every query the same id, so its name also tells it from the others.
    key = packet.flow << 16 | number(data, start, end, 2)
    for place in range(began, used.text):
        key = (key * 0x100000001B3) ^ (events.text[place] | 0x20)
    end_text(events)
    event.number, event.size = key, size
    event.code = (flags & 15) << 16 | number(data, at, end, 2)
    for _ in range(questions - 1):
        at = _name(events, data, start, at + 4, end, 0)
    at += 4
    for _ in range(min(answers, _MOST_ANSWERS) if event.is_reply else 0):
        at = _name(events, data, start, at, end, 0) + 10
        kind, length = number(data, at - 10, end, 2), number(data, at - 2, end, 2)
        if at + length > end:
            break
        if (kind == _A and length == 4) or (kind == _AAAA and length == 16):
            high = number(data, at, end, 8) if kind == _AAAA else 0
            low = number(data, at + length - min(length, 8), end, min(length, 8))
            low |= 0 if kind == _AAAA else IPV4_PREFIX
            used.text = write_address(events.text, used.text, high, low) - 1
            put(events, _SPACE)
        elif kind in (_CNAME, _PTR, _NS, _MX, _SRV):
            skipped = 2 if kind == _MX else 6 if kind == _SRV else 0
            _name(events, data, start, at + skipped, end, _LONGEST_NAME)
            put(events, _SPACE)
        at += length
    end_text(events)


class Queries(Assembler):
    kind, texts = "dns", ("query", "answers")

    def __init__(self) -> None:
        self._exchanges = Exchanges()

    def take(self, events: pl.DataFrame | None, over: pl.Expr) -> pl.DataFrame | None:
        keyed = None if events is None else events.rename({"number": "key"})
        first, reply = self._exchanges.pair(keyed, over)
        if first.is_empty():
            return None
        answers = reply["answers"].str.to_lowercase().str.strip_chars_end()
        return with_ends(first).with_columns(
            type=mapped(first["code"] & 0xFFFF, type_name),
            code=mapped(reply["code"] // 0x10000, code_name),
            answers=answers.set(answers == "", None).str.split(" "),
            query_size=pl.when(~pl.col("is_reply")).then("size"),
            reply_size=reply["size"],
        )
