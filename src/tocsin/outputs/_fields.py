"""What several formats derive from an incident, or from one of its sample flows."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

import polars as pl

from tocsin.flows import PROTOCOL_NAMES
from tocsin.flows.names import registrable_domain

Record = Mapping[str, Any]  # a row of INCIDENT_SCHEMA or of EVIDENCE_SCHEMA
Address = IPv4Address | IPv6Address

PORT_PROTOCOLS = ("tcp", "udp", "sctp")
# How far an incident reaches. No SIEM schema has a place for these.
EXTENT = (
    "flows", "sources", "destinations", "ports", "top_sources", "top_destinations", "top_ports",
    "names",
)  # fmt: skip
_PROTOCOL_NUMBERS = {str(number): number for number in range(256)} | {
    name: number for number, name in PROTOCOL_NAMES.items()
}
_LISTS = ("top_sources", "top_destinations", "top_ports", "names", "reasons", "evidence")


def records(incidents: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """Each incident as plain Python values, with no null list."""
    for incident in incidents.iter_rows(named=True):
        yield incident | {name: incident[name] or [] for name in _LISTS}


def address(text: str | None) -> Address | None:
    """The IP address that a log's text names, if any: Argus, for one, also logs MAC addresses."""
    try:
        return ip_address((text or "").partition("%")[0])
    except ValueError:
        return None


def sole_address(incident: Record, end: str) -> str | None:
    ip = address(incident[f"{end}_ip"])
    return str(ip) if ip else None


def host_names(incident: Record) -> list[str]:
    names = (incident["src_name"], incident["dst_name"], *incident["names"])
    return list(dict.fromkeys(filter(None, names)))


def registered_domain(incident: Record) -> str | None:
    name = incident["dst_name"]
    return registrable_domain(name) if name and "." in name and not address(name) else None


def busiest(incident: Record, end: str) -> list[Address]:
    """The one address at an end (`src` or `dst`), or the busiest few where there are many."""
    one = incident[f"{end}_ip"]
    texts = [one] if one else incident["top_sources" if end == "src" else "top_destinations"]
    return [parsed for parsed in map(address, texts or []) if parsed]


def ip_version(incident: Record) -> int | None:
    versions = {ip.version for end in ("src", "dst") for ip in busiest(incident, end)}
    return versions.pop() if len(versions) == 1 else None


def protocol_number(proto: str | None, version: int | None) -> int | None:
    if proto == "icmp":
        return {4: 1, 6: 58}.get(version or 0)
    return _PROTOCOL_NUMBERS.get(proto or "")


def port(record: Record, end: str) -> int | None:
    """The port at an end. ICMP keeps its type and code in these fields, and they are no ports."""
    return record.get(f"{end}_port") if record["proto"] in (*PORT_PROTOCOLS, None) else None


def sole_source_port(incident: Record) -> int | None:
    alone = incident["flows"] == 1 and incident["evidence"]
    return port(incident["evidence"][0], "src") if alone else None


def seconds_active(incident: Record) -> float | None:
    first, last = incident["first_seen"], incident["last_seen"]
    return (last - first).total_seconds() if first and last else None


def alert_time(incident: Record) -> datetime:
    """Every SIEM needs a time, and a table's rows have none: theirs is the time of writing."""
    return incident["last_seen"] or datetime.now(UTC)


@cache
def tocsin_version() -> str:
    from importlib.metadata import version  # slow to import, and jsonl has no use for it

    return version("tocsin")
