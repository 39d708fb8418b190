"""A bounded, varied sample of a site's flows, from which questions are chosen."""

import time

import numpy as np
import polars as pl

from tocsin.detection.claims import Claims
from tocsin.detection.record import PLACEMENT, RECORD_SCHEMA
from tocsin.detection.signals import MODEL_SIGNALS
from tocsin.features import services
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import DAY, Timeline
from tocsin.frames import detached
from tocsin.kernels.arrays import Keys
from tocsin.kernels.groups import find, group_by, mix
from tocsin.site.drift import HOST, traffic_kinds
from tocsin.site.store import Store
from tocsin.state.day import Day
from tocsin.state.placement import is_popular
from tocsin.state.traffic import ACTIVITY, SAMPLE_COLUMNS

MAX_SAMPLE = 20_000
_SIZE_STEP = 1.5  # of a size's logarithm, from one kind to the next

# `weight` says how many flows a row stands for, and `entered` is wall time.
SAMPLE_SCHEMA = pl.Schema(
    {**RECORD_SCHEMA, "kind": pl.UInt64(), "series": pl.UInt64()}
    | dict.fromkeys(("time", "weight", "entered"), pl.Float64())
)


def stored_sample(store: Store) -> pl.DataFrame:
    return store.table("sample", SAMPLE_SCHEMA)


class Sample:
    """Flows are sorted into kinds, and each kind keeps the same number at most.

    A rare kind is so kept whole, however common the others. Rows are chosen by fingerprint, which
    is as good as at random and repeatable.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = stored_sample(store)
        self._waiting: list[pl.DataFrame] = []
        self._passed: list[pl.DataFrame] = []  # how many flows of each kind had no chance
        self._cutoffs = pl.DataFrame(schema={"kind": pl.UInt64, "fingerprint": pl.UInt64})
        self._unsaved = 0  # rows

    def add(self, flows: pl.DataFrame, drifted: pl.DataFrame) -> None:
        """`drifted` is as from `queued_drift`."""
        kinds, fingerprints = (
            _set_apart(flows, _kinds(flows), drifted),
            flows["fingerprint"].to_numpy(),
        )
        at = find(kinds, self._cutoffs["kind"].to_numpy())
        cutoffs = np.append(self._cutoffs["fingerprint"].to_numpy(), ~np.uint64(0)).take(at)
        weights = flows["weight"].to_numpy() * ~flows["counted"].to_numpy()
        taken = (fingerprints <= cutoffs) & (weights > 0)
        passed = np.bincount(at[at >= 0], (weights * ~taken)[at >= 0], len(self._cutoffs))
        self._passed.append(self._cutoffs.select("kind", weight=passed.astype(np.float64)))
        rows = flows.select(*SAMPLE_COLUMNS, *PLACEMENT, "series", "time", "weight", r"^features$")
        rows = rows.filter(taken).with_columns(kind=kinds[taken], entered=time.time())
        self._waiting.append(rows)
        self._unsaved += len(rows)
        if sum(map(len, self._waiting)) > MAX_SAMPLE:
            self._settle()

    def _settle(self) -> None:
        if not self._waiting:
            return
        parts = [self._rows, *self._waiting]
        order = pl.concat(
            it.select("kind", "fingerprint", pl.col("weight").cast(float)) for it in parts
        )
        totals = pl.concat([order.drop("fingerprint"), *self._passed]).group_by("kind").sum()
        kept = _thinned(order).join(totals.rename({"weight": "total"}), "kind").sort("index")
        taken, start = [], 0
        for part in parts:
            mine = kept["index"].filter(kept["index"].is_between(start, start + len(part), "left"))
            rows = part[mine - start].with_columns(
                detector=pl.col("detector") if "detector" in part else None
            )
            taken.append(rows.cast(SAMPLE_SCHEMA))
            start += len(part)
        weight = pl.col("total") / pl.len().over("kind")
        rows = pl.concat(taken, how="diagonal_relaxed", rechunk=True)
        self._rows = detached(rows.with_columns(kept.select(weight=weight)))
        full = kept.filter(pl.col("total") > pl.len().over("kind"))
        self._cutoffs = (
            full.group_by("kind").agg(pl.max("fingerprint")).filter(len(order) > MAX_SAMPLE)
        )
        self._waiting, self._passed = [], []

    def place(self, day: Day, claims: Claims | None) -> None:
        """Note what a day's traffic has said of the sampled flows."""
        self._settle()
        rows = self._rows
        time = rows["time"].to_numpy()
        today = (time >= day.start) & (time < day.start + DAY)
        owners = np.where(today, find(rows["series"].to_numpy(), day.channels["series"]), -1)
        known = np.flatnonzero(owners >= 0)
        placed = Timeline(rows.select("time")[known], day.channels, owners[known])
        placed["popular"] = is_popular(placed)
        changes = placed.frame(*PLACEMENT).with_columns(
            index=known.astype(np.uint32), detector=pl.lit(None, pl.String)
        )
        rows = rows.with_row_index().update(changes, "index", include_nulls=True).drop("index")
        if claims:
            claimed = claims.rows.select("row_key", "signal").filter(
                ~pl.col("signal").is_in(MODEL_SIGNALS)
            )
            at = find(
                ACTIVITY.row_keys(rows["series"].to_numpy(), time), claimed["row_key"].to_numpy()
            )
            signal = claimed["signal"].gather(pl.Series(at).replace(-1, None)).cast(pl.String)
            rows = rows.with_columns(detector=pl.coalesce(signal, "detector"))
        self._rows = rows

    @property
    def has_grown(self) -> bool:
        """Whether enough is unsaved to be worth writing it all again."""
        return 10 * self._unsaved > len(self._rows)

    def save(self, forget_before: float) -> None:
        self._settle()
        self._rows = self._rows.filter(pl.col("entered") >= forget_before)
        self._store.put_frame("sample", self._rows)
        self._unsaved = 0


def _kinds(flows: pl.DataFrame) -> Keys:
    port, failed = pl.col("port"), pl.col("failed")
    sent, received = (
        pl.col(it).cast(pl.Float32).log1p() * (1 / _SIZE_STEP) for it in ("sent", "received")
    )
    named_port = pl.when(port < services.FIRST_UNPRIVILEGED).then(port).otherwise(65535) * ~failed
    protocol = pl.col("service_key") // 2**32 % 256
    fields = (pl.col("direction"), failed, sent, received, protocol, named_port)
    packed = pl.sum_horizontal(it.cast(pl.UInt64) * 256**at for at, it in enumerate(fields))
    # Each local host whose flows the model flags is a case of its own.
    host = pl.col("src_key") * ((pl.col("opinion") != 0) & (pl.col("direction") >= OUTBOUND))
    return mix(*flows.select(packed=packed, flagged=pl.col("opinion") ^ host))


def _set_apart(flows: pl.DataFrame, kinds: Keys, drifted: pl.DataFrame) -> Keys:
    """Examples of drift get kinds of their own, so that older traffic cannot crowd them out."""
    if len(drifted):
        examples = flows.with_row_index().filter(HOST.is_in(drifted["host"].implode()))
        if len(examples):
            traffic = traffic_kinds(examples)
            queued = traffic.is_in(drifted["traffic"].implode())
            at = examples["index"].filter(queued).to_numpy()
            kinds[at] = mix(kinds[at], traffic.filter(queued))
    return kinds


def _thinned(order: pl.DataFrame) -> pl.DataFrame:
    """The `index` and `kind` of the rows to keep: each kind's first, then each one's second..."""
    order = order.with_row_index().drop("weight")
    if len(order) <= MAX_SAMPLE:
        return order
    order = order[np.argsort(order["fingerprint"].to_numpy())]
    kinds = group_by(order["kind"])
    by_kind, sizes = np.argsort(kinds.of, kind="stable"), kinds.sizes
    place = np.empty(len(order), np.intp)
    place[by_kind] = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return order[np.argsort(place, kind="stable")[:MAX_SAMPLE]]
