"""Exfiltration: a host that sends far more than it usually does."""

from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors._base import (
    CROSSING,
    LOW,
    Detector,
    Evidence,
    Summary,
    only,
    parameter,
    threshold,
)
from tocsin.detectors._past import departure_level
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import HOUR, Timeline
from tocsin.kernels.arrays import Keys, Numbers
from tocsin.state.day import PAST, Day
from tocsin.state.placement import is_popular
from tocsin.storage.tables import LEAST, MOST, SUM, Table

ROUTE = ("dst_net_key", "src_key")  # storage services answer from many neighbouring addresses
# Calls send as much as they receive, and requests for a download send less.
_LEAST_BYTES, _TIMES_RECEIVED = 50_000, 4

# How much each host has uploaded to each /24, hour by hour.
UPLOADS = Table(
    "uploads",
    ROUTE,
    HOUR,
    {"time": LEAST, "last": MOST, "sent": SUM},
    schema=dict.fromkeys(ROUTE, pl.UInt64) | dict.fromkeys(("time", "last", "sent"), pl.Float64),
    lifetime=PAST,
)


class Upload(Detector, frozen=True):
    """An hour's upload from a local host to one /24."""

    name = "upload"
    family = "exfiltration"
    technique = "T1048"
    incident = ("source",)
    scope = ("source", "peer", "service")
    flags: ClassVar = {
        "upload": CROSSING
        & (pl.col("sent") >= (_TIMES_RECEIVED * pl.col("received")).clip(_LEAST_BYTES))
    }
    reads = pl.col("upload")
    remembers = (UPLOADS,)

    volume: Annotated[float, threshold("Bytes in the hour.")] = 50_000_000
    times_usual: Annotated[
        float,
        threshold("Times the most that it has sent in an hour there, or to each of two networks."),
    ] = 10
    past_hours: Annotated[float, parameter("Active hours that the host must have had.")] = 3

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        return channels.where(channels["upload"] & (channels["direction"] == OUTBOUND))

    def find(self, rows: Timeline, day: Day) -> Evidence:
        today = rows.where((rows["time"] >= day.start) & ~rows["migrated"])
        day.remember(UPLOADS, today.frame(*ROUTE, "time", "last", "sent"))
        timings = day.timings(rows.crowded(ROUTE, self.volume, rows["sent"]))
        sent = timings.total(ROUTE, HOUR, timings["sent"])
        large = np.flatnonzero(sent >= self.volume)
        hours, usual = np.zeros((2, len(timings)))
        if len(large):
            before = (timings["time"] - np.maximum(timings["duration"], HOUR))[large]
            hosts, networks = timings["src_key"][large], timings["dst_net_key"][large]
            hours[large] = day.hours_watched(hosts, before)
            usual[large] = _usual(day.recall(UPLOADS), hosts, networks, before)
        needed = np.maximum(self.volume, self.times_usual * usual)
        excess = only(hours >= self.past_hours, sent / needed)
        # Where many hosts keep their files, an upload is more likely to be work.
        level = np.where(is_popular(timings), LOW, departure_level(hours))
        return Evidence(timings, ROUTE, excess, level, {"sent": sent, "usual": usual}, HOUR, HOUR)

    @staticmethod
    def reason(it: Summary) -> str:
        habit = "It has no habit of uploading."
        if usual := it.measures["usual"]:
            habit = f"Its usual uploads come to at most {wording.size(usual)} an hour."
        sent = wording.size(it.sent)
        return f"{it.source} sent {sent} to {it.destination} on {it.service} {it.span}. {habit}"


def _usual(uploads: pl.DataFrame, hosts: Keys, networks: Keys, before: Numbers) -> Numbers:
    """The most that each host had sent in an hour to that network, or to two networks each.

    One backup, or one earlier theft, so says nothing of what is usual anywhere else.
    """
    asked = pl.DataFrame({"src_key": hosts, "net": networks, "before": before // HOUR * HOUR})
    keys = asked.columns
    past = asked.unique().join(uploads, "src_key").filter(pl.col("time") < pl.col("before"))
    most = past.group_by(*keys, "dst_net_key").agg(pl.max("sent"))
    usual = most.group_by(keys).agg(
        usual=pl.max_horizontal(
            pl.col("sent").filter(pl.col("dst_net_key") == pl.col("net")).max(),
            pl.col("sent").sort(descending=True).slice(1, 1).max(),
        )
    )
    return asked.join(usual, keys, "left", maintain_order="left")["usual"].fill_null(0).to_numpy()
