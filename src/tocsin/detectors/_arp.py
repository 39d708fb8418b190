"""Sweeps and spoofing on the local link."""

from typing import Annotated

import polars as pl

from tocsin.detectors._base import HIGH, MEDIUM, Summary, threshold
from tocsin.detectors._records import RecordDetector, claimed, most_within
from tocsin.features.timeline import MINUTE
from tocsin.state.day import Day
from tocsin.state.events import subjects_by


def _senders(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    rows = records.filter(pl.col("src_ip") != "0.0.0.0")  # a host that checks an address is free
    return rows.with_columns(subject="mac", detail="operation")


ARP = subjects_by("arp", MINUTE, _senders, "arp")


class ArpSweep(RecordDetector, frozen=True):
    """ARP requests for many addresses."""

    name = "arp-sweep"
    family = "scan"
    technique = "T1018"
    scope = ("source", "service")
    events = (ARP,)

    addresses: Annotated[
        float, threshold("Addresses in a minute, of which most are not in use.")
    ] = 60

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        # A router asks for all its hosts in turn, but those speak too.
        absent = ~pl.col("dst_key").is_in(pl.col("src_key").unique().implode())
        rows = rows.filter(absent, detail="request")
        asked = most_within(MINUTE, pl.n_unique("dst_key"), "src_key")
        return claimed(rows, asked / self.addresses, MEDIUM)

    @staticmethod
    def reason(it: Summary) -> str:
        return f"{it.source} asked by ARP for {it.destination} that did not answer, {it.span}."


class ArpSpoofing(RecordDetector, frozen=True):
    """A host that answers ARP for an address which another has just been using."""

    name = "arp-spoofing"
    family = "spoofing"
    technique = "T1557"
    scope = ("source", "destination")
    events = (ARP,)

    claims: Annotated[float, threshold("False claims, to particular hosts.")] = 2

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        first = rows.group_by("subject", maintain_order=True).agg(own=pl.first("src_ip"))
        rows = rows.join(first, "subject", maintain_order="left")
        # An address that has moved for good is announced to all, and its last owner goes quiet.
        owner = pl.col("subject").first().over("src_ip")
        contested = (pl.col("subject") != owner) & (pl.col("own") != pl.col("src_ip"))
        others = pl.col("last").filter(pl.col("subject") == owner).max().over("src_ip")
        rows = rows.filter(
            contested, pl.col("time") - others < 10 * MINUTE, pl.col("src_ip") != pl.col("dst_ip")
        )
        rows = rows.with_columns(src_ip="own", dst_ip="src_ip")
        count = pl.sum("flows").over("subject", "dst_ip")
        return claimed(rows, count / self.claims, HIGH, mac=pl.col("subject"))

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source}, at {it.measures['mac']}, told other hosts by ARP that it is "
            f"{it.destination}, {it.flows:,} times {it.span}."
        )
