"""The geometry of a timeline. Positions are percentages of its width or height."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.detection.record import SEVERITIES
from tocsin.outputs._fields import Record, records

MOST_BARS, _SLICES, _MOST_TICKS = 15, 96, 6
_DAY = 86400
_STEPS = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 14400, 21600, 43200, _DAY)


class Bar(NamedTuple):
    position: int  # of the incident, in the ranking
    incident: Record
    left: float
    width: float


@dataclass
class Timeline:
    start: datetime
    end: datetime
    origin: float  # the left edge, in seconds since 1970
    span: float  # seconds from edge to edge
    ticks: list[tuple[float, str]]
    bars: list[Bar]  # the highest-ranked incidents, in order of time
    # Where bars cannot show every incident: for each severity, how many were active in each slice.
    activity: dict[str, list[int]]

    def place(self, moment: datetime) -> float:
        return round(100 * (moment.timestamp() - self.origin) / self.span, 2)

    def period(self, index: int) -> tuple[datetime, datetime]:
        """When a slice of `activity` begins and ends."""
        length = self.span / _SLICES
        return _time(self.origin + index * length), _time(self.origin + (index + 1) * length)


def draw_timeline(ranked: pl.DataFrame, most_bars: int = MOST_BARS) -> Timeline | None:
    """None if no incident has times, as with those from a table."""
    timed = ranked.with_row_index("position").drop_nulls(["first_seen", "last_seen"])
    if timed.is_empty():
        return None
    firsts, lasts = (
        timed[end].dt.epoch("us").to_numpy() / 1e6 for end in ("first_seen", "last_seen")
    )
    margin = max((lasts.max() - firsts.min()) / 50, 1)
    start, span = firsts.min() - margin, lasts.max() - firsts.min() + 2 * margin
    lefts, rights = 100 * (firsts - start) / span, 100 * (lasts - start) / span
    bars = [
        Bar(incident["position"], incident, round(left, 2), round(right - left, 2))
        for incident, left, right in zip(
            records(timed.head(most_bars)), lefts, rights, strict=False
        )
    ]
    activity = {}
    if timed.height > most_bars:
        edges = np.linspace(0, 100, _SLICES + 1)
        for severity in reversed(SEVERITIES):
            chosen = (timed["severity"] == severity).to_numpy()
            if chosen.any():
                begun = np.searchsorted(np.sort(lefts[chosen]), edges[1:])
                over = np.searchsorted(np.sort(rights[chosen]), edges[:-1])
                activity[severity] = (begun - over).tolist()
    bars.sort(key=lambda bar: bar.left)
    first, last = _time(firsts.min()), _time(lasts.max())
    return Timeline(first, last, start, span, _ticks(start, span), bars, activity)


def _ticks(start: float, span: float) -> list[tuple[float, str]]:
    least = span / _MOST_TICKS
    step = next((step for step in _STEPS if step >= least), np.ceil(least / _DAY) * _DAY)
    ticks = []
    for seconds in np.arange(np.ceil(start / step) * step, start + span, step):
        label = _time(seconds).strftime(_tick_format(seconds, step, span))
        ticks.append((round(100 * (seconds - start) / span, 2), label))
    return ticks


def _tick_format(seconds: float, step: float, span: float) -> str:
    if span > 300 * _DAY:
        return "%Y-%m-%d"
    if seconds % _DAY == 0:
        return "%b %d"
    return "%H:%M" if step >= 60 else "%H:%M:%S"


def _time(seconds: float) -> datetime:
    # Not fromtimestamp, which on Windows refuses the times just before 1970 of a relative clock.
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
