"""Zeek's `open_conn` and `conn_long` logs: running totals of connections that have not ended."""

import polars as pl

from tocsin.flows.schema import OPEN_SENSOR
from tocsin.kernels.groups import hash_texts
from tocsin.storage.lookup import Lookup
from tocsin.storage.tables import DAY, Table

_TOTALS = [
    "duration",
    *(f"{end}_{count}" for end in ("src", "dst") for count in ("packets", "bytes", "payload")),
]
_LONGEST_PAUSE = 4 * DAY  # between two views of a connection
# How much of each connection has been given out as flows, by the time that this reaches.
VIEWS = Table("views", schema={"key": pl.UInt64} | dict.fromkeys(("time", *_TOTALS), pl.Float64))


class OpenConnections:
    """Holds each connection's latest view back, in case its final record follows.

    Once a view has been given out, later ones and the final record give only what is new.
    """

    def __init__(self, given_out: Lookup) -> None:
        self._given_out = given_out
        self._views = pl.DataFrame()

    def take(self, flows: pl.DataFrame) -> pl.DataFrame:
        """The flows that are no views."""
        if (is_view := flows["sensor"].eq_missing(OPEN_SENSOR) & flows["uid"].is_not_null()).any():
            views = pl.concat([self._views, flows.filter(is_view)], how="diagonal_relaxed")
            self._views = views.sort("duration", maintain_order=True).unique("uid", keep="last")
            flows = flows.filter(~is_view)
        if len(self._views):
            self._views = self._views.join(flows.select("uid"), "uid", "anti")
        return self._what_is_new(flows, note_all=False) if self._given_out else flows

    def flush(self) -> pl.DataFrame:
        views, self._views = self._views, pl.DataFrame()
        return self._what_is_new(views.sort("ts", "uid"), note_all=True) if len(views) else views

    def _what_is_new(self, flows: pl.DataFrame, *, note_all: bool) -> pl.DataFrame:
        start = flows["ts"].dt.epoch("us").fill_null(0).to_numpy() / 1e6
        end, keys = start + flows["duration"].fill_null(0).to_numpy(), hash_texts(flows["uid"])
        given = self._given_out.find(keys, start, end + _LONGEST_PAUSE, last=True)
        known = given["key"].is_not_null()
        grown = (flows["duration"] > given["duration"]).fill_null(True)
        self._given_out.add(
            flows.with_columns(key=keys, time=end).filter(grown & (known | note_all))
        )
        given = given.select(pl.col(_TOTALS).fill_null(0))
        return flows.with_columns(
            *((flows[it] - given[it]).clip(0).cast(flows[it].dtype) for it in _TOTALS),
            pl.col("ts") + pl.duration(microseconds=pl.lit(given["duration"] * 1e6).cast(pl.Int64)),
        ).filter(grown)
