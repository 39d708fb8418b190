"""Data smuggled in pings."""

from typing import Annotated, ClassVar

import polars as pl

from tocsin import wording
from tocsin.detectors._base import MEDIUM, Detector, Evidence, Summary, threshold
from tocsin.features.timeline import DAY, PAIR, Timeline
from tocsin.state.day import Day

_SRC, _DST = (pl.col(f"{it}_bytes") / pl.col(f"{it}_packets") for it in ("src", "dst"))
_UNEVEN = 0.1  # of the packets' mean size; a lost reply among pings of several sizes makes less


class IcmpTunnel(Detector, frozen=True):
    """Pings whose replies are not the size of their requests, as a true echo is."""

    name = "icmp-tunnel"
    family = "c2"
    technique = "T1095"
    incident = ("peer",)
    scope = ("source", "peer")
    by_host = True
    timed = False
    flags: ClassVar = {
        "uneven_echo": pl.col("icmp")
        & pl.col("src_port").is_in([8, 128])
        & (pl.min_horizontal("src_packets", "dst_packets") > 0)
        & ((_SRC - _DST).abs() > _UNEVEN * pl.min_horizontal(_SRC, _DST))
    }
    reads = pl.col("uneven_echo")

    packets: Annotated[float, threshold("Packets in a day, both ways.")] = 50

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        return channels.where(channels["uneven_echo"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        packets = rows.total(PAIR, DAY, rows["packets"])
        return Evidence(rows, PAIR, packets / self.packets, MEDIUM, {}, DAY, DAY)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} and {it.destination} exchanged {wording.size(it.bytes)} in "
            f"{it.packets:,} pings {it.span}, whose replies were not the size of their requests."
        )
