"""Which flows a site has been given before."""

import hashlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.detection.behaviours import BEHAVIOURS
from tocsin.kernels.groups import mix
from tocsin.site.store import Store, to_bytes, to_frame

MAX_BYTES = 4 << 30  # beyond this the oldest fingerprints are dropped

# A site stores marks by name, so that a release may add behaviours or change their order.
MARKS = {name: mark for mark, name in enumerate(BEHAVIOURS, 1)}

_CHUNK_FLOWS = 32_768
_NO_COPIES = pl.DataFrame(schema={"input": pl.String, "digest": pl.UInt64, "copy": pl.UInt32})


class _Chunk(NamedTuple):
    first_end: float | None  # None for records without a time
    last_end: float | None
    entered: float
    flows: bytes


class Seen:
    """The fingerprint of every settled flow, and the signal under which it was counted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._began = time.time()
        self._loose = pl.DataFrame()  # too few yet to make a chunk
        self._unsaved: list[_Chunk] = []
        self._copies = _NO_COPIES

    def add(self, decided: pl.DataFrame) -> None:
        news = ~pl.col("known") | (pl.col("signal").is_not_null() & ~pl.col("counted"))
        flows = decided.select("end", "fingerprint", "signal", news=news).filter("news")
        if flows["end"].has_nulls():
            self._unsaved.append(_chunk(flows))
        elif not flows.is_empty():
            self._loose = pl.concat([self._loose, flows], how="diagonal", rechunk=True)
            if len(self._loose) >= _CHUNK_FLOWS:
                self._seal()

    def _seal(self) -> None:
        if not self._loose.is_empty():
            self._unsaved.append(_chunk(self._loose))
            self._loose = pl.DataFrame()

    def save(self) -> None:
        self._seal()
        for chunk in self._unsaved:
            self._store.execute("INSERT INTO seen VALUES (?, ?, ?, ?)", *chunk)
        self._unsaved = []

    def forget(self, before: float) -> None:
        self._store.execute(
            "DELETE FROM seen WHERE rowid IN (SELECT id FROM ("
            "SELECT rowid AS id, entered, sum(length(flows)) OVER (ORDER BY rowid DESC) AS total "
            "FROM seen) WHERE entered < ? OR total > ?)",
            *(before, MAX_BYTES),
        )

    def recall(self, flows: pl.DataFrame, held_from: float = -np.inf) -> pl.DataFrame:
        """Add `known` and `counted`. A known flow starts with the mark that it ended with.

        Of the flows that this run has met, those that ended after `held_from` are not looked for,
        as the engine still holds them.
        """
        if flows["end"].has_nulls():
            flows = flows.with_columns(fingerprint=self._by_content(flows))
            chunks = self._untimed()
        else:
            chunks = self._around(flows["end"].sort().to_numpy(), held_from)
        wanted = flows.select("fingerprint")
        found = [chunk.join(wanted, "fingerprint", "semi") for chunk in chunks]
        if not found:
            return flows
        signals = pl.concat(found).group_by("fingerprint").agg(pl.max("signal"), known=True)
        past = wanted.join(signals, "fingerprint", "left", maintain_order="left")
        return flows.with_columns(
            known=past["known"].fill_null(False),
            counted=past["signal"].is_not_null(),
            mark=past["signal"].replace_strict(MARKS, default=0, return_dtype=pl.UInt8),
        )

    def _untimed(self) -> Iterator[pl.DataFrame]:
        for (number,) in self._store.execute("SELECT rowid FROM seen WHERE last_end IS NULL"):
            yield self._load(number)
        yield from (to_frame(it.flows) for it in self._unsaved if it.first_end is None)

    def _around(self, ends: np.ndarray, held_from: float) -> Iterator[pl.DataFrame]:
        """The chunks that could hold a flow with one of these sorted ends."""
        late = ends[: np.searchsorted(ends, held_from)]

        def spans(among: np.ndarray, first: float | None, last: float | None) -> bool:
            if first is None or last is None:
                return False
            return bool(np.searchsorted(among, first) < np.searchsorted(among, last, "right"))

        for number, first, last, entered in self._store.execute(
            "SELECT rowid, first_end, last_end, entered FROM seen "
            "WHERE last_end >= ? AND first_end <= ?",
            *(ends[0], ends[-1]),
        ):
            from_this_run = self._began < entered <= time.time()
            if spans(late if from_this_run else ends, first, last):
                yield self._load(number)
        for chunk in self._unsaved:
            if spans(late, chunk.first_end, chunk.last_end):
                yield to_frame(chunk.flows)
        if len(late) and not self._loose.is_empty():
            yield self._loose.select("fingerprint", "signal")

    def _load(self, number: int) -> pl.DataFrame:
        return to_frame(self._store.execute("SELECT flows FROM seen WHERE rowid = ?", number)[0][0])

    def _by_content(self, records: pl.DataFrame) -> np.ndarray:
        """Without a time, a record is known by its values and by which copy of them it is."""
        names = (
            ["features"] if "features" in records else ["channel", "connection", "sent", "received"]
        )
        texts = records.select(pl.struct(names).struct.json_encode()).to_series()
        hashed = b"".join(hashlib.blake2b(it.encode(), digest_size=8).digest() for it in texts)
        same = ("input", "digest")
        rows = records.select(pl.col("input").cast(pl.String), digest=np.frombuffer(hashed, "<u8"))
        rows = rows.join(self._copies, same, "left", maintain_order="left").with_columns(
            copy=pl.col("copy").fill_null(0) + pl.col("digest").cum_count().over(same)
        )
        # Inputs come one after another, so only those of this batch can go on in the next.
        going_on = self._copies.join(rows, "input", "semi")
        self._copies = pl.concat([going_on, rows]).group_by(same).max()
        return mix(rows["digest"], rows["copy"].cast(pl.UInt64))


def _chunk(flows: pl.DataFrame) -> _Chunk:
    first, last = flows.select(first=pl.min("end"), last=pl.max("end")).row(0)
    return _Chunk(first, last, time.time(), to_bytes(flows.select("fingerprint", "signal")))
