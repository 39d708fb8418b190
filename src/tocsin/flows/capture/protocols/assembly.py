"""From events to records."""

from typing import ClassVar

import numpy as np
import polars as pl

from tocsin.flows.capture._columns import ends_frame
from tocsin.flows.capture._layout import SECOND

_ENDS = ("src_high", "src_low", "dst_high", "dst_low", "ports")


def as_frame(events: np.ndarray, texts: pl.Series, names: tuple[str, ...]) -> pl.DataFrame:
    """Events with a column for each of their texts, and with the client as `src`."""
    is_reply, key = events["is_reply"], events["key"]
    turned = key >> 32 << 32 | (key & 0xFFFF) << 16 | key >> 16 & 0xFFFF
    columns = {"ports": np.where(is_reply, turned, key)}
    for own, other in (("src", "dst"), ("dst", "src")):
        for half in ("high", "low"):
            ends = events[f"{other}_{half}"], events[f"{own}_{half}"]
            columns[f"{own}_{half}"] = np.where(is_reply, *ends)
    plain = ("time", "flow", "number", "code", "size", "step", "is_reply")
    frame = pl.DataFrame(columns | {name: np.ascontiguousarray(events[name]) for name in plain})
    first = events["first"].astype(np.uint32)
    return frame.hstack([texts.gather(first + at).alias(name) for at, name in enumerate(names)])


def with_ends(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `ts`, and the addresses, ports and protocol as records have them."""
    return rows.hstack(ends_frame(*(rows[name].to_numpy() for name in ("time", *_ENDS))))


class Assembler:
    """Makes one protocol's records, and keeps the events of those that are not yet whole."""

    kind: ClassVar[str]
    texts: ClassVar[tuple[str, ...]] = ()  # that each of its events has

    def take(self, events: pl.DataFrame | None, over: pl.Expr) -> pl.DataFrame | None:
        """Add events. Nothing more will come for those for which `over` holds."""
        raise NotImplementedError


class Transactions(Assembler):
    """The events of a flow that have the same `number` are one record.

    It is whole when the flow ends, or at the time-out. Only an event that `opens` can begin one.
    """

    timeout: ClassVar[int] = 300 * SECOND
    opens: ClassVar[pl.Expr]
    _MOST_WAITING = 1 << 20

    def __init__(self) -> None:
        self._waiting = pl.DataFrame()

    def take(self, events: pl.DataFrame | None, over: pl.Expr) -> pl.DataFrame | None:
        if events is None:
            events = self._waiting
        elif len(self._waiting):
            events = pl.concat([self._waiting, events])
        if events.is_empty():
            return None
        key = events["flow"].to_numpy() << 20 ^ events["number"].to_numpy()
        _, first, of = np.unique(key, return_index=True, return_inverse=True)
        time, opens = events["time"].to_numpy(), events.select(self.opens).to_series().to_numpy()
        kept = opens[first][of] & (time - time[first][of] <= self.timeout)
        whole = events.select(over).to_series().to_numpy()[first]
        whole = (whole | (time[first] < time[-1] - self.timeout))[of]
        whole |= first[of] < len(events) - self._MOST_WAITING
        self._waiting = events.filter(kept & ~whole)
        if not (kept & whole).any():
            return None
        return self.records(events.with_columns(transaction=first[of]).filter(kept & whole))

    def records(self, events: pl.DataFrame) -> pl.DataFrame:
        """Of whole transactions, whose events share a `transaction`."""
        raise NotImplementedError


def beginnings(events: pl.DataFrame) -> pl.DataFrame:
    """The time and ends of each transaction."""
    firsts = events.filter(pl.col("transaction").is_first_distinct())
    return with_ends(firsts.select("transaction", "time", *_ENDS))


def joined(rows: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    for other in others:
        once = other.filter(pl.col("transaction").is_first_distinct())
        rows = rows.join(once, "transaction", "left", maintain_order="left")
    return rows
