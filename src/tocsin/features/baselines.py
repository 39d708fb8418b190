"""Each local host's past: how much it uploads, and which hosts it has logged in to."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tocsin.features import services
from tocsin.features.timeline import DAY, HOUR, Timeline
from tocsin.features.traits import INBOUND, INTERNAL, OUTBOUND
from tocsin.kernels.arrays import Keys, Mask, Numbers
from tocsin.kernels.groups import group_by

REMEMBERED = 30 * DAY
MAX_ROWS = 2_000_000

# Uploads by the /24 that they went to. Under the key 0, a host was merely active.
_HOURS = {"src_key": pl.UInt64, "dst_net_key": pl.UInt64, "hour": pl.Float64, "sent": pl.Float64}
_PEERS = {"src_key": pl.UInt64, "dst_key": pl.UInt64, "first": pl.Float64, "last": pl.Float64}


def administers(flows: Timeline) -> Mask:
    """Which flows are SMB, RDP, SSH, WinRM or RPC sessions between local hosts."""
    inside = (flows["direction"] == INTERNAL) & flows["tcp"] & flows["served"]
    return inside & (flows["sent"] > 0) & flows.uses(*services.REMOTE_ADMINISTRATION)


def uploads(flows: Timeline) -> Mask:
    # Calls send as much as they receive, and requests for a download send less.
    mostly_up = flows["sent"] >= np.maximum(50_000, 4 * flows["received"])
    return mostly_up & (flows["direction"] == OUTBOUND)


@dataclass
class Baselines:
    """Sums and extremes, so that the order in which flows are added does not matter."""

    hours: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_HOURS))
    peers: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_PEERS))

    def add(self, flows: Timeline) -> None:
        if not len(flows):
            return
        direction = flows["direction"]
        uploading = flows.where(uploads(flows))
        hours = pl.concat(
            [
                _active(flows.where(direction >= OUTBOUND), "src_key"),
                _active(flows.where(flows["served"] & _to_local(direction)), "dst_key"),
                _hours(
                    uploading["src_key"],
                    uploading["dst_net_key"],
                    uploading["end"],
                    uploading["sent"],
                ),
            ]
        )
        sessions = flows.where(administers(flows))
        columns = [sessions[name] for name in ("src_key", "dst_key", "end", "end")]
        self.merge(Baselines(hours, pl.DataFrame(columns, _PEERS, orient="col")))

    def merge(self, later: "Baselines") -> None:
        oldest = later.hours.select(pl.min("hour") - REMEMBERED).item() or 0
        hours = pl.concat([self.hours, later.hours])
        self.hours = _latest(hours.group_by("src_key", "dst_net_key", "hour").sum(), "hour", oldest)
        peers = pl.concat([self.peers, later.peers]).group_by("src_key", "dst_key")
        self.peers = _latest(peers.agg(pl.min("first"), pl.max("last")), "last", oldest)

    def hours_before(self, hosts: Keys, before: Numbers) -> Numbers:
        """In how many whole hours before each time its host was active."""
        active = self.hours.filter(pl.col("src_key").is_in(pl.Series(hosts).implode()))
        running = (
            active.unique(["src_key", "hour"])
            .sort("hour")
            .select(
                "src_key",
                time=pl.col("hour") + HOUR,
                count=pl.col("hour").cum_count().over("src_key"),
            )
        )
        return _as_of(running, hosts, before)["count"].to_numpy()

    def usual_upload(self, hosts: Keys, networks: Keys, before: Numbers) -> Numbers:
        """The most that each host had sent in an hour to that network, or to two networks each.

        One backup, or one earlier theft, so says nothing of what is usual anywhere else.
        """
        asked = pl.DataFrame({"src_key": hosts, "net": networks, "time": before // HOUR * HOUR})
        keys = asked.columns
        past = asked.unique().join(self.hours.filter(pl.col("sent") > 0), "src_key")
        past = past.filter(pl.col("hour") < pl.col("time"))
        most = past.group_by(*keys, "dst_net_key").agg(pl.max("sent"))
        usual = most.group_by(keys).agg(
            usual=pl.max_horizontal(
                pl.col("sent").filter(pl.col("dst_net_key") == pl.col("net")).max(),
                pl.col("sent").sort(descending=True).slice(1, 1).max(),
            )
        )
        return (
            asked.join(usual, keys, "left", maintain_order="left")["usual"].fill_null(0).to_numpy()
        )

    def peers_before(self, hosts: Keys, before: Numbers) -> Numbers:
        running = self.peers.filter(pl.col("src_key").is_in(pl.Series(hosts).implode()))
        running = running.sort("first").select(
            "src_key", time="first", count=pl.col("first").cum_count().over("src_key")
        )
        return _as_of(running, hosts, before)["count"].to_numpy()

    def first_met(self, hosts: Keys, peers: Keys) -> Numbers:
        pairs = pl.DataFrame({"src_key": hosts, "dst_key": peers})
        found = pairs.join(self.peers, ["src_key", "dst_key"], "left", maintain_order="left")
        return found["first"].fill_null(-np.inf).to_numpy()


def _to_local(direction: np.ndarray) -> Mask:
    return (direction == INBOUND) | (direction == INTERNAL)


def _hours(hosts: Keys, networks: Keys, times: Numbers, sent: Numbers) -> pl.DataFrame:
    return pl.DataFrame([hosts, networks, times // HOUR * HOUR, sent], _HOURS, orient="col")


def _active(flows: Timeline, host: str) -> pl.DataFrame:
    """A row for each hour in which a host had one of these flows."""
    first = group_by(flows[host], (flows["end"] / HOUR).astype(np.int64).view(np.uint64)).first
    nothing = np.zeros(len(first), np.uint64)
    return _hours(flows[host][first], nothing, flows["end"][first], nothing.astype(np.float64))


def _latest(table: pl.DataFrame, time: str, oldest: float) -> pl.DataFrame:
    table = table.filter(pl.col(time) >= oldest)
    return table.top_k(MAX_ROWS, by=[time, "src_key"]) if len(table) > MAX_ROWS else table


def _as_of(running: pl.DataFrame, hosts: Keys, times: Numbers) -> pl.DataFrame:
    asked = pl.DataFrame({"src_key": hosts, "time": times}).with_row_index().sort("time")
    found = asked.join_asof(running, on="time", by="src_key", check_sortedness=False)
    return found.sort("index").fill_null(0)
