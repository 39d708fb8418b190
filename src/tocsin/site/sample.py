"""A bounded, varied sample of a site's flows, from which questions are chosen."""

import time
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from tocsin.detection.frames import detached
from tocsin.features import services
from tocsin.features.traits import name_keys
from tocsin.kernels.groups import mix
from tocsin.site.drift import HOST, traffic_kinds

MAX_SAMPLE = 20_000


@dataclass
class Sample:
    """Flows are sorted into kinds, and each kind keeps the same number at most.

    A rare kind is so kept whole, however common the others. `weight` says how many flows a row
    stands for. Rows are chosen by fingerprint, which is as good as at random and repeatable.
    """

    rows: pl.DataFrame | None = None
    drifted: pl.DataFrame = field(default_factory=pl.DataFrame)  # as from `queued_drift`

    def plus(self, decided: pl.DataFrame) -> "Sample":
        new = decided.filter(~pl.col("repeat"), ~pl.col("known"))
        if new.is_empty():
            return self
        new = new.with_columns(
            kind=self._set_apart(new, _kinds(new)), weight=1.0, entered=time.time()
        )
        parts = [_thinned(new)] if self.rows is None else [self.rows, _thinned(new)]
        rows = _thinned(pl.concat(parts, how="diagonal_relaxed", rechunk=True))
        return replace(self, rows=detached(rows))

    def _set_apart(self, new: pl.DataFrame, kinds: np.ndarray) -> np.ndarray:
        """Examples of drift get kinds of their own, so that older traffic cannot crowd them out."""
        if len(self.drifted):
            examples = new.with_row_index().filter(HOST.is_in(self.drifted["host"].implode()))
            if len(examples):
                traffic = traffic_kinds(examples)
                queued = traffic.is_in(self.drifted["traffic"].implode())
                at = examples["index"].filter(queued).to_numpy()
                kinds[at] = mix(kinds[at], traffic.filter(queued))
        return kinds

    def forget(self, before: float) -> None:
        if self.rows is not None:
            self.rows = self.rows.filter(pl.col("entered") >= before)


def _kinds(decided: pl.DataFrame) -> np.ndarray:
    port = pl.col("port")
    numbers = decided.select(
        "direction",
        "failed",
        port=pl.when(port < services.FIRST_UNPRIVILEGED).then(port).otherwise(65535)
        * ~pl.col("failed"),
        sent=pl.col("sent").log1p() // 1.5,
        received=pl.col("received").log1p() // 1.5,
        score=pl.col("rank") * 5 // 1,
    ).cast(pl.UInt64)
    names = (name_keys(decided[name]) for name in ("signal", "family", "proto", "scope_source"))
    return mix(*names, *numbers)


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    if len(rows) <= MAX_SAMPLE:
        return rows
    order = rows.select("kind", "fingerprint", "weight").with_row_index()
    order = order.with_columns(
        place=pl.col("fingerprint").rank("ordinal").over("kind"),
        total=pl.sum("weight").over("kind"),
    ).bottom_k(MAX_SAMPLE, by=["place", "fingerprint"])
    order = order.with_columns(weight=pl.col("total") / pl.len().over("kind")).sort("index")
    return rows[order["index"]].with_columns(order["weight"])
