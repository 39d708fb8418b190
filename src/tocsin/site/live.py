"""Adding flows to a site for as long as they keep coming."""

import time

import numpy as np
import polars as pl

from tocsin.detection.ledger import Ledger
from tocsin.detection.record import SEVERITIES
from tocsin.features.timeline import DAY, HOUR
from tocsin.kernels.windows import Keys, mix
from tocsin.site import journal
from tocsin.site.recording import SiteEngine

# The whole state is stored when the journal would grow longer or older than this.
JOURNAL_FLOWS = 100_000
JOURNAL_SECONDS = HOUR

_DELIVERED = pl.Schema({"id": pl.String(), "level": pl.UInt8(), "listed": pl.Float64()})
_LEVEL = pl.col("severity").cast(pl.Enum(SEVERITIES)).to_physical().cast(pl.UInt8)


class Live:
    """Keeps a site up to date at a cost that goes by the new flows, not by all that are held.

    An incident is in the site before it is reported, and is marked as delivered only afterwards.
    A kill can so repeat a report, but cannot lose one or change its id.
    """

    def __init__(self, engine: SiteEngine) -> None:
        self.engine, self._site, self._store = engine, engine.site, engine.site.store
        self._unstored: list[pl.DataFrame] = []
        self._since_checkpoint = 0  # flows
        self._checkpointed = -np.inf
        self._marks: dict[str, bytes] = {}
        self._verdicts: list[int] | None = None
        self._looked_at = self._flagged = pl.Series(dtype=pl.UInt64)
        self._pieces = self._site.pieces()
        self.incidents = self._site.incidents()
        delivered = self._store.frame("delivered")
        self._delivered = _DELIVERED.to_frame() if delivered is None else delivered
        if delivered is None:  # what `detect` found before, it has also reported
            self.delivered(self.undelivered())

    def add(self, flows: pl.DataFrame) -> None:
        """Judge prepared flows."""
        self.engine.step(flows)
        self._since_checkpoint += len(flows)
        self._unstored.append(flows)
        if self._since_checkpoint > JOURNAL_FLOWS:
            self._unstored = []
        elif len(self._unstored) > 16:
            self._unstored = [pl.concat(self._unstored, rechunk=True)]
        self._look()

    def take_verdicts(self) -> bool:
        """Put verdicts that were given or revoked since into effect, and say if there were any."""
        standing = self._site.verdicts.standing()
        if standing == self._verdicts:
            return False
        self._verdicts = standing
        self.engine.refresh()
        self._looked_at = self._flagged = self._flagged.clear()
        return True

    def _look(self) -> None:
        """Decide the pending flows that are new or have changed, and note which are flagged."""
        flows = self.engine.history.flows
        if flows.is_empty():
            self._looked_at = self._flagged = self._flagged.clear()
            return
        flows = flows.with_columns(look=_looks(flows))
        changed = flows.filter(~pl.col("look").is_in(self._looked_at.implode()))
        flagged = flows["look"].filter(flows["look"].is_in(self._flagged.implode()))
        if len(suspects := self.engine.judge.suspects(changed) if len(changed) else changed):
            decided = self.engine.judge.decide(suspects).filter(pl.col("signal").is_not_null())
            self.engine.touch(decided)
            flagged = pl.concat([flagged, decided["look"]])
        self._looked_at, self._flagged = flows["look"], flagged

    @property
    def may_have_news(self) -> bool:
        """Whether flows were flagged that could begin an incident, or make one more severe."""
        both = self.engine.touched.join(self._pieces.select("piece", was="level"), "piece", "left")
        return bool((both["level"] > both["was"]).fill_null(True).any())

    @property
    def checkpoint_due(self) -> bool:
        patience = JOURNAL_SECONDS if self._since_checkpoint else DAY
        overdue = time.monotonic() - self._checkpointed > patience
        return overdue or self._since_checkpoint > JOURNAL_FLOWS

    def mark(self, name: str) -> bytes | None:
        """What the last `commit` stored under this name."""
        return self._store.get(f"mark {name}")

    def commit(self, marks: dict[str, bytes], *, thorough: bool = False) -> None:
        """Store the flows so far, their incidents, and `marks` that say how far the input was read.

        Unless `thorough`, an incident whose flows are as many as before keeps its description.
        """
        self.take_verdicts()
        pending = self._pending()
        checkpoint = thorough or self.checkpoint_due
        with self._store.transaction():
            if self.take_verdicts():  # given while this was waiting for its turn
                pending = self._pending()
            if checkpoint:
                self.engine.checkpoint()
            elif self._unstored:
                journal.append(self._store, pl.concat(self._unstored, rechunk=True))
                self.engine.drift.keep(self._store)
            for name, data in marks.items():
                if data != self._marks.get(name):
                    self._store.put(f"mark {name}", data)
            self.incidents = self._site.publish(
                self.engine.ledger + pending,
                self.engine.judge,
                close_lost=False,
                quick=not thorough,
            ).drop("news")
            self._pieces = self._site.pieces()
            self._forget_deliveries(checkpoint)
        self._marks, self._unstored = marks, []
        self.engine.touched = self.engine.touched.clear()
        if checkpoint:
            self._since_checkpoint, self._checkpointed = 0, time.monotonic()

    def _pending(self) -> Ledger:
        if self._looked_at.is_empty():
            self._look()
        pending = Ledger()
        if len(self._flagged):
            flows = self.engine.history.flows.filter(self._looked_at.is_in(self._flagged.implode()))
            pending.enter(self.engine.judge.decide(flows))
        return pending

    def undelivered(self) -> pl.DataFrame:
        """The stored incidents that are new, reopened or more severe than when last reported."""
        both = self.incidents.join(self._delivered, "id", "left", maintain_order="left")
        news = (pl.col("level") < _LEVEL).fill_null(True) & (pl.col("status") != "closed")
        return both.filter(news).select(self.incidents.columns)

    def delivered(self, incidents: pl.DataFrame) -> None:
        told = incidents.select("id", level=_LEVEL, listed=pl.lit(time.time()))
        self._delivered = pl.concat([self._delivered.join(told, "id", "anti"), told])
        self._store.put_frame("delivered", self._delivered)

    def _forget_deliveries(self, also_old: bool) -> None:
        """A closed incident is news if it reopens. One that is gone may return for a day."""
        closed = self.incidents.filter(status="closed")
        kept = self._delivered.join(closed, "id", "anti")
        if also_old:
            now, present = time.time(), pl.col("id").is_in(self.incidents["id"].implode())
            kept = kept.with_columns(listed=pl.when(present).then(now).otherwise("listed"))
            kept = kept.filter(pl.col("listed") > now - DAY)
        if also_old or len(kept) < len(self._delivered):
            self._delivered = kept
            self._store.put_frame("delivered", kept)


def _looks(flows: pl.DataFrame) -> Keys:
    """A key for each pending flow, which changes when a later flow changes how it is judged."""
    parts = ("mark", "level", "popular", "outsider")
    state = pl.sum_horizontal(pl.col(it).cast(pl.UInt64) * 256**n for n, it in enumerate(parts))
    keys = flows.select("fingerprint", state.cast(pl.UInt64))
    return mix(*(it.to_numpy(writable=True) for it in keys))
