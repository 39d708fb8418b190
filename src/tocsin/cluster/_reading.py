"""Reading the inputs on the workers, and putting the results back in order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from tocsin.cluster._connection import Cluster
from tocsin.cluster._scratch import Blob, Put, Scratch
from tocsin.flows import Inputs
from tocsin.flows.parts import Account, Part, divide

PART_BYTES = 64 << 20
READ = 3  # the least urgent, so that flows move on before more are read


@dataclass
class Run:
    """One batch of an input, stored in blocks."""

    blocks: list[Blob]
    # If it is sorted by end: the first end in each block, and the last of all.
    times: list[float] = field(default_factory=list)
    place: int = 0  # the input's, among the sources


Store = Callable[[pl.DataFrame, str, Put], list[Run]]
Result = tuple[list[Account], list[Run]]


def read(part: Part, scratch: Scratch, store: Store, statistics: bool) -> Result:
    sources, runs = part.open(), []
    with scratch.writing() as put:
        for place, source in zip(part.places, sources, strict=True):
            for batch in source.batches(statistics=statistics):
                for run in store(batch, source.name, put):
                    run.place = place
                    runs.append(run)
    return list(map(part.account, sources)), runs


class Reading:
    """Takes the parts' results in the inputs' order, whichever order they arrive in.

    `heard` is told of each part's runs as they join `runs`, and gets None when some are taken
    back because an input has to be read again in one piece.
    """

    def __init__(
        self,
        cluster: Cluster,
        inputs: Inputs,
        store: Store,
        *,
        statistics: bool = False,
        heard: Callable[[list[Run] | None], None] = lambda runs: None,
    ) -> None:
        self.runs: list[Run] = []
        self.accounts: dict[int, Account] = {}
        self.settled: dict[int, list[Run]] = {}  # by input, once nothing can be taken back
        self.records = 0
        self._tasks, self._heard = cluster.tasks, heard
        self._arguments = (cluster.scratch, store, statistics)
        # The client spends about a millisecond on a task, so a large cluster gets larger ones.
        self._divisions = divide(inputs, PART_BYTES * max(self._tasks.threads // 64, 1))
        self._results: dict[Part, Result] = {}
        self._division = self._part = self._first_run = 0
        self.places = {place for it in self._divisions for place in it.whole.places}
        for division in self._divisions:
            for part in division.parts:
                self._submit(part, division)

    @property
    def done(self) -> bool:
        return self._division == len(self._divisions)

    def _submit(self, part: Part, owner: object, urgency: int = READ) -> None:
        then = partial(self._arrived, part)
        self._tasks.add(urgency, read, part, *self._arguments, then=then, owner=owner)

    def _arrived(self, part: Part, result: Result) -> None:
        self._results[part] = result
        self.records += sum(account.report.records for account in result[0])
        while not self.done:
            division = self._divisions[self._division]
            part = division.parts[self._part]
            if part not in self._results:
                return
            self._heard(self._take(part, *self._results.pop(part)))

    def _take(self, part: Part, accounts: list[Account], runs: list[Run]) -> list[Run] | None:
        division = self._divisions[self._division]
        if before := self.accounts.get(part.places[0]):
            for run in runs:
                run.blocks = [it._replace(first_row=before.report.records) for it in run.blocks]
        if not division.add(self.accounts, part, accounts):
            self._tasks.abandon(division)
            for place in division.whole.places:
                self.accounts.pop(place, None)
            del self.runs[self._first_run :]
            division.parts, self._part = [division.whole], 0
            self._submit(division.whole, division, READ - 1)
            return None
        self.runs += runs
        self._part += 1
        if self._part == len(division.parts):
            self.settled |= {place: [] for place in division.whole.places}
            for run in self.runs[self._first_run :]:
                self.settled[run.place].append(run)
            self._division, self._part, self._first_run = self._division + 1, 0, len(self.runs)
        return runs
