"""Flows in order of their ends, with counts over the time before each."""

from copy import copy
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.kernels import windows
from tocsin.kernels.windows import Mask, Numbers, Positions

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

# Key columns that together name a group of flows. With none, all flows are one group.
Group = tuple[str, ...]


class Timeline:
    """A view of some rows of a frame that is sorted by `end`. Null numbers read as 0."""

    def __init__(self, flows: pl.DataFrame) -> None:
        self._flows = flows
        self._whole: dict[str, NDArray[Any]] = {}
        self._columns = self._whole
        self._groups: dict[Group, Positions] = {}
        self.positions = np.arange(len(flows))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._whole:
            column = self._flows[name]
            if column.has_nulls():
                column = column.fill_null(strategy="zero")
            # A writable copy, because Numba compiles its routines again for read-only arrays.
            self._whole[name] = np.concatenate([it.to_numpy() for it in column.get_chunks()])
        if name not in self._columns:
            self._columns[name] = self._whole[name].take(self.positions)
        return self._columns[name]

    def __setitem__(self, name: str, values: NDArray[Any]) -> None:
        """Add a column to this view and to every view made from it afterwards."""
        if self._columns is not self._whole:
            whole = np.zeros(len(self._flows), values.dtype)
            whole[self.positions] = values
            self._whole[name] = whole
        self._columns[name] = values

    def where(self, chosen: Mask) -> "Timeline":
        part = copy(self)
        part._columns, part._groups = {}, {}
        part.positions = self.positions[np.flatnonzero(chosen)]
        return part

    def places(self, part: "Timeline") -> NDArray[np.intp]:
        """Where the flows of a view that was made from this one stand in it."""
        if self._columns is self._whole:
            return part.positions
        return np.searchsorted(self.positions, part.positions)

    def uses(self, *ports: int) -> Mask:
        """Whether each flow goes to one of these ports."""
        table = np.zeros(1 << 16, np.bool_)
        table[list(ports)] = True
        return table.take(self["port"], mode="clip")

    def groups(self, by: Group) -> Positions:
        if not by:
            return np.zeros(len(self), np.int32)
        if by not in self._groups:
            self._groups[by] = windows.first_of(reduce(windows.mix, (self[key] for key in by)))
        return self._groups[by]

    def total(self, by: Group, seconds: float, weight: NDArray[Any] | None = None) -> Numbers:
        """Count, or sum the weights of, the group's flows in the time up to each flow."""
        weights = np.ones(len(self)) if weight is None else weight.astype(np.float64)
        scratch = np.zeros(len(self))
        return windows.trailing_sum(self["end"], self.groups(by), weights, float(seconds), scratch)

    def distinct(
        self, key: str, by: Group, seconds: float, among: Mask | None = None
    ) -> NDArray[np.int32]:
        """Count the values of `key` in the group in the time up to each flow."""
        members = tuple(sorted((*by, key)))
        if members == ("dst_key", "service_key", "src_key"):
            members = ("channel",)
        counted = np.ones(len(self), np.bool_) if among is None else among
        scratch = np.zeros((2, len(self)), np.int32)
        return windows.trailing_distinct(
            self["end"], self.groups(by), self.groups(members), counted, float(seconds), scratch
        )

    def previous(self, by: Group, among: Mask | None = None) -> Positions:
        """The position of the group's flow before each flow, or -1."""
        chosen = np.ones(len(self), np.bool_) if among is None else among
        return windows.latest_before(self.groups(by), chosen, np.full(len(self), -1, np.int32))

    def following(self, by: Group, among: Mask) -> Positions:
        """The position of the group's flow after each flow, or -1."""
        scratch = np.full(len(self), -1, np.int32)
        found = windows.latest_before(self.groups(by)[::-1].copy(), among[::-1].copy(), scratch)
        return np.where(found < 0, -1, len(self) - 1 - found)[::-1]

    def remaining(self, by: Group) -> Numbers:
        """How many flows of its group come after each flow."""
        groups = self.groups(by)
        return np.bincount(groups, minlength=1)[groups] - self.total(by, np.inf)
