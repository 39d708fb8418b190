"""The site's incidents: its findings as the allow-list, the verdicts and the model leave them."""

from typing import NamedTuple

import polars as pl

from tocsin.detection.findings import FINDING_SCHEMA, Findings, claims_of_records, summarise
from tocsin.detection.incidents import describe_incidents
from tocsin.detection.judge import Judge
from tocsin.detection.signals import AMBIENT_SIGNALS, IS_SOFT, MODEL_SIGNALS, find_approvals
from tocsin.detection.triage import triage
from tocsin.detectors import MEDIUM
from tocsin.features.fields import INBOUND
from tocsin.site.schema import FINDINGS, INCIDENTS, STANDING
from tocsin.site.store import Store
from tocsin.site.stored_findings import StoredFindings

NOT_CLOSED = pl.col("status") != "closed"
COUNTS = pl.col("incident").is_not_null() & (pl.col("flows") > 0)  # of a triaged finding

CALLED = -2  # the day of the findings that are made of the flows which verdicts called attacks
_REVISED_BY = ("status", "severity", "flows", "sources", "first_seen", "last_seen")
_OUTLINE = ("id", "incident_key", "digest", "revision", *_REVISED_BY)


class IncidentTable(NamedTuple):
    incidents: pl.DataFrame  # closed ones too, with only their scalar columns
    findings: pl.DataFrame  # triaged


def read(store: Store) -> IncidentTable:
    return IncidentTable(INCIDENTS.read(store, columns=_OUTLINE), FINDINGS.read(store))


def update(
    store: Store,
    findings: StoredFindings,
    judge: Judge,
    attacks: pl.DataFrame | None,
    *,
    close_lost: bool,
) -> IncidentTable:
    """Bring the stored incidents up to date. `attacks` are the records that verdicts called so.

    An incident that has lost all its findings is kept, closed, if `close_lost`. Otherwise it goes:
    a better explanation has taken its flows over, or they are allowed or forgotten.
    """
    called = None if attacks is None else judge.decide(attacks).drop_nulls("signal")
    findings.put(CALLED, _findings_of(called, store))
    stored = read(store)
    triaged = triage(stored.findings.select(*FINDING_SCHEMA, "cleared"), findings, judge)
    triaged = _with_verdicts(_named(triaged, stored.incidents), findings, judge, called)
    standing = triaged.select("id", *STANDING)
    FINDINGS.write(
        store, standing.join(stored.findings, standing.columns, "anti", nulls_equal=True)
    )

    outlines = _outlines(triaged)
    stale = outlines.join(stored.incidents, ["id", "digest"], "anti")
    shown = triaged.filter(COUNTS, pl.col("incident").is_in(stale["id"].implode()))
    # An incident is closed when all its findings are. Until then it shows only the open ones.
    shown = shown.filter(~pl.col("closed") | pl.all("closed").over("incident"))
    described = describe_incidents(shown, findings, judge).drop("status").join(stale, "id")
    INCIDENTS.write(store, _revised(described, stored.incidents))
    lost = stored.incidents.drop_nulls("digest").join(outlines, "id", "anti")
    if close_lost:
        closed = lost.with_columns(status=pl.lit("closed"), digest=None)
        INCIDENTS.write(store, _revised(closed, stored.incidents))
    else:
        INCIDENTS.delete(store, lost["id"])
    return IncidentTable(INCIDENTS.read(store, columns=_OUTLINE), triaged)


def _findings_of(called: pl.DataFrame | None, store: Store) -> Findings:
    """A flow that was let through and has been called an attack makes a finding now."""
    if called is None:
        return Findings()
    known = FINDINGS.read(store, "day IS NOT ? AND flows > 0", CALLED, columns=["key"])
    new = called.filter(pl.col("signal").is_in(MODEL_SIGNALS)).join(known, "key", "anti")
    return summarise(claims_of_records(new), (), CALLED)[0] if len(new) else Findings()


def _named(triaged: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """An incident keeps its id when older flows turn up, or its first day is forgotten."""
    incidents = triaged.drop_nulls("incident").group_by("incident")
    spans = incidents.agg(pl.first("incident_key"), pl.min("first"), pl.max("last"))
    apart = (pl.col("first") > pl.col("last_seen")) | (pl.col("last") < pl.col("first_seen"))
    same = spans.join(stored, "incident_key").filter(~apart.fill_null(False))
    same = same.sort(pl.col("id") != pl.col("incident"), "first_seen", "first", "id")
    for column in ("incident", "id"):
        same = same.unique(column, keep="first", maintain_order=True)
    return triaged.with_columns(pl.col("incident").replace(same["incident"], same["id"]))


def _with_verdicts(
    triaged: pl.DataFrame, details: StoredFindings, judge: Judge, called: pl.DataFrame | None
) -> pl.DataFrame:
    """Close the soft findings that the model has cleared, and say which are `confirmed`."""
    unasked = IS_SOFT & COUNTS & pl.col("cleared").is_null()
    if len(doubtful := triaged.filter(unasked)["id"]):
        samples = details.samples_of(doubtful)
        cleared = doubtful.clear()
        if len(samples):
            decided = judge.decide(samples)
            cleared = decided.filter(pl.col("signal").is_null().all().over("finding"))["finding"]
        answer = pl.col("id").is_in(cleared.implode())
        triaged = triaged.with_columns(cleared=pl.when(unasked).then(answer).otherwise("cleared"))
    closed = pl.col("closed") | pl.col("cleared").fill_null(False)
    confirmed = pl.lit(find_approvals(triaged, judge.confirmations)).is_not_null()
    if called is not None:
        confirmed |= pl.col("key").is_in(called["key"].implode())
    # The Internet's probes are attacks, and are still nothing to act on.
    raised = confirmed & ~pl.col("signal").is_in(AMBIENT_SIGNALS)
    raised &= pl.col("direction").ne_missing(INBOUND)
    return triaged.with_columns(
        closed=closed,
        confirmed=confirmed & ~closed,
        level=pl.when(raised).then(pl.col("level").clip(MEDIUM)).otherwise("level"),
    )


def _outlines(triaged: pl.DataFrame) -> pl.DataFrame:
    digest = pl.struct("id", "flows", "level", "score", "last", "closed", "confirmed").hash()
    counted = triaged.filter(COUNTS).with_columns(digest=digest)
    return counted.group_by(pl.col("incident")).agg(
        pl.first("incident_key"),
        pl.col("digest").bitwise_xor(),
        status=pl.when(pl.all("closed")).then(pl.lit("closed"))
        .when(pl.any("confirmed")).then(pl.lit("confirmed"))
        .otherwise(pl.lit("open")),
    ).rename({"incident": "id"})  # fmt: skip


def _revised(current: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Raise the revision of each incident that differs from the stored one."""
    both = current.join(stored, "id", "left", suffix=" before")
    changed = pl.any_horizontal(pl.col(it).ne_missing(pl.col(f"{it} before")) for it in _REVISED_BY)
    return both.with_columns(revision=pl.col("revision before").fill_null(0) + changed)
