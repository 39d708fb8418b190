"""An incident as an Elastic Common Schema alert."""

from typing import Any

from tocsin.outputs import _fields as fields
from tocsin.outputs._community_id import community_ids
from tocsin.outputs._mitre import technique
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.outputs._words import headline, title

ECS_VERSION = "8.11.0"
_SEVERITIES = {"low": 21, "medium": 47, "high": 73}  # the scale of Elastic Security


def to_ecs(incident: fields.Record) -> dict[str, Any]:
    hashes, version = community_ids(incident), fields.ip_version(incident)
    number = fields.protocol_number(incident["proto"], version)
    seconds, found = fields.seconds_active(incident), technique(incident)
    related = fields.busiest(incident, "src") + fields.busiest(incident, "dst")
    return {
        "@timestamp": fields.alert_time(incident),
        "ecs": {"version": ECS_VERSION},
        "message": headline(incident),
        "event": {
            "kind": "alert",
            "category": ["intrusion_detection", "network"],
            "type": ["info"],
            "module": "tocsin",
            "dataset": "tocsin.incident",
            "id": f"{incident['id']}-{incident['revision']}",
            "severity": _SEVERITIES[incident["severity"]],
            "risk_score": incident["score"],
            "risk_score_norm": round(100 * incident["score"], 2),
            "reason": " ".join(incident["reasons"]),
            "start": incident["first_seen"],
            "end": incident["last_seen"],
            "duration": None if seconds is None else round(seconds * 1e6) * 1000,
        },
        "observer": {"type": "ids", "product": "Tocsin", "version": fields.tocsin_version()},
        "rule": {"id": incident["family"], "name": title(incident), "ruleset": "Tocsin"},
        "source": {
            "ip": fields.sole_address(incident, "src"),
            "domain": incident["src_name"],
            "port": fields.sole_source_port(incident),
        },
        "destination": {
            "ip": fields.sole_address(incident, "dst"),
            "domain": incident["dst_name"],
            "registered_domain": fields.registered_domain(incident),
            "port": fields.port(incident, "dst"),
        },
        "network": {
            "type": version and f"ipv{version}",
            "transport": "ipv6-icmp" if number == 58 else incident["proto"],
            "iana_number": None if number is None else str(number),
            "direction": incident["direction"],
            "packets": incident["packets"],
            "bytes": incident["bytes"],
            "community_id": hashes[0] if hashes else None,
        },
        "related": {
            "ip": list(dict.fromkeys(map(str, related))),
            "hosts": fields.host_names(incident),
        },
        "threat": found
        and {
            "framework": "MITRE ATT&CK",
            "tactic": {"id": [found.tactic_id], "name": [found.tactic]},
            "technique": {"id": [found.id], "name": [found.name], "reference": [found.url]},
        },
        "tocsin": {
            **{name: incident[name] for name in ("id", "revision", "status", "signal", "severity")},
            **{name: incident[name] for name in fields.EXTENT},
            "reasons": incident["reasons"],
            "community_ids": hashes,
            "wireshark_filter": wireshark_filter(incident),
        },
    }
