"""The recent flows that the behaviours still need, and the step that adds new ones to them."""

import numpy as np
import polars as pl

from tocsin.detection import behaviours
from tocsin.detection.frames import split
from tocsin.features.baselines import Baselines, administers
from tocsin.features.context import (
    CONTEXT_COLUMNS,
    CONTEXT_WINDOW,
    find_originals,
    host_context,
)
from tocsin.features.timeline import DAY, HOUR, MINUTE, Timeline
from tocsin.features.traits import INTERNAL

# A record may arrive this long after later ones and still be judged as if it had come in order.
LATENESS = 10 * MINUTE
MAX_FLOWS = 300_000

_BLANK = (
    dict.fromkeys(CONTEXT_COLUMNS, np.float32)
    | dict.fromkeys((*behaviours.ROLES, "repeat", "known", "counted", "earlier"), np.bool_)
    | behaviours.MARKS
)
_FLOODS = [n for n, it in enumerate(behaviours.BEHAVIOURS.values(), 1) if it.family == "flood"]


def _unjudged(flows: pl.DataFrame) -> pl.DataFrame:
    """Add the columns that judging fills in, empty."""
    absent = {name: dtype for name, dtype in _BLANK.items() if name not in flows}
    return flows.with_columns(**{name: np.zeros(len(flows), it) for name, it in absent.items()})


def _time_reached(flows: pl.DataFrame) -> float:
    """Nearly the latest end of sorted flows, so that one wild clock does not age all the others."""
    return flows["end"][(len(flows) - 1) * 99 // 100]


class History:
    """Holds each flow for as long as a later one could change its mark, and then lets it go."""

    def __init__(self, strictness: float = 1.0, max_flows: int = MAX_FLOWS) -> None:
        self.strictness, self.max_flows = strictness, max_flows
        self.flows = pl.DataFrame()
        self.baselines = Baselines()
        self.evicted = 0  # flows let go early for want of room
        self.late = 0
        self.adds_context = True  # only verdicts learn from it

    def advance(self, arrivals: pl.DataFrame) -> pl.DataFrame:
        """Judge new flows, which carry traits and are sorted by `end`. Return the settled flows."""
        if arrivals["end"].has_nulls():  # with no time, only the model can judge them
            return _unjudged(arrivals)
        columns = self._judged(arrivals)
        self.flows = pl.DataFrame()
        self.flows, settled = split(columns, columns.pop("kept"))
        return settled

    def _judged(self, arrivals: pl.DataFrame) -> dict[str, pl.Series]:
        frame, since = self._merge(arrivals)
        whole = Timeline(frame)
        original = find_originals(whole)
        whole["repeat"] = original != whole.positions
        whole["open"] = whole["fresh"] | (whole["end"] >= since)
        flows = whole.where(~whole["repeat"]) if whole["repeat"].any() else whole

        first = arrivals["end"][0]
        self.baselines.add(flows.where(flows["fresh"] & ~flows["known"]))
        if self.adds_context:
            recent = flows.where(flows["end"] >= first - CONTEXT_WINDOW)
            fresh = recent["fresh"]
            for name, values in host_context(recent).items():
                whole[name][recent.positions[fresh]] = values[fresh]
        behaviours.mark(behaviours.Scene(flows, min(since, first), self.baselines, self.strictness))

        flows["kept"] = self._worth_keeping(flows, _time_reached(arrivals))
        context = CONTEXT_COLUMNS if self.adds_context else ()
        judged = (*context, *behaviours.ROLES, *behaviours.MARKS, "kept")
        pick = slice(None) if flows is whole else original
        columns = frame.drop("fresh").to_dict() | {"repeat": pl.Series("repeat", whole["repeat"])}
        return columns | {name: pl.Series(name, whole[name][pick]) for name in judged}

    def _merge(self, arrivals: pl.DataFrame) -> tuple[pl.DataFrame, float]:
        """Join arrivals to the history, and say from when on flows must be judged again."""
        first = arrivals["end"][0]
        arrivals = _unjudged(arrivals.rechunk()).with_columns(fresh=True)
        if self.flows.is_empty():
            return arrivals, first
        latest = self.flows["end"][-1]
        held = self.flows.with_columns(fresh=False)
        frame = pl.concat([held, arrivals.select(held.columns)])
        if first < latest:
            self.late += int((arrivals["end"] < _time_reached(self.flows) - LATENESS).sum())
            frame = frame.sort("end", maintain_order=True)
        return frame, max(first, latest - LATENESS)

    def _worth_keeping(self, flows: Timeline, now: float) -> np.ndarray:
        channel = flows.groups(("channel",))
        remaining = flows.remaining(("channel",))
        last_used = np.zeros(len(flows))
        last_used[channel[remaining == 0]] = flows["end"][remaining == 0]
        age = now - flows["end"]

        # Scans need one flow of each channel, popularity likewise, and rhythms its last few.
        probe = flows["failed"] | flows["icmp"] | (flows["sent"] == 0)
        last = np.where(
            probe | (flows["direction"] == INTERNAL), DAY, behaviours.LONGEST_INTERVAL
        ) * (remaining == 0)
        depth = 2 * behaviours.CHECK_INS * max(self.strictness, 1)
        in_run = remaining < depth
        hourly = flows["attempt"] | flows["upload"] | (administers(flows) | probe) & in_run
        lifetime = np.maximum(last, np.where(hourly, HOUR, MINUTE)) + LATENESS
        spent = age / lifetime
        rhythm = flows["check_in"] & in_run
        idle = (now - last_used[channel]) / (behaviours.LONGEST_INTERVAL + LATENESS)
        spent[rhythm] = np.minimum(spent, idle)[rhythm]

        kept = spent <= 1
        surplus = int(kept.sum()) - self.max_flows
        if surplus > 0:
            # A flood must not push out the slow evidence that it may be there to hide.
            noise = np.isin(flows["mark"], [*_FLOODS, behaviours.BACKGROUND])
            needed = (lifetime > MINUTE + LATENESS) & ~flows["popular"] & ~noise | rhythm & ~noise
            urgency = np.where(kept, spent + 2 * (~needed & (age > MINUTE)) + noise, -np.inf)
            dropped = np.argpartition(urgency, -surplus)[-surplus:]
            kept[dropped] = False
            self.evicted += int(needed[dropped].sum())
        return kept
