"""Turns ended flows into the flow schema."""

import numpy as np
import polars as pl

from tocsin.flows._values import PROTOCOL_NAMES
from tocsin.flows.capture._layout import DATAGRAM, FLOW, PORTLESS, SECOND, TCP, UDP, kernel, part
from tocsin.flows.capture._services import SERVICES
from tocsin.flows.capture._statistics import statistics_frame
from tocsin.flows.capture._table import Flows
from tocsin.flows.capture._tcp import conn_states
from tocsin.flows.schema import FLOW_SCHEMA, STATES

_PROTOCOLS = pl.Series([PROTOCOL_NAMES.get(number, str(number)) for number in range(256)])
_SERVICES = pl.Series(SERVICES, dtype=pl.String)
_STATES = pl.Series(STATES)
# By whether the opener spoke (1) and the responder did (2).
_UDP_STATES = np.array([STATES.index(state) for state in ("OTH", "S0", "SHR", "SF")])

_COUNTS = [f"{side}_{what}" for what in ("packets", "bytes", "payload") for side in ("src", "dst")]
_TS, _DURATION = len(_COUNTS), len(_COUNTS) + 1  # the other rows of 64-bit numbers
_SRC_PORT, _DST_PORT, _PROTOCOL, _SERVICE, _STATE = range(5)  # rows of 32-bit numbers

_LONGEST_ADDRESS = 40  # with its newline
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_COLON, _NEWLINE = b":\n"
# Each octet's text and dot, padded to four bytes, then the length of that.
_OCTETS = np.array([[*f"{n}.".encode().ljust(4), len(f"{n}.")] for n in range(256)], np.uint8)


def to_frame(ended: Flows, count: int) -> pl.DataFrame:
    """The first `count` flows."""
    wide, narrow = np.empty((8, count), np.int64), np.empty((5, count), np.uint32)
    text = np.empty((2, count * _LONGEST_ADDRESS), np.uint8)
    lengths = _transpose(
        ended.records, ended.sides, conn_states(), _UDP_STATES, wide, narrow, text[0], text[1]
    )
    columns = {name: pl.Series(wide[row]) for row, name in enumerate(_COUNTS)}
    for side, name in enumerate(("src", "dst")):
        columns[f"{name}_port"] = _ports(narrow[_SRC_PORT + side].view(np.int32))
        columns[f"{name}_ip"] = lines(text[side, : lengths[side]])
    columns["ts"] = pl.Series(wide[_TS]).cast(FLOW_SCHEMA["ts"])
    columns["duration"] = pl.Series(wide[_DURATION] / SECOND)
    columns["proto"] = _PROTOCOLS.gather(narrow[_PROTOCOL])
    columns["service"] = _SERVICES.gather(narrow[_SERVICE])
    columns["state"] = _STATES.gather(narrow[_STATE])
    columns["sensor"] = pl.repeat("capture", count, eager=True)
    for name in FLOW_SCHEMA.keys() - columns.keys():
        columns[name] = pl.repeat(None, count, dtype=FLOW_SCHEMA[name], eager=True)
    frame = pl.DataFrame({name: columns[name] for name in FLOW_SCHEMA})
    if ended.figures.shape[1]:
        is_tcp = pl.Series(narrow[_PROTOCOL] == TCP)
        frame = frame.hstack(statistics_frame(ended.figures[:count].copy(), is_tcp))
    return frame


def ends_frame(time: np.ndarray, *ends: np.ndarray) -> pl.DataFrame:
    """The time, addresses, ports and protocol of records, from the fields of ENDPOINTS."""
    *halves, key = (np.array(it, np.int64) for it in ends)
    columns = {"ts": pl.Series(time).cast(FLOW_SCHEMA["ts"])}
    for side, name in enumerate(("src", "dst")):
        text = np.empty(len(key) * _LONGEST_ADDRESS, np.uint8)
        size = _write_addresses(text, *halves[2 * side : 2 * side + 2], np.zeros(0, FLOW))
        ports = np.where(key & PORTLESS, -1, key >> 16 * (1 - side) & 0xFFFF).astype(np.int32)
        columns |= {f"{name}_ip": lines(text[:size]), f"{name}_port": _ports(ports)}
    return pl.DataFrame(columns | {"proto": _PROTOCOLS.gather(key >> 32 & 0xFF)})


def lines(text: np.ndarray) -> pl.Series:
    """One long text, split by Polars, is far quicker than a Python string for each line."""
    return pl.Series([text[:-1].tobytes()]).cast(pl.String).str.split("\n").explode()


def _ports(ports: np.ndarray) -> pl.Series:
    return pl.Series(ports).scatter(np.flatnonzero(ports < 0), None)


@kernel
def _write_addresses(
    text: np.ndarray, high: np.ndarray, low: np.ndarray, _stamp: np.ndarray
) -> int:
    size = 0
    for row in range(len(high)):
        size = write_address(text, size, high[row], low[row])
    return size


@part
def _group(high: int, low: int, index: int) -> int:
    """One of the eight 16-bit groups of an IPv6 address."""
    return (high if index < 4 else low) >> (48 - 16 * (index & 3)) & 0xFFFF


@part
def write_address(text: np.ndarray, at: int, high: int, low: int) -> int:
    """Write an address as RFC 5952 asks, and a newline. Returns the next free position."""
    if high == 0 and low >> 32 == 0xFFFF:
        for index in range(4):
            octet = low >> (24 - 8 * index) & 0xFF
            for place in range(4):
                text[np.uintp(at + place)] = _OCTETS[octet, place]
            at += _OCTETS[octet, 4]
        text[at - 1] = _NEWLINE
        return at
    # Below, each character is written, and the position moves on only if it is to stay.
    gap_end, gap, zeros = -1, 1, 0  # the first longest run of two or more zero groups
    for index in range(8):
        zeros = 0 if _group(high, low, index) else zeros + 1
        if zeros > gap:
            gap_end, gap = index, zeros
    for index in range(8):
        in_gap = gap_end - gap < index <= gap_end
        if not in_gap:
            group = _group(high, low, index)
            for place in range(4):
                digits = group >> (12 - 4 * place)
                text[at] = _DIGITS[digits & 15]
                at += digits != 0 or place == 3
        text[at] = _COLON
        at += (index == 0 or index == gap_end) if in_gap else index < 7
    text[at] = _NEWLINE
    return at + 1


@kernel
def _transpose(
    records: np.ndarray,
    sides: np.ndarray,
    tcp_states: np.ndarray,
    udp_states: np.ndarray,
    wide: np.ndarray,
    narrow: np.ndarray,
    src_text: np.ndarray,
    dst_text: np.ndarray,
) -> tuple[int, int]:
    """Fill in columns, with the opener as `src`. Returns the lengths of the two texts."""
    src_end = dst_end = 0
    for row in range(wide.shape[1]):
        flow = records[row]
        kind = flow.key >> 32
        for column in range(2):  # src, then dst
            is_first = column == flow.opener
            side = sides[2 * row + (0 if is_first else 1)]
            wide[column, row], wide[2 + column, row] = side.packets, side.bytes
            # Sequence numbers discount retransmissions, but are not believed beyond what was seen.
            wide[4 + column, row] = min(side.payload, side.span) if kind == TCP else side.payload
            port = flow.key >> (16 if is_first else 0) & 0xFFFF
            narrow[_SRC_PORT + column, row] = -1 if flow.key & (PORTLESS | DATAGRAM) else port
            end = write_address(
                dst_text if column else src_text,
                dst_end if column else src_end,
                flow.src_high if is_first else flow.dst_high,
                flow.src_low if is_first else flow.dst_low,
            )
            src_end, dst_end = (src_end, end) if column else (end, dst_end)
        wide[_TS, row], wide[_DURATION, row] = flow.first, flow.last - flow.first
        orig, resp = sides[2 * row + flow.opener], sides[2 * row + 1 - flow.opener]
        if kind & 0xFF == UDP:
            state = udp_states[(1 if orig.packets else 0) + (2 if resp.packets else 0)]
        else:  # other protocols stay inactive, which gives OTH
            state = tcp_states[orig.state, resp.state, 1 if orig.span or resp.span else 0]
        narrow[_PROTOCOL, row], narrow[_SERVICE, row] = kind & 0xFF, flow.service
        narrow[_STATE, row] = state
    return src_end, dst_end
