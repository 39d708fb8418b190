"""Replies to requests that were forged in a victim's name."""

from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors._base import HIGH, Detector, Evidence, Summary, threshold
from tocsin.detectors._one_way import ONE_WAY, SENDER, VICTIM, one_way
from tocsin.features import services
from tocsin.features.timeline import MINUTE, Timeline
from tocsin.state.day import Day

_OVERSIZED_BYTES = 400  # a packet

_REPLYING_PORT = pl.when("unsolicited").then("port").otherwise("src_port").fill_null(0)
_PACKETS, _BYTES = (pl.sum_horizontal(f"src_{it}", f"dst_{it}") for it in ("packets", "bytes"))


class Amplification(Detector, frozen=True):
    """Large, unrequested UDP replies from services that answer with more than they are asked."""

    name = "amplification"
    family = "flood"
    technique = "T1498"
    incident = ("destination",)
    scope = ("destination",)
    flags: ClassVar = {
        "amplified": ONE_WAY
        & pl.col("udp")
        # The later fragments of an oversized reply have no ports.
        & _REPLYING_PORT.is_in([0, *services.AMPLIFIERS])
        & (_OVERSIZED_BYTES * _PACKETS.clip(1) <= _BYTES)
    }
    reads = ONE_WAY

    reflectors: Annotated[float, threshold("Servers that send them in a minute.")] = 10
    volume: Annotated[float, threshold("Bytes of them in a minute.")] = 200_000

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = one_way(channels)
        return rows.crowded(VICTIM, self.reflectors, rows["amplified"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        rows["packet_size"] = rows["bytes"] / np.maximum(rows["packets"], 1)
        timings = day.timings(one_way(rows))
        amplified = timings["amplified"]
        reflectors = timings.distinct(SENDER, VICTIM, MINUTE, amplified)
        volume = timings.total(
            VICTIM, MINUTE, timings["packets"] * timings["packet_size"] * amplified
        )
        excess = np.minimum(reflectors / self.reflectors, volume / self.volume)
        return Evidence(timings, VICTIM, excess, HIGH, {"reflectors": reflectors}, MINUTE, MINUTE)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.destination} received {wording.size(it.bytes)} that it never asked for from "
            f"{it.source} {it.span}, with oversized UDP replies from "
            f"{it.measures['reflectors']:,.0f} servers in a minute, as when requests are forged in "
            "its name."
        )
