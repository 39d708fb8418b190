"""The incident record: what the pipeline reports and every output format renders."""

import polars as pl

from tocsin.detectors import DETECTORS
from tocsin.flows.schema import FLOW_SCHEMA

SEVERITIES = ("low", "medium", "high")
_FIRST_FAMILIES = ("scan", "flood", "brute-force", "c2", "exfiltration", "lateral", "unknown")
FAMILIES = tuple(dict.fromkeys((*_FIRST_FAMILIES, *(it.family for it in DETECTORS.values()))))

# A sample flow. For a row of a table, all but `input` and `row` are null.
EVIDENCE_SCHEMA = pl.Schema(
    {"input": pl.String(), "row": pl.Int64()}
    | {
        name: dtype
        for name, dtype in FLOW_SCHEMA.items()
        if name not in ("src_payload", "dst_payload", "src_local", "dst_local", "label")
    }
)

# What the rest of its day's traffic said of a flow's ends.
PLACEMENT = {"direction": pl.UInt8()} | dict.fromkeys(
    ("outsider", "popular", "vouched"), pl.Boolean()
)

# A flow as a site stores it, to ask about and to learn from. A row of a table also has `features`.
RECORD_SCHEMA = pl.Schema(
    {"input": pl.String(), "row": pl.Int64(), "fingerprint": pl.UInt64(), **FLOW_SCHEMA}
    | PLACEMENT
    | {"detector": pl.String()}  # the one that claimed it, if any
)

INCIDENT_SCHEMA = pl.Schema(
    {
        "id": pl.String(),  # stays the same as the incident grows
        "revision": pl.Int64(),  # rises whenever the incident changes
        "status": pl.String(),  # open, confirmed, or closed by a benign verdict
        "family": pl.String(),  # one of FAMILIES, or a name from training labels or verdicts
        "signal": pl.String(),  # what raised it: a detector's name, model, novelty or verdict
        "severity": pl.String(),  # one of SEVERITIES
        "score": pl.Float64(),  # a ranking, 0 to 1
        "src_ip": pl.String(),  # this and the next three are null where there are many
        "dst_ip": pl.String(),
        "dst_port": pl.Int32(),
        "proto": pl.String(),
        "src_name": pl.String(),  # a local host's own name
        "dst_name": pl.String(),  # the same, or the one name that the destinations are known by
        "direction": pl.String(),  # inbound, outbound, internal, or external (no local end)
        "first_seen": pl.Datetime("us", "UTC"),  # null for rows of a table
        "last_seen": pl.Datetime("us", "UTC"),
        "flows": pl.Int64(),
        "packets": pl.Int64(),
        "bytes": pl.Int64(),
        "sources": pl.Int64(),  # distinct addresses
        "destinations": pl.Int64(),
        "ports": pl.Int64(),
        "top_sources": pl.List(pl.String()),  # the busiest few
        "top_destinations": pl.List(pl.String()),
        "top_ports": pl.List(pl.Int32()),
        "names": pl.List(pl.String()),  # that clients gave or looked up, the main one first
        "reasons": pl.List(pl.String()),  # sentences, the main one first
        "evidence": pl.List(pl.Struct(dict(EVIDENCE_SCHEMA))),
    }
)
