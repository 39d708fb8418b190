"""One UTC day as the detectors read it: its rows, the day before's, and what older days left.

All that follows from a day is a function of these rows, and so owes nothing to the order in which
they came.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from tocsin.features.fields import EXTERNAL, INBOUND, INTERNAL, OUTBOUND
from tocsin.features.timeline import DAY, HOUR, Timeline
from tocsin.frames import detached
from tocsin.kernels.arrays import Keys, Mask, Numbers
from tocsin.kernels.groups import Index, find
from tocsin.memory import release_free_memory
from tocsin.state import placement
from tocsin.state.budget import within_budget
from tocsin.state.placement import LOCAL_NETWORKS
from tocsin.state.traffic import ACTIVITY, CHANNELS, FLAGGED, NO_CHANNELS, SAMPLES, TICK, TIMINGS
from tocsin.storage.parts import ALWAYS, Parts, Span, joined
from tocsin.storage.tables import ANY_BIT, Table

PAST = 30 * DAY  # how long hosts' past is remembered

# The most rows that are read for one day: its own channels, and the others with yesterday's.
MAX_CHANNELS, MAX_ACTIVITY, MAX_TIMINGS = 25_000_000, 25_000_000, 40_000_000

# In which hours of the day that begins at `last` each local host was active.
HOSTS = Table(
    "hosts",
    ("host", "day"),
    merges={"hours": ANY_BIT},
    schema={"host": pl.UInt64, "day": pl.UInt64, "last": pl.Float64, "hours": pl.UInt32},
    lifetime=PAST,
)
# Rows from before yesterday, which a detector has asked to keep.
_KEPT = {it: replace(it, name=f"kept {it.name}") for it in (CHANNELS, ACTIVITY, TIMINGS, SAMPLES)}

_OFTEN_READ = (*SAMPLES.key, *SAMPLES.earliest_by, "src_ip", "dst_ip", "proto", "input")
_MERGED_TOGETHER = 1 << 21  # rows, at least


RowKeys = Callable[[pl.DataFrame], Keys]


def _series(rows: pl.DataFrame) -> Keys:
    return rows["series"].to_numpy()


def _row_keys(table: Table, rows: pl.DataFrame) -> Keys:
    """Of the rows of a table that these rows fall in."""
    return table.row_keys(_series(rows), rows["time"].to_numpy())


_hours = partial(_row_keys, ACTIVITY)


class Day:
    """A day's rows, read as the detectors narrow down what they need.

    Attributes
    ----------
    channels : the rows of CHANNELS, placed. A series has one for each day.
    activity : once `examine` has been called, those series' rows of ACTIVITY in order of time
    dropped : how many flows were left out for want of room
    """

    def __init__(
        self,
        parts: Parts,
        number: int,
        flags: Sequence[str],
        remembered: Iterable[Table],
        *,
        infer: bool,
    ) -> None:
        self.number, self.start = number, number * DAY
        self.dropped = 0
        self._parts = parts
        self._memories: dict[Table, pl.DataFrame] = {}
        for table in (HOSTS, LOCAL_NETWORKS, *remembered):
            rows = joined([pl.DataFrame(schema=table.schema), *parts.frames(table, number)])
            self._memories[table] = rows.filter(pl.col("last") >= self.start - table.lifetime)
        self._kept: list[Timeline] = []
        self._rows: dict[Table, pl.DataFrame] = {}
        rows = self._read(CHANNELS)
        rows = rows if len(rows) else NO_CHANNELS  # as with records of headers alone
        self._names = rows["name"] if "name" in rows else pl.Series(dtype=pl.String)
        rows = rows.with_columns(pl.lit(False).alias(name) for name in flags if name not in rows)
        self.channels = Timeline(rows)
        if "name_key" not in rows:
            self.channels["name_key"] = np.zeros(len(rows), np.uint64)
        if infer:
            self.remember(LOCAL_NETWORKS, placement.infer_local(self.channels, self.start))
        self.local = self.recall(LOCAL_NETWORKS).filter(infer)
        placement.place(self.channels, self.local)
        self._note_active_hosts()

    def _read(
        self, table: Table, wanted: Index | None = None, keys: RowKeys = _hours, span: Span = ALWAYS
    ) -> pl.DataFrame:
        """The merged rows, perhaps only those with wanted keys. Parts are read one at a time."""
        if self._parts.is_large:
            release_free_memory()
        days = []
        for source, period in self._sources(table):
            held: list[pl.DataFrame] = []
            for part in self._parts.frames(source, period, span):
                held.append(
                    part if wanted is None else detached(part.filter(wanted.find(keys(part)) >= 0))
                )
                if sum(map(len, held[1:])) > max(len(held[0]), _MERGED_TOGETHER):
                    held = [self._merged(table, held)]
            if held:
                days.append(self._merged(table, held))
        return joined(days) if days else pl.DataFrame()

    def _sources(self, table: Table) -> Iterator[tuple[Table, int]]:
        if table in _KEPT and self.number > 0:
            yield _KEPT[table], self.number
        if table is not FLAGGED and self.number > 0:
            yield table, self.number - 1
        yield table, self.number

    def _merged(self, table: Table, held: list[pl.DataFrame]) -> pl.DataFrame:
        rows, several = joined(held), len(held) > 1
        held.clear()
        rows = table.merged(rows) if several else rows
        if table is not CHANNELS or len(rows) <= MAX_CHANNELS:
            return rows
        return rows.filter(self._room_for(Timeline(rows), np.ones(len(rows)), MAX_CHANNELS))

    def _room_for(self, rows: Timeline, cost: Numbers, budget: int) -> Mask:
        if cost.sum() <= budget:
            return np.ones(len(rows), np.bool_)
        kept = within_budget(rows, cost, budget)
        self.dropped += int(rows["flows"].sum(where=~kept))
        return kept

    def examine(self, chosen: Mask) -> None:
        """Read the activity of some channels."""
        rows = self.channels.where(chosen)
        hours = np.bitwise_count(rows["hours"]).astype(np.float64)
        rows = rows.where(self._room_for(rows, hours, MAX_ACTIVITY))
        self._examined, self._series = rows, Index(rows["series"])
        found = self._read(ACTIVITY, self._series, keys=_series) if len(rows) else pl.DataFrame()
        activity = _in_order(found, ACTIVITY)
        self.activity = Timeline(activity, rows, self._series.find(activity["series"].to_numpy()))
        self.activity["key"] = _hours(activity)

    def read_timings(self, chosen: Mask) -> None:
        """Read those of some rows of the activity."""
        rows, time = self.activity.where(chosen), self.activity["time"]
        ticks = np.minimum(rows["flows"], (rows["last"] - rows["time"]) / TICK + 1)
        places = np.flatnonzero(chosen)[self._room_for(rows, ticks, MAX_TIMINGS)]
        hours = Index(self.activity["key"][places])
        span = (time[places[0]], time[places[-1]] + HOUR) if len(places) else None
        timings = _in_order(
            self._read(TIMINGS, hours, span=span) if span else pl.DataFrame(), TIMINGS
        )
        self._timings, self.timing_count = timings.with_row_index("number"), len(timings)
        self._owners = places.take(hours.find(_hours(timings)))

    def activity_of(self, channels: Timeline) -> Timeline:
        """The hourly rows of some examined channels."""
        chosen = np.zeros(len(self._examined) + 1, np.bool_)
        chosen[self._series.find(channels["series"])] = True
        return self.activity.where(chosen.take(self.activity.places_in(self._examined)))

    def timings(self, activity: Timeline) -> Timeline:
        """Of activity whose timings have been read. `sent`, `received` and `packets` are totals.

        Each has a `number` below `timing_count`.
        """
        places = np.full(len(self.activity) + 1, -1, np.int32)
        places[activity.places_in(self.activity)] = np.arange(len(activity))
        owners = places.take(self._owners) if len(activity) else places[:0]
        rows = np.flatnonzero(owners >= 0)
        return Timeline.of_some(self._timings, rows, activity, owners.take(rows).astype(np.intp))

    def flagged(self) -> tuple[Timeline, pl.DataFrame]:
        """The day's rows of FLAGGED, and the same as a frame."""
        rows = self._read(FLAGGED)
        rows = rows if len(rows) else _in_order(rows, FLAGGED)
        owners = find(rows["series"].to_numpy(), self.channels["series"])
        rows = rows.filter(owners >= 0)
        return Timeline(rows, self.channels, owners[owners >= 0]), rows

    def samples(self, hours: Keys, span: Span) -> pl.DataFrame:
        """At least the samples of some rows of the activity, within a span. They are not merged."""
        wanted, found = Index(hours), []
        for source, period in self._sources(SAMPLES):
            for part in self._parts.frames(source, period, span):
                mine = wanted.find(_hours(part)) >= 0
                found.append(part if 4 * mine.sum() > len(part) else detached(part.filter(mine)))
        if not found:
            return pl.DataFrame()
        samples = pl.concat(found, how="diagonal_relaxed")
        # These are read for every claim, and the rest for only a few.
        return samples.with_columns(samples.select(_OFTEN_READ).rechunk())

    def rows(self, table: Table) -> pl.DataFrame:
        """Today's and yesterday's, of a table that records of headers are added to."""
        if table not in self._rows:
            self._rows[table] = self._read(table)
        return self._rows[table]

    def events(self, table: Table) -> pl.DataFrame:
        """The same in order of time, each with its `direction`, if the table has their ends."""
        if (rows := self.rows(table)).is_empty():
            return rows
        direction = placement.directions(
            Timeline(rows.with_columns(multicast=False, proxied=False)), self.local
        )
        return rows.with_columns(direction=direction).sort("time", "key")

    def names_in_use(self) -> pl.Series:
        """Those that flows have gone to."""
        self._names = self._names.drop_nulls().unique()
        return self._names

    def recall(self, table: Table) -> pl.DataFrame:
        """What earlier days, and this one so far, have left in a table."""
        return self._memories[table]

    def remember(self, table: Table, rows: pl.DataFrame) -> None:
        known = self.recall(table)
        self._memories[table] = table.merged(
            joined([known, rows.select(known.columns).cast(known.schema)])
        )

    def retain(self, table: Table, keys: Keys) -> pl.DataFrame:
        """Forget a table's rows but for those with these as their `key`, and return them."""
        known = self.recall(table)
        self._memories[table] = known.filter(find(known["key"].to_numpy(), keys) >= 0)
        return self._memories[table]

    def keep(self, timings: Timeline) -> None:
        """Have these rows still there tomorrow. Today's own will be anyway."""
        self._kept.append(timings.where(timings["time"] < self.start))

    def hand_over(self, number: int) -> None:
        """Leave what has been remembered and kept to the next day that has traffic."""
        for table, rows in self._memories.items():
            self._parts.replace(table, number, rows)
        series, times = (
            np.concatenate(
                [self._timings[name].to_numpy()[:0], *(rows[name] for rows in self._kept)]
            )
            for name in ("series", "time")
        )
        for table, kept in _KEPT.items():
            rows = pl.DataFrame()
            if len(series):
                wanted, keys = Index(table.row_keys(series, times)), partial(_row_keys, table)
                span = (times.min() // DAY * DAY, self.start)
                rows = self._read(table, wanted, keys, span)
            self._parts.replace(kept, number, rows)

    def _note_active_hosts(self) -> None:
        channels = self.channels
        today, direction = channels["time"] >= self.start, channels["direction"]
        serving = channels["served"] & ((direction == INBOUND) | (direction == INTERNAL))
        for end, active in (("src_key", direction >= OUTBOUND), ("dst_key", serving)):
            rows = channels.where(today & active)
            hosts = rows.groups((end,))
            hours = hosts.reduced(ANY_BIT, rows["hours"])
            found = pl.DataFrame({"host": rows[end][hosts.first], "hours": hours})
            self.remember(HOSTS, found.with_columns(day=max(self.number, 0), last=self.start))

    def hours_watched(self, hosts: Keys, before: Numbers) -> Numbers:
        """In how many whole hours before each time its host was active."""
        asked = pl.DataFrame({"host": hosts, "before": before // HOUR * HOUR})
        days = asked.unique().join(self.recall(HOSTS), "host")
        passed = ((days["before"] - days["last"]) / HOUR).clip(0, 24).to_numpy().astype(np.uint32)
        counts = np.bitwise_count(days["hours"].to_numpy() & (np.uint32(1) << passed) - 1)
        days = days.with_columns(hours=counts.astype(np.float64))
        totals = days.group_by(asked.columns).agg(pl.sum("hours"))
        found = asked.join(totals, asked.columns, "left", maintain_order="left")
        return found["hours"].fill_null(0).to_numpy()

    def unplaced_flows(self) -> tuple[int, int]:
        """How many of the day's flows between two hosts have no local end, and how many in all."""
        channels = self.channels
        counted = (channels["time"] >= self.start) & ~channels["multicast"]
        unplaced = counted & (channels["direction"] == EXTERNAL)
        return int(channels["flows"].sum(where=unplaced)), int(channels["flows"].sum(where=counted))


def _in_order(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Sort by time, and equal times by series. With no rows, there are still the columns."""
    if rows.is_empty():
        numbers = dict.fromkeys(table.merges, pl.Float64)
        return pl.DataFrame(schema=numbers | dict.fromkeys(table.key, pl.UInt64))
    time = rows["time"].to_numpy()
    order = np.argsort(time)
    # Few rows have the very same time, and only they need the slow sort by two keys.
    ties = np.flatnonzero(np.diff(time.take(order)) == 0)
    tied = np.union1d(ties, ties + 1)
    rivals = order[tied]
    order[tied] = rivals[np.lexsort((rows["series"].to_numpy()[rivals], time[rivals]))]
    return rows[order]
