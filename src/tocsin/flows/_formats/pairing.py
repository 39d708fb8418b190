"""Joining one-way records into two-way flows.

Records with the same two ends and protocol belong together until the flow has been idle for
Zeek's time-out, or a new SYN follows its close. Any number may make up one flow.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tocsin.flows._formats.icmp import REPLIES
from tocsin.flows._states import ACK, FIN, RST, SYN, state_by_packets

# What a format's records need beyond the flow schema: each side's TCP flags, null if unknown,
# and a number that stands for where they were observed.
PAIRING_COLUMNS = ("src_flags", "dst_flags", "observer")

_TCP_IDLE_MS, _OTHER_IDLE_MS, _ATTEMPT_MS = 300_000, 60_000, 5_000
_WINDOW = 30_000  # a flow waits for its other half until this many more records have been read
_NONE = np.iinfo(np.int64).max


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


def _join(records: pl.DataFrame, exact_times: bool) -> pl.DataFrame:
    def end_of(side: str) -> pl.Expr:
        return pl.col(f"{side}_ip").hash() ^ pl.col(f"{side}_port").fill_null(-1).hash(1)

    ends = records.select(src=end_of("src"), dst=end_of("dst"), proto=pl.col("proto").hash())
    src, dst, proto = (column.to_numpy() for column in ends)
    start = pl.col("ts").dt.epoch("us")
    table = records.select(
        pl.col("^(src|dst)_(packets|bytes|port)$").fill_null(0),
        pl.col("src_flags", "dst_flags").fill_null(0).cast(pl.UInt8, wrap_numerical=True),
        "row",
        "last_row",
        "observer",
        known=pl.col("src_flags").is_not_null(),
        start=start,
        end=start + (pl.col("duration").fill_null(0) * 1e6).round().cast(pl.Int64),
        tcp=pl.col("proto") == "tcp",
        icmp=pl.col("proto") == "icmp",
    )
    it = {column.name: column.to_numpy() for column in table}
    it |= {"key": src + dst + proto, "forward": src >= dst}
    index = _by_key_and_time(it["key"], it["start"])
    it = {name: values[index] for name, values in it.items()}
    begins = _begins_flow(it)
    firsts, flow = np.flatnonzero(begins), np.cumsum(begins) - 1

    others = np.flatnonzero(~begins)
    flow_of_others = flow[others]

    def over_flows(reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        """As `reduceat`, which is slow when most groups hold one or two values."""
        totals = values[firsts]
        reduce.at(totals, flow_of_others, values[others])
        return totals

    # Side A sent the flow's first record, and side B the first that goes the other way, if any.
    from_a = it["forward"] == it["forward"][firsts][flow]
    replies = over_flows(np.minimum, np.where(from_a, _NONE, np.arange(len(flow))))
    replies = np.where(replies == _NONE, firsts, replies)
    flipped = _opened_by_b(it, firsts, replies, exact_times)
    opener = np.where(flipped, replies, firsts)
    outward = from_a != flipped[flow]
    # Two interfaces on a packet's path both report it: each way, only one's word counts.
    counted = it["observer"] == it["observer"][np.where(from_a, firsts[flow], replies[flow])]
    outward, inward = outward & counted, ~outward & counted

    columns = {}
    for what, reduce in (("packets", np.add), ("bytes", np.add), ("flags", np.bitwise_or)):
        sent, received = it[f"src_{what}"], it[f"dst_{what}"]
        columns[f"src_{what}"] = over_flows(reduce, sent * outward + received * inward)
        columns[f"dst_{what}"] = over_flows(reduce, sent * inward + received * outward)
    columns["ts"] = it["start"][firsts]
    columns["duration"] = (over_flows(np.maximum, it["end"]) - columns["ts"]) / 1e6
    columns["row"] = over_flows(np.minimum, it["row"])
    columns["last_row"] = over_flows(np.maximum, it["last_row"])
    columns["known"] = over_flows(np.minimum, it["known"].view(np.uint8)).view(bool)

    order = np.argsort(columns["row"])
    totals = pl.DataFrame({name: values[order] for name, values in columns.items()})
    flows = records.drop(list(columns), strict=False)[index[opener[order]]].hstack(totals)
    return flows.with_columns(
        pl.col("ts").cast(records["ts"].dtype),
        pl.when("known").then(pl.col("^.*_flags$").cast(pl.Int64)),
    ).select(records.columns)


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


def _begins_flow(it: dict[str, np.ndarray]) -> np.ndarray:
    """Of records sorted by their ends and then by time, those that start a new flow."""
    new_key = np.r_[True, it["key"][1:] != it["key"][:-1]]
    # Lifting each key's times above the last one's lets one running maximum serve all keys.
    lift = np.cumsum(new_key) << 43
    latest = np.maximum.accumulate(it["end"] // 1000 + lift)
    gap = (it["start"] // 1000 + lift)[1:] - latest[:-1]
    flags, before = it["src_flags"][1:], (it["src_flags"] | it["dst_flags"])[:-1]
    bare = flags & (SYN | ACK) == SYN
    # With times cut to whole seconds, a reply can seem to start after the request has ended.
    slack = np.where((it["start"][1:] % 1_000_000 == 0) & ~bare, 1000, 0)
    reopened = (flags & SYN > 0) & (before & (FIN | RST) > 0) & (gap > slack)
    retried = bare & (before == flags) & (gap > _ATTEMPT_MS)
    idle = gap > np.where(it["tcp"][1:], _TCP_IDLE_MS, _OTHER_IDLE_MS)
    return new_key | np.r_[True, idle | (it["tcp"][1:] & (reopened | retried))]


def _opened_by_b(
    it: dict[str, np.ndarray], a: np.ndarray, b: np.ndarray, exact_times: bool
) -> np.ndarray:
    """Weigh the clues from the first record each way, the surest first."""
    flags_a, flags_b = it["src_flags"][a], it["src_flags"][b]
    port_a, port_b = it["src_port"][a], it["dst_port"][a]
    bare_a, bare_b = (flags & (SYN | ACK) == SYN for flags in (flags_a, flags_b))
    refused_a, refused_b = (flags | ACK == RST | ACK for flags in (flags_a, flags_b))
    a_first = (it["start"][a] < it["start"][b]) & exact_times
    # Where each clue applies, and whether it then points to B.
    clues: list[tuple[np.ndarray, np.ndarray | bool]] = [
        ((a == b) | (it["dst_packets"][a] > 0), False),
        (it["icmp"][a], np.isin(port_b, list(REPLIES)) & ~np.isin(port_a, list(REPLIES))),
        (bare_a != bare_b, bare_b),
        ((flags_a & flags_b & SYN > 0) & a_first, False),
        (refused_a != refused_b, refused_a),
        ((port_a < 1024) != (port_b < 1024), port_a < 1024),
        (a_first, False),
    ]
    return np.select(
        [applies for applies, _ in clues], [to_b for _, to_b in clues], port_a < port_b
    )
