"""Which flows a site has been given before."""

import hashlib
import time
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from tocsin.detection.behaviours import BEHAVIOURS
from tocsin.kernels.windows import mix
from tocsin.site.store import Store, to_bytes, to_frame

_MARKS = {name: mark for mark, name in enumerate(BEHAVIOURS, 1)}


class Seen:
    """The fingerprint of every settled flow, and the signal under which it was counted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: list[tuple[Any, ...]] = []
        self._copies: Counter[tuple[str, bytes]] = Counter()

    def add(self, decided: pl.DataFrame) -> None:
        news = ~pl.col("known") | (pl.col("signal").is_not_null() & ~pl.col("counted"))
        flows = decided.select("end", "fingerprint", "signal", news=news).filter("news")
        if not flows.is_empty():
            ends = flows.select(first=pl.min("end"), last=pl.max("end")).row(0)
            self._unsaved.append(
                (*ends, time.time(), to_bytes(flows.select("fingerprint", "signal")))
            )

    def save(self) -> None:
        for chunk in self._unsaved:
            self._store.execute("INSERT INTO seen VALUES (?, ?, ?, ?)", *chunk)
        self._unsaved = []

    def forget(self, before: float) -> None:
        self._store.execute("DELETE FROM seen WHERE entered < ?", before)

    def recall(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Add `known` and `counted`. A known flow starts with the mark that it ended with."""
        first, last = flows.select(first=pl.min("end"), last=pl.max("end")).row(0)
        if first is None:
            flows = flows.with_columns(fingerprint=self._by_content(flows))
            stored = self._store.execute("SELECT flows FROM seen WHERE last_end IS NULL")
            unsaved = [it[3] for it in self._unsaved if it[0] is None]
        else:
            query = "SELECT flows FROM seen WHERE last_end >= ? AND first_end <= ?"
            stored, unsaved = self._store.execute(query, first, last), []
        wanted = flows.select("fingerprint")
        found = [
            to_frame(chunk).join(wanted, "fingerprint", "semi")
            for chunk in (*(row[0] for row in stored), *unsaved)
        ]
        if not found:
            return flows
        signals = pl.concat(found).group_by("fingerprint").agg(pl.max("signal"), known=True)
        past = wanted.join(signals, "fingerprint", "left", maintain_order="left")
        return flows.with_columns(
            known=past["known"].fill_null(False),
            counted=past["signal"].is_not_null(),
            mark=past["signal"].replace_strict(_MARKS, default=0, return_dtype=pl.UInt8),
        )

    def _by_content(self, records: pl.DataFrame) -> np.ndarray:
        """Without a time, a record is known by its values and by which copy of them it is."""
        names = (
            ["features"] if "features" in records else ["channel", "connection", "sent", "received"]
        )
        texts = records.select(pl.struct(names).struct.json_encode()).to_series()
        digests, copies = [], []
        for name, text in zip(records["input"], texts, strict=True):
            digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
            self._copies[name, digest] += 1
            digests.append(digest)
            copies.append(self._copies[name, digest])
        return mix(np.frombuffer(b"".join(digests), "<u8").copy(), np.array(copies, np.uint64))
