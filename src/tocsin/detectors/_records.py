"""Detectors that read records of protocol headers, and what several of them share."""

from typing import ClassVar

import polars as pl

from tocsin.detectors._base import LOW, Detector
from tocsin.features.timeline import DAY
from tocsin.state.day import PAST, Day
from tocsin.storage.tables import Table

MEASURE = "measure "  # begins the names of the columns that hold a claim's measures
ROUTINE_DAYS = 2  # earlier days on which a host must have done a thing for it to be its routine

_MOST_QUOTED = 3


class RecordDetector(Detector, frozen=True):
    """Its first table of `events` is the one that it judges."""

    reads = pl.lit(False)
    incident: ClassVar[tuple[str, ...]] = ("source",)
    scope: ClassVar[tuple[str, ...]] = ("source",)

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        """Of today's and yesterday's rows, in order of time, those to claim: see `claimed`.

        They have their `direction`. One that is given a `name` is about that peer.
        """
        raise NotImplementedError


def claimed(
    rows: pl.DataFrame, excess: pl.Expr | float, level: pl.Expr | int, **measures: pl.Expr
) -> pl.DataFrame:
    """The rows whose evidence is at least 1, as a multiple of the threshold."""
    named = {MEASURE + name: values for name, values in measures.items()}
    return rows.with_columns(excess=excess, level=level, **named).filter(pl.col("excess") >= 1)


def most_within(seconds: float, values: pl.Expr, *by: str) -> pl.Expr:
    """An aggregate over each row's group in a stretch of time, or in the one half a step on."""
    stretches = ((pl.col("time") / seconds + shift).floor() for shift in (0, 0.5))
    return pl.max_horizontal(values.over(*by, it) for it in stretches)


def some(column: str, *by: str) -> pl.Expr:
    """The first few values in each group, as text to quote."""
    values = pl.col(column).drop_nulls().unique(maintain_order=True).head(_MOST_QUOTED)
    return values.str.join(", ").over(by)


def habits(name: str) -> Table:
    schema = {"key": pl.UInt64, "day": pl.UInt64, "last": pl.Float64}
    return Table(f"{name} habits", ("key", "day"), schema=schema, lifetime=PAST)


def unless_routine(rows: pl.DataFrame, table: Table, day: Day) -> pl.DataFrame:
    """Claimed rows, with a low level where their source has done the same on earlier days."""
    past = day.recall(table).filter(pl.col("day") < day.number).group_by("key").len()
    routine = pl.col("src_key").is_in(past.filter(pl.col("len") >= ROUTINE_DAYS)["key"].implode())
    days = rows.select(key="src_key", day=(pl.col("time") // DAY).cast(pl.UInt64)).unique()
    day.remember(table, days.with_columns(last=pl.col("day") * DAY))
    return rows.with_columns(level=pl.when(routine).then(LOW).otherwise("level"))
