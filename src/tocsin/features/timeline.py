"""Flows in order of their ends, with counts over the time before each."""

from copy import copy
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.kernels import windows
from tocsin.kernels.arrays import Keys, Labels, Mask, Numbers, Positions, read_only
from tocsin.kernels.groups import Groups, group_by

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

# Key columns that together name a group of flows. With none, all flows are one group.
Group = tuple[str, ...]


class Timeline:
    """A view of some rows of a frame that is sorted by `end`. Null numbers read as 0.

    The frame's own columns may be read-only. To change one, assign to it.
    """

    def __init__(self, flows: pl.DataFrame) -> None:
        self._flows = flows
        self._whole: dict[str, NDArray[Any]] = {}
        self._columns = self._whole
        self._whole_groups: dict[Group, tuple[Labels, int]] = {}
        self._groups = self._whole_groups
        self.positions = np.arange(len(flows))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._whole:
            column = self._flows[name]
            if column.has_nulls():
                column = column.fill_null(strategy="zero")
            self._whole[name] = column.to_numpy()
        if name not in self._columns:
            self._columns[name] = self._whole[name].take(self.positions)
        return self._columns[name]

    def __setitem__(self, name: str, values: NDArray[Any]) -> None:
        """Add a column, which is 0 outside this view, for all views that have not yet read it.

        Tests that run at the same time must not give one name different values.
        """
        if self._columns is not self._whole:
            whole = np.zeros(len(self._flows), values.dtype)
            whole[self.positions] = values
            self._whole[name] = whole
        self._columns[name] = values

    def where(self, chosen: Mask) -> "Timeline":
        part = copy(self)
        part._columns, part._groups = {}, {}
        part.positions = np.flatnonzero(chosen)
        if self._columns is not self._whole:
            part.positions = self.positions.take(part.positions)
        return part

    def crowded(self, by: Group, least: float, counted: Mask | None, spared: Mask) -> "Timeline":
        """The groups that have at least so many `counted` flows in all, or a `spared` one."""
        if not (spared.any() or least <= (len(self) if counted is None else counted.sum())):
            return self.where(spared)
        groups, count = self._numbered(by)
        wanted = np.bincount(groups if counted is None else groups[counted], None, count) >= least
        wanted[groups[spared]] = True
        chosen = wanted.take(groups)
        part = self.where(chosen)
        part._groups[by] = groups[chosen], count
        return part

    def among(self, key: str, values: Keys) -> Mask:
        """Whether each flow's key is one of these."""
        if not len(values):
            return np.zeros(len(self), np.bool_)
        return pl.Series(self[key]).is_in(pl.Series(values).unique().implode()).to_numpy()

    def places(self, part: "Timeline") -> NDArray[np.intp]:
        """Where the flows of a view that was made from this one stand in it."""
        if self._columns is self._whole:
            return part.positions
        places = np.empty(len(self._flows), np.intp)
        places[self.positions] = np.arange(len(self))
        return places.take(part.positions)

    def uses(self, *ports: int) -> Mask:
        """Whether each flow goes to one of these ports."""
        return _port_table(ports).take(self["port"], mode="clip")

    def groups(self, by: Group) -> Groups:
        found = group_by(*(self[key] for key in by))
        self._groups[by] = found.of, len(found.first)
        return found

    def _numbered(self, by: Group) -> tuple[Labels, int]:
        """Each flow's group, and a number above them all."""
        if not by:
            return np.zeros(len(self), np.uint32), 1
        if by not in self._groups:
            if by in self._whole_groups:
                labels, count = self._whole_groups[by]
                self._groups[by] = labels.take(self.positions), count
            else:
                self.groups(by)
        return self._groups[by]

    def _all_unless(self, among: Mask | None) -> Mask:
        return read_only(np.ones(len(self), np.bool_) if among is None else among)

    def total(self, by: Group, seconds: float, weight: NDArray[Any] | None = None) -> Numbers:
        """Count, or sum the weights of, the group's flows in the time up to each flow."""
        if weight is None or weight.dtype == np.bool_:
            weight = self._all_unless(weight)
        else:
            weight = weight.astype(np.float64)
        groups, count = self._numbered(by)
        end = read_only(self["end"])
        return windows.trailing_sum(end, groups, weight, float(seconds), np.zeros(count))

    def distinct(
        self, key: str, by: Group, seconds: float, among: Mask | None = None
    ) -> NDArray[np.int32]:
        """Count the values of `key` in the group in the time up to each flow."""
        counted = self._all_unless(among)
        if not counted.any():
            return np.zeros(len(self), np.int32)
        finer = tuple(sorted((*by, key)))
        if "channel" in finer or finer == ("dst_key", "service_key", "src_key"):
            finer = ("channel",)
        (groups, group_count), (members, member_count) = self._numbered(by), self._numbered(finer)
        scratch = np.zeros(group_count, np.int32), np.zeros(member_count, np.int32)
        return windows.trailing_distinct(
            read_only(self["end"]), groups, members, counted, float(seconds), *scratch
        )

    def previous(self, by: Group, among: Mask | None = None) -> Positions:
        """The position of the group's flow before each flow, or -1."""
        return self._nearest(by, among, after=False)

    def following(self, by: Group, among: Mask | None = None) -> Positions:
        """The position of the group's flow after each flow, or -1."""
        return self._nearest(by, among, after=True)

    def yet_to_come(self, by: Group) -> tuple[Positions, Numbers]:
        """How many flows of its group come after each flow, and when the last of them all ends."""
        groups, count = self._numbered(by)
        scratch = np.zeros(count, np.int32), np.zeros(count)
        return windows.yet_to_come(read_only(self["end"]), groups, *scratch)

    def _nearest(self, by: Group, among: Mask | None, *, after: bool) -> Positions:
        groups, count = self._numbered(by)
        return windows.nearest(groups, self._all_unless(among), after, np.full(count, -1, np.int32))


@cache
def _port_table(ports: tuple[int, ...]) -> Mask:
    table = np.zeros(1 << 16, np.bool_)
    table[list(ports)] = True
    return table
