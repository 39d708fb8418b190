"""One source trying many ports of one host."""

from typing import Annotated

import numpy as np

from tocsin.detectors._base import Evidence, only, parameter, threshold
from tocsin.detectors._probes import Scan, is_probe, scan_level, stands_out
from tocsin.features import services
from tocsin.features.timeline import CHANNEL, DAY, HOUR, MINUTE, PAIR, Timeline
from tocsin.state.day import Day

QUICKLY = 5 * MINUTE


class PortScan(Scan, frozen=True):
    """Probes of many ports on one host."""

    name = "port-scan"
    scope = ("source",)

    ports: Annotated[float, threshold("Ports in a day, not counting high ones.")] = 15
    high_ports: Annotated[
        float, threshold("Ports of any number. Passive FTP, RPC and calls try a few dozen.")
    ] = 300
    outside_ports: Annotated[
        float, threshold("Ports in 5 minutes from outside, which scans slowly all day.")
    ] = 20
    outside_scanners: Annotated[
        float, parameter("After so many from outside in a day, more are background.")
    ] = 5
    thorough_ports: Annotated[
        float, parameter("Ports in 5 minutes with which one stands out all the same.")
    ] = 500

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        probes = channels.where(is_probe(channels))
        return probes.crowded(PAIR, min(self.ports, self.high_ports), probes["failed"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        failed = rows["failed"] & ~(rows["udp"] & rows.uses(*services.TRACEROUTE))
        highest = np.where(rows["udp"], services.FIRST_UNPRIVILEGED, services.FIRST_EPHEMERAL)
        telling = rows.distinct(CHANNEL, PAIR, DAY, failed & (rows["port"] < highest))
        tried = rows.distinct(CHANNEL, PAIR, DAY, failed)
        excess = np.maximum(telling / self.ports, tried / self.high_ports)
        quickly = rows.distinct(CHANNEL, PAIR, QUICKLY, failed & rows["outsider"])
        excess = np.where(
            rows["outsider"], np.minimum(excess, quickly / self.outside_ports), excess
        )
        notable = stands_out(rows, excess, self.outside_scanners) | (quickly >= self.thorough_ports)
        return Evidence(
            rows, PAIR, only(notable, excess), scan_level(rows), {"ports": tried}, DAY, HOUR
        )
