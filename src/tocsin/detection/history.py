"""The recent flows that the behaviours still need, and the step that adds new ones to them."""

import numpy as np
import polars as pl

from tocsin.detection import behaviours
from tocsin.detection.behaviours import BEHAVIOURS
from tocsin.detection.frames import Columns, detached, split
from tocsin.features.baselines import Baselines, administers
from tocsin.features.context import (
    CONTEXT_COLUMNS,
    CONTEXT_WINDOW,
    find_originals,
    host_context,
)
from tocsin.features.timeline import DAY, HOUR, MINUTE, Timeline
from tocsin.features.traits import INTERNAL
from tocsin.kernels.arrays import Mask

# A record may arrive this long after later ones and still be judged as if it had come in order.
LATENESS = 10 * MINUTE
MAX_FLOWS = 300_000
# One held flow pins the text of all that were read with it, until the held ones' text is copied.
_MOST_PINNED = 600_000

_BLANK = (
    dict.fromkeys((*behaviours.ROLES, "repeat", "known", "counted", "earlier"), np.bool_)
    | behaviours.MARKS
)
_BLANK_CONTEXT = dict.fromkeys(CONTEXT_COLUMNS, np.float32)
# How long a flow is held, by its term.
_LIFETIMES = np.array([MINUTE, HOUR, behaviours.LONGEST_INTERVAL, DAY]) + LATENESS
# For each mark, whether it is that of a flood or of the Internet's background.
_NOISE = np.array(
    [False, *(it.family == "flood" or it.name == "background" for it in BEHAVIOURS.values())]
)


def _time_reached(flows: pl.DataFrame) -> float:
    """Nearly the latest end of sorted flows, so that one wild clock does not age all the others."""
    return flows["end"][(len(flows) - 1) * 99 // 100]


class History:
    """Holds each flow for as long as a later one could change its mark, and then lets it go."""

    def __init__(self, strictness: float = 1.0, max_flows: int = MAX_FLOWS) -> None:
        self.strictness, self.max_flows = strictness, max_flows
        self.flows = pl.DataFrame()
        self.baselines = Baselines()
        self.taken = 0  # flows in all
        self.evicted = 0  # flows let go early for want of room
        self.late = 0
        self.adds_context = True  # only verdicts learn from it
        self._pinned = 0  # flows

    def advance(self, arrivals: pl.DataFrame) -> pl.DataFrame:
        """Judge new flows, which carry traits and are sorted by `end`. Return the settled flows."""
        self.taken += len(arrivals)
        if arrivals["end"].has_nulls():  # with no time, only the model can judge them
            return pl.DataFrame(self._unjudged(arrivals))
        first, now = arrivals["end"][0], _time_reached(arrivals)
        since = first
        if len(self.flows) and first < (latest := self.flows["end"][-1]):
            self.late += int((arrivals["end"] < _time_reached(self.flows) - LATENESS).sum())
            since = max(first, latest - LATENESS)
        # Even a tiny step brings buffers of its own.
        self._pinned += max(len(arrivals), _MOST_PINNED // 32)
        columns = self._merged(arrivals)
        del arrivals
        columns |= self._judged(Timeline(pl.DataFrame(columns)), first, since, now)
        del columns["fresh"]
        self.flows, settled = split(columns, columns.pop("kept"))
        if self._pinned > _MOST_PINNED:
            self.flows, self._pinned = detached(self.flows.rechunk()), 0
        return settled

    def _unjudged(self, flows: pl.DataFrame) -> Columns:
        """Add the columns that judging fills in, empty."""
        blank = _BLANK | (_BLANK_CONTEXT if self.adds_context else {})
        empty = {name: pl.Series(name, np.zeros(len(flows), it)) for name, it in blank.items()}
        return flows.to_dict() | {name: it for name, it in empty.items() if name not in flows}

    def _merged(self, arrivals: pl.DataFrame) -> Columns:
        """Take the flows out of the history, and join the arrivals to them as `fresh` ones."""
        new, held = self._unjudged(arrivals), self.flows.to_dict()
        count, self.flows = len(self.flows), pl.DataFrame()
        held = held or {name: it.clear() for name, it in new.items()}
        columns = {}
        for name in list(held):
            is_text = held[name].dtype == pl.String  # which no test reads, and is slow to move
            columns[name] = pl.concat([held.pop(name), new.pop(name)], rechunk=not is_text)
        columns["fresh"] = pl.Series("fresh", np.arange(count + len(arrivals)) >= count)
        if count and columns["end"][count] < columns["end"][count - 1]:
            return pl.DataFrame(columns).sort("end", maintain_order=True).to_dict()
        return columns

    def _judged(self, whole: Timeline, first: float, since: float, now: float) -> Columns:
        """Judge the fresh flows, the `first` of which ended then, and again all others `since`."""
        original = find_originals(whole)
        repeat = original != whole.positions
        whole["open"] = whole["fresh"] | (whole["end"] >= since)
        whole.groups(("channel",))  # which most views of it then need not work out
        flows = whole.where(~repeat) if repeat.any() else whole

        self.baselines.add(flows.where(flows["fresh"] & ~flows["known"]))
        if self.adds_context:
            recent = flows.where(flows["end"] >= first - CONTEXT_WINDOW)
            fresh = recent["fresh"]
            for name, values in host_context(recent).items():
                whole[name] = whole[name].copy()
                whole[name][recent.positions[fresh]] = values[fresh]
        behaviours.mark(behaviours.Scene(flows, min(since, first), self.baselines, self.strictness))

        flows["kept"] = self._worth_keeping(flows, now)
        context = CONTEXT_COLUMNS if self.adds_context else ()
        judged = {it: whole[it] for it in (*context, *behaviours.ROLES, *behaviours.MARKS, "kept")}
        if flows is not whole:  # a repeat goes the way of its original
            judged = {name: values.take(original) for name, values in judged.items()}
        return {name: pl.Series(name, it) for name, it in (judged | {"repeat": repeat}).items()}

    def _worth_keeping(self, flows: Timeline, now: float) -> Mask:
        remaining = flows.yet_to_come(("channel",))[0]
        depth = 2 * behaviours.CHECK_INS * max(self.strictness, 1)
        in_run = remaining < depth
        probe = flows["failed"] | flows["icmp"] | (flows["sent"] == 0)
        # Scans need one flow of each channel, popularity likewise, and rhythms its last few.
        newest = remaining == 0
        daily = newest & (probe | (flows["direction"] == INTERNAL))
        hourly = flows["attempt"] | flows["upload"] | (administers(flows) | probe) & in_run
        term = np.maximum(hourly, 2 * newest.view(np.uint8) + daily)  # 1, 2 and 3, or else 0
        age = now - flows["end"]
        spent = age / _LIFETIMES.take(term)

        # A channel's last check-ins stay for as long as it goes on checking in.
        later, last_used = flows.where(flows["check_in"]).yet_to_come(("channel",))
        rhythm = flows["check_in"].copy()
        rhythm[rhythm] = later < depth
        at = np.flatnonzero(rhythm)
        idle = (now - last_used[later < depth]) / (behaviours.LONGEST_INTERVAL + LATENESS)
        spent[at] = np.minimum(spent.take(at), idle)

        kept = spent <= 1
        surplus = np.count_nonzero(kept) - self.max_flows
        if surplus > 0:
            # A flood must not push out the slow evidence that it may be there to hide.
            noise = _NOISE.take(flows["mark"])
            needed = ((term > 0) & ~flows["popular"] | rhythm) & ~noise
            urgency = np.where(kept, spent + 2.0 * (~needed & (age > MINUTE)) + noise, -np.inf)
            # Nor must flows from a clock that is far ahead, which would never grow old.
            urgency[age < -DAY] = np.inf
            dropped = np.argpartition(urgency, -surplus)[-surplus:]
            kept[dropped] = False
            self.evicted += int(needed[dropped].sum())
        return kept
