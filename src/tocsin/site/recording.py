"""Adding flows to a site."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from tocsin.detection import notes
from tocsin.detection.engine import Engine
from tocsin.detection.history import LATENESS
from tocsin.detection.ledger import Ledger, placed
from tocsin.detection.model import Model
from tocsin.detection.settings import Settings
from tocsin.errors import InputError
from tocsin.features.timeline import DAY
from tocsin.site.drift import Drift, Notice
from tocsin.site.seen import Seen
from tocsin.site.site import Site

# An hourly run that overlaps the one before waits this many seconds for it.
PATIENCE = 1800

_OPEN = pl.col("status") != "closed"


class SiteEngine(Engine):
    """An engine that carries on from a site's state. Nothing is stored until `save`."""

    decides_all = True

    def __init__(self, site: Site, base: Model | None, settings: Settings) -> None:
        super().__init__(site.judge(base, settings))
        self.site, self._base = site, base
        self._seen = Seen(site.store)
        self._sample = site.restore(self, self._seen)
        self.drift = Drift(site.store)
        self.notices: list[Notice] = []
        # The pieces in which this run has flagged a flow, each with its highest level.
        self.touched = pl.DataFrame(schema={"piece": pl.UInt64, "level": pl.UInt8})
        self._news = pl.Series("id", dtype=pl.String)

    def step(self, flows: pl.DataFrame) -> None:
        self.notices += self.drift.add(flows)
        self._sample.drifted = self.drift.queued
        held = self.history.flows
        held_from = held["end"][-1] - LATENESS if len(held) else math.inf
        super().step(self._seen.recall(flows, held_from))

    def enter(self, decided: pl.DataFrame) -> None:
        super().enter(decided)
        self._seen.add(decided)
        self._sample = self._sample.plus(decided)

    def observe(self, decided: pl.DataFrame) -> None:
        super().observe(decided)
        self.touch(decided.filter(pl.col("attack") & ~pl.col("earlier")))

    def touch(self, decided: pl.DataFrame) -> None:
        if not (flagged := decided.filter("attack")).is_empty():
            pieces = placed(flagged).select(self.touched.columns)
            self.touched = pl.concat([self.touched, pieces]).group_by("piece").max()

    def finish(self) -> pl.DataFrame:
        """Save, and return the incidents to which this run's flows belong."""
        store = self.site.store
        with store.transaction():
            incidents = self.save(observed=True)
            # If an earlier run failed before it could tell of its news, this one does.
            untold = pl.col("id").is_in((store.get("untold") or b"").decode().split())
            self._news = incidents.filter(pl.col("news") | untold, _OPEN)["id"]
            store.put("untold", " ".join(self._news).encode())
        ids = self.site.pieces().join(self.touched, "piece", "semi")["id"].append(self._news)
        return incidents.filter(pl.col("id").is_in(ids.implode()), _OPEN).drop("news")

    def told(self) -> None:
        self.site.store.put("untold", b"")

    def news(self, incidents: pl.DataFrame) -> pl.DataFrame:
        return incidents.filter(pl.col("id").is_in(self._news.implode()))

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        yield from (f"drift: {notice}" for notice in self.notices)

    def refresh(self) -> None:
        """Judge from now on with the verdicts that are in force now."""
        self.judge = self.site.judge(self._base, self.judge.settings)

    def save(self, *, observed: bool = False) -> pl.DataFrame:
        """Store the state, and return all the site's incidents with `news`."""
        with self.site.store.transaction():
            self.refresh()  # verdicts may have come in while the flows were being read
            pending = Ledger()
            for decided in self.pending():
                pending.enter(decided)
                if observed:
                    self.counts.update(notes.tally_records(decided))
                    self.observe(decided)
            self.checkpoint()
            return self.site.publish(self.ledger + pending, self.judge, close_lost=False)

    def checkpoint(self) -> None:
        """Store the state, less what is past its retention. Call it inside a transaction."""
        store = self.site.store
        for memory in (self.ledger, self._sample, self._seen):
            memory.forget(time.time() - self.judge.settings.retention_days * DAY)
        if self._base is not None:
            store.put("base model", self._base.to_bytes())
            self._base = None  # it is the site's own from here on
        store.put("kind", _kind(self.judge.model))
        self._seen.save()
        self.drift.keep(store)
        self.site.keep(self, self._sample)
        store.release_space()


def _kind(model: Model) -> bytes:
    return b"flows" if model.about.kind == "flows" else "\n".join(sorted(model.columns)).encode()


@contextmanager
def recording(
    site: Site, base: Model | None, settings: Settings, patience: float | None = None
) -> Iterator[SiteEngine]:
    """Give sole use of a site's engine. `base` replaces the site's base model when it is saved."""
    with site.store.sole_recorder(PATIENCE if patience is None else patience):
        if base is not None and site.store.get("kind") not in (None, _kind(base)):
            raise InputError(
                f"{site.store.folder}: the site holds other columns than this model takes; "
                "give the model a site of its own"
            )
        yield SiteEngine(site, base, settings)
