"""One source trying one service on many hosts."""

from typing import Annotated

import numpy as np
import polars as pl

from tocsin.detectors._base import Evidence, only, parameter, threshold
from tocsin.detectors._probes import Scan, is_probe, scan_level, stands_out
from tocsin.features import services
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import (
    CHANNEL,
    CLIENT,
    DAY,
    DESTINATION,
    HOUR,
    MINUTE,
    SERVER,
    SOURCE,
    Timeline,
)
from tocsin.kernels.arrays import Mask, Numbers
from tocsin.kernels.groups import find
from tocsin.state.day import Day
from tocsin.storage.tables import Table

QUICKLY = 10 * MINUTE
_WORM_PROBES = 100  # in an hour, on often attacked ports

# Yesterday's rows that were no search. Telling so again would take the day before it.
REVISITS = Table("revisits", schema={"key": pl.UInt64, "last": pl.Float64}, lifetime=DAY)


class Sweep(Scan, frozen=True):
    """Probes of one service on many hosts. Servers that have answered lately do not count."""

    name = "sweep"
    scope = ("source", "service")
    remembers = (REVISITS,)

    hosts: Annotated[float, threshold("Local or neighbouring hosts in 10 minutes.")] = 15
    attacked_hosts: Annotated[float, threshold("Scattered hosts, on an often attacked port.")] = 30
    everyday_hosts: Annotated[float, threshold("Scattered hosts, on the web's ports.")] = 250
    other_hosts: Annotated[
        float, threshold("Scattered hosts on other ports, which peer-to-peer clients try.")
    ] = 1500
    slow_factor: Annotated[float, parameter("How many times as many in a day.")] = 2
    outside_scanners: Annotated[
        float, parameter("After so many from outside in a day, more are background.")
    ] = 5

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        missed = (channels["failed"] | _local_ping(channels)) & ~channels["unsolicited"]
        missed = channels.where(missed & channels["asks"] & ~channels.uses(*services.LOCAL_PEERS))
        fewest = min(self.hosts, self.attacked_hosts, self.everyday_hosts, self.other_hosts)
        suspects = missed.crowded(CLIENT, fewest * min(self.slow_factor, 1))
        return channels.where(channels["asks"] & channels.among(CLIENT, suspects))

    def find(self, rows: Timeline, day: Day) -> Evidence:
        blind = _blind(rows, day)
        everyday = rows.uses(*services.WEB, *services.HOUSEKEEPING, *services.MESSAGING)
        needed = self._needed(rows, everyday, blind)
        excess = np.zeros(len(rows))
        for seconds, factor in ((QUICKLY, 1), (DAY, self.slow_factor)):
            hosts = rows.distinct(DESTINATION, CLIENT, seconds, blind)
            mostly = hosts >= rows.distinct(DESTINATION, CLIENT, seconds) / 2
            nearby = rows.distinct(DESTINATION, (*CLIENT, "dst_net_key"), seconds, blind)
            evidence = np.maximum(nearby / self.hosts, hosts / needed) / factor
            counts = mostly & (~everyday | (rows["direction"] == INTERNAL) | (seconds < HOUR))
            excess = np.maximum(excess, only(counts, evidence))
        excess = only(blind & stands_out(rows, excess, self.outside_scanners), excess)
        kept = is_probe(rows)
        probes, measures = rows.where(kept), {"hosts": hosts[kept]}
        return Evidence(probes, CLIENT, excess[kept], scan_level(probes), measures, DAY, MINUTE)

    def _needed(self, rows: Timeline, everyday: Mask, blind: Mask) -> Numbers:
        """How many silent hosts, scattered over the address space, make a sweep."""
        inside = rows["direction"] == INTERNAL
        attacked = (rows["port"] < services.FIRST_UNPRIVILEGED) | rows.uses(
            *services.OFTEN_ATTACKED
        )
        # A worm tries several services, and its sweep of a well-known one gives away the rest.
        telling = blind & attacked & ~everyday & rows["tcp"] & ~inside
        worm = rows["tcp"] & (rows.total(SOURCE, HOUR, telling) >= _WORM_PROBES)
        return np.select(
            [inside, worm, everyday | rows["icmp"], attacked],
            [self.hosts, self.attacked_hosts, self.everyday_hosts, self.attacked_hosts],
            self.other_hosts,
        )


def _local_ping(rows: Timeline) -> Mask:
    # On its own segment a ping sweep misses no host, because absent ones never answer ARP.
    return rows["icmp"] & (rows["direction"] == INTERNAL)


def _blind(rows: Timeline, day: Day) -> Mask:
    """Which rows look for a host that their source has no reason to expect."""
    # Monitoring polls the same hosts again and again, whether or not they are switched on.
    previous = rows.previous(CHANNEL)
    pause = np.where(previous < 0, np.inf, rows["time"] - rows["last"].take(previous))
    missed = rows["failed"] & ~rows["unsolicited"]
    blind = missed & (pause > HOUR) & ~_answered_lately(rows, day) | _local_ping(rows) & (
        pause > DAY
    )
    blind &= find(rows["key"], day.recall(REVISITS)["key"].to_numpy()) < 0
    revisits = (missed | _local_ping(rows)) & ~blind & (rows["time"] >= day.start)
    day.remember(REVISITS, rows.where(revisits).frame("key", "last"))
    return blind


def _answered_lately(rows: Timeline, day: Day) -> Mask:
    """A server that has now gone quiet is down, not being searched for."""
    served = day.channels.where(day.channels["served"] & day.channels["asks"])
    served = served.where(served.among(SERVER, rows.where(rows["failed"])))
    servers = served.groups(SERVER)
    at = find(rows.keys(SERVER), served.keys(SERVER)[servers.first])
    first = np.r_[servers.reduced(np.minimum, served["time"]), np.inf].take(at)
    last = np.r_[servers.reduced(np.maximum, served["last"]), -np.inf].take(at)
    return (first <= rows["time"]) & (last >= rows["time"] - DAY)
