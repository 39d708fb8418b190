"""Joining one-way records into two-way flows.

Records with the same two ends and protocol belong together until the flow has been idle for
Zeek's time-out, or a new SYN follows its close. Any number may make up one flow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.flows._formats.icmp import REPLIES
from tocsin.flows._states import ACK, FIN, RST, SYN, state_by_packets

# What a format's records need beyond the flow schema: each side's TCP flags, null if unknown,
# and a number that stands for where they were observed.
PAIRING_COLUMNS = ("src_flags", "dst_flags", "observer")

_TCP_IDLE_MS, _OTHER_IDLE_MS, _ATTEMPT_MS = 300_000, 60_000, 5_000
_WINDOW = 30_000  # a flow waits for its other half until this many more records have been read
_KEY_LIFT = 43  # bits; more than a time in milliseconds takes


class _Records(NamedTuple):
    """What pairing looks at, in the order of the file."""

    key: np.ndarray  # a hash of the two ends and the protocol, the same in both directions
    forward: np.ndarray  # which of those directions a record goes in
    start: np.ndarray  # microseconds
    end: np.ndarray
    tcp: np.ndarray
    icmp: np.ndarray
    observer: np.ndarray
    src_port: np.ndarray
    dst_port: np.ndarray
    src_packets: np.ndarray
    dst_packets: np.ndarray
    src_bytes: np.ndarray
    dst_bytes: np.ndarray
    src_flags: np.ndarray
    dst_flags: np.ndarray
    flags_known: np.ndarray
    last_row: np.ndarray


class _Flows:
    """Which records make up each flow. Flows are in the order in which the file begins them.

    Side A sent the flow's earliest record, and side B the earliest that goes the other way.

    Attributes
    ----------
    of_record : each record's flow
    heads : each flow's first record in the file
    first_of_a, first_of_b : each side's earliest record; where B sent none, A's again
    """

    def __init__(self, records: _Records) -> None:
        order = _by_key_and_time(records.key, records.start)
        begins = _begins_flow(records, order)
        starts, group = np.flatnonzero(begins), np.cumsum(begins) - 1
        forward = records.forward[order]
        replies = np.flatnonzero(forward != forward[starts][group])
        first_replies = replies[np.diff(group[replies], prepend=-1) > 0]
        first_of_a = order[starts]
        first_of_b = first_of_a.copy()
        first_of_b[group[first_replies]] = order[first_replies]

        heads = first_of_a.copy()
        np.minimum.at(heads, group, order)
        in_file_order = np.argsort(heads, kind="stable")  # which is quick on what is nearly sorted
        self.heads = heads[in_file_order]
        self.first_of_a, self.first_of_b = first_of_a[in_file_order], first_of_b[in_file_order]
        numbers = np.empty_like(in_file_order)
        numbers[in_file_order] = np.arange(len(heads))
        self.of_record = np.empty_like(order)
        self.of_record[order] = numbers[group]

    def total(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each flow, the sum, maximum or the like of values that are not negative."""
        totals = np.zeros(len(self.heads), values.dtype)
        reduce.at(totals, self.of_record, values)
        return totals


def pair(batches: Iterator[pl.DataFrame], *, exact_times: bool = True) -> Iterator[pl.DataFrame]:
    """`exact_times` says whether the side whose record starts first did speak first."""
    waiting: pl.DataFrame | None = None
    for batch in batches:
        if batch.is_empty():
            continue
        records = batch.with_columns(last_row="row")
        flows = _join(records if waiting is None else pl.concat([waiting, records]), exact_times)
        recent = flows["last_row"] > batch["row"][-1] - _WINDOW
        waiting = flows.filter(recent)
        yield _with_state(flows.filter(~recent))
    if waiting is not None:
        yield _with_state(waiting)


def _with_state(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.with_columns(state=state_by_packets(pl.col("src_flags"), pl.col("dst_flags")))


def _join(frame: pl.DataFrame, exact_times: bool) -> pl.DataFrame:
    """A row for each flow: its opener's first record, with the times and counts of them all."""
    records = _as_arrays(frame)
    flows = _Flows(records)
    a, b = flows.first_of_a, flows.first_of_b
    flipped = _opened_by_b(records, a, b, exact_times)
    opener, responder = np.where(flipped, b, a), np.where(flipped, a, b)

    from_opener = records.forward == records.forward[opener][flows.of_record]
    # Two interfaces on a packet's path both report it: each way, only one's word counts.
    outward = from_opener & (records.observer == records.observer[opener][flows.of_record])
    inward = ~from_opener & (records.observer == records.observer[responder][flows.of_record])
    totals = {}
    for what, reduce, sent, received in (
        ("packets", np.add, records.src_packets, records.dst_packets),
        ("bytes", np.add, records.src_bytes, records.dst_bytes),
        ("flags", np.bitwise_or, records.src_flags, records.dst_flags),
    ):
        totals[f"src_{what}"] = flows.total(reduce, sent * outward + received * inward)
        totals[f"dst_{what}"] = flows.total(reduce, sent * inward + received * outward)
    totals["ts"] = records.start[a]
    totals["duration"] = (flows.total(np.maximum, records.end) - totals["ts"]) / 1e6
    totals["row"] = frame["row"].to_numpy()[flows.heads]
    totals["last_row"] = flows.total(np.maximum, records.last_row)

    flags_known = np.ones(len(a), bool)
    flags_known[flows.of_record[~records.flags_known]] = False
    return (
        _rows(frame.drop(list(totals)), opener)
        .hstack(pl.DataFrame(totals))
        .with_columns(
            pl.col("ts").cast(frame["ts"].dtype),
            pl.when(pl.Series(flags_known)).then(pl.col("src_flags", "dst_flags").cast(pl.Int64)),
        )
        .select(frame.columns)
    )


def _as_arrays(frame: pl.DataFrame) -> _Records:
    def end_of(side: str) -> pl.Expr:
        return pl.col(f"{side}_ip").hash() ^ pl.col(f"{side}_port").fill_null(-1).hash(1)

    ends = frame.select(src=end_of("src"), dst=end_of("dst"), proto=pl.col("proto").hash())
    src, dst, proto = (column.to_numpy() for column in ends)
    start = pl.col("ts").dt.epoch("us")
    table = frame.select(
        pl.col("^(src|dst)_(packets|bytes|port)$").fill_null(0),
        pl.col("src_flags", "dst_flags").fill_null(0).cast(pl.UInt8, wrap_numerical=True),
        "last_row",
        "observer",
        flags_known=pl.col("src_flags").is_not_null(),
        start=start,
        end=start + (pl.col("duration").fill_null(0) * 1e6).round().cast(pl.Int64),
        tcp=pl.col("proto") == "tcp",
        icmp=pl.col("proto") == "icmp",
    )
    arrays = {column.name: column.to_numpy() for column in table}
    return _Records(key=src + dst + proto, forward=src >= dst, **arrays)


def _rows(frame: pl.DataFrame, positions: np.ndarray) -> pl.DataFrame:
    """As `frame[positions]`, but with no work for the many columns that a sensor leaves null."""
    filled = frame.select(column.name for column in frame if column.null_count() < frame.height)
    return frame.head(len(positions)).with_columns(filled[positions])


def _by_key_and_time(key: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The order that brings equal hashes together, each group from the earliest."""
    by_time = np.argsort(start, kind="stable")
    # One plain sort, of the hash's high bits above the rank in time, is by far the quickest.
    shift = np.uint64(len(key).bit_length())
    low_bits = np.uint64((1 << int(shift)) - 1)
    packed = key[by_time] & ~low_bits | np.arange(len(key), dtype=np.uint64)
    packed.sort()
    # Ordering the groups by their first record keeps all later gathers within the cache.
    ranks, hashes = packed & low_bits, packed >> shift
    begins = np.r_[True, hashes[1:] != hashes[:-1]]
    packed = ranks[begins][np.cumsum(begins) - 1] << shift | ranks
    packed.sort()
    return by_time[(packed & low_bits).view(np.int64)]


def _begins_flow(records: _Records, order: np.ndarray) -> np.ndarray:
    """In the order of keys and then of times, which records start a new flow."""
    key, start, tcp = records.key[order], records.start[order], records.tcp[order][1:]
    new_key = np.r_[True, key[1:] != key[:-1]]
    # Lifting each key's times above the last one's lets one running maximum serve all keys.
    lift = np.cumsum(new_key) << _KEY_LIFT
    latest = np.maximum.accumulate(records.end[order] // 1000 + lift)
    gap = (start // 1000 + lift)[1:] - latest[:-1]
    flags = records.src_flags[order][1:]
    before = (records.src_flags | records.dst_flags)[order][:-1]
    bare = flags & (SYN | ACK) == SYN
    # With times cut to whole seconds, a reply can seem to start after the request has ended.
    slack = np.where((start[1:] % 1_000_000 == 0) & ~bare, 1000, 0)
    reopened = (flags & SYN > 0) & (before & (FIN | RST) > 0) & (gap > slack)
    retried = bare & (before == flags) & (gap > _ATTEMPT_MS)
    idle = gap > np.where(tcp, _TCP_IDLE_MS, _OTHER_IDLE_MS)
    return new_key | np.r_[True, idle | (tcp & (reopened | retried))]


def _opened_by_b(records: _Records, a: np.ndarray, b: np.ndarray, exact_times: bool) -> np.ndarray:
    """Weigh the clues from the first record each way, the surest first."""
    flags_a, flags_b = records.src_flags[a], records.src_flags[b]
    port_a, port_b = records.src_port[a], records.dst_port[a]
    bare_a, bare_b = (flags & (SYN | ACK) == SYN for flags in (flags_a, flags_b))
    refused_a, refused_b = (flags | ACK == RST | ACK for flags in (flags_a, flags_b))
    a_first = (records.start[a] < records.start[b]) & exact_times
    # Where each clue applies, and whether it then points to B.
    clues: list[tuple[np.ndarray, np.ndarray | bool]] = [
        ((a == b) | (records.dst_packets[a] > 0), False),
        (records.icmp[a], np.isin(port_b, list(REPLIES)) & ~np.isin(port_a, list(REPLIES))),
        (bare_a != bare_b, bare_b),
        ((flags_a & flags_b & SYN > 0) & a_first, False),
        (refused_a != refused_b, refused_a),
        ((port_a < 1024) != (port_b < 1024), port_a < 1024),
        (a_first, False),
    ]
    return np.select(
        [applies for applies, _ in clues], [to_b for _, to_b in clues], port_a < port_b
    )
