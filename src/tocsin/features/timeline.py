"""Rows in order of time, with counts over their groups and over the time before each."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.kernels import windows
from tocsin.kernels.arrays import Keys, Mask, Numbers, Positions, read_only
from tocsin.kernels.groups import Groups, find, group_by, mix
from tocsin.storage import tables

MINUTE, HOUR, DAY = 60.0, tables.HOUR, tables.DAY

# Key columns that together name a group of rows. With none, all rows are one group.
Group = tuple[str, ...]
SOURCE: Group = ("src_key",)
DESTINATION: Group = ("dst_key",)
PAIR: Group = ("dst_key", "src_key")
SERVER: Group = ("dst_key", "service_key")
CLIENT: Group = ("service_key", "src_key")
CHANNEL: Group = ("dst_key", "service_key", "src_key")
# A peer is a destination by its name, where that can be believed, and otherwise by its address.
PEER: Group = ("peer_key",)
PEER_CHANNEL: Group = ("peer_key", "service_key", "src_key")

Index = NDArray[np.intp]


class Timeline:
    """Columns as NumPy arrays, in which null numbers read as 0. Windows need it sorted by `time`.

    A column that it lacks is taken from its `parent`, in which its rows stand at `index`. Columns
    may be read-only. Assign to add or change one; that is not seen by the parent.
    """

    def __init__(
        self, frame: pl.DataFrame | None, parent: "Timeline | None" = None, index: Any = None
    ) -> None:
        self._frame, self._parent = frame, parent
        self._rows: Index | None = None
        self._names = set(() if frame is None else frame.columns)
        self._length = len(index if frame is None else frame)
        self._places: dict[Timeline, Index] = {} if parent is None else {parent: index}
        self._columns: dict[str, NDArray[Any]] = {}
        self._assigned: set[str] = set()
        self._groups: dict[Group, Groups] = {}

    @classmethod
    def of_some(
        cls, frame: pl.DataFrame, rows: Index, parent: "Timeline", index: Index
    ) -> "Timeline":
        """As for `frame[rows]`, but a column is copied only once it is read."""
        timeline = cls(frame, parent, index)
        timeline._rows, timeline._length = rows, len(rows)
        return timeline

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            self._columns[name] = self._fetch(name)
        return self._columns[name]

    def __contains__(self, name: str) -> bool:
        return self._owner(name) is not None

    def texts(self, name: str, at: Index) -> pl.Series:
        """Some values of a column of its own frame."""
        assert self._frame is not None
        return self._frame[name].gather(at)

    def __setitem__(self, name: str, values: NDArray[Any]) -> None:
        self._columns[name] = values
        self._assigned.add(name)

    def release(self, up_to: "Timeline") -> None:
        """Free what can be worked out again, here and in the ancestors below one."""
        if self is not up_to and self._parent is not None:
            self._columns, self._groups = {it: self._columns[it] for it in self._assigned}, {}
            self._parent.release(up_to)

    def _fetch(self, name: str) -> NDArray[Any]:
        if self._frame is not None and name in self._names:
            column = self._frame[name]
            values = (
                column.fill_null(strategy="zero") if column.has_nulls() else column
            ).to_numpy()
            return values if self._rows is None else values.take(self._rows)
        if (owner := self._owner(name)) is None:
            raise KeyError(name)
        return owner[name].take(self.places_in(owner))

    def _owner(self, name: str) -> "Timeline | None":
        if name in self._columns or name in self._names:
            return self
        return None if self._parent is None else self._parent._owner(name)

    def places_in(self, ancestor: "Timeline") -> Index:
        """Where these rows stand in a timeline that they were made from."""
        if ancestor is self:
            return np.arange(len(self))
        if ancestor not in self._places:
            assert self._parent is not None
            self._places[ancestor] = self._parent.places_in(ancestor)[self._places[self._parent]]
        return self._places[ancestor]

    def where(self, chosen: Mask) -> "Timeline":
        return Timeline(None, self, np.flatnonzero(chosen))

    def frame(self, *names: str) -> pl.DataFrame:
        return pl.DataFrame({name: self[name] for name in names})

    def uses(self, *ports: int) -> Mask:
        """Whether each row goes to one of these ports."""
        return _port_table(ports).take(self["port"], mode="clip")

    def keys(self, by: Group) -> Keys:
        return mix(*(self[key] for key in by)) if by else np.zeros(len(self), np.uint64)

    def among(self, by: Group, others: "Timeline") -> Mask:
        """Whether each row's group has a row among the others."""
        if not len(others):
            return np.zeros(len(self), np.bool_)
        return find(self.keys(by), others.keys(by)) >= 0

    def groups(self, by: Group) -> Groups:
        by = tuple(sorted(set(by)))
        if by not in self._groups:
            self._groups[by] = group_by(self.keys(by))
        return self._groups[by]

    def overall(self, by: Group, weight: NDArray[Any] | None = None) -> NDArray[Any]:
        """Count, or sum the weights of, all the rows of each row's group."""
        groups = self.groups(by)
        return np.bincount(groups.of, weight, len(groups.first)).take(groups.of)

    def crowded(self, by: Group, least: float, weight: NDArray[Any] | None = None) -> "Timeline":
        """The groups that have at least so many rows, or so much weight, in all."""
        if (len(self) if weight is None else weight.sum()) < least:
            return self.where(np.zeros(0, np.bool_))
        return self.where(self.overall(by, weight) >= least)

    def _all_unless(self, among: Mask | None) -> Mask:
        return read_only(np.ones(len(self), np.bool_) if among is None else among)

    def total(self, by: Group, seconds: float, weight: NDArray[Any] | None = None) -> Numbers:
        """Count, or sum the weights of, the group's rows in the time up to each row."""
        weight = np.ones(len(self)) if weight is None else weight.astype(np.float64)
        groups, time = self.groups(by), read_only(self["time"])
        totals = np.zeros(len(groups.first))
        return windows.trailing_sum(time, groups.of, weight, float(seconds), totals)

    def distinct(
        self, key: Group, by: Group, seconds: float, among: Mask | None = None
    ) -> NDArray[np.int32]:
        """Count the values of `key` in the group in the time up to each row."""
        counted = self._all_unless(among)
        if not counted.any():
            return np.zeros(len(self), np.int32)
        groups, members = self.groups(by), self.groups((*by, *key))
        scratch = np.zeros(len(groups.first), np.int32), np.zeros(len(members.first), np.int32)
        return windows.trailing_distinct(
            read_only(self["time"]), groups.of, members.of, counted, float(seconds), *scratch
        )

    def previous(self, by: Group, among: Mask | None = None) -> Positions:
        """The position of the group's row before each row, or -1."""
        return self._nearest(by, among, after=False)

    def following(self, by: Group, among: Mask | None = None) -> Positions:
        """The position of the group's row after each row, or -1."""
        return self._nearest(by, among, after=True)

    def _nearest(self, by: Group, among: Mask | None, *, after: bool) -> Positions:
        groups = self.groups(by)
        latest = np.full(len(groups.first), -1, np.int32)
        return windows.nearest(groups.of, self._all_unless(among), after, latest)


@cache
def _port_table(ports: tuple[int, ...]) -> Mask:
    table = np.zeros(1 << 16, np.bool_)
    table[list(ports)] = True
    return table
