"""Which flows to ask about, and what to show with each."""

import json
import math
from collections.abc import Callable, Iterable

import polars as pl

from tocsin import wording
from tocsin.detection.judge import Judge
from tocsin.detection.record import EVIDENCE_SCHEMA
from tocsin.detection.signals import (
    APPROVAL_SCHEMA,
    IS_SOFT,
    SCOPE,
    SOFT_SIGNALS,
    describe_scope,
    find_approvals,
)
from tocsin.detection.triage import ALERTS
from tocsin.features.fields import derive
from tocsin.flows.schema import BENIGN
from tocsin.site.archive import StoredParts
from tocsin.site.drift import HOST, queued_drift, traffic_kinds
from tocsin.site.site import Site
from tocsin.site.stored_findings import StoredFindings
from tocsin.state.traffic import CHANNELS
from tocsin.storage.parts import Parts, joined

QUESTION_FIELDS = ("id", *EVIDENCE_SCHEMA, "why", "host", "scope", "similar", "suggestion")

# The rest of a batch goes to the model, which finds what no detector describes.
DETECTORS_SHARE = 0.4
DRIFT_SHARE = 0.5  # at most, and only while some drift has no verdict

_ID = pl.lit("q") + pl.col("fingerprint").cast(pl.String)
BY_DETECTOR = ~IS_SOFT.fill_null(True)
_WHY = {
    "uncertain": "The model cannot decide.",
    "unfamiliar": "It is unlike anything that the model knows.",
    "confident attack": "A check on much that is being flagged.",
    "confident benign": "A check on much that is being let through.",
}


def choose(
    site: Site, judge: Judge, sample: pl.DataFrame, n: int, passed: Iterable[str]
) -> pl.DataFrame:
    """Up to `n` decided records, with an `id`, `similar` and `why`. None is asked about twice."""
    skipped = site.store.tuples("SELECT id, scopes FROM questions WHERE skipped NOT NULL")
    is_passed = _ID.is_in([*passed, *(id for id, _ in skipped)])
    judged = site.verdicts.records()
    if judged is not None:
        judged = derive(judged, judge.settings.local).with_columns(judged["fingerprint"])
    # One answer settles a detector's whole scope, and skipping one of its flows skips it.
    skipped_scopes = [(0, *scope) for _, scopes in skipped for scope in json.loads(scopes)]
    settled = pl.concat(
        [*site.verdicts.scopes(), pl.DataFrame(skipped_scopes, APPROVAL_SCHEMA, orient="row")]
    )

    def unasked(records: pl.DataFrame) -> pl.DataFrame:
        records = records.with_columns(id=_ID).filter(~is_passed)
        return records if judged is None else _without(records, judged)

    pool = unasked(sample).filter(~pl.col("allowed"), ~BY_DETECTOR)
    scopes = _open_scopes(site, judge, settled, n, unasked)
    first = scopes.head(round(DETECTORS_SHARE * n + 0.2))  # even a batch of one begins so
    parts = [first]
    if judge.model.adapts:
        asked = [sample.filter(is_passed), *([] if judged is None else [judged])]
        drifted = _about_drift(pool, queued_drift(site.store), asked)
        drifted = drifted.head(math.ceil(DRIFT_SHARE * n))
        left = max(n - len(drifted) - len(first), 0)
        parts = [drifted, first, _for_the_model(_without(pool, drifted), judge, left)]
    parts.append(scopes.slice(len(first)))  # in case the model has too few questions
    filled = [part for part in parts if len(part)]
    if not filled:
        return pool.clear().with_columns(similar=0, why=pl.lit(""))
    return pl.concat(filled, how="diagonal_relaxed").head(n)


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


def _open_scopes(
    site: Site,
    judge: Judge,
    settled: pl.DataFrame,
    n: int,
    unasked: Callable[[pl.DataFrame], pl.DataFrame],
) -> pl.DataFrame:
    """One flow for each scope in which a detector is alerting, those that matter most first."""
    findings = site.findings().filter(ALERTS, BY_DETECTOR, pl.col("flows") > 0)
    findings = findings.filter(find_approvals(findings, settled).is_null())
    by_scope = findings.sort("flows", "id", descending=True).group_by(SCOPE)
    scopes = by_scope.agg(
        pl.first("incident"), pl.max("level"), finding=pl.first("id"), similar=pl.sum("flows")
    )
    # A step in severity counts as ten times the flows. No incident gets two turns before another.
    scopes = scopes.sort(pl.col("similar").log10() + pl.col("level"), "finding", descending=True)
    scopes = scopes.sort(pl.int_range(pl.len()).over("incident"), maintain_order=True)
    scopes = scopes.head(2 * n).select("finding", "similar")  # some may have been asked about
    flows = unasked(StoredFindings(site.store).samples_of(scopes["finding"]))
    flows = flows.sort("fingerprint").unique("finding", keep="first", maintain_order=True)
    flows = scopes.join(flows.unique("fingerprint", keep="first"), "finding", maintain_order="left")
    if flows.is_empty():
        return flows
    return judge.decide(flows).with_columns(
        why=pl.format("Its {} incident has no verdict yet.", "family")
    )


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


def presented(site: Site, chosen: pl.DataFrame, judge: Judge) -> pl.DataFrame:
    """The QUESTION_FIELDS, then a table's own columns."""
    rows = chosen.to_dicts()
    is_table = judge.model.about.kind == "table"
    context = judge.model.explain(chosen) if is_table else _hosts(site, chosen)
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


def _hosts(site: Site, chosen: pl.DataFrame) -> list[str]:
    """What each flow's two ends did on its day, while the site still has that day's state."""
    lines, parts = dict.fromkeys(chosen["id"], ""), Parts(StoredParts(site.store))
    for day, flows in CHANNELS.by_period(chosen):
        involved = pl.any_horizontal(
            pl.col(it).is_in(flows[it].implode()) for it in ("src_key", "dst_key")
        )
        if day < 0 or not (found := [it.filter(involved) for it in parts.frames(CHANNELS, day)]):
            continue
        channels = joined(found)
        for flow in flows.iter_rows(named=True):
            opened, received = (
                channels.filter(pl.col(it) == flow[it]) for it in ("src_key", "dst_key")
            )
            if count := int(opened["flows"].sum()):
                lines[flow["id"]] = (
                    f"On that day, {flow['src_ip']} opened {wording.counted(count, 'flow')} to "
                    f"{wording.counted(opened['dst_key'].n_unique(), 'host')} "
                    f"({int(opened.filter('failed')['flows'].sum()) / count:.0%} failed), and "
                    f"{flow['dst_ip']} received {received['flows'].sum():,} from "
                    f"{wording.counted(received['src_key'].n_unique(), 'host')}."
                )
    return list(lines.values())
