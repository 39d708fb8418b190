"""What workers do for `detect`: each stage of the engine, from stored frames to stored frames."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
import polars as pl

from tocsin.cluster._reading import Run
from tocsin.cluster._scratch import Blob, Put, Scratch
from tocsin.detection import notes
from tocsin.detection.behaviours import MARKS
from tocsin.detection.engine import Engine
from tocsin.detection.inputs import as_records
from tocsin.detection.judgement import Judge
from tocsin.detection.ledger import TABLES
from tocsin.detection.model import Model
from tocsin.detection.ordering import regroup, timed_apart
from tocsin.detection.settings import Settings
from tocsin.features.baselines import Baselines
from tocsin.features.context import find_originals
from tocsin.features.timeline import Timeline
from tocsin.features.traits import add_traits, prepare

BLOCKS_IN_STEP = 4

Stored = dict[str, Blob]


@dataclass(frozen=True)
class Brief:
    """All that a worker needs to make the same engine as the client's."""

    scratch: Scratch
    model: Blob
    settings: Settings
    step: int
    max_flows: int
    scores: bool

    def engine(self) -> Engine:
        engine = Engine(Judge(_model(self.scratch, self.model), self.settings))
        engine.history.max_flows = self.max_flows
        engine.history.adds_context = engine.judge.model.taught
        return engine

    def sort(self, batch: pl.DataFrame, name: str, put: Put) -> list[Run]:
        """Store a batch in order of its flows' ends. Untimed ones get a run of their own."""
        runs = []
        for records in timed_apart(as_records(batch, name, _model(self.scratch, self.model))):
            if records["ts"].has_nulls():
                runs.append(Run([put(records)]))
                continue
            records = records.sort("end", maintain_order=True)
            rows, ends = self.step // BLOCKS_IN_STEP, records["end"]
            times = [*ends.gather_every(rows), ends[-1]]
            runs.append(Run(list(map(put, records.iter_slices(rows))), times))
        return runs


@lru_cache(maxsize=1)
def _model(scratch: Scratch, blob: Blob) -> Model:
    return Model.from_bytes(scratch.get(blob).item(), "the model")


def merge(brief: Brief, blocks: list[Blob], cuts: list[float]) -> list[Blob]:
    """Prepare, in their final order, the flows that end between the first cut and the last."""
    within = pl.col("end").is_between(cuts[0], cuts[-1], closed="left")
    frames = [brief.scratch.get(block).filter(within) for block in blocks]
    prepared = []
    with brief.scratch.writing() as put:
        for bounds in pairwise(cuts):  # short stretches stay in the processor's cache
            edges = (frame["end"].search_sorted(pl.Series(bounds), "left") for frame in frames)
            parts = [it[start:stop] for it, (start, stop) in zip(frames, edges, strict=True)]
            if parts := [it for it in parts if len(it)]:
                prepared.append(put(prepare(pl.concat(parts), brief.settings.local)))
    return prepared


def survey(brief: Brief, slices: list[Blob]) -> Stored:
    """What these flows add to the hosts' baselines."""
    baselines = Baselines()
    for step in regroup(map(brief.scratch.get, slices), brief.step):
        flows = Timeline(step)
        baselines.add(flows.where(find_originals(flows) == flows.positions))
    with brief.scratch.writing() as put:
        return {name: put(table) for name, table in vars(baselines).items()}


def add_up(brief: Brief, surveys: list[Stored]) -> Stored:
    """The baselines after all of these, which are given in order of time."""
    total = Baselines()
    for found in surveys:
        total.merge(Baselines(**{name: brief.scratch.get(it) for name, it in found.items()}))
    with brief.scratch.writing() as put:
        return {name: put(table) for name, table in vars(total).items()}


@dataclass
class Leg:
    """What came of taking a history through some slices."""

    state: Stored = field(default_factory=dict)  # for the next leg
    settled: list[Blob] = field(default_factory=list)  # those that need a decision
    pending: list[Blob] = field(default_factory=list)  # at the end of a range
    marks: list[Blob] = field(default_factory=list)  # made on flows of earlier ranges
    counts: Counter[str] = field(default_factory=Counter)


def advance(
    brief: Brief, state: Stored, slices: list[Blob], skip: int, warming: bool, ends: str | None
) -> Leg:
    """Take the history on, in the very steps that a single process would take.

    Flows short of a whole step wait for the next leg, or the next range, unless `ends` is "input".
    While `warming`, the flows belong to an earlier range and nothing is reported.
    """
    engine, leg, get = brief.engine(), Leg(), brief.scratch.get
    history = engine.history
    held = {name: get(blob) for name, blob in state.items()}
    history.flows = held.pop("flows", history.flows)
    waiting = [held.pop("waiting")] if "waiting" in held else []
    history.baselines = Baselines(**held)
    arrivals = chain(waiting, map(get, slices))
    if skip:
        arrivals = chain([pl.concat(arrivals).slice(skip)])
    left_over = {}

    with brief.scratch.writing() as put:

        def hand_on(flows: pl.DataFrame, blobs: list[Blob]) -> None:
            if flows["earlier"].any():
                marked = flows.filter(pl.col("earlier"), pl.col("mark") > 0)
                leg.marks.append(put(marked.select("input", "row", *MARKS)))
                flows = flows.filter(~pl.col("earlier"))
            leg.counts.update(notes.tally_records(flows))
            if not brief.scores and blobs is leg.settled:  # a pending flow may yet be marked
                flows = engine.judge.suspects(flows)
            if len(flows):
                blobs.append(put(flows))

        for step in regroup(arrivals, brief.step):
            if len(step) < brief.step and ends != "input":
                left_over["waiting"] = step
            elif warming:
                history.advance(step.with_columns(earlier=True))
            else:
                hand_on(history.advance(step), leg.settled)
        if ends and len(history.flows):
            hand_on(history.flows, leg.settled if ends == "input" else leg.pending)
    if not ends:
        frames = vars(history.baselines) | left_over
        with brief.scratch.writing() as put:
            leg.state = {name: put(frame) for name, frame in frames.items()}
            if len(history.flows):
                leg.state["flows"] = put(history.flows)
    leg.counts["evicted"] = 0 if warming else history.evicted
    return leg


@dataclass
class Decisions:
    ledger: Stored
    scores: list[Blob]
    counts: Counter[str]


def decide(brief: Brief, settled: list[Blob], marks: list[Blob]) -> Decisions:
    """Settle flows. `marks` are what later ranges made of them."""
    engine, scores = brief.engine(), []
    with brief.scratch.writing() as put:
        if brief.scores:
            engine.observers.append(lambda it: scores.append(put(engine.judge.scores(it))))
        for flows in regroup(map(brief.scratch.get, settled), brief.step):
            if "mark" not in flows:  # untimed, so they have come straight from the reader
                engine.step(add_traits(flows, brief.settings.local))
                continue
            for later in marks:
                flows = _with_marks(flows, brief.scratch.get(later))
            engine.decide(flows)
        ledger = {name: put(engine.ledger[name]) for name in TABLES} if engine.ledger else {}
    return Decisions(ledger, scores, engine.counts)


def _with_marks(flows: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """As in the history, a mark gives way only to that of a behaviour listed before it."""
    both = later.join(flows.select("input", "row", old="mark"), ["input", "row"])
    stronger = both.filter((pl.col("old") == 0) | (pl.col("mark") < pl.col("old")))
    return flows.update(stronger.drop("old"), on=["input", "row"])


def overlapping(runs: list[Run], cuts: list[float]) -> list[Blob]:
    """The blocks that may hold a flow between the first cut and the last, in the inputs' order."""
    blocks = []
    for run in sorted(runs, key=lambda it: it.place):
        times = np.array(run.times)
        needed = (times[:-1] < cuts[-1]) & (times[1:] >= cuts[0])
        blocks += [run.blocks[at] for at in np.flatnonzero(needed)]
    return blocks
