"""What a TLS handshake shows in the clear (RFC 5246 and 8446), and the client's JA4."""

import hashlib
from functools import lru_cache

import numpy as np
import polars as pl

from tocsin.flows._values import mapped
from tocsin.flows.capture._layout import SECOND, Record, routine
from tocsin.flows.capture.protocols.assembly import Transactions, beginnings, joined
from tocsin.flows.capture.protocols.events import (
    LONGEST_MESSAGE,
    TLS,
    Events,
    add_event,
    copy,
    end_text,
    number,
    put,
    put_hex,
    put_text,
    u8,
)

HANDSHAKE, APPLICATION_DATA, RECORD_HEADER = 22, 23, 5
CLIENT_HELLO, SERVER_HELLO, CERTIFICATE = 1, 2, 11
_SERVER_NAME, _SIGNATURES, _ALPN, _VERSIONS = 0, 13, 16, 43  # extensions
_TLS_1_3 = 0x0304
_VERSION_NAMES = {0x0300: "SSL 3.0"} | {0x0301 + minor: f"TLS 1.{minor}" for minor in range(4)}
_MOST_LISTED, _LONGEST_NAME = 512, 255
_COMMA, _UNDERSCORE = b",_"


@routine
def measure(data: np.ndarray, start: int, end: int) -> int:
    """The size of the records that hold the first handshake message, as far as can be told."""
    if end - start < RECORD_HEADER + 4:
        return RECORD_HEADER + 4
    at, lacking = start, number(data, start + RECORD_HEADER + 1, end, 3) + 4
    while lacking > 0 and u8(data, at, end) == HANDSHAKE:
        if end - at < RECORD_HEADER:
            return at + RECORD_HEADER - start
        size = number(data, at + 3, end, 2)
        at, lacking = at + RECORD_HEADER + size, lacking - size
    return at - start + (lacking > 0 and at >= end)


@routine
def parse(
    events: Events, packet: Record, records: np.ndarray, start: int, stop: int, in_full: int
) -> bool:
    """Read handshake records. Returns whether their sender may have more to show."""
    data, end = events.scratch, 0
    while start + RECORD_HEADER < stop and u8(records, start, stop) == HANDSHAKE:
        size = min(number(records, start + 3, stop, 2), stop - start - RECORD_HEADER)
        copy(records, start + RECORD_HEADER, size, data, end)
        start, end = start + RECORD_HEADER + size, end + size
    at = 0
    for _ in range(2):  # a server's hello and its certificate
        kind, after = u8(data, at, end), at + 4 + number(data, at + 1, end, 3)
        if kind == CERTIFICATE:
            size = min(number(data, at + 7, end, 3), LONGEST_MESSAGE)
            event = events.rows[add_event(events, packet, TLS, True)]
            event.step, event.size, event.code = kind, size, events.used[0].raw
            size = max(min(size, end - at - 10), 0)
            copy(data, at + 10, size, events.raw, event.code)
            events.used[0].raw += size
            event.code = event.code << 16 | size
            for _ in range(3):
                end_text(events)
            return False
        if kind not in (CLIENT_HELLO, SERVER_HELLO) or u8(data, at + 4, end) != 3:
            return False
        if (
            _hello(events, packet, data, at, min(after, end), in_full * (after <= end))
            or kind == CLIENT_HELLO
        ):
            return False
        at = after
        if at >= end:
            return True
    return False


@routine
def _hello(
    events: Events, packet: Record, data: np.ndarray, at: int, end: int, listing: int
) -> bool:
    """Returns whether the rest of the handshake is encrypted."""
    kind = u8(data, at, end)
    event = events.rows[add_event(events, packet, TLS, kind == SERVER_HELLO)]
    event.step, event.code = kind, number(data, at + 4, end, 2)
    at += 39 + u8(data, at + 38, end)  # past the random bytes and the session's id
    ciphers = at
    if kind == CLIENT_HELLO:
        at += 2 + number(data, at, end, 2)
        at += u8(data, at, end) - 2
    at += 5
    name = alpn = signatures = end
    listed = raw = events.used[0].raw  # free space, in which to list the extensions' types
    while at + 4 <= end:
        extension, size = number(data, at, end, 2), number(data, at + 2, end, 2)
        at += 4
        if extension == _SERVER_NAME and size > 5:
            name = at + 3
        elif extension == _ALPN:
            alpn = at + 2
        elif extension == _SIGNATURES:
            signatures = at
        elif extension == _VERSIONS:
            for place in range(at + size % 2, min(at + size, end), 2):
                version = number(data, place, end, 2)
                event.code = max(event.code, 0 if _is_grease(version) else version)
        if listed - raw < 2 * _MOST_LISTED:
            events.raw[listed], events.raw[listed + 1] = extension >> 8, extension & 255
            listed += 2
        at += size
    size = min(number(data, name, end, 2), _LONGEST_NAME)
    put_text(events, data, name + 2, name + 2 + (size if name + 2 + size <= end else 0))
    end_text(events)
    put_text(events, data, alpn + 1, min(alpn + 1 + u8(data, alpn, end), end))
    end_text(events)
    if kind == CLIENT_HELLO and listing:
        _list(
            events, data, ciphers + 2, min(ciphers + 2 + number(data, ciphers, end, 2), end), True
        )
        _list(events, events.raw, raw, listed, True)
        stop = min(signatures + 2 + number(data, signatures, end, 2), end)
        _list(events, data, signatures + 2, stop, False)
    end_text(events)
    return event.code >= _TLS_1_3


@routine
def _is_grease(value: int) -> bool:
    """Clients mix such values in at random (RFC 8701)."""
    return value & 0x0F0F == 0x0A0A and value >> 8 == value & 255


@routine
def _list(events: Events, data: np.ndarray, at: int, end: int, in_order: bool) -> None:
    """Write 16-bit values as `002f,0035,_`. To put them `in_order`, they are sorted in place."""
    end = min(end - (end - at) % 2, at + 2 * _MOST_LISTED)
    for following in range(at + 2, end if in_order else 0, 2):
        value, gap = number(data, following, end, 2), following
        while gap > at and number(data, gap - 2, end, 2) > value:
            data[gap], data[gap + 1] = data[gap - 2], data[gap - 1]
            gap -= 2
        data[gap], data[gap + 1] = value >> 8, value & 255
    for place in range(at, end, 2):
        value = number(data, place, end, 2)
        if not _is_grease(value):
            put_hex(events, value, 4)
            put(events, _COMMA)
    put(events, _UNDERSCORE)


@lru_cache(maxsize=4096)
def _ja4(offer: str) -> str:
    """Of the transport, version, ALPN and lists, as in FoxIO's specification."""
    transport, version, alpn, lists = offer.split("\n")
    ciphers, extensions, signatures = (it.split(",")[:-1] for it in lists.split("_")[:3])

    def digest(text: str) -> str:
        return hashlib.sha256(text.encode()).hexdigest()[:12] if text else "0" * 12

    protocol = alpn.encode().decode("unicode_escape", "replace").encode("latin-1", "replace")
    ends = protocol[:1] + protocol[-1:]
    alpn = ends.decode() if ends.isalnum() else (ends.hex()[::3] or "00")
    version = {0x0300: "s3", 0x0301: "10", 0x0302: "11", 0x0303: "12", 0x0304: "13"}.get(
        int(version), "00"
    )
    named = "d" if "0000" in extensions else "i"
    counts = f"{min(len(ciphers), 99):02}{min(len(extensions), 99):02}"
    others = ",".join(it for it in extensions if it not in ("0000", "0010"))
    offered = "_".join(filter(None, (others, others and ",".join(signatures))))
    return (
        f"{transport}{version}{named}{counts}{alpn}_{digest(','.join(ciphers))}_{digest(offered)}"
    )


class Handshakes(Transactions):
    """A certificate's event has been given the fields of `records.CERTIFICATE`."""

    kind, texts = "tls", ("server_name", "alpn", "lists")
    timeout, opens = 60 * SECOND, pl.col("step") != CERTIFICATE

    def records(self, events: pl.DataFrame) -> pl.DataFrame:
        transport = pl.when(pl.col("ports") // 2**32 == 6).then(pl.lit("t")).otherwise(pl.lit("q"))
        clients = events.filter(step=CLIENT_HELLO).select(
            "transaction",
            "server_name",
            offered="alpn",
            highest="code",
            ja4=pl.when(pl.col("lists") != "").then(
                pl.concat_str(transport, "code", "alpn", "lists", separator="\n")
            ),
        )
        servers = events.filter(step=SERVER_HELLO).select("transaction", "code", "alpn")
        certificates = events.filter(step=CERTIFICATE).select("transaction", "x509")
        rows = joined(beginnings(events), clients, servers, certificates).unnest("x509")
        return rows.with_columns(
            mapped(rows["ja4"], _ja4),
            version=mapped(rows["code"].fill_null(rows["highest"]), _VERSION_NAMES.get),
            alpn=pl.when(pl.col("alpn") != "").then("alpn").otherwise("offered"),
        )
