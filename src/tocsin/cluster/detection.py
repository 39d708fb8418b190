"""`detect` on a cluster: the client's side, which holds descriptions of flows but no flows."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np
import polars as pl

from tocsin.cluster import _stages as stages
from tocsin.cluster._connection import Cluster
from tocsin.cluster._reading import Reading, Run
from tocsin.cluster._scratch import Blob
from tocsin.cluster._stages import BLOCKS_IN_STEP, Brief, Decisions, Leg, Stored
from tocsin.detection import ordering
from tocsin.detection.behaviours import CHECK_INS, LONGEST_INTERVAL
from tocsin.detection.engine import Engine
from tocsin.detection.history import LATENESS
from tocsin.features.timeline import DAY
from tocsin.flows import Inputs

ADVANCE, DECIDE, MERGE = range(3)  # in order of urgency

# Sizes in steps of the engine.
SLICE = 2
LEG = range(3, 13)  # saving and loading the history costs about as much as half a step
AHEAD = 50  # merged and waiting for the history, at most
LONGEST_WARM_UP = 200


class Detection:
    """Leaves an engine as `Engine.run` would, ready for `finish`. Observers get only scores."""

    def __init__(self, cluster: Cluster, engine: Engine, inputs: Inputs) -> None:
        self._cluster, self._engine, self._inputs = cluster, engine, inputs
        with cluster.scratch.writing() as put:
            model = put(pl.DataFrame({"model": [engine.judge.model.to_bytes()]}))
        self._brief = Brief(
            cluster.scratch,
            model,
            engine.judge.settings,
            ordering.STEP,
            engine.history.max_flows,
            scores=bool(engine.observers),
        )
        self._reading = Reading(cluster, inputs, self._brief.sort, heard=self._heard)
        self._pass = _Pass(cluster, self._brief)
        self._hopeful = cluster.ranges == 1

    def describe(self) -> str:
        return f"Read {self._reading.records:,} records, judged {self._pass.judged:,} flows"

    def run(self) -> None:
        tasks, reading = self._cluster.tasks, self._reading
        tasks.run(until=lambda: reading.done)
        for place, account in reading.accounts.items():
            vars(self._inputs.sources[place].report).update(vars(account.report))
        self._pass.conclude(self._absorb)
        tasks.run()

    def _heard(self, runs: list[Run] | None) -> None:
        """Start on the history before all is read, in the hope that the inputs are in order."""
        earliest = min((run.times[0] for run in runs or () if run.times), default=inf)
        if runs is None or earliest < self._pass.reached:
            self._cluster.tasks.abandon(self._pass)
            self._pass, self._hopeful = _Pass(self._cluster, self._brief), False
            runs = self._reading.runs
        self._pass.add(runs)
        if self._hopeful and earliest < inf:
            self._pass.cut(earliest - LATENESS)

    def _absorb(self, decisions: Decisions) -> None:
        engine, get = self._engine, self._cluster.scratch.get
        engine.counts.update(decisions.counts)
        for table, blob in decisions.ledger.items():
            engine.ledger.extend(table, get(blob))
        for scores in map(get, decisions.scores):
            for observer in engine.observers:
                observer(scores)


@dataclass
class _Slice:
    blocks: list[Blob]
    cuts: list[float]
    flows: list[Blob] | None = None  # once merged

    @property
    def rows(self) -> int:
        return sum(blob.rows for blob in self.flows or ())


@dataclass
class _Range:
    """One history's way through the slices, by their numbers. Before `own` it only warms up."""

    next: int = 0
    own: int = 0
    stop: int | None = None
    skip: int = 0  # flows to leave out, so that its steps are those of a single process
    state: Stored = field(default_factory=dict)
    busy: bool = False
    ended: bool = False
    pending: list[Blob] = field(default_factory=list)
    marks: list[Blob] = field(default_factory=list)
    first: int = 0


class _Pass:
    """One attempt to take the flows through the engine in order of time."""

    def __init__(self, cluster: Cluster, brief: Brief) -> None:
        self.reached = -inf  # flows that end before this have been given to slices
        self.judged = 0
        self._cluster, self._brief = cluster, brief
        self._runs: list[Run] = []  # with flows still to be given to slices
        self._slices: list[_Slice] = []
        self._submitted = self._merged = 0
        self._single = cluster.ranges == 1
        self._ranges = [_Range()] if self._single else []
        self._decisions: list[Decisions] = []
        self._deliver: Callable[[Decisions], None] = self._decisions.append

    def add(self, runs: list[Run]) -> None:
        for run in runs:
            if run.times:
                self._runs.append(run)
            else:
                self._decide(run.blocks)

    def cut(self, until: float) -> None:
        """Make slices of the flows that end before a time."""
        starts = np.sort([time for run in self._runs for time in run.times[:-1]])
        starts = starts[(starts > self.reached) & (starts <= until)]
        cuts = [self.reached, *np.unique(starts[:: BLOCKS_IN_STEP // 2]).tolist()]
        each = 2 * SLICE
        cuts = [*cuts, inf] if until == inf else cuts[: (len(cuts) - 1) // each * each + 1]
        coming = deque(sorted(enumerate(self._runs), key=lambda it: it[1].times[0]))
        current: dict[int, Run] = {}
        for at in range(0, len(cuts) - 1, each):
            own = cuts[at : at + each + 1]
            while coming and coming[0][1].times[0] < own[-1]:
                current.update([coming.popleft()])
            current = {key: run for key, run in sorted(current.items()) if run.times[-1] >= own[0]}
            self._slices.append(_Slice(stages.overlapping(list(current.values()), own), own))
        self.reached = cuts[-1]
        self._runs = [run for run in self._runs if run.times[-1] >= self.reached]
        self._proceed()

    def conclude(self, deliver: Callable[[Decisions], None]) -> None:
        """All has been read, so that what has been decided stands."""
        self._deliver = deliver
        self.cut(inf)
        while self._decisions:
            deliver(self._decisions.pop())
            self._cluster.tasks.turn()

    def _task(self, urgency: int, stage: Any, *arguments: Any, then: Any) -> None:
        self._cluster.tasks.add(urgency, stage, self._brief, *arguments, then=then, owner=self)

    def _proceed(self) -> None:
        limit = self._ranges[0].next + AHEAD // SLICE if self._single else inf
        while self._submitted < min(len(self._slices), limit):
            piece = self._slices[self._submitted]
            self._task(
                MERGE, stages.merge, piece.blocks, piece.cuts, then=partial(self._on_merged, piece)
            )
            self._submitted += 1
        if self._single:
            self._advance(self._ranges[0])

    def _on_merged(self, piece: _Slice, flows: list[Blob]) -> None:
        piece.flows, piece.blocks = flows, []
        self._merged += 1
        if not self._single and self._merged == len(self._slices):
            self._share_out()
        self._proceed()

    def _flows(self, start: int, stop: int) -> list[Blob]:
        return [blob for piece in self._slices[start:stop] for blob in piece.flows or ()]

    def _advance(self, lane: _Range) -> None:
        """Start a range's next leg, if enough is ready for one."""
        if lane.busy or lane.ended:
            return
        warming, count = lane.next < lane.own, len(self._slices)
        end = lane.own if warming else count if lane.stop is None else lane.stop
        stop, rows, step = lane.next, 0, self._brief.step
        # The flows to skip are cut from a leg that is held whole, so that leg is kept short.
        longest = step if lane.skip else LEG[-1] * step
        while stop < end and rows < longest and self._slices[stop].flows is not None:
            stop, rows = stop + 1, rows + self._slices[stop].rows
        arrived = stop == end and self.reached == inf
        shortest = LEG[0] * step if lane.state and not lane.skip else step
        full = rows >= shortest or stop == lane.next + AHEAD // SLICE
        if not (arrived or full):
            return
        ends = ("input" if end == count else "range") if arrived and not warming else None
        flows = self._flows(lane.next, stop)
        spent = [*lane.state.values(), *(flows if self._single else ())]
        then = partial(self._on_advanced, lane, spent, 0 if warming else rows)
        self._task(ADVANCE, stages.advance, lane.state, flows, lane.skip, warming, ends, then=then)
        lane.next, lane.skip, lane.busy, lane.ended = stop, 0, True, ends is not None

    def _on_advanced(self, lane: _Range, spent: list[Blob], rows: int, leg: Leg) -> None:
        self.judged += rows
        lane.state, lane.pending, lane.busy = leg.state, leg.pending, False
        lane.marks += leg.marks
        self._advance(lane)
        self._proceed()
        for at in range(0, len(leg.settled), LEG[0]):
            self._decide(leg.settled[at : at + LEG[0]])
        self._cluster.tasks.add(DECIDE, self._cluster.scratch.discard, spent)
        if all(it.ended and not it.busy for it in self._ranges):
            for at, earlier in enumerate(self._ranges):
                later = [it for it in self._ranges[at + 1 :] if it.first < (earlier.stop or 0)]
                self._decide(earlier.pending, [blob for it in later for blob in it.marks])
        self._deliver(Decisions({}, [], leg.counts))

    def _decide(self, flows: list[Blob], marks: list[Blob] | None = None) -> None:
        if flows:
            self._task(DECIDE, stages.decide, flows, marks or [], then=lambda it: self._deliver(it))

    def _share_out(self) -> None:
        """Cut the slices into ranges, and sum up the baselines with which each must start."""
        self._ranges = _plan_ranges(self._slices, self._cluster.ranges, self._brief)
        surveys: dict[int, Stored] = {}

        def begin(lane: _Range, state: Stored) -> None:
            lane.state = state
            self._advance(lane)

        def surveyed(at: int, found: Stored) -> None:
            surveys[at] = found
            if len(surveys) == len(self._ranges) - 1:
                for count, lane in enumerate(self._ranges[1:], 1):
                    before = [surveys[it] for it in range(count)]
                    self._task(ADVANCE, stages.add_up, before, then=partial(begin, lane))

        for at, (lane, following) in enumerate(pairwise(self._ranges)):
            flows = self._flows(lane.first, following.first)
            self._task(ADVANCE, stages.survey, flows, then=partial(surveyed, at))
        self._advance(self._ranges[0])


def _plan_ranges(slices: list[_Slice], wanted: int, brief: Brief) -> list[_Range]:
    """Ranges of about equal work. Each warms up on as much as the slowest beacon's test sees."""
    memory = 2 * CHECK_INS * max(brief.engine().history.strictness, 1) * LONGEST_INTERVAL + DAY
    before = np.cumsum([0, *(piece.rows for piece in slices)])
    times = np.array([piece.cuts[0] for piece in slices])
    shares = np.searchsorted(before, np.arange(1, wanted) * before[-1] / wanted)
    starts = sorted({0, *(it for it in shares.tolist() if before[it] < before[-1])})
    ranges = []
    for own, stop in pairwise([*starts, len(slices)]):
        by_time = np.searchsorted(times, times[own] - memory, "right") - 1
        most, least = np.searchsorted(
            before, before[own] - np.array([LONGEST_WARM_UP, 2]) * brief.step, "right"
        )
        first = int(max(min(max(by_time, most - 1), least - 1), 0)) if own else 0
        ranges.append(_Range(first, own, stop, int(-before[first] % brief.step), first=first))
    return ranges
