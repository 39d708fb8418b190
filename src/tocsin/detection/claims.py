"""Run the detectors and the model's opinions over a day, and say which rows each claims."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.detection.judge import Judge
from tocsin.detection.signals import SIGNALS
from tocsin.detectors import LOW, MEASURE, Detector, Evidence, RecordDetector
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import HOUR, Timeline
from tocsin.kernels.arrays import Keys, Labels, Mask, Numbers
from tocsin.kernels.groups import find, group_by
from tocsin.state.day import Day
from tocsin.state.placement import is_popular
from tocsin.state.traffic import ACTIVITY, TICK
from tocsin.storage.tables import Table
from tocsin.threads import side_by_side

# The rows that detectors have claimed on earlier days, so that none is counted twice.
CLAIMED = Table("claimed", schema={"key": pl.UInt64, "ambient": pl.Boolean, "last": pl.Float64})

_FROM_ROWS = (
    "series", "time", "start", "last", "packets", "bytes", "sent", "src_key", "dst_key",
    "service_key", "port", "direction", "outsider", "unsolicited", "failed", "answered", "icmp",
    "housekeeping", "midstream", "asks", "flows", "counted", "vouched", "name_key", "proxied",
)  # fmt: skip

_BASE_SCORE, _FOR_LEVEL, _FOR_LOCAL, _FOR_EXCESS = 0.7, 0.1, 0.05, 0.05

_Covered = tuple[Detector, Evidence, Timeline]


class Claims(NamedTuple):
    """`rows` are of a day's activity. Each has a `signal`, `family`, `level` and `score`, the
    position of its first `sample`, and that of the claim that explains it as `parent`, or -1.
    """

    rows: pl.DataFrame
    samples: pl.DataFrame


def detector_scores(level: Numbers, direction: Numbers, excess: Numbers) -> Numbers:
    """Detectors rank by severity, then by whether a local host acts, then by their evidence."""
    surplus = 1 - 1 / np.maximum(excess.astype(np.float64), 1)
    return (
        _BASE_SCORE
        + _FOR_LEVEL * level
        + _FOR_LOCAL * (direction >= OUTBOUND)
        + _FOR_EXCESS * surplus
    )


def link_keys(channels: Keys, failed: Mask, times: Numbers) -> Keys:
    """Name a row more loosely, so that another sensor's record of the same flow finds it."""
    return ACTIVITY.row_keys(channels + failed, times)


def claim(day: Day, detectors: Sequence[Detector], judge: Judge) -> Claims | None:
    of_flows = [it for it in detectors if day.number >= 0 and not isinstance(it, RecordDetector)]
    detected = list(_detect(day, of_flows))
    parts = [*detected, _of_model(day, judge, detected)]
    if not (parts := [it for it in parts if len(it)]):
        return None
    rows = pl.concat(parts, how="diagonal_relaxed", rechunk=True)
    first, last = rows.select(pl.min("time") - HOUR, pl.max("last")).row(0)
    samples = day.samples(rows["row_key"].to_numpy(), (first, last))
    if samples.is_empty():
        return None
    keys = ACTIVITY.row_keys(samples["series"].to_numpy(), samples["time"].to_numpy())
    samples = samples.with_columns(row_key=keys)
    rows = rows.with_columns(sample=_find_samples(rows, samples))
    if not (found := rows["sample"].to_numpy() >= 0).all():  # as where a stored part was damaged
        places = np.r_[np.where(found, found.cumsum() - 1, -1), -1]
        rows = rows.with_columns(parent=places[rows["parent"].to_numpy()]).filter(found)
    return Claims(rows, samples) if len(rows) else None


def _detect(day: Day, detectors: Sequence[Detector]) -> Iterator[pl.DataFrame]:
    """A flow is claimed once in each family, by the first of its detectors."""
    shortlists = _shortlists(day, detectors)
    activity, earlier = day.activity, day.retain(CLAIMED, day.activity["key"])
    activity["claimed_before"], activity["firmly_claimed_before"] = (
        find(activity["key"], it["key"].to_numpy()) >= 0
        for it in (earlier, earlier.filter(~pl.col("ambient")))
    )
    # For each timing: the families that have claimed it, as bits, and its latest claim.
    families = list(dict.fromkeys(it.family for it in detectors))
    taken, latest = np.zeros(day.timing_count, np.uint32), np.full(day.timing_count, -1, np.int32)
    count = 0
    covered = side_by_side(lambda it: _covered(it, day), _emptying(shortlists))
    for detector, evidence, timings in _doubts_last(filter(None, covered)):
        family, others = 1 << families.index(detector.family), taken.take(timings["number"])
        if detector.ambient:
            timings = timings.where(
                (others == 0) & ~timings["claimed_before"] & ~timings["cleared"]
            )
        else:
            timings = timings.where((others & family == 0) & ~timings["firmly_claimed_before"])
        if not len(timings):
            continue
        numbers = timings["number"]
        taken[numbers] |= family
        timings["parent"] = np.full(len(timings), -1) if detector.independent else latest[numbers]
        claims, claim_of = _by_the_hour(timings, evidence, day)
        if not detector.independent:
            latest[numbers] = count + claim_of
        count += len(claims)
        day.remember(CLAIMED, claims.frame("key", "last").with_columns(ambient=detector.ambient))
        yield _as_claims(claims, detector, evidence)


def _doubts_last(found: Iterable[_Covered]) -> Iterator[_Covered]:
    """What one detector finds low, such as a punctual beacon, another may have more to say on."""
    doubts: list[_Covered] = []
    for detector, evidence, timings in found:
        if detector.ambient:
            yield from doubts
            doubts = []
        elif detector.by_host:
            low = np.broadcast_to(evidence.level, len(evidence.rows))[timings["trigger"]] == LOW
            doubts.append((detector, evidence, timings.where(low)))
            timings = timings.where(~low)
        yield detector, evidence, timings
    yield from doubts


class _Shortlist(NamedTuple):
    """The hourly rows whose timings a detector needs, and what it has found if it went by those."""

    detector: Detector
    rows: Timeline
    evidence: Evidence | None


def _shortlists(day: Day, detectors: Sequence[Detector]) -> deque[_Shortlist]:
    """Narrow the day down from channels to hours, and read only what is left."""
    candidates, chosen = [], np.zeros(len(day.channels), np.bool_)
    for channels in side_by_side(lambda it: it.candidates(day.channels, day), detectors):
        chosen[places := channels.places_in(day.channels)] = True
        candidates.append(places)
    day.examine(chosen)

    def shortlist(detector: Detector, places: np.ndarray) -> _Shortlist | None:
        if not len(places):
            return None
        rows = day.activity_of(Timeline(None, day.channels, places))
        if detector.timed:
            return _Shortlist(detector, detector.shortlist(rows, day), None)
        if not _mark_triggers(evidence := detector.find(rows, day), day):
            return None
        near = _spread(evidence.rows, evidence, slack=HOUR) >= 0
        evidence.rows["began"] = evidence.rows["time"]
        evidence.rows.release(up_to=day.activity)
        return _Shortlist(detector, evidence.rows.where(near), evidence)

    shortlists = deque(it for it in side_by_side(shortlist, detectors, candidates) if it)
    chosen = np.zeros(len(day.activity), np.bool_)
    for found in shortlists:
        chosen[found.rows.places_in(day.activity)] = True
    day.read_timings(chosen)
    return shortlists


def _emptying(shortlists: deque[_Shortlist]) -> Iterator[_Shortlist]:
    """So that each one's working columns are freed once it is done with."""
    while shortlists:
        yield shortlists.popleft()


def _mark_triggers(evidence: Evidence, day: Day) -> bool:
    """Give each row that fires its own position as its `trigger`, and say if there are any."""
    rows = evidence.rows
    fires = (evidence.excess >= 1) & (rows["time"] >= day.start) & ~rows["migrated"]
    rows["trigger"] = np.where(fires, np.arange(len(rows)), -1)
    return bool(fires.any())


def _covered(shortlist: _Shortlist, day: Day) -> _Covered | None:
    """The timings that the evidence reaches, each with the `trigger` among its rows that does."""
    detector, rows, evidence = shortlist
    if evidence is None:
        if not _mark_triggers(evidence := detector.find(rows, day), day):
            return None
        timings = evidence.rows
    else:  # an hour's row fires with its first flow
        timings = day.timings(rows)
        timings["trigger"] = np.where(timings["time"] == timings["began"], timings["trigger"], -1)
    timings["trigger"] = _spread(timings, evidence)
    timings.release(up_to=day.activity)
    return detector, evidence, timings.where(timings["trigger"] >= 0)


def _by_the_hour(timings: Timeline, evidence: Evidence, day: Day) -> tuple[Timeline, Labels]:
    """The part of each row of activity that has one parent, and which part each timing is in."""
    places, triggers = timings.places_in(day.activity), timings["trigger"]
    same = group_by(places.astype(np.uint64), timings["parent"].astype(np.uint64))
    level = np.broadcast_to(evidence.level, len(evidence.rows))[triggers].astype(np.float64)
    claims = Timeline(None, day.activity, places[same.first])
    claims["trigger"] = triggers[same.lowest(-level, -evidence.excess[triggers])]
    claims["parent"] = timings["parent"][same.first]
    flows, time = same.reduced(np.add, timings["flows"]), timings["time"][same.first]
    _cut_down(claims, flows)
    began = time - timings["duration"][same.first]
    claims["start"] = np.where(time > claims["time"], began, claims["start"])
    tick_ends = same.reduced(np.maximum, timings["time"]) // TICK * TICK + TICK
    claims["last"] = np.minimum(tick_ends, claims["last"])
    claims["time"] = time
    return claims, same.of


def _cut_down(rows: Timeline, flows: np.ndarray) -> None:
    """Leave each row so many of its flows, with their share of its totals."""
    share = flows / rows["flows"]
    for name in ("packets", "bytes", "sent"):
        rows[name] = np.round(rows[name] * share).astype(rows[name].dtype)
    rows["flows"] = flows


def _spread(rows: Timeline, evidence: Evidence, slack: float = 0) -> np.ndarray:
    """For each row, the `trigger` of a near one in its group, or -1."""
    time, own = rows["time"], rows["trigger"]
    triggers = own.copy()
    for find_nearest, seconds in (
        (rows.previous, evidence.linger),
        (rows.following, evidence.reach),
    ):
        nearest = find_nearest(evidence.group, own >= 0)
        limit = np.broadcast_to(seconds, len(evidence.rows))[own[nearest]]
        near = (triggers < 0) & (nearest >= 0) & (np.abs(time[nearest] - time) <= limit + slack)
        triggers[near] = own[nearest[near]]
    return triggers


def _as_claims(rows: Timeline, detector: Detector, evidence: Evidence) -> pl.DataFrame:
    def at_triggers(values: object) -> Numbers:
        every = np.broadcast_to(np.asarray(values), len(evidence.rows))
        return every[rows["trigger"]].astype(np.float64)

    level, excess = at_triggers(evidence.level), at_triggers(evidence.excess)
    return _placed(rows).with_columns(
        **{
            MEASURE + name: pl.Series(at_triggers(values), nan_to_null=True)
            for name, values in evidence.measures.items()
        },
        signal=pl.lit(detector.name, SIGNALS),
        family=pl.lit(detector.family, pl.Categorical),
        level=level.astype(np.uint8),
        score=detector_scores(level, rows["direction"], excess),
        row_key=rows["key"],
        opinion=pl.lit(0, pl.UInt64),
        parent=rows["parent"],
    )


def _placed(rows: Timeline) -> pl.DataFrame:
    return rows.frame(*_FROM_ROWS).with_columns(popular=is_popular(rows))


def _of_model(day: Day, judge: Judge, detected: list[pl.DataFrame]) -> pl.DataFrame:
    """The model has no say on what a detector has claimed, but keeps the rest of a row."""
    rows, flagged = day.flagged()
    keys = ACTIVITY.row_keys(rows["series"], rows["time"])
    left = rows["flows"].astype(np.int64)
    if detected and len(keys):
        claimed = pl.concat(
            it.filter(pl.col("parent") < 0).select("row_key", "flows") for it in detected
        )
        same = group_by(claimed["row_key"])
        counts = np.r_[same.reduced(np.add, claimed["flows"].to_numpy()), 0]
        left -= counts.take(find(keys, claimed["row_key"].to_numpy()[same.first]))
    if not (free := left > 0).any():
        return pl.DataFrame()
    _cut_down(rows := rows.where(free), left[free])
    opinions = flagged.select("signal", "family", "opinion", pl.col("score").cast(pl.Float64))
    claims = _placed(rows).hstack(opinions.filter(free))
    return judge.claims_of_model(claims.with_columns(row_key=keys[free], parent=-1))


def _find_samples(rows: pl.DataFrame, samples: pl.DataFrame) -> np.ndarray:
    """For the model a flow that it flagged, and for a detector the row's first."""
    found = np.full(len(rows), -1)
    by_model = rows["opinion"].to_numpy() != 0
    for claimed, opinion in ((~by_model, 0), (by_model, samples["opinion"].to_numpy())):
        if claimed.any():
            keys = samples["row_key"].to_numpy() ^ np.uint64(opinion)
            earliest = group_by(keys).lowest(samples["time"], samples["fingerprint"])
            wanted = (rows["row_key"] ^ rows["opinion"]).to_numpy()[claimed]
            found[claimed] = np.r_[earliest, -1].take(find(wanted, keys[earliest]))
    return found
