"""More failed attempts than a service is meant to bear."""

from typing import Annotated

import numpy as np
import polars as pl

from tocsin.detectors._base import HIGH, Detector, Evidence, Summary, only, parameter, threshold
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import HOUR, MINUTE, SERVER, Timeline
from tocsin.kernels.arrays import Numbers
from tocsin.state.day import Day
from tocsin.storage.tables import slots


class ConnectionFlood(Detector, frozen=True):
    """Failed attempts on one service that outnumber its other connections."""

    name = "connection-flood"
    family = "flood"
    technique = "T1498"
    incident = ("destination",)
    scope = ("local source", "destination", "service")
    reads = pl.col("failed") & ~pl.col("multicast")

    attempts: Annotated[float, threshold("Failed attempts in a minute.")] = 1000
    inside_attempts: Annotated[
        float, threshold("The same inside the network, where a dead server's clients retry.")
    ] = 6000
    housekeeping_factor: Annotated[
        float, parameter("How many times as many on DNS and the like.")
    ] = 3

    def _needed(self, rows: Timeline) -> Numbers:
        needed = np.where(rows["direction"] == INTERNAL, self.inside_attempts, self.attempts)
        return needed * np.where(rows["housekeeping"], self.housekeeping_factor, 1)

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        asked = ~channels["multicast"] & ~channels["unsolicited"]
        failed = channels.where(asked & channels["failed"])
        beset = failed.where(failed.overall(SERVER, failed["flows"]) >= self._needed(failed))
        return channels.where(asked & channels.among(SERVER, beset))

    def shortlist(self, rows: Timeline, day: Day) -> Timeline:
        rows = super().shortlist(rows, day)
        rows["successes"] = _successes_a_minute(rows)
        return rows.where(rows["failed"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        failed = timings.total(SERVER, MINUTE, timings["flows"])
        excess = only(failed >= timings["successes"], failed / self._needed(timings))
        return Evidence(timings, SERVER, excess, HIGH, {"attempts": failed}, MINUTE, MINUTE)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.destination} received {it.flows:,} attempts on {it.service} from {it.source} "
            f"{it.span} that came to nothing, up to {it.measures['attempts']:,.0f} within a minute."
        )


def _successes_a_minute(rows: Timeline) -> Numbers:
    """On each row's service, on average over its hour."""
    rows["hour"] = slots(rows["time"], HOUR)
    hourly = (*SERVER, "hour")
    hours = rows.groups(hourly)
    span = hours.reduced(np.maximum, rows["last"]) - hours.reduced(np.minimum, rows["time"])
    minutes = np.maximum(span / MINUTE, 1).take(hours.of)
    return rows.overall(hourly, rows["flows"] * ~rows["failed"]) / minutes
