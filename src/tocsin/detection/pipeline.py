"""The one pipeline: flows are added to state in any order, and days that changed are judged."""

import logging
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, pairwise
from operator import attrgetter

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detection.claims import CLAIMED, Claims, claim
from tocsin.detection.findings import CLAIMS, Findings, summarise
from tocsin.detection.incidents import describe_incidents
from tocsin.detection.inputs import read_batches
from tocsin.detection.judge import EVENTS, FLAGS, Judge
from tocsin.detection.record import FAMILIES
from tocsin.detection.record_claims import CLAIMED_RECORDS, with_record_claims
from tocsin.detection.trail import Trail, decisions
from tocsin.detection.triage import ALERTS, triage
from tocsin.detectors import DETECTORS
from tocsin.features.fields import name_keys
from tocsin.features.networks import Addresses
from tocsin.features.timeline import DAY, HOUR
from tocsin.flows import FLOW_SCHEMA, Source
from tocsin.flows.joining import Joiner, seconds
from tocsin.flows.records import FLOWS, Batch
from tocsin.frames import regroup
from tocsin.kernels.groups import mix
from tocsin.state.day import HOSTS, PAST, Day
from tocsin.state.events import keyed_records
from tocsin.state.placement import as_networks
from tocsin.state.seen import Copies, Seen
from tocsin.state.traffic import CHANNELS, UNTIMED_DAY, rows_for, series_keys
from tocsin.storage.parts import Archive, Parts, joined
from tocsin.storage.tables import Table
from tocsin.threads import one_ahead

log = logging.getLogger(__name__)

BATCH = 131_072  # flows
_UNTIMED_HOURS = 8  # over which records without a time are spread, so as to give several samples
_MOST_NAMED = 6  # networks
_REMEMBERED = {
    CLAIMED,
    CLAIMED_RECORDS,
    *(table for it in DETECTORS.values() for table in it.remembers),
}
_READ_KINDS = {kind for events in EVENTS for kind in events.kinds}
_SIZELESS = {"src_packets": pl.lit(0), "dst_packets": pl.lit(0), "state": pl.lit("")}
_NO_CLAIMS = pl.DataFrame(
    schema=dict.fromkeys(("finding", "key", "link"), pl.UInt64)
    | dict.fromkeys(("time", "last"), pl.Float64)
)


def _load_kernels() -> None:
    # Numba takes a while over its first call, which is better spent while the input is being read.
    Addresses(pl.Series(["::"])).keys()


class Pipeline:
    """Takes records, which have the flow schema's columns and `input` and `row`.

    Attributes
    ----------
    stats : counts of flows: all `taken`, `repeated`, `untimed`, and `dropped` for want of room
    findings : for each day that has been judged
    triaged : after `finish`, every finding with what became of it
    """

    def __init__(self, judge: Judge, archive: Archive | None = None) -> None:
        self.judge = judge
        self.parts = Parts(archive)
        self.joiner = Joiner(archive)
        self.stats: Counter[str] = Counter()
        self.changed_days: set[int] = set()
        self.findings: dict[int, Findings] = {}
        self.triaged = pl.DataFrame()
        self.trail: Trail | None = None
        self.scores_all = False
        self.seen = Seen(self.parts)
        self.claim_tables: tuple[Table, ...] = (CLAIMS,)
        self._detectors = judge.settings.enabled_detectors()
        self._dropped: dict[int, int] = {}
        self._unplaced: dict[int, tuple[int, int]] = {}
        self._assumed: list[str] = []

    def keep_scores(self) -> None:
        """Call this first, in order to have `decisions` later."""
        self.trail, self.scores_all = Trail(scores=True), True

    def read(self, sources: Sequence[Source]) -> None:
        # A thread that waits on a pipe could not be interrupted.
        ahead = all(source.rereadable for source in sources)
        self.run(read_batches(sources, self.judge.model), ahead=ahead)

    def run(self, batches: Iterable[pl.DataFrame | Batch], *, ahead: bool = False) -> None:
        """Take some inputs, each from its beginning. A frame by itself holds flows.

        If `ahead`, the next batch is read while this one is being added.
        """
        threading.Thread(target=_load_kernels).start()
        self.seen.copies = Copies()
        enriched = self._enriched(
            Batch(FLOWS, it) if isinstance(it, pl.DataFrame) else it for it in batches
        )
        with closing(one_ahead(enriched, 2) if ahead else enriched) as ready:
            self._take(ready)

    def add(self, batches: Iterable[Batch]) -> None:
        """Take some more of inputs that are being followed."""
        self._take(self._enriched(batches))

    def _take(self, batches: Iterable[Batch]) -> None:
        for kind, rows in batches:
            if kind == FLOWS:
                self.step(rows)
            else:
                self._step_records(kind, rows)
            del rows  # before waiting for the next

    def _enriched(self, batches: Iterable[Batch]) -> Generator[Batch, None, None]:
        for kind, run in groupby(self._joined(batches), attrgetter("kind")):
            frames = (batch.rows for batch in run)
            if kind != FLOWS:
                yield from (Batch(kind, self._keyed(kind, rows)) for rows in frames)
                continue
            for is_enriched, alike in groupby(frames, lambda it: "opinion" in it):
                for rows in regroup(alike, BATCH):
                    enrich = partial(self.judge.enrich, score_all=self.scores_all)
                    yield Batch(kind, rows if is_enriched else enrich(rows))

    def _joined(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Flows that a worker has enriched go back to being records if they turn out to change."""
        for batch in batches:
            kind, rows = self.joiner.take(batch)
            if rows is not batch.rows and "opinion" in rows:
                rows = rows.select(*FLOW_SCHEMA, "row", "input").cast(FLOW_SCHEMA)
            yield Batch(kind, rows)
        if len(rows := self.joiner.still_open()):
            yield Batch(FLOWS, rows.select(*FLOW_SCHEMA, "row", "input").cast(FLOW_SCHEMA))

    def _keyed(self, kind: str, records: pl.DataFrame) -> pl.DataFrame:
        """Records that detectors read get keys, and the name that their flow has."""
        if kind not in _READ_KINDS:
            return records
        records = self.joiner.named_as_flows(kind, records.drop_nulls(["src_ip", "dst_ip"]))
        return keyed_records(kind, records, self.judge.settings.local)

    def _step_records(self, kind: str, records: pl.DataFrame) -> None:
        self.stats["records"] += len(records)
        self.changed_days.update(np.unique(seconds(records) // DAY).astype(int).tolist())
        if kind not in _READ_KINDS or records.is_empty():
            return
        weight, _ = self.seen.weigh(records.select("ts", "uid", "input", "connection", **_SIZELESS))
        records = records.with_columns(flows=weight).filter(weight > 0)
        for events in (it for it in EVENTS if kind in it.kinds and len(records)):
            rows = events.select(kind, records)
            for day, of_day in events.table.by_period(rows) if rows is not None else ():
                self.parts.add(events.table, day, events.table.merged(of_day))

    def step(self, flows: pl.DataFrame) -> None:
        """Add flows from `Judge.enrich` to the state."""
        self.stats["taken"] += len(flows)
        if flows["ts"].has_nulls():
            untimed, flows = flows.filter(pl.col("ts").is_null()), flows.drop_nulls("ts")
            self.stats["untimed"] += untimed["src_ip"].count()
            untimed = self._weighed_untimed(untimed)
            hour = (pl.col("fingerprint") % _UNTIMED_HOURS).cast(pl.Float64)
            series = mix(series_keys(untimed, FLAGS), name_keys(untimed["input"]))
            self._add(untimed.with_columns(time=UNTIMED_DAY * DAY + hour * HOUR, series=series))
        if len(flows):
            flows = self._weighed(flows)
            self._add(flows.with_columns(series=series_keys(flows, FLAGS)))

    def _weighed(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Add how many times each flow counts, and whether it is to be `added` to the state."""
        weight, repeat = self.seen.weigh(flows)
        return flows.with_columns(weight=weight, repeat=repeat, added=weight > 0)

    def _weighed_untimed(self, flows: pl.DataFrame) -> pl.DataFrame:
        fingerprint = mix(flows["fingerprint"], flows["row"].cast(pl.UInt64))
        return flows.with_columns(fingerprint=fingerprint, weight=pl.lit(1, pl.UInt32), added=True)

    def _add(self, flows: pl.DataFrame) -> None:
        self.stats["repeated"] += len(flows) - int(flows["weight"].to_numpy().sum())
        if self.trail:
            self.trail.add(flows)
        for day, of_day in CHANNELS.by_period(flows):
            self.changed_days.add(day)  # even by repeats, since the settings may be new
            if of_day["added"].any():
                self._add_day(day, of_day)

    def _add_day(self, day: int, flows: pl.DataFrame) -> None:
        for table, rows in rows_for(flows, FLAGS):
            self.parts.add(table, day, rows)

    def evaluate(self) -> None:
        """Judge the days that have changed, and the later ones whose past that changes."""
        tables = (CHANNELS, *(it.table for it in EVENTS))
        held = sorted({day for table in tables for day in self.parts.periods(table)})
        links = {
            day: later
            for day, later in pairwise(held)
            if day != UNTIMED_DAY and (later - day) * DAY <= PAST and self._hands_over(day, later)
        }
        with_past, earlier = set(self.parts.periods(HOSTS)), {it: day for day, it in links.items()}
        due = self.changed_days & set(held)
        for changed in sorted(due):
            if changed in earlier and changed not in with_past:
                due.add(earlier[changed])
            number = changed
            while number in links and (number - changed) * DAY < PAST:
                due.add(number := links[number])
        for number in sorted(due):
            if self.parts.is_large:  # judging a large day needs the room
                self.parts.spill()
                self.seen.let_go()
            day = Day(self.parts, number, FLAGS, _REMEMBERED, infer=not self.judge.settings.local)
            self._judge_day(day)
            if links.get(number) in due:
                day.hand_over(links[number])
            del day
        self.changed_days = set()

    def _hands_over(self, day: int, later: int) -> bool:
        return True

    def _salt(self, day: int) -> int:
        return day

    def _judge_day(self, day: Day) -> Claims | None:
        claims = with_record_claims(claim(day, self._detectors, self.judge), day, self._detectors)
        findings, claimed = Findings(), None
        if claims:
            findings, claimed = summarise(claims, self.judge.settings.allow, self._salt(day.number))
            findings.name_hosts(self.joiner.host_names)
        self.findings[day.number] = findings
        self.parts.replace(CLAIMS, day.number, claimed)
        self.stats["dropped"] += max(day.dropped - self._dropped.get(day.number, 0), 0)
        self._dropped[day.number] = day.dropped
        if day.number != UNTIMED_DAY:
            self._unplaced[day.number] = day.unplaced_flows()
            self._assumed = as_networks(day.local) or self._assumed
        return claims

    def finish(self) -> pl.DataFrame:
        """Judge what has been taken, and return the incidents."""
        self.evaluate()
        findings = Findings.joined(self.findings.values())
        self.triaged = triage(findings.table, findings, self.judge)
        self.stats["allowed"] = int(self.triaged.filter("allowed")["flows"].sum())
        return describe_incidents(self.triaged.filter(ALERTS), findings, self.judge)

    def followed(self) -> Iterator[pl.DataFrame]:
        """After `finish`, this run's flows with the position of their `finding` in `triaged`."""
        if self.trail:
            span = (self.trail.first - HOUR, self.trail.last + HOUR)
            days = ((it, day) for it in self.claim_tables for day in self.parts.periods(it))
            claims = (part for table, day in days for part in self.parts.frames(table, day, span))
            yield from self.trail.followed(joined([_NO_CLAIMS, *claims]), self.triaged)

    def decisions(self) -> Iterator[pl.DataFrame]:
        """After `keep_scores` and `finish`, what was decided about each flow."""
        benign = str(self.judge.model.about.benign_label)
        return (decisions(flows, self.triaged, benign) for flows in self.followed())

    def news(self, incidents: pl.DataFrame) -> pl.DataFrame:
        """Those of the incidents from `finish` that are new or have escalated."""
        return incidents

    def notified(self) -> None:
        """Say that the news has reached the user."""

    def gaps(self) -> list[str]:
        """Why finding nothing would be no evidence of safety, if it would not."""
        if not (dropped := self.stats["dropped"]):
            return []
        return [
            f"for want of room, {wording.counted(dropped, 'flow')} of the busiest hosts went "
            "unexamined; give parts of the network a run or a site each"
        ]

    def assumption(self) -> str | None:
        """Which public networks have been taken for local."""
        if not (networks := self._assumed):
            return None
        more = [f"{len(networks) - _MOST_NAMED:,} more"] if networks[_MOST_NAMED:] else []
        named = wording.listed(networks[:_MOST_NAMED] + more)
        return f"took {named} as local, going by their traffic; --local names the local networks"

    def blind_spot(self) -> str | None:
        """What is not being looked for, if there are no flows or most have no local end."""
        if self.stats["records"] and not self.stats["taken"] and not self.parts.periods(CHANNELS):
            return (
                "there are no flows, so scans, floods, beacons and uploads were not looked for; "
                "give the log of connections too"
            )
        unplaced, flows = np.sum([(0, 0), *self._unplaced.values()], axis=0)
        if 2 * unplaced <= flows:
            return None
        return (
            "most flows have no local end, so exfiltration and lateral movement were not looked "
            "for in them; name the local networks with --local"
        )

    def log_notes(self) -> None:
        """Say what was assumed, and which flows were not judged as usual."""
        known = {*FAMILIES, *self.judge.model.families}
        for family in sorted(
            {name for it in self.judge.settings.allow for name in it.families} - known
        ):
            log.warning("an allow entry names %r, but that is no family here.", family)
        for name, (level, sentence) in _NOTES.items():
            if self.stats[name] > 0:
                log.log(level, sentence, wording.counted(self.stats[name], "record"))
        for level, note in (
            (logging.WARNING, self.assumption()),
            (logging.WARNING, self.blind_spot()),
        ):
            if note:
                log.log(level, "%s", note)
        for gap in Pipeline.gaps(self):  # a site's damage is logged where it is met
            log.error("%s", gap)


_NOTES = {
    "repeated": (logging.INFO, "%s had been seen before, or by another sensor, and counted once."),
    "allowed": (logging.INFO, "The allow-list held back %s."),
    "approved": (logging.INFO, "Verdicts held back %s; `tocsin review --list` shows which."),
    "late": (
        logging.WARNING,
        "%s came days after the rest of their day, and were judged apart from it.",
    ),
    "untimed": (
        logging.WARNING,
        "%s had no time, so only the model judged them, not the detectors.",
    ),
}
