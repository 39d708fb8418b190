"""Who and what a piece of the ledger involves: its distinct addresses and services, counted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.detection.judgement import SERVICE, true_end
from tocsin.kernels.groups import Groups, group_by

# Up to this many distinct addresses or services are counted exactly.
MAX_MEMBERS = 70_000
TOP = 5

SOURCES, DESTINATIONS, SERVICES, ANSWERED = range(4)


class Members(NamedTuple):
    number: int | None
    top: list[str]  # the busiest few


def members_of(flagged: pl.DataFrame) -> pl.DataFrame:
    """Each piece's distinct addresses and services, with the number of flows of each."""
    if flagged["src_ip"].has_nulls():
        flagged = flagged.filter(pl.col("src_ip").is_not_null())
    answered = pl.col("answered") & ~pl.col("failed") & (pl.col("family") == "scan")
    kinds = {
        SOURCES: (flagged, true_end("src", "key"), true_end("src", "ip")),
        DESTINATIONS: (flagged, true_end("dst", "key"), true_end("dst", "ip")),
        SERVICES: (flagged, pl.col("service_key"), SERVICE),
        ANSWERED: (
            flagged.filter(answered),
            pl.col("dst_key") ^ pl.col("service_key"),
            pl.when("icmp").then("dst_ip").otherwise(pl.format("{} on {}", SERVICE, "dst_ip")),
        ),
    }
    tables = []
    for kind, (flows, key, value) in kinds.items():
        keyed = flows.select("piece", *set(value.meta.root_names()), key=key)
        same = group_by(keyed["piece"], keyed["key"])
        # Many flows repeat a member, and its text need be made only once.
        members = keyed[same.first].select(
            "piece", pl.lit(kind, pl.UInt8).alias("kind"), "key", value.alias("value")
        )
        tables.append(members.with_columns(count=same.sizes))
    return _capped(pl.concat(tables))


def merge_members(members: pl.DataFrame) -> pl.DataFrame:
    return _capped(_added_up(members))


def summarise(members: pl.DataFrame) -> Iterator[tuple[int, int, Members]]:
    """For each piece and kind, how many members there are and which are the busiest."""
    members = _added_up(members)
    lists = _lists(members)
    keys, counts = members["key"].to_numpy(), members["count"].to_numpy()
    # Only members as busy as the last of the top few can be among them, and their text decides.
    least = np.full(len(lists.first), np.iinfo(np.int64).max)
    busiest = lists.lowest(-counts, depth=TOP)
    np.minimum.at(least, lists.of[busiest], counts[busiest])
    rivals = members.with_columns(list=lists.of).filter(counts >= least.take(lists.of))
    rivals = rivals.sort("count", "value", descending=[True, False])
    top = rivals.group_by("list").agg(pl.first("piece", "kind"), pl.col("value").head(TOP))
    sizes = lists.sizes.tolist()
    for at, piece, kind, values in top.iter_rows():
        number = sizes[at]
        if number >= MAX_MEMBERS and kind != SERVICES:
            sampled_to = np.partition(keys[lists.of == at], MAX_MEMBERS - 1)[MAX_MEMBERS - 1]
            number = round((MAX_MEMBERS - 1) / (sampled_to / 2**64))
        yield piece, kind, Members(number, [it for it in values if it])


def _lists(members: pl.DataFrame) -> Groups:
    return group_by(members["piece"], members["kind"].cast(pl.UInt64))


def _added_up(members: pl.DataFrame) -> pl.DataFrame:
    same = group_by(members["piece"], members["kind"].cast(pl.UInt64), members["key"])
    count = np.bincount(same.of, members["count"].to_numpy()).astype(np.int64)
    return members.rechunk()[same.first].with_columns(count=count)


def _capped(members: pl.DataFrame) -> pl.DataFrame:
    """Of too many members keep the busiest, and the smallest keys.

    Those are a uniform sample, from which the number of all can be estimated.
    """
    lists = _lists(members)
    too_many = (lists.sizes > MAX_MEMBERS).take(lists.of)
    if not too_many.any():
        return members
    kept = (pl.col("key").rank("ordinal") <= MAX_MEMBERS) | (
        pl.col("count").rank("max", descending=True) <= 100
    )
    long_lists = members.filter(too_many).partition_by("piece", "kind")
    return pl.concat([members.filter(~too_many), *(it.filter(kept) for it in long_lists)])
