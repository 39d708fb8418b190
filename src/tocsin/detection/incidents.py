"""Put the ledger's pieces together as incidents, and give their reasons."""

import hashlib
from typing import Any

import polars as pl

from tocsin.detection import ledger as tables
from tocsin.detection import wording
from tocsin.detection.behaviours import BEHAVIOURS, Summary
from tocsin.detection.ledger import Ledger
from tocsin.detection.members import ANSWERED, DESTINATIONS, SERVICES, SOURCES, Members, summarise
from tocsin.detection.model import Model
from tocsin.detection.record import EVIDENCE_SCHEMA, INCIDENT_SCHEMA, SEVERITIES
from tocsin.features.timeline import DAY
from tocsin.features.traits import DIRECTIONS

QUIET_GAP = DAY

# Signals that give the same reason share one sentence.
_TOPICS = {
    name: next(other.name for other in BEHAVIOURS.values() if other.reason is it.reason)
    for name, it in BEHAVIOURS.items()
}

Row = dict[str, Any]


def number_incidents(pieces: pl.DataFrame) -> pl.DataFrame:
    """Add `id`, shared by pieces with the same incident key and no quiet gap between them."""
    first, last = (pl.col(name).dt.epoch("s").fill_null(0) for name in ("first", "last"))
    begins = (first - last.cum_max().shift().over("incident") > QUIET_GAP).fill_null(True)
    pieces = pieces.sort("incident", "first").with_columns(number=begins.cum_sum())
    starts = pieces.group_by("number").agg(pl.first("incident"), day=first.min() // int(DAY))
    ids = {
        number: hashlib.sha256(f"{key} {day}".encode()).hexdigest()[:9]
        for number, key, day in starts.iter_rows()
    }
    # The letter keeps spreadsheets from taking an id for a number.
    named = pl.col("number").replace_strict(ids, return_dtype=pl.String)
    return pieces.with_columns(id="t" + named).drop("number")


def describe_incidents(pieces: pl.DataFrame, ledger: Ledger, model: Model) -> pl.DataFrame:
    """Make one record of the pieces that share an `id`, most urgent first."""
    pieces = tables.strongest_first(pieces)
    pieces = pieces.with_columns(topic=pl.col("signal").replace(_TOPICS))
    owners = pieces.select("piece", "id")
    members = ledger["members"]
    evidence = ledger["evidence"].join(owners, "piece")
    evidence = evidence.sort("level", "rank", "end", "row", descending=[True, True, False, False])
    reasons: dict[str, list[str]] = {}
    parts = _summed(pieces, members, "id", "topic")
    soft = evidence.filter(~pl.col("signal").is_in(list(BEHAVIOURS))).unique("id", keep="first")
    departures = dict(zip(soft["id"], model.explain(soft), strict=True))
    for part in parts:
        if part["id"] in reasons and part["flows"] < 5:
            continue  # too few to be worth a sentence of their own
        reasons.setdefault(part["id"], []).append(_reason(part, departures.get(part["id"], "")))

    samples = evidence.group_by("id").head(tables.EVIDENCE_FLOWS).sort("ts", "input", "row")
    flow = pl.struct(pl.col(name).cast(dtype) for name, dtype in EVIDENCE_SCHEMA.items())
    samples = samples.group_by("id").agg(evidence=flow)
    wholes = parts if len(parts) == len(reasons) else _summed(pieces, members, "id")
    schema = {name: dtype for name, dtype in INCIDENT_SCHEMA.items() if name != "evidence"}
    records = pl.DataFrame([_record(whole, reasons[whole["id"]]) for whole in wholes], schema)
    return by_urgency(records.join(samples, "id", "left"))


def by_urgency(incidents: pl.DataFrame) -> pl.DataFrame:
    severity = pl.col("severity").cast(pl.Enum(SEVERITIES))
    return incidents.sort(severity, "score", "flows", "id", descending=True)


def _summed(pieces: pl.DataFrame, members: pl.DataFrame, *by: str) -> list[Row]:
    """Add up the pieces of each group. Each kind of member gets its count and its busiest few."""
    pieces = pieces.with_columns(group=pl.first("piece").over(by))
    sums = pieces.group_by("group", maintain_order=True).agg(pl.first("id"), *tables.totals())
    nobody = dict.fromkeys((SOURCES, DESTINATIONS, SERVICES, ANSWERED), Members(None, []))
    rows = {row["group"]: row | {"members": nobody.copy()} for row in sums.to_dicts()}
    grouped = members.join(pieces.select("piece", "group"), "piece")
    for group, kind, found in summarise(grouped.drop("piece").rename({"group": "piece"})):
        rows[group]["members"][kind] = found
    return list(rows.values())


def _record(whole: Row, reasons: list[str]) -> Row:
    (sources, top_sources), (destinations, top_destinations), (ports, services), (opened, open_) = (
        whole["members"].values()
    )
    top_ports = [int(it.partition("/")[0]) for it in services if "/" in it]
    if opened and whole["signal"] in ("port-scan", "sweep", "scattered-scan"):
        examples = wording.listed(open_[:3])
        answered = wording.counted(opened, "target")
        reasons = [
            *reasons,
            f"{answered} answered{', among them' if opened > 3 else ':'} {examples}.",
        ]
    return whole | {
        "revision": 1,
        "status": "open",
        "severity": SEVERITIES[whole["level"]],
        "score": round(whole["rank"], 4),
        "src_ip": top_sources[0] if sources == 1 else None,
        "dst_ip": top_destinations[0] if destinations == 1 else None,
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


def _reason(part: Row, departures: str) -> str:
    def phrase(kind: int, noun: str) -> str:
        number, top = part["members"][kind]
        return top[0] if number == 1 and top else wording.counted(number or 0, noun)

    seconds = (part["last"] - part["first"]).total_seconds() if part["first"] else 0
    it = Summary(
        phrase(SOURCES, "host"),
        phrase(DESTINATIONS, "host"),
        phrase(
            SERVICES,
            "port" if any("/" in it for it in part["members"][SERVICES].top) else "protocol",
        ),
        part["flows"],
        part["failed"],
        f"in {wording.duration(seconds)}" if seconds >= 1 else "within a second",
        part["packets"] or part["flows"],
        part["bytes"] or 0,
        part["sent"],
        part["amount"],
        part["detail"],
    )
    if part["signal"] in BEHAVIOURS:
        return BEHAVIOURS[part["signal"]].reason(it)
    subject = wording.counted(it.flows, "row")
    if part["direction"] is not None:
        subject = wording.counted(it.flows, "flow")
        subject += f" from {it.source} to {it.destination} on {it.service}"
    claim = {
        "model": f"resembled {part['family']} traffic in the model's training data",
        "novelty": "resembled none of the benign traffic that the model knows",
        "verdict": "resembled traffic that a verdict on this site called an attack",
    }[part["signal"]]
    example = f" In the clearest case, {departures}." if departures else ""
    return f"{subject} {claim}, with a score of up to {part['rank']:.2f}.{example}"
