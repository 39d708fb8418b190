"""Reading the inputs on the workers, and putting the results back in order."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from tocsin.cluster._connection import Cluster
from tocsin.cluster._scratch import Blob, Put, Scratch
from tocsin.flows import Inputs, ReadReport
from tocsin.flows.parts import Account, Part, divide
from tocsin.flows.records import FLOWS, Batch

PART_BYTES = 64 << 20
AGAIN, READ = range(2)  # in order of urgency

Store = Callable[[Batch, str, Put], Blob]
Stored = tuple[int, str, Blob]  # the place of a batch's input among the sources, and its kind
Result = tuple[list[Account], list[Stored]]


def read(
    part: Part, scratch: Scratch, store: Store, kinds: Collection[str], statistics: bool
) -> Result:
    sources = part.open()
    with scratch.writing() as put:
        batches = [
            (place, batch.kind, store(batch, source.name, put))
            for place, source in zip(part.places, sources, strict=True)
            for batch in source.read(kinds, statistics=statistics)
        ]
    return list(map(part.account, sources)), batches


class Reading:
    """Takes the parts' results in the inputs' order, whichever order they arrive in."""

    def __init__(
        self,
        cluster: Cluster,
        inputs: Inputs,
        store: Store,
        kinds: Collection[str],
        *,
        statistics: bool = False,
    ) -> None:
        self.settled: dict[
            int, list[tuple[str, Blob]]
        ] = {}  # by input, once nothing can be taken back
        self.records = 0
        self._accounts: dict[int, Account] = {}
        self._unsettled: list[Stored] = []
        self._tasks, self._scratch = cluster.tasks, cluster.scratch
        self._arguments = (cluster.scratch, store, kinds, statistics)
        # The client spends about a millisecond on a task, so a large cluster gets larger ones.
        self._divisions = divide(inputs, PART_BYTES * max(self._tasks.threads // 64, 1))
        self._results: dict[Part, Result] = {}
        self._division = self._part = 0
        self.places = {place for it in self._divisions for place in it.whole.places}
        for division in self._divisions:
            for part in division.parts:
                self._submit(part, division)

    def batches(self, place: int, report: ReadReport) -> Iterator[Batch]:
        """Wait until an input has been read, fill in its report, and yield what was stored."""
        self._tasks.run(until=lambda: place in self.settled)
        vars(report).update(vars(self._accounts[place].report))
        for kind, blob in self.settled[place]:
            self._tasks.turn()
            yield Batch(kind, self._scratch.get(blob))

    def _submit(self, part: Part, owner: object, urgency: int = READ) -> None:
        then = partial(self._arrived, part)
        self._tasks.add(urgency, read, part, *self._arguments, then=then, owner=owner)

    def _arrived(self, part: Part, result: Result) -> None:
        self._results[part] = result
        self.records += sum(account.report.records for account in result[0])
        while self._division < len(self._divisions):
            division = self._divisions[self._division]
            part = division.parts[self._part]
            if part not in self._results:
                return
            self._take(part, *self._results.pop(part))

    def _take(self, part: Part, accounts: list[Account], batches: list[Stored]) -> None:
        division = self._divisions[self._division]
        if before := self._accounts.get(part.places[0]):
            first_row = before.report.records
            batches = [
                (place, kind, blob._replace(first_row=first_row * (kind == FLOWS)))
                for place, kind, blob in batches
            ]
        if not division.add(self._accounts, part, accounts):  # it must be read in one piece
            self._tasks.abandon(division)
            for place in division.whole.places:
                self._accounts.pop(place, None)
            division.parts, self._part, self._unsettled = [division.whole], 0, []
            self._submit(division.whole, division, AGAIN)
            return
        self._unsettled += batches
        self._part += 1
        if self._part == len(division.parts):
            self.settled |= {place: [] for place in division.whole.places}
            for place, kind, blob in self._unsettled:
                self.settled[place].append((kind, blob))
            self._division, self._part, self._unsettled = self._division + 1, 0, []
