"""Suppress findings one by one, and only then put the rest together as incidents."""

import hashlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from tocsin.detection.findings import DESTINATION, NAME, PORT, SOURCE, Details
from tocsin.detection.judge import Judge
from tocsin.detection.settings import Allowance
from tocsin.detection.signals import find_approvals
from tocsin.detectors import LOW
from tocsin.features.timeline import DAY
from tocsin.kernels.arrays import Mask
from tocsin.kernels.groups import find

QUIET_GAP = DAY

# Whether a triaged finding's flows count as attacks.
ALERTS = pl.col("incident").is_not_null() & ~pl.col("closed")

_NAME = pl.col("name")
_AS_FIELD = {
    SOURCE: _NAME.alias("source"),
    # A service is such as `22/tcp`, or `icmp`.
    PORT: _NAME.str.extract(r"^(\d+)/").cast(pl.Int32).fill_null(0).alias("port"),
}


def triage(findings: pl.DataFrame, details: Details, judge: Judge) -> pl.DataFrame:
    """Add to each finding whether it is `allowed`, its `approval`, and if that leaves it `closed`.

    Its `incident` is null if it is allowed, or if a finding that stands explains its flows.
    """
    allowed = _allowed(findings, details, judge.settings.allow)
    approval = find_approvals(findings, judge.approvals)
    suppressed = allowed | approval.is_not_null().to_numpy()
    explained = _explained(findings, suppressed)
    findings = findings.with_columns(
        allowed=allowed & ~explained,
        approval=approval.set(pl.Series(explained | allowed), None),
        closed=approval.is_not_null(),
    )
    shown = ~allowed & ~explained
    return pl.concat([_numbered(findings.filter(shown)), findings.filter(~shown)], how="diagonal")


def _allowed(findings: pl.DataFrame, details: Details, allow: Sequence[Allowance]) -> Mask:
    """Whether one entry matches all of each finding's flows."""
    allowed = np.zeros(len(findings), np.bool_)
    for entry in allow:
        # Its one named flow rules out nearly every finding, which spares looking at its entities.
        likely = entry.covers(findings) & ~allowed
        if likely.any():
            entities = details.entities_of(findings["id"].filter(likely))
            ends = [
                entities.filter(role=role).select("finding", it) for role, it in _AS_FIELD.items()
            ]
            for named in (*ends, _destinations(entities, entry)):
                others = named["finding"].filter(~entry.covers(named))
                likely &= ~findings["id"].is_in(others.implode()).to_numpy()
            allowed |= likely
    return allowed


def _destinations(entities: pl.DataFrame, entry: Allowance) -> pl.DataFrame:
    """The addresses of the findings whose flows the entry does not all cover by name."""
    addresses, names = (entities.filter(role=it) for it in (DESTINATION, NAME))
    nowhere = pl.lit(None, pl.String)
    names = names.filter(entry.covers(names.select(destination=nowhere, peer="name")))
    totals = (it.group_by("finding").agg(pl.sum("flows")) for it in (addresses, names))
    by_name = next(totals).join(next(totals), ["finding", "flows"])
    others = addresses.join(by_name, "finding", "anti")
    return others.select("finding", destination="name", peer=nowhere)


def _explained(findings: pl.DataFrame, suppressed: Mask) -> Mask:
    """A finding comes out from under others only when they are all suppressed and it is not."""
    explainers = findings["explained_by"].fill_null(0).to_numpy()
    parent = ancestor = find(explainers, findings["id"].to_numpy())
    explained = (parent >= 0) & suppressed
    while (ancestor >= 0).any():
        explained |= (ancestor >= 0) & ~suppressed[ancestor]
        ancestor = np.where(ancestor >= 0, parent[ancestor], -1)
    return explained


def _numbered(findings: pl.DataFrame) -> pl.DataFrame:
    """Add `incident`, shared by findings with the same key for it and no quiet gap between them."""
    # One infection has many controllers, and one updater many hosts: peers of the same hosts join.
    hosts, low = pl.col("host_key").unique(), pl.max("level") == LOW
    joins = pl.when(hosts.is_not_null().all()).then(hosts.bitwise_xor() ^ low.cast(pl.UInt64))
    findings = findings.with_columns(joint=pl.coalesce(joins.over("incident_key"), "incident_key"))
    first, last = (pl.col(name).dt.epoch("s").fill_null(0) for name in ("first", "last"))
    begins = (first - last.cum_max().shift().over("joint") > QUIET_GAP).fill_null(True)
    findings = findings.sort("joint", "first", "incident_key").with_columns(number=begins.cum_sum())
    numbered = findings.group_by("number", maintain_order=True)
    # The id goes by the first finding, so that it stays as others join.
    starts = numbered.agg(pl.first("incident_key"), day=first.min() // int(DAY))
    # The letter keeps spreadsheets from taking an id for a number.
    ids = [
        "t" + hashlib.sha256(f"{key} {day}".encode()).hexdigest()[:9]
        for _, key, day in starts.iter_rows()
    ]
    named = pl.Series(ids, dtype=pl.String).gather(findings["number"] - 1)
    return findings.with_columns(incident=named).drop("number", "joint")
