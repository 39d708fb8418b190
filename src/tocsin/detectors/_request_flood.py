"""Floods of connections that may each be served."""

from typing import Annotated, ClassVar

import polars as pl

from tocsin.detectors._base import (
    CROSSING,
    MEDIUM,
    Detector,
    Evidence,
    Summary,
    only,
    parameter,
    threshold,
)
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import CHANNEL, MINUTE, SERVER, SOURCE, Timeline
from tocsin.state.day import Day


class _Requests(Detector, frozen=True):
    family = "flood"
    technique = "T1498"
    incident: ClassVar[tuple[str, ...]] = ("destination",)
    reads = CROSSING & (pl.col("tcp") | ~pl.col("housekeeping"))

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} opened {it.flows:,} connections to {it.service} on {it.destination} "
            f"{it.span}, up to {it.measures['connections']:,.0f} a minute."
        )


class RequestFlood(_Requests, frozen=True):
    """Connections from one source to one service, across the border."""

    name = "request-flood"
    scope = ("source", "destination", "service")

    connections: Annotated[float, threshold("Connections in a minute.")] = 2000

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        crossing = (channels["direction"] != INTERNAL) & ~channels["multicast"]
        rows = channels.where(crossing & ~channels["housekeeping"])
        return rows.crowded(CHANNEL, self.connections, rows["flows"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        connections = timings.total(CHANNEL, MINUTE, timings["flows"])
        excess, measures = connections / self.connections, {"connections": connections}
        return Evidence(timings, CHANNEL, excess, MEDIUM, measures, MINUTE, MINUTE)


class CrowdFlood(_Requests, frozen=True):
    """Bots outside that each stay modest, but come back far more often than visitors do."""

    name = "crowd-flood"
    scope = ("destination", "service")

    connections: Annotated[float, threshold("Served connections in a minute.")] = 10_000
    from_each_source: Annotated[float, parameter("Of those, from the average source.")] = 30

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = channels.where(channels["outsider"] & channels["tcp"] & channels["served"])
        return rows.crowded(SERVER, self.connections, rows["flows"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        connections = timings.total(SERVER, MINUTE, timings["flows"])
        insistent = connections >= self.from_each_source * timings.distinct(SOURCE, SERVER, MINUTE)
        excess, measures = (
            only(insistent, connections / self.connections),
            {"connections": connections},
        )
        return Evidence(timings, SERVER, excess, MEDIUM, measures, MINUTE, MINUTE)
