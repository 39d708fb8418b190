"""The streaming engine: batches of flows or table rows in, incidents out."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import polars as pl

from tocsin.detection import notes
from tocsin.detection.history import History
from tocsin.detection.incidents import describe_incidents, number_incidents
from tocsin.detection.inputs import read_records
from tocsin.detection.judgement import Judge
from tocsin.detection.ledger import Ledger
from tocsin.detection.ordering import OutOfOrderError, steps
from tocsin.detection.record import EVIDENCE_SCHEMA, INCIDENT_SCHEMA
from tocsin.detection.settings import SENSITIVITIES
from tocsin.features.networks import Addresses
from tocsin.flows import FLOW_SCHEMA, Source
from tocsin.threads import one_ahead

# Once a flow has its traits, only a site or an observer has any use for these.
_UNREPORTED = [name for name in FLOW_SCHEMA if name not in EVIDENCE_SCHEMA]
_DECIDED_TOGETHER = 98_304  # flows; as text they take much more memory


def _load_kernels() -> None:
    # Numba takes a while over its first call, which is better spent while the input is being read.
    Addresses(pl.Series(["::"])).keys()


class Engine:
    """Judges records, which have the flow schema's columns and `input` and `row`.

    A flow stays *pending* while a later flow could still change its mark. Then it *settles*: it
    is decided for good, entered in the ledger, and handed to each of the `observers`.
    """

    runs_ahead = True  # whether a step may be marked while the last one's flows are being decided

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.observers: list[Callable[[pl.DataFrame], None]] = []
        self.history = History(SENSITIVITIES[judge.settings.sensitivity][0])
        self.ledger = Ledger()
        self.restarted = False  # whether the input proved to need sorting
        self.counts: Counter[str] = Counter()

    @property
    def decides_all(self) -> bool:
        """Whether anything wants to hear of the flows that are let through."""
        return bool(self.observers)

    def read(self, sources: Sequence[Source]) -> None:
        """Judge inputs as they are read, where that can be taken back, or else once sorted."""
        if not (self.decides_all or self.history.taken) and all(it.rereadable for it in sources):
            try:
                with closing(read_records(sources, self.judge.model)) as records:
                    return self.run(records, as_read=True)
            except OutOfOrderError:
                self.restarted = True
                self.history = History(self.history.strictness, self.history.max_flows)
                self.ledger, self.counts = Ledger(), Counter()
        return self.run(read_records(sources, self.judge.model))

    def run(self, batches: Iterable[pl.DataFrame], *, as_read: bool = False) -> None:
        """Judge records that come in any order, unless they are to be taken `as_read`."""
        threading.Thread(target=_load_kernels).start()
        self.history.adds_context = self.decides_all or self.judge.model.taught
        ordered = one_ahead(steps(batches, self.judge.settings.local, as_read=as_read))
        advancing = self._advancing(ordered)
        settling = one_ahead(advancing) if self.runs_ahead else advancing
        with closing(ordered), closing(settling):  # on an error, no thread may go on reading
            for settled in settling:
                self.decide(settled)
                del settled  # before waiting for the next

    def _advancing(self, ordered: Iterator[pl.DataFrame]) -> Generator[pl.DataFrame, None, None]:
        unused = [] if self.decides_all else _UNREPORTED
        # A loop variable would keep each step in memory beside the history's copy of it.
        while step := list(islice(ordered, 1)):
            yield self._sift(self.history.advance(self.admit(step.pop().drop(unused))))

    def step(self, flows: pl.DataFrame) -> None:
        """Judge prepared flows, which should mostly end after those of the last step."""
        self.settle(self.history.advance(self.admit(flows)))

    def admit(self, flows: pl.DataFrame) -> pl.DataFrame:
        """See a step's flows before the history does."""
        return flows

    def settle(self, records: pl.DataFrame) -> None:
        self.decide(self._sift(records))

    def _sift(self, settled: pl.DataFrame) -> pl.DataFrame:
        """Count the settled flows, and return those that need a decision."""
        self.counts.update(notes.tally_records(settled))
        return settled if self.decides_all else self.judge.suspects(settled)

    def decide(self, records: pl.DataFrame) -> None:
        """Enter settled flows in the ledger, and hand them to the observers."""
        if self.decides_all:
            decisions = map(self.judge.decide, records.iter_slices(_DECIDED_TOGETHER))
        else:  # the ledger needs no text
            decisions = map(self.judge.flag, [records] if len(records) else [])
        for decided in decisions:
            self.enter(decided)
            self.observe(decided)

    def enter(self, decided: pl.DataFrame) -> None:
        self.ledger.enter(decided)

    def observe(self, decided: pl.DataFrame) -> None:
        decided = decided.filter(~pl.col("earlier")) if decided["earlier"].any() else decided
        self.counts.update(notes.tally_decisions(decided))
        for observer in self.observers:
            observer(decided)

    def pending(self) -> Iterator[pl.DataFrame]:
        """Decide the pending flows as things stand."""
        return map(self.judge.decide, self.history.flows.iter_slices(_DECIDED_TOGETHER))

    def finish(self) -> pl.DataFrame:
        """Settle every pending flow, and return the incidents."""
        pending, self.history.flows = self.history.flows, pl.DataFrame()
        if len(pending):
            self.settle(pending)
        if not self.ledger:
            return pl.DataFrame(schema=INCIDENT_SCHEMA)
        pieces = number_incidents(self.ledger["pieces"])
        return describe_incidents(pieces, self.ledger, self.judge.model)

    def news(self, incidents: pl.DataFrame) -> pl.DataFrame:
        """Those of the incidents from `finish` that are new or have escalated."""
        return incidents

    def told(self) -> None:
        """Say that the news has reached the user."""

    def notes(self) -> Iterator[str]:
        yield from notes.about_allow_list(self.judge)
        yield from notes.notes(self.counts + Counter(evicted=self.history.evicted))
