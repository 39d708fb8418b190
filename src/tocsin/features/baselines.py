"""Each local host's past: how much it uploads, and which hosts it has logged in to."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tocsin.features import services
from tocsin.features.timeline import DAY, HOUR, Timeline
from tocsin.features.traits import INTERNAL, OUTBOUND
from tocsin.kernels.windows import Keys, Mask, Numbers

REMEMBERED = 30 * DAY
MAX_ROWS = 2_000_000

_HOURS = {"src_key": pl.UInt64, "hour": pl.Float64, "sent": pl.Float64}
_PEERS = {"src_key": pl.UInt64, "dst_key": pl.UInt64, "first": pl.Float64, "last": pl.Float64}


def administers(flows: Timeline) -> Mask:
    """Which flows are SMB, RDP, SSH or WinRM sessions between local hosts."""
    inside = (flows["direction"] == INTERNAL) & flows["tcp"] & flows["served"]
    return inside & (flows["sent"] > 0) & flows.uses(*services.REMOTE_ADMINISTRATION)


def uploads(flows: Timeline) -> Mask:
    # Calls send as much as they receive, and requests for a download send less.
    return (flows["sent"] >= 4 * flows["received"]) & (flows["direction"] == OUTBOUND)


@dataclass
class Baselines:
    """Sums and extremes, so that the order in which flows are added does not matter."""

    hours: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_HOURS))
    peers: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_PEERS))

    def add(self, flows: Timeline) -> None:
        local = flows.where(flows["direction"] >= OUTBOUND)
        hours = pl.DataFrame(
            {
                "src_key": local["src_key"],
                "hour": local["end"] // HOUR * HOUR,
                "sent": local["sent"] * uploads(local),
            }
        )
        hours = pl.concat([self.hours, hours]).group_by("src_key", "hour").sum()
        self.hours = _latest(hours, "hour", flows)

        sessions = flows.where(administers(flows))
        columns = [sessions[name] for name in ("src_key", "dst_key", "end", "end")]
        peers = pl.concat([self.peers, pl.DataFrame(columns, _PEERS, orient="col")])
        peers = peers.group_by("src_key", "dst_key").agg(pl.min("first"), pl.max("last"))
        self.peers = _latest(peers, "last", flows)

    def past(self, hosts: Keys, before: Numbers) -> tuple[Numbers, Numbers]:
        """In how many whole hours before each time its host was active, and the most it sent."""
        running = self.hours.filter(pl.col("src_key").is_in(pl.Series(hosts).implode()))
        running = running.sort("hour").select(
            "src_key",
            time=pl.col("hour") + HOUR,
            count=pl.col("hour").cum_count().over("src_key"),
            busiest=pl.col("sent").cum_max().over("src_key"),
        )
        found = _as_of(running, hosts, before)
        return found["count"].to_numpy(), found["busiest"].to_numpy()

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


def _latest(table: pl.DataFrame, time: str, added: Timeline) -> pl.DataFrame:
    if len(added):
        table = table.filter(pl.col(time) >= added["end"][0] - REMEMBERED)
    return table.top_k(MAX_ROWS, by=[time, "src_key"]) if len(table) > MAX_ROWS else table


def _as_of(running: pl.DataFrame, hosts: Keys, times: Numbers) -> pl.DataFrame:
    asked = pl.DataFrame({"src_key": hosts, "time": times}).with_row_index().sort("time")
    found = asked.join_asof(running, on="time", by="src_key", check_sortedness=False)
    return found.sort("index").fill_null(0)
