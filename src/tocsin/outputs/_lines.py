"""Incidents as lines of JSON, in Tocsin's own form or a SIEM's."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import polars as pl

from tocsin.errors import InputError
from tocsin.outputs._community_id import community_id
from tocsin.outputs._ecs import to_ecs
from tocsin.outputs._eve import to_eve
from tocsin.outputs._fields import Record, records
from tocsin.outputs._mitre import technique
from tocsin.outputs._ocsf import to_ocsf
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.outputs._words import headline

_SIEM_FORMATS: dict[str, Callable[[Record], dict[str, Any]]] = {
    "eve": to_eve,
    "ecs": to_ecs,
    "ocsf": to_ocsf,
}
LINE_FORMATS = ("jsonl", *_SIEM_FORMATS)


def render_lines(incidents: pl.DataFrame, format: str = "jsonl") -> Iterator[str]:
    """One line of JSON for each incident, in printable ASCII and with no line break."""
    if format not in LINE_FORMATS:
        raise InputError(f"{format}: not an alert format; choose from {', '.join(LINE_FORMATS)}")
    if format == "jsonl":
        events = map(_to_jsonl, records(incidents))
    else:
        events = map(_without_gaps, map(_SIEM_FORMATS[format], records(incidents)))
    return map(json.JSONEncoder(separators=(",", ":"), default=_iso_time).encode, events)


def _to_jsonl(incident: Record) -> dict[str, Any]:
    found = technique(incident)
    return {
        **incident,
        "evidence": [flow | {"community_id": community_id(flow)} for flow in incident["evidence"]],
        "headline": headline(incident),
        "technique": found and found.id,
        "wireshark_filter": wireshark_filter(incident),
    }


def _without_gaps(value: Any) -> Any:
    """The SIEM schemas want an unknown field left out, not null or empty."""
    gaps: tuple[Any, ...] = (None, "", [], {})
    if isinstance(value, dict):
        pairs = zip(value, map(_without_gaps, value.values()), strict=True)
        return {key: item for key, item in pairs if item not in gaps}
    if isinstance(value, list):
        return [item for item in map(_without_gaps, value) if item not in gaps]
    return value


def _iso_time(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")
