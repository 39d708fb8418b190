"""One-way traffic from more sources than a host has clients."""

from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors._base import HIGH, Detector, Evidence, Summary, threshold
from tocsin.detectors._one_way import ONE_WAY, SENDER, VICTIM, one_way, packets_within
from tocsin.features.timeline import Timeline
from tocsin.state.day import Day

BURST = 10.0  # seconds
_DATA_BYTES = 300  # more than a scanner's probe carries


class SourceFlood(Detector, frozen=True):
    """One-way traffic across the border to one host, within 10 seconds."""

    name = "source-flood"
    family = "flood"
    technique = "T1498"
    incident = ("destination",)
    scope = ("destination",)
    flags: ClassVar = {"sprayed": ONE_WAY & pl.col("udp") & (pl.col("sent") >= _DATA_BYTES)}
    reads = ONE_WAY

    sources: Annotated[float, threshold("Sources, however little they send.")] = 300
    heavy_sources: Annotated[float, threshold("Sources, if they send `heavy_packets`.")] = 20
    heavy_packets: Annotated[float, threshold("Packets from those, in all.")] = 2000
    sprayed_flows: Annotated[float, threshold("UDP flows with data, from any sources.")] = 1000

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = one_way(channels)
        sprayed = rows.overall(VICTIM, rows["flows"] * rows["sprayed"]) >= self.sprayed_flows
        return rows.where(sprayed | (rows.overall(VICTIM) >= min(self.sources, self.heavy_sources)))

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(one_way(rows))
        # A sensor that sees one direction only shows a busy server's clients as unanswered too.
        bare = ~timings["tcp"] | timings["empty"]
        sources = timings.distinct(SENDER, VICTIM, BURST, bare)
        packets = timings.total(VICTIM, BURST, packets_within(timings, BURST) * bare)
        sprayed = timings.total(VICTIM, BURST, timings["flows"] * timings["sprayed"])
        heavy = np.minimum(sources / self.heavy_sources, packets / self.heavy_packets)
        excess = np.maximum.reduce([sources / self.sources, sprayed / self.sprayed_flows, heavy])
        return Evidence(timings, VICTIM, excess, HIGH, {"sources": sources}, BURST, BURST)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.destination} received {wording.size(it.bytes)} of one-way traffic from "
            f"{it.source} {it.span}, in {it.packets:,} packets."
        )
