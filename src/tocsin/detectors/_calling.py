"""Malware goes on calling a controller that has gone, at whatever pace its loop allows."""

from typing import Annotated

from tocsin.detectors._base import MEDIUM, Evidence, Summary, only, threshold
from tocsin.detectors._beacon import USUAL_PORTS, CheckIns, could_check_in
from tocsin.detectors._rhythm import one_per_connection
from tocsin.features.timeline import HOUR, MINUTE, PEER_CHANNEL, Timeline
from tocsin.state.day import Day
from tocsin.state.placement import is_popular


class Calling(CheckIns, frozen=True):
    """Failed calls to one outside address on an unusual port."""

    name = "calling"

    calls: Annotated[float, threshold("Failed calls in an hour, not all in one minute.")] = 30

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        unusual = ~channels["outsider"] & channels["tcp"] & ~channels.uses(*USUAL_PORTS)
        rows = could_check_in(channels.where(unusual))
        return rows.crowded(PEER_CHANNEL, self.calls, rows["flows"] * rows["failed"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        timings = one_per_connection(timings.where(~is_popular(timings)))
        failures = timings["flows"] * timings["failed"]
        calls, lately = (
            timings.total(PEER_CHANNEL, seconds, failures) for seconds in (HOUR, MINUTE)
        )
        excess = only(timings["failed"] & (calls > lately), calls / self.calls)
        return Evidence(timings, PEER_CHANNEL, excess, MEDIUM, {"calls": calls}, HOUR, HOUR)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} kept calling {it.destination} on the unusual port {it.service} though it "
            f"refused or did not answer: {it.flows:,} times {it.span}."
        )
