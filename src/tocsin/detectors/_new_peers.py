"""Lateral movement: a host that opens remote sessions with machines that are new to it."""

from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors._base import Detector, Evidence, Summary, parameter, threshold
from tocsin.detectors._past import departure_level
from tocsin.features import services
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import DAY, DESTINATION, MINUTE, PAIR, SOURCE, Timeline
from tocsin.kernels.arrays import Keys, Numbers
from tocsin.kernels.groups import find
from tocsin.state.day import PAST, Day
from tocsin.state.placement import POPULAR
from tocsin.storage.tables import LEAST, MOST, Table

BURST = 30 * MINUTE

# When each host first and last had a remote session with each other one.
PEERS = Table(
    "peers",
    ("src_key", "dst_key"),
    merges={"time": LEAST, "last": MOST},
    schema={"src_key": pl.UInt64, "dst_key": pl.UInt64, "time": pl.Float64, "last": pl.Float64},
    lifetime=PAST,
)


class NewPeers(Detector, frozen=True):
    """SMB, RDP, SSH, WinRM or RPC sessions with new, little-used peers within 30 minutes."""

    name = "new-peers"
    family = "lateral"
    technique = "T1021"
    incident = ("source",)
    scope = ("source", "service")
    flags: ClassVar = {
        "remote_session": pl.col("tcp")
        & pl.col("served")
        & pl.col("conversed")
        & pl.col("port").is_in(services.REMOTE_ADMINISTRATION)
    }
    reads = pl.col("remote_session")
    timed = False
    remembers = (PEERS,)
    independent = True  # what is done in the sessions is another matter

    peers: Annotated[float, threshold("New peers; never fewer than the host knew before.")] = 6
    newcomer_peers: Annotated[float, threshold("The same for a host with less of a past.")] = 48
    past_hours: Annotated[float, parameter("Active hours that make a past.")] = 2

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        return channels.where(channels["remote_session"] & (channels["direction"] == INTERNAL))

    def find(self, rows: Timeline, day: Day) -> Evidence:
        day.remember(PEERS, rows.frame("src_key", "dst_key", "time", "last"))
        peers = Timeline(day.recall(PEERS))
        met = peers["time"].take(find(rows.keys(PAIR), peers.keys(PAIR)))
        # Sooner or later every host meets the file servers and domain controllers.
        rows["shared"] = rows.distinct(SOURCE, DESTINATION, DAY) >= POPULAR
        new = rows.where(rows["time"] - met <= BURST)
        new_peers = new.distinct(DESTINATION, SOURCE, BURST, ~new["shared"])
        many = np.flatnonzero(new_peers >= min(self.peers, self.newcomer_peers))
        hours, known = np.zeros((2, len(new)))
        if len(many):
            hosts, before = new["src_key"][many], new["time"][many] - BURST
            hours[many] = day.hours_watched(hosts, before)
            known[many] = _peers_before(day.recall(PEERS), hosts, before)
        needed = np.where(hours >= self.past_hours, self.peers, self.newcomer_peers)
        # A host that manages many machines meets new ones all the time.
        excess = new_peers / np.maximum(needed, known)
        measures = {"new_peers": new_peers.astype(np.float64), "known_peers": known}
        return Evidence(new, SOURCE, excess, departure_level(hours), measures, BURST, BURST)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} opened remote sessions on {it.service} with {it.destination} that it had "
            f"not been seen to use, {it.span}. "
            f"Until then it had {wording.counted(it.measures['known_peers'], 'such peer')}."
        )


def _peers_before(peers: pl.DataFrame, hosts: Keys, times: Numbers) -> Numbers:
    """`times` are in order."""
    met = peers.filter(pl.col("src_key").is_in(pl.Series(hosts).implode())).sort("time")
    running = met.select("src_key", "time", count=pl.col("time").cum_count().over("src_key"))
    asked = pl.DataFrame({"src_key": hosts, "time": times})
    found = asked.join_asof(running, on="time", by="src_key", check_sortedness=False)
    return found["count"].fill_null(0).to_numpy()
