"""More packets than any real exchange needs."""

from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors._base import HIGH, Detector, Evidence, Summary, threshold
from tocsin.detectors._one_way import packets_within
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import DESTINATION, MINUTE, Timeline
from tocsin.state.day import Day

MOMENT = 0.2  # seconds
_HEAVY_PACKETS = 50
_ONE_SIDED = 20  # packets out for each one back
_QUIC = 443

_LOPSIDED = pl.col("src_packets") >= _ONE_SIDED * pl.col("dst_packets").fill_null(0)


class PacketFlood(Detector, frozen=True):
    """ICMP, empty TCP or one-way UDP packets to one host."""

    name = "packet-flood"
    family = "flood"
    technique = "T1498"
    incident = ("destination",)
    scope = ("source", "destination")
    flags: ClassVar = {
        "heavy": (pl.col("src_packets") >= _HEAVY_PACKETS)
        & ~pl.col("multicast")
        & (pl.col("icmp") | _LOPSIDED & (pl.col("udp") | (pl.col("sent") == 0)))
    }
    reads = pl.col("heavy")

    packets: Annotated[float, threshold("ICMP or empty TCP packets in a minute.")] = 20_000
    stream_packets: Annotated[
        float, threshold("Packets in a minute, of what could be video or a flow export.")
    ] = 500_000
    inside_stream_packets: Annotated[float, threshold("The same inside the network.")] = 3_000_000
    burst_packets: Annotated[
        float, threshold("Unanswered packets across the border in 0.2 seconds.")
    ] = 2000

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        return channels.where(channels["heavy"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        inside = timings["direction"] == INTERNAL
        packets = timings.total(DESTINATION, MINUTE, packets_within(timings, MINUTE))
        # So looks any transfer of which the sensor sees only the acknowledgements.
        stream = timings["udp"] | timings["midstream"] | timings["tcp"] & (timings["duration"] < 1)
        for_stream = np.where(inside, self.inside_stream_packets, self.stream_packets)
        # A capture of a flood may hold only a moment of it, at a rate that no real sender keeps up.
        unheard = ~timings["answered"] & ~inside & ~timings["midstream"]
        unheard &= (timings["port"] != _QUIC) | timings["tcp"]
        burst = timings.total(DESTINATION, MOMENT, packets_within(timings, MOMENT) * unheard)
        excess = packets / np.where(stream, for_stream, self.packets)
        excess = np.maximum(excess, burst / self.burst_packets)
        return Evidence(timings, DESTINATION, excess, HIGH, {"packets": packets}, MINUTE, MINUTE)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} sent {it.destination} {it.packets:,} packets ({wording.size(it.bytes)}) "
            f"{it.span}, with no real exchange."
        )
