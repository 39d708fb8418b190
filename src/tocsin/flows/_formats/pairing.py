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

    start = pl.col("ts").dt.epoch("us")
    table = (
        records.select(
            pl.col("^(src|dst)_(packets|bytes|port)$").fill_null(0),
            pl.col("src_flags", "dst_flags").fill_null(0),
            "row",
            "last_row",
            "observer",
            known=pl.col("src_flags").is_not_null(),
            index=pl.int_range(pl.len()),
            key=end_of("src") + end_of("dst") + pl.col("proto").hash(),
            forward=end_of("src") >= end_of("dst"),
            start=start,
            end=start + (pl.col("duration").fill_null(0) * 1e6).round().cast(pl.Int64),
            tcp=pl.col("proto") == "tcp",
            icmp=pl.col("proto") == "icmp",
        )
        .sort("key", "start", "index")
        .to_dict()
    )
    it = {name: column.to_numpy() for name, column in table.items()}
    begins = _begins_flow(it)
    firsts, flow = np.flatnonzero(begins), np.cumsum(begins) - 1

    # Side A sent the flow's first record, and side B the first that goes the other way, if any.
    from_a = it["forward"] == it["forward"][firsts][flow]
    replies = np.minimum.reduceat(np.where(from_a, _NONE, np.arange(len(flow))), firsts)
    replies = np.where(replies == _NONE, firsts, replies)
    flipped = _opened_by_b(it, firsts, replies, exact_times)
    opener = np.where(flipped, replies, firsts)
    outward = from_a != flipped[flow]
    # Two interfaces on a packet's path both report it: each way, only one's word counts.
    counted = it["observer"] == it["observer"][np.where(from_a, firsts[flow], replies[flow])]

    columns = {}
    for what, reduce in (("packets", np.add), ("bytes", np.add), ("flags", np.bitwise_or)):
        sent, received = it[f"src_{what}"] * counted, it[f"dst_{what}"] * counted
        columns[f"src_{what}"] = reduce.reduceat(np.where(outward, sent, received), firsts)
        columns[f"dst_{what}"] = reduce.reduceat(np.where(outward, received, sent), firsts)
    columns["ts"] = it["start"][firsts]
    columns["duration"] = (np.maximum.reduceat(it["end"], firsts) - columns["ts"]) / 1e6
    columns["row"] = np.minimum.reduceat(it["row"], firsts)
    columns["last_row"] = np.maximum.reduceat(it["last_row"], firsts)
    columns["known"] = np.logical_and.reduceat(it["known"], firsts)

    order = np.argsort(columns["row"])
    totals = pl.DataFrame({name: values[order] for name, values in columns.items()})
    flows = records.drop(list(columns), strict=False)[it["index"][opener[order]]].hstack(totals)
    return flows.with_columns(
        pl.col("ts").cast(records["ts"].dtype), pl.when("known").then(pl.col("^.*_flags$"))
    ).select(records.columns)


def _begins_flow(it: dict[str, np.ndarray]) -> np.ndarray:
    """Of records sorted by their ends and then by time, those that start a new flow."""
    new_key = np.r_[True, it["key"][1:] != it["key"][:-1]]
    # Lifting each key's times above the last one's lets one running maximum serve all keys.
    lift = np.cumsum(new_key) << 43
    latest = np.maximum.accumulate(it["end"] // 1000 + lift)
    gap = (it["start"] // 1000 + lift)[1:] - latest[:-1]
    flags, before = it["src_flags"][1:], (it["src_flags"] | it["dst_flags"])[:-1]
    reopened = (flags & SYN > 0) & (before & (FIN | RST) > 0) & (gap > 0)
    retried = (flags & (SYN | ACK) == SYN) & (before == flags) & (gap > _ATTEMPT_MS)
    idle = gap > np.where(it["tcp"][1:], _TCP_IDLE_MS, _OTHER_IDLE_MS)
    return new_key | np.r_[True, idle | (it["tcp"][1:] & (reopened | retried))]


def _opened_by_b(
    it: dict[str, np.ndarray], a: np.ndarray, b: np.ndarray, exact_times: bool
) -> np.ndarray:
    """Weigh the clues from the first record each way, the surest first."""
    flags_a, flags_b = it["src_flags"][a], it["src_flags"][b]
    port_a, port_b = it["src_port"][a], it["dst_port"][a]
    bare_a, bare_b = (flags & (SYN | ACK) == SYN for flags in (flags_a, flags_b))
    refused_a, refused_b = (flags & ~ACK == RST for flags in (flags_a, flags_b))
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
