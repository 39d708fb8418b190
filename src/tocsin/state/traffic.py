"""The tables that flows are added to, a day at a time by the flows' ends.

A *series* is a channel's flows of one kind: those alike in name and every yes-or-no field.
"""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl

from tocsin.features.timeline import DAY, HOUR
from tocsin.flows.schema import FLOW_SCHEMA
from tocsin.kernels.arrays import Keys, Labels
from tocsin.kernels.groups import mix
from tocsin.storage.tables import ANY_BIT, LEAST, MOST, SUM, Table, slots

# Records without a time are given one on the day before 1970, which no detector reads.
UNTIMED_DAY = -1
TICK = 0.5  # seconds; the flows of a series that end within one count as one event

_SPAN = {"time": LEAST, "last": MOST, "flows": SUM}
_TOTALS = _SPAN | {"start": LEAST, "packets": SUM, "bytes": SUM, "sent": SUM}
_ENDS = ("src_key", "dst_key", "src_prefix", "dst_prefix", "dst_net_key", "service_key", "port")

# Who talked to whom. It is the only table that is read whole; it says which others are worth it.
CHANNELS = Table("channels", ("series",), DAY, _SPAN | {"hours": ANY_BIT}, part_rows=1 << 23)
NO_CHANNELS = pl.DataFrame(
    schema=dict.fromkeys(("series", *_ENDS), pl.UInt64)
    | {"port": pl.Int32, "time": pl.Float64, "last": pl.Float64}
    | dict.fromkeys(("flows", "hours"), pl.UInt32)
)
# What findings are made of and count.
ACTIVITY = Table("activity", ("series",), HOUR, _TOTALS)
# For rhythms and rates, where a detector asks for them.
TIMINGS = Table(
    "timings",
    ("series",),
    TICK,
    {"time": LEAST, "src_port": LEAST, "duration": MOST}
    | dict.fromkeys(("flows", "packets", "sent", "received"), SUM),
)
# The part of the activity that the model flagged, by its `opinion`.
FLAGGED = Table("flagged", ("series", "opinion"), HOUR, _TOTALS | {"score": MOST})
# Whole flows of each row of those two: the first of each `lane`. Most flows are in the last lane,
# so a row has more than one sample only if it has many flows.
SAMPLES = Table("samples", ("series", "opinion", "lane"), HOUR, earliest_by=("time", "fingerprint"))
_LANES, _ONE_IN = 5, 32

TRAFFIC = (CHANNELS, ACTIVITY, TIMINGS, FLAGGED, SAMPLES)
SAMPLE_COLUMNS = (*FLOW_SCHEMA, "input", "row", "fingerprint")


def series_keys(flows: pl.DataFrame, flags: Sequence[str]) -> Keys:
    """Flags count by name and only where they hold, so that a release may add more."""
    kind = np.zeros(len(flows), np.uint32)
    for names, codes in _codes(tuple(flags)):
        byte = np.zeros(len(flows), np.uint8)
        for name in reversed(names):
            byte += byte + flows[name].to_numpy()
        kind += codes.take(byte)
    return mix(flows["channel"] ^ flows["name_key"], kind.astype(np.uint64))


@cache
def _codes(flags: tuple[str, ...]) -> list[tuple[tuple[str, ...], Labels]]:
    """For each eight flags, what each of their combinations adds up to."""
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    eights = [flags[at : at + 8] for at in range(0, len(flags), 8)]
    sums = (bits[:, : len(it)] @ [zlib.crc32(name.encode()) for name in it] for it in eights)
    return [(names, it.astype(np.uint32)) for names, it in zip(eights, sums, strict=True)]


def rows_for(flows: pl.DataFrame, flags: Sequence[str]) -> Iterator[tuple[Table, pl.DataFrame]]:
    """What one day's flows add to each table, merged. Each flow counts `weight` times.

    One of weight 0 was counted before. It is `added` only if the model has flagged it since.
    """
    added, weight = flows["added"].to_numpy(), flows["weight"].to_numpy()
    times = pl.lit(pl.Series(weight + (added & (weight == 0)), dtype=pl.UInt32))
    totals = flows.select(
        "series", "time", "opinion", "signal", "family", "score",
        packets=pl.sum_horizontal("src_packets", "dst_packets") * times,
        bytes=pl.sum_horizontal("src_bytes", "dst_bytes") * times,
        start=pl.col("start").fill_null(pl.col("time")),
        last="time",
        flows=times,
        sent=pl.col("sent") * times,
    )  # fmt: skip
    activity = totals.select("series", *ACTIVITY.merges)
    yield ACTIVITY, ACTIVITY.merged(activity, weight > 0)
    yield FLAGGED, FLAGGED.merged(totals, added & (flows["opinion"].to_numpy() != 0))

    hours = np.uint32(1) << (slots(flows["time"].to_numpy(), HOUR).astype(np.int32) % 24).astype(
        np.uint32
    )
    named = ("name_key", "name") if flows["name"].null_count() < len(flows) else ()
    channels = flows.select("series", "time", *_ENDS, *named, *flags, last="time", flows="weight")
    yield CHANNELS, CHANNELS.merged(channels.with_columns(hours=hours), added)

    lane = np.minimum(flows["fingerprint"].to_numpy() & _ONE_IN - 1, _LANES - 1)
    samples = flows.select("series", "opinion", "time", *SAMPLE_COLUMNS, r"^features$")
    yield SAMPLES, SAMPLES.merged(samples.with_columns(lane=lane), added)

    def amount(values: pl.Expr) -> pl.Expr:
        return values.cast(pl.Float32) * pl.col("weight").cast(pl.Float32)

    timings = flows.select(
        "series",
        "time",
        pl.col("src_port").fill_null(0).cast(pl.UInt16),
        pl.col("duration").fill_null(0).cast(pl.Float32),
        amount(pl.col("sent", "received")),
        packets=amount(pl.max_horizontal(pl.col("src_packets", "dst_packets").fill_null(0))),
        flows="weight",
    )
    yield TIMINGS, TIMINGS.merged(timings, flows["timed"].to_numpy() & (weight > 0))
