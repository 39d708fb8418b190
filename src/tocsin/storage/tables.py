"""Tables whose rows merge, so that it does not matter in which order or batches they came."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tocsin.kernels.arrays import Keys, Mask, Numbers
from tocsin.kernels.groups import group_by, mix

HOUR, DAY = 3600.0, 86400.0
SUM, LEAST, MOST, ANY_BIT = np.add, np.minimum, np.maximum, np.bitwise_or


def slots(times: Numbers, seconds: float) -> Keys:
    """Number the stretches of so many seconds since 1970."""
    return np.floor(times / seconds).astype(np.int64).view(np.uint64)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with the same `key`, and a `time` in the same `slot`, are one row.

    The columns in `merges` are put together as it says. The others follow from the key or, with
    `earliest_by`, come from the row that sorts first by those columns. With no key, nothing merges.
    """

    name: str
    key: tuple[str, ...] = ()
    slot: float | None = None
    merges: Mapping[str, np.ufunc] = field(default_factory=dict)
    earliest_by: tuple[str, ...] = ()
    # If it is handed from day to day: its columns, and how long after `last` a row stays.
    schema: Mapping[str, Any] | None = None
    lifetime: float = np.inf
    period: float = DAY  # its rows are stored by stretches of so many seconds
    part_rows: int = 1 << 18  # stored parts are merged up to this size
    version: int = 1  # of the stored rows; raise it when a column changes its meaning

    def row_keys(self, keys: Keys, times: Numbers) -> Keys:
        """Name the rows in which these keys fall at these times."""
        return mix(keys, slots(times, self.slot)) if self.slot else keys

    def by_period(self, rows: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        periods = slots(rows["time"].to_numpy(), self.period).view(np.int64)
        if len(periods) and periods.min() == periods.max():
            yield int(periods[0]), rows
        else:
            for (period,), part in rows.group_by(pl.Series("period", periods)):
                yield period, part

    def merged(self, rows: pl.DataFrame, chosen: Mask | None = None) -> pl.DataFrame:
        """Merge all rows, or else the `chosen` ones and leave out the rest."""
        at = None if chosen is None or chosen.all() else np.flatnonzero(chosen).astype(np.uint32)
        if not self.key or len(rows if at is None else at) < 2:
            return rows if at is None else rows[at]

        def column(name: str) -> np.ndarray:
            return rows[name].to_numpy() if at is None else rows[name].to_numpy().take(at)

        keys = mix(*map(column, self.key))
        groups = group_by(self.row_keys(keys, column("time")) if self.slot else keys)
        kept = groups.first
        if self.earliest_by:
            kept = groups.lowest(*map(column, self.earliest_by)).view(np.uint32)
        others = rows.drop(self.merges)[kept if at is None else at.take(kept)].to_dict()
        return pl.DataFrame(
            pl.Series(name, groups.reduced(self.merges[name], column(name)))
            if name in self.merges
            else others[name]
            for name in rows.columns
        )
