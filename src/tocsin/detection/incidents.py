"""Make incident records of triaged findings, and give their reasons."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detection.findings import (
    ANSWERED,
    CLAIMED_NAME,
    DESTINATION,
    NAME,
    PORT,
    ROLES,
    SAMPLE_FLOWS,
    SOURCE,
    Details,
)
from tocsin.detection.judge import Judge
from tocsin.detection.record import EVIDENCE_SCHEMA, INCIDENT_SCHEMA, SEVERITIES
from tocsin.detection.signals import MODEL, MODEL_SIGNALS, NOVELTY, VERDICT
from tocsin.detectors import DETECTORS, Summary
from tocsin.features.fields import DIRECTIONS, derive
from tocsin.features.timeline import MINUTE
from tocsin.kernels.groups import group_by

TOP = 5
_STRAY_SHARE = 0.001  # of its flows: a signal with fewer does not speak for an incident
_FEW_FLOWS = 5  # of another signal than the main one are not worth a sentence
# A destination or service that joins an incident this long after the rest gets a sentence of its
# own, up to so many sentences.
_EPISODE_GAP, _MOST_EPISODES = 30 * MINUTE, 3

# Signals that give the same reason share one sentence.
_TOPICS = {
    name: next(other.name for other in DETECTORS.values() if other.reason is it.reason)
    for name, it in DETECTORS.items()
}
_MODELS_CLAIMS = {
    MODEL: "resembled {family} traffic in the model's training data",
    NOVELTY: "resembled none of the benign traffic that the model knows",
    VERDICT: "resembled traffic that a verdict on this site called an attack",
}

Row = dict[str, Any]


class Entities(NamedTuple):
    number: int | None
    top: list[str]  # the busiest few
    flows: int = 0


def describe_incidents(findings: pl.DataFrame, details: Details, judge: Judge) -> pl.DataFrame:
    """Make one record of the findings that share an `incident`, most urgent first."""
    if (findings := findings.filter(pl.col("flows") > 0)).is_empty():
        return INCIDENT_SCHEMA.to_frame()
    flows = pl.sum("flows")
    sizable = flows.over("incident", "signal") >= _STRAY_SHARE * flows.over("incident")
    findings = findings.sort("level", sizable, "score", "flows", "key", descending=True)
    findings = _with_episodes(findings.with_columns(topic=pl.col("signal").replace(_TOPICS)))
    entities = details.entities_of(findings["id"])
    owners = findings.select("incident", "signal", "level", "score", finding="id")
    samples = details.samples_of(findings["id"]).join(owners, "finding")
    samples = samples.sort(
        "level", "score", "ts", "fingerprint", descending=[True, True, False, False]
    )
    departures = _departures(samples, judge)

    reasons: dict[str, list[str]] = {}
    main: dict[str, str] = {}  # each incident's strongest signal
    parts = _summed(findings, entities, "incident", "topic", "episode")
    for part in parts:
        id = part["incident"]
        if main.setdefault(id, part["signal"]) == part["signal"] or part["flows"] >= _FEW_FLOWS:
            reasons.setdefault(id, []).append(_reason(part, departures.get(id, "")))
    wholes = parts if len(parts) == len(reasons) else _summed(findings, entities, "incident")
    schema = {name: dtype for name, dtype in INCIDENT_SCHEMA.items() if name != "evidence"}
    records = pl.DataFrame([_record(it, reasons[it["incident"]]) for it in wholes], schema)

    samples = samples.group_by(id="incident").head(SAMPLE_FLOWS).sort("ts", "input", "row")
    samples = samples.group_by("id").agg(evidence=pl.struct(*EVIDENCE_SCHEMA))
    return by_urgency(
        records.join(samples, "id", "left").with_columns(pl.col("evidence").fill_null([]))
    )


def by_urgency(incidents: pl.DataFrame) -> pl.DataFrame:
    severity = pl.col("severity").cast(pl.Enum(SEVERITIES))
    return incidents.sort(severity, "score", "flows", "id", descending=True)


def _with_episodes(findings: pl.DataFrame) -> pl.DataFrame:
    topic = ("incident", "topic")
    began = pl.col("first").dt.epoch("s").min().over(*topic, "scope_destination", "scope_service")
    episode = (pl.col("began").diff() > _EPISODE_GAP).fill_null(False).cum_sum().cast(pl.Int64)
    episode = pl.max_horizontal(episode, episode.max() - _MOST_EPISODES + 1)
    return findings.with_columns(began=began).with_columns(
        episode=episode.over(topic, order_by="began")
    )


def _departures(samples: pl.DataFrame, judge: Judge) -> dict[str, str]:
    """For each of the model's incidents, what is unusual about its strongest sample."""
    clearest = samples.filter(pl.col("signal").is_in(MODEL_SIGNALS)).unique(
        "incident", keep="first"
    )
    if clearest.is_empty():
        return {}
    explanations = judge.model.explain(derive(clearest, judge.settings.local))
    return dict(zip(clearest["incident"], explanations, strict=True))


def _summed(findings: pl.DataFrame, entities: pl.DataFrame, *by: str) -> list[Row]:
    """Add up the findings of each group, which come strongest first."""
    findings = findings.with_columns(group=pl.first("id").over(by))
    sums = findings.group_by("group", maintain_order=True).agg(
        pl.first("incident", "signal", "family", "level", "measures", "direction", "proxied"),
        pl.col("source_host", "destination_host").drop_nulls().first(),
        pl.when(pl.col("proto").n_unique() == 1).then(pl.first("proto")),
        pl.sum("flows", "failed", "sent"),
        pl.col("packets", "bytes").sum().replace(0, None),
        pl.min("first"),
        pl.max("last", "score"),
    )
    nobody = dict.fromkeys(ROLES, Entities(None, []))
    rows = {row["group"]: row | nobody for row in sums.to_dicts()}
    grouped = entities.join(findings.select("group", finding="id"), "finding")
    for group, role, found in _busiest(grouped):
        rows[group][role] = found
    return list(rows.values())


def _busiest(entities: pl.DataFrame) -> Iterator[tuple[int, str, Entities]]:
    """For each group and role, how many entities there are and which are the busiest."""
    entities = entities.rechunk().with_columns(
        list=pl.col("group") ^ pl.col("role").to_physical().cast(pl.UInt64)
    )
    same = group_by(entities["list"], entities["name"].hash())
    flows = same.reduced(np.add, entities["flows"].to_numpy())
    entities = entities[same.first].with_columns(flows=flows)
    lists = group_by(entities["list"])
    # Only entities as busy as the last of the top few can be among them, and their text decides.
    least = np.full(len(lists.first), np.iinfo(np.int64).max)
    busiest = lists.lowest(-flows, depth=TOP)
    np.minimum.at(least, lists.of[busiest], flows[busiest])
    rivals = entities.with_columns(list=lists.of).filter(flows >= least.take(lists.of))
    rivals = rivals.sort("flows", "name", descending=[True, False])
    top = rivals.group_by("list").agg(pl.first("group", "role"), pl.col("name").head(TOP))
    sizes, totals = lists.sizes.tolist(), lists.reduced(np.add, flows).tolist()
    for at, group, role, names in top.iter_rows():
        yield group, role, Entities(sizes[at], [it for it in names if it], totals[at])


def _record(whole: Row, reasons: list[str]) -> Row:
    (sources, top_sources, _), (destinations, top_destinations, _) = (
        whole[SOURCE],
        whole[DESTINATION],
    )
    (ports, services, _), (answered, answering, _) = whole[PORT], whole[ANSWERED]
    top_ports = [int(it.partition("/")[0]) for it in services if "/" in it]
    by_flows = sorted((whole[NAME], whole[CLAIMED_NAME]), key=lambda it: -it.flows)
    if answered:
        examples, targets = wording.listed(answering[:3]), wording.counted(answered, "target")
        reasons = [
            *reasons,
            f"{targets} answered{', among them' if answered > 3 else ':'} {examples}.",
        ]
    return whole | {
        "id": whole["incident"],
        "revision": 1,
        "status": "open",
        "severity": SEVERITIES[whole["level"]],
        "score": round(whole["score"], 4),
        "src_ip": top_sources[0] if sources == 1 else None,
        "dst_ip": top_destinations[0] if destinations == 1 else None,
        "src_name": whole["source_host"] if sources == 1 else None,
        "dst_name": _destination_name(whole),
        "names": list(dict.fromkeys(name for it in by_flows for name in it.top)),
        "dst_port": top_ports[0] if ports == 1 and top_ports else None,
        "direction": None if whole["direction"] is None else DIRECTIONS[whole["direction"]],
        "first_seen": whole["first"],
        "last_seen": whole["last"],
        "sources": sources,
        "destinations": destinations,
        "ports": ports,
        "top_sources": top_sources,
        "top_destinations": top_destinations,
        "top_ports": top_ports,
        "reasons": reasons,
    }


def _destination_name(part: Row) -> str | None:
    """Its one name, if that goes for the one address or for all the flows."""
    names, addresses = part[NAME], part[DESTINATION]
    if names.number == 1 and (addresses.number == 1 or names.flows == addresses.flows):
        return names.top[0]
    return part["destination_host"] if addresses.number == 1 else None


def _reason(part: Row, departures: str) -> str:
    def phrase(role: str, *nouns: str) -> str:
        number, top, _ = part[role]
        return top[0] if number == 1 and top else wording.counted(number or 0, *nouns)

    source, destination = phrase(SOURCE, "host"), phrase(DESTINATION, "host")
    if part["source_host"] and part[SOURCE].number == 1:
        source = f"{part['source_host']} ({source})"
    if (name := _destination_name(part)) and name != destination:
        addresses = phrase(DESTINATION, "address", "addresses")
        destination = f"{name} ({'through ' if part['proxied'] else ''}{addresses})"
    elif part[CLAIMED_NAME].number == part[DESTINATION].number == 1:
        destination += f" (which it called {part[CLAIMED_NAME].top[0]}, though DNS did not)"
    seconds = (part["last"] - part["first"]).total_seconds() if part["first"] else 0
    it = Summary(
        source,
        destination,
        phrase(PORT, "port" if any("/" in it for it in part[PORT].top) else "protocol"),
        part["flows"],
        part["failed"],
        f"in {wording.duration(seconds)}" if seconds >= 1 else "within a second",
        part["packets"] or part["flows"],
        part["bytes"] or 0,
        part["sent"],
        json.loads(part["measures"]),
    )
    if part["signal"] in DETECTORS:
        return DETECTORS[part["signal"]].reason(it)
    subject = wording.counted(it.flows, "row")
    if part["direction"] is not None:
        subject = wording.counted(it.flows, "flow")
        subject += f" from {it.source} to {it.destination} on {it.service}"
    claim = _MODELS_CLAIMS[part["signal"]].format(family=part["family"])
    example = f" In the clearest case, {departures}." if departures else ""
    return f"{subject} {claim}, with a score of up to {part['score']:.2f}.{example}"
