"""Adding flows to a site for as long as they keep coming."""

import time

import numpy as np
import polars as pl

from tocsin.detection.ledger import Ledger
from tocsin.features.timeline import DAY, HOUR
from tocsin.kernels.arrays import Keys
from tocsin.kernels.groups import mix
from tocsin.site import journal
from tocsin.site.recording import SiteEngine

# The whole state is stored when the journal would grow longer or older than this.
JOURNAL_FLOWS = 100_000
JOURNAL_SECONDS = HOUR

_MOST_UNSTORED = 16  # batches; more are joined into one


class Live:
    """Keeps a site up to date at a cost that goes by the new flows, not by all that are held."""

    def __init__(self, engine: SiteEngine) -> None:
        self.engine, self._site, self._store = engine, engine.site, engine.site.store
        self._unstored: list[pl.DataFrame] = []
        self._since_checkpoint = 0  # flows
        self._checkpointed = -np.inf
        self._bookmarks: dict[str, bytes] = {}
        self._verdicts: list[int] | None = None
        # The keys from `_looks` of all pending flows, in their order, and of the flagged ones.
        self._looked_at = self._flagged = pl.Series(dtype=pl.UInt64)
        self.board = self._site.board()

    def add(self, flows: pl.DataFrame) -> None:
        """Judge prepared flows."""
        self.engine.step(flows)
        self._since_checkpoint += len(flows)
        self._unstored.append(flows)
        if self._since_checkpoint > JOURNAL_FLOWS:
            self._unstored = []  # the next commit is a checkpoint
        elif len(self._unstored) > _MOST_UNSTORED:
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
        if len(changed) and len(suspects := self.engine.judge.suspects(changed)):
            decided = self.engine.judge.decide(suspects).filter(pl.col("signal").is_not_null())
            self.engine.touch(decided)
            flagged = pl.concat([flagged, decided["look"]])
        self._looked_at, self._flagged = flows["look"], flagged

    @property
    def may_have_news(self) -> bool:
        """Whether flows were flagged that begin a piece, or make one more severe."""
        stored = self.board.pieces.select("piece", was="level")
        both = self.engine.touched.join(stored, "piece", "left")
        return bool((both["level"] > both["was"]).fill_null(True).any())

    @property
    def checkpoint_due(self) -> bool:
        patience = JOURNAL_SECONDS if self._since_checkpoint else DAY
        overdue = time.monotonic() - self._checkpointed > patience
        return overdue or self._since_checkpoint > JOURNAL_FLOWS

    def bookmark(self, name: str) -> bytes | None:
        """What the last `commit` stored under this name."""
        return self._store.get(f"bookmark {name}")

    def commit(self, bookmarks: dict[str, bytes], *, thorough: bool = False) -> None:
        """Store the flows so far, their incidents, and how far the input was read.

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
            for name, data in bookmarks.items():
                if data != self._bookmarks.get(name):
                    self._store.put(f"bookmark {name}", data)
            ledger = self.engine.ledger + pending
            self.board = self._site.publish(ledger, self.engine.judge, quick=not thorough)
        self._bookmarks, self._unstored = bookmarks, []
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


def _looks(flows: pl.DataFrame) -> Keys:
    """A key for each pending flow, which changes when a later flow changes how it is judged."""
    parts = ("mark", "level", "popular", "outsider")
    state = pl.sum_horizontal(pl.col(it).cast(pl.UInt64) * 256**n for n, it in enumerate(parts))
    keys = flows.select("fingerprint", state.cast(pl.UInt64))
    return mix(*keys)
