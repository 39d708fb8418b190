"""Which flows to ask about, and what to show with each."""

import math
from collections.abc import Iterable
from typing import Any

import polars as pl

from tocsin.detection import wording
from tocsin.detection.approvals import SCOPE, describe_scope, find_approvals
from tocsin.detection.judgement import SOFT_SIGNALS, Judge
from tocsin.detection.ledger import Ledger
from tocsin.detection.record import EVIDENCE_SCHEMA
from tocsin.flows.schema import BENIGN
from tocsin.site.drift import HOST, queued_drift, traffic_kinds
from tocsin.site.site import Site

ASKED = ("id", "similar", "why")
QUESTION_FIELDS = ("id", *EVIDENCE_SCHEMA, "why", "host", "scope", "similar", "suggestion")

# The rest of a batch goes to the model, which finds what no behaviour describes.
BEHAVIOURS_SHARE = 0.4
DRIFT_SHARE = 0.5  # at most, and only while some drift has no verdict

_ID = pl.lit("q") + pl.col("fingerprint").cast(pl.String)
_BY_BEHAVIOUR = ~pl.col("signal").is_in(SOFT_SIGNALS).fill_null(True)
_WHY = {
    "uncertain": "The model cannot decide.",
    "unfamiliar": "It is unlike anything that the model knows.",
    "confident attack": "A check on much that is being flagged.",
    "confident benign": "A check on much that is being let through.",
}


def choose(
    site: Site, judge: Judge, sample: pl.DataFrame, ledger: Ledger, n: int, passed: Iterable[str]
) -> pl.DataFrame:
    """Up to `n` decided records with the ASKED columns. No flow is asked about twice."""
    is_passed = _ID.is_in(list(passed))
    judged = site.verdicts.records()
    settled = pl.concat(site.verdicts.scopes())
    if ledger:
        # Skipping one flow of a scope skips the scope.
        skipped = ledger["evidence"].filter(_BY_BEHAVIOUR, is_passed)
        settled = pl.concat(
            [settled, skipped.select(pl.lit(0, pl.Int64).alias("approval"), *SCOPE)]
        )

    def unasked(records: pl.DataFrame) -> pl.DataFrame:
        covered = _BY_BEHAVIOUR & find_approvals(records, settled).is_not_null()
        records = records.with_columns(id=_ID).filter(~covered, ~is_passed)
        return records if judged is None else _without(records, judged)

    # One answer settles a behaviour's whole scope, so its other flows need not be asked about.
    pool = unasked(sample).filter(~pl.col("allowed"), ~_BY_BEHAVIOUR)
    scopes = pool.clear()
    if ledger:
        scopes = _open_scopes(unasked(ledger["evidence"]).filter(_BY_BEHAVIOUR), ledger)
    first = scopes.head(round(BEHAVIOURS_SHARE * n + 0.2))  # even a batch of one begins so
    parts = [first]
    if judge.model.adapts:
        asked = [sample.filter(is_passed), *([] if judged is None else [judged])]
        drifted = _about_drift(pool, queued_drift(site.store), asked)
        drifted = drifted.head(math.ceil(DRIFT_SHARE * n))
        left = max(n - len(drifted) - len(first), 0)
        parts = [drifted, first, _for_the_model(_without(pool, drifted), judge, left)]
    parts.append(scopes.slice(len(first)))  # in case the model has too few questions
    columns = [*(name for name in sample.columns if name in first), *ASKED]
    filled = [part for part in parts if len(part)]
    if not filled:
        return pool.clear().with_columns(similar=0, why=pl.lit(""))
    return pl.concat(filled, how="diagonal_relaxed").select(columns).head(n)


def _without(records: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return records.join(others, "fingerprint", "anti", maintain_order="left")


def _about_drift(
    pool: pl.DataFrame, queued: pl.DataFrame, asked: list[pl.DataFrame]
) -> pl.DataFrame:
    """One flow for each kind of drifted traffic that was not asked about, the commonest first."""
    if queued.is_empty() or pool.is_empty():
        return pool.clear()
    for flows in filter(len, asked):
        queued = queued.filter(~pl.col("traffic").is_in(traffic_kinds(flows).implode()))
    flows = pool.with_columns(traffic_kinds(pool)).join(queued.with_row_index("turn"), "traffic")
    flows = flows.with_columns(
        similar=pl.sum("weight").over("traffic").round().cast(pl.Int64),
        why=pl.format("The site's traffic has drifted, and this is new: {}.", "words"),
    )
    flows = flows.sort("turn", HOST.ne(pl.col("host")), ~pl.col("served"), "fingerprint")
    return flows.unique("traffic", keep="first", maintain_order=True)


def _open_scopes(evidence: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """One flow for each scope in which a behaviour is alerting, those that matter most first."""
    sizes = ledger["pieces"].group_by(SCOPE).agg(similar=pl.sum("flows"), urgency=pl.max("level"))
    flows = evidence.sort("fingerprint").unique(SCOPE, keep="first", maintain_order=True)
    flows = flows.join(sizes, SCOPE, nulls_equal=True)
    # A step in severity counts as ten times the flows. No incident gets two turns before another.
    flows = flows.sort(
        pl.col("similar").log10() + pl.col("urgency"), "fingerprint", descending=True
    )
    flows = flows.sort(pl.int_range(pl.len()).over("incident"), maintain_order=True)
    why = pl.format("Its {} incident has no verdict yet.", "family")
    return flows.with_columns(why=why)


def _for_the_model(pool: pl.DataFrame, judge: Judge, n: int) -> pl.DataFrame:
    if pool.is_empty():
        return pool
    model = judge.model
    chosen = model.scorer.questions(
        model.features(pool),
        n,
        weight=pool["weight"],
        flagged=pool["attack"],
        muted=model.muted(pool),
    )
    return pool[chosen.position].with_columns(
        similar=pl.Series(chosen.similar).round().cast(pl.Int64).clip(1),
        why=pl.Series([_WHY[reason] for reason in chosen.reason], dtype=pl.String),
    )


def presented(chosen: pl.DataFrame, judge: Judge) -> pl.DataFrame:
    """The QUESTION_FIELDS, then a table's own columns."""
    rows = chosen.to_dicts()
    is_table = judge.model.about.kind == "table"
    context = judge.model.explain(chosen) if is_table else list(map(_host, rows))
    scopes = [
        describe_scope([row[name] for name in SCOPE])
        if row["signal"] not in (None, *SOFT_SIGNALS)
        else None
        for row in rows
    ]
    shown = chosen.with_columns(
        host=pl.Series(context, dtype=pl.String),
        scope=pl.Series(scopes, dtype=pl.String),
        suggestion=pl.when("attack")
        .then(pl.col("family").replace("unknown", "attack"))
        .otherwise(pl.lit(BENIGN)),
    ).select(QUESTION_FIELDS)
    if not is_table:
        return shown
    features = judge.model.features(chosen)
    shown = shown.drop(name for name in EVIDENCE_SCHEMA if name not in ("input", "row"))
    return shown.hstack(features.drop(*shown.columns, "verdict", strict=False))


def _host(row: dict[str, Any]) -> str:
    if not row["src_flows"]:
        return ""
    opened = wording.counted(row["src_flows"], "flow")
    peers, clients = (
        wording.counted(row[it], "host") for it in ("src_destinations", "dst_sources")
    )
    return (
        f"In the minute up to this, {row['src_ip']} opened {opened} to {peers} "
        f"({row['src_failed_share']:.0%} failed), and {row['dst_ip']} received "
        f"{row['dst_flows']:,.0f} from {clients}."
    )
