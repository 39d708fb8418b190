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
from tocsin.site import state
from tocsin.site.board import NOT_CLOSED
from tocsin.site.drift import Drift, Notice
from tocsin.site.news import News
from tocsin.site.seen import Seen
from tocsin.site.site import Site

# An hourly run that overlaps the one before waits this many seconds for it.
PATIENCE = 1800


class SiteEngine(Engine):
    """An engine that carries on from a site's state. Nothing is stored until `finish`."""

    decides_all = True
    runs_ahead = False  # `admit` must know which flows have settled

    def __init__(self, site: Site, base: Model | None, settings: Settings) -> None:
        super().__init__(site.judge(base, settings))
        self.site, self._base = site, base
        self._seen = Seen(site.store)
        self._sample = state.restore(site.store, self, self._seen)
        self.drift = Drift(site.store)
        self.notices: list[Notice] = []
        # The pieces in which this run has flagged a flow, each with its highest level.
        self.touched = pl.DataFrame(schema={"piece": pl.UInt64, "level": pl.UInt8})
        self._news = News(pl.DataFrame(), pl.DataFrame())

    def admit(self, flows: pl.DataFrame) -> pl.DataFrame:
        self.notices += self.drift.add(flows)
        self._sample.drifted = self.drift.queued
        held = self.history.flows
        held_from = held["end"][-1] - LATENESS if len(held) else math.inf
        return self._seen.recall(flows, held_from)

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
        """Store the state. Return the open incidents that hold this run's flows, or are news."""
        with self.site.store.transaction():
            self.refresh()  # verdicts may have come in while the flows were being read
            pending = Ledger()
            for decided in self.pending():
                pending.enter(decided)
                self.counts.update(notes.tally_records(decided))
                self.observe(decided)
            self.checkpoint()
            board = self.site.publish(self.ledger + pending, self.judge)
            self._news = self.site.told.untold(board)
        ids = board.pieces.join(self.touched, "piece", "semi")["id"].append(self._news.facts["id"])
        return board.incidents.filter(pl.col("id").is_in(ids.implode()), NOT_CLOSED)

    def news(self, incidents: pl.DataFrame) -> pl.DataFrame:
        return incidents.filter(pl.col("id").is_in(self._news.facts["id"].implode()))

    def told(self) -> None:
        self.site.told.add(self._news)

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        yield from (f"drift: {notice}" for notice in self.notices)

    def refresh(self) -> None:
        """Judge from now on with the verdicts that are in force now."""
        self.judge = self.site.judge(self._base, self.judge.settings)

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
        state.keep(store, self, self._sample)
        store.release_space()


def _kind(model: Model) -> bytes:
    """Models of the same kind can take over each other's sites."""
    return b"flows" if model.about.kind == "flows" else "\n".join(sorted(model.columns)).encode()


@contextmanager
def recording(
    site: Site, base: Model | None, settings: Settings, patience: float | None = None
) -> Iterator[SiteEngine]:
    """Give sole use of a site's engine. `base` replaces the site's base model when it is stored."""
    with site.store.sole_recorder(PATIENCE if patience is None else patience):
        if base is not None and site.store.get("kind") not in (None, _kind(base)):
            raise InputError(
                f"{site.store.folder}: the site holds other columns than this model takes; "
                "give the model a site of its own"
            )
        yield SiteEngine(site, base, settings)
