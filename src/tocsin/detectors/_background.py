"""The probes that every public address gets."""

from typing import Annotated

import numpy as np

from tocsin.detectors._base import LOW, Evidence, Summary, threshold
from tocsin.detectors._probes import Scan, is_probe
from tocsin.features.fields import EXTERNAL
from tocsin.features.timeline import DAY, HOUR, SOURCE, Timeline
from tocsin.state.day import Day


class Background(Scan, frozen=True):
    """Probes from the Internet that are part of nothing else."""

    name = "background"
    incident = ()
    scope = ()
    scope_name = "the Internet's probes"
    ambient = True
    names_answers = False

    sources: Annotated[float, threshold("Outside sources in an hour.")] = 3

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        return channels.where(channels["outsider"] & is_probe(channels) & ~channels["unsolicited"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        # Where no end is local, one probed host says nothing of the others.
        rows["place"] = np.where(rows["direction"] == EXTERNAL, rows["dst_key"], np.uint64(0))
        sources = rows.distinct(SOURCE, ("place",), HOUR, rows["failed"])
        return Evidence(
            rows, ("place",), sources / self.sources, LOW, {"sources": sources}, DAY, HOUR
        )

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} on the Internet sent {it.flows:,} probes to {it.service} on "
            f"{it.destination} {it.span}. Every public address gets these."
        )
