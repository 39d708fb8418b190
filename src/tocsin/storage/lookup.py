"""Finding, for many keys at once, each one's first or last row within a span of time."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.kernels.arrays import Keys, Labels, Numbers, read_only
from tocsin.kernels.compiling import kernel
from tocsin.kernels.groups import Index, group_by
from tocsin.storage.parts import Parts, joined
from tocsin.storage.tables import Table

_IDLE_SEARCHES = 8  # after which a period leaves memory


class _Run(NamedTuple):
    rows: pl.DataFrame
    keys: Index  # the distinct ones
    starts: Labels  # where each key's rows begin in `order`
    order: Labels  # of the rows, by key and then by time
    times: Numbers  # in that order

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "_Run":
        keys, time = rows["key"].to_numpy(), rows["time"].to_numpy()
        groups = group_by(keys)
        starts = np.r_[0, groups.sizes.cumsum()].astype(np.uint32)
        order = _by_group(np.argsort(time, kind="stable"), groups.of, starts.copy())
        return cls(rows, Index(keys.take(groups.first)), starts, order, time.take(order))


class Lookup:
    """Keeps rows, with the table's `schema`, which has a `key` and a `time` in seconds."""

    def __init__(self, parts: Parts, table: Table) -> None:
        self._parts, self._table = parts, table
        self._schema = pl.Schema(table.schema)
        self._runs: dict[int, list[_Run]] = {}
        self._added: dict[int, list[pl.DataFrame]] = {}  # to a period since it was last searched
        self._last_used: dict[int, int] = {}
        self._searches = 0

    def __bool__(self) -> bool:
        return bool(self._parts.periods(self._table))

    def add(self, rows: pl.DataFrame) -> None:
        for period, part in self._table.by_period(rows.select(*self._schema).cast(self._schema)):
            self._parts.add(self._table, period, part)
            if period in self._runs:
                self._added.setdefault(period, []).append(part)

    def find(self, keys: Keys, since: Numbers, until: Numbers, *, last: bool) -> pl.DataFrame:
        """A row for each key, which is all null if there is none."""
        at, rows = self.find_some(keys, since, until, last=last)
        places = np.full(len(keys), -1)
        places[at] = np.arange(len(at))
        return rows.select(pl.all().gather(pl.Series(places).replace(-1, None)))

    def find_some(
        self, keys: Keys, since: Numbers, until: Numbers, *, last: bool
    ) -> tuple[NDArray[np.intp], pl.DataFrame]:
        """The places of the keys that have a row, in no order, and those rows."""
        found: list[tuple[NDArray[np.intp], _Run, NDArray[np.intp]]] = []
        best, finder = np.full(len(keys), np.nan), np.zeros(len(keys), np.int32)
        first, final = (np.floor(it / self._table.period) for it in (since, until))
        lowest, highest = first.min(initial=np.inf), final.max(initial=-np.inf)
        for period in (it for it in self._parts.periods(self._table) if lowest <= it <= highest):
            asked = np.flatnonzero((first <= period) & (period <= final))
            for run in self._runs_of(period) if len(asked) else ():
                groups = run.keys.find(keys.take(asked))
                mine, groups = asked[groups >= 0], groups[groups >= 0]
                at = _search(
                    groups, since[mine], until[mine], run.starts, read_only(run.times), last
                )
                mine, at = mine[at >= 0], at[at >= 0]
                time = run.times.take(at)
                better = ~(time < best[mine] if last else time >= best[mine])
                mine = mine[better]
                best[mine], finder[mine] = time[better], len(found)
                found.append((mine, run, at[better]))
        self._let_go_of_idle_periods()
        places, rows = [np.zeros(0, np.intp)], [self._schema.to_frame()]
        for number, (mine, run, at) in enumerate(found):
            stands = finder[mine] == number
            places.append(mine[stands])
            rows.append(run.rows[run.order.take(at[stands])])
        return np.concatenate(places), pl.concat(rows, rechunk=True)

    def _runs_of(self, period: int) -> list[_Run]:
        """Runs of about the same length are merged, so that there are few."""
        self._last_used[period] = self._searches
        if period not in self._runs:
            self._runs[period] = []
            self._added[period] = list(self._parts.frames(self._table, period))
        runs = self._runs[period]
        if frames := self._added.pop(period, None):
            while runs and len(runs[-1].rows) <= 2 * sum(map(len, frames)):
                frames.insert(0, runs.pop().rows)
            runs.append(_Run.of(joined(frames)))
        return runs

    def _let_go_of_idle_periods(self) -> None:
        self._searches += 1
        for period, used in list(self._last_used.items()):
            if self._searches - used > _IDLE_SEARCHES:
                del self._runs[period], self._last_used[period]
                self._added.pop(period, None)


def changes(rows: pl.DataFrame, values: Keys, period: float) -> pl.DataFrame:
    """Leave out the rows that only repeat their key's last value in the same period."""
    run = _Run.of(rows)
    values, periods = values.take(run.order), np.floor(run.times / period)
    differs = np.r_[True, (values[1:] != values[:-1]) | (periods[1:] != periods[:-1])]
    differs[run.starts[:-1]] = True
    return rows[np.sort(run.order[differs])]


@kernel
def _by_group(rows: np.ndarray, group: Labels, free: Labels) -> Labels:
    """Sort rows stably by group, given where each group's are to begin."""
    order = np.empty(len(rows), np.uint32)
    for row in rows:
        order[free[group[row]]] = row
        free[group[row]] += 1
    return order


@kernel
def _search(
    groups: np.ndarray, since: Numbers, until: Numbers, starts: Labels, times: Numbers, last: bool
) -> np.ndarray:
    found = np.empty(len(groups), np.intp)
    for i in range(len(groups)):
        start, stop = np.intp(starts[groups[i]]), np.intp(starts[groups[i] + 1])
        low, high = start, stop
        while low < high:
            middle = (low + high) // 2
            if times[middle] <= until[i] if last else times[middle] < since[i]:
                low = middle + 1
            else:
                high = middle
        at = low - 1 if last else low
        found[i] = at if start <= at < stop and since[i] <= times[at] <= until[i] else -1
    return found
