"""One source trying a few services on each of a few hosts."""

from typing import Annotated

from tocsin.detectors._base import HIGH, Evidence, only, parameter, threshold
from tocsin.detectors._probes import Scan, is_probe
from tocsin.features import services
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import CHANNEL, CLIENT, HOUR, SOURCE, Timeline
from tocsin.state.day import Day


class ScatteredScan(Scan, frozen=True):
    """Probes inside the network, of too few ports for a port scan and hosts for a sweep."""

    name = "scattered-scan"
    scope = ("source",)
    scope_name = "scattered scan"  # which approving a port scan must not cover

    targets: Annotated[float, threshold("Failed pairs of host and port in an hour.")] = 40
    services: Annotated[float, parameter("Distinct ports among them.")] = 4

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        inside = channels["tcp"] & (channels["direction"] == INTERNAL)
        probes = channels.where(is_probe(channels) & inside)
        return probes.crowded(SOURCE, self.targets, probes["failed"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        telling = rows["failed"] & ~rows["midstream"] & (rows["port"] < services.FIRST_EPHEMERAL)
        targets = rows.distinct(CHANNEL, SOURCE, HOUR, telling)
        varied = rows.distinct(CLIENT, SOURCE, HOUR, telling) >= self.services
        excess = only(varied, targets / self.targets)
        return Evidence(rows, SOURCE, excess, HIGH, {"targets": targets}, HOUR, HOUR)
