"""An incident as a Suricata EVE alert."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from tocsin.outputs import _fields as fields
from tocsin.outputs._community_id import community_ids
from tocsin.outputs._mitre import technique
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.outputs._words import headline, title

_SEVERITIES = {"high": 1, "medium": 2, "low": 3}
# Signature ids lie in the range kept for local rules, and categories are Suricata's classtypes.
_SIGNATURES = {
    "scan": (1_900_001, "Detection of a Network Scan"),
    "flood": (1_900_002, "Detection of a Denial of Service Attack"),
    "brute-force": (1_900_003, "Attempted User Privilege Gain"),
    "c2": (1_900_004, "Malware Command and Control Activity Detected"),
    "exfiltration": (1_900_005, "Large Scale Information Leak"),
    "lateral": (1_900_006, "Misc Attack"),
    "unknown": (1_900_007, "Potentially Bad Traffic"),
    "credential-access": (1_900_008, "Attempted Administrator Privilege Gain"),
    "discovery": (1_900_009, "Attempted Information Leak"),
    "web-attack": (1_900_010, "Web Application Attack"),
    "spoofing": (1_900_011, "Misc Attack"),
}
_OWN_SIGNATURES = range(1_910_000, 2_000_000)
_PLAIN_METADATA = (
    "revision", "status", "family", "signal", "severity", "score", "direction", "packets", "bytes",
    "reasons", "src_name", "dst_name", *fields.EXTENT,
)  # fmt: skip


def to_eve(incident: fields.Record) -> dict[str, Any]:
    family, hashes = incident["family"], community_ids(incident)
    own_id = _OWN_SIGNATURES[_digest(family) % len(_OWN_SIGNATURES)]
    signature_id, category = _SIGNATURES.get(family, (own_id, "Misc Attack"))
    metadata = {
        "incident_id": incident["id"],
        "headline": headline(incident),
        **{name: incident[name] for name in _PLAIN_METADATA},
        "community_ids": hashes,
        "wireshark_filter": wireshark_filter(incident),
    }
    if found := technique(incident):
        # Spelled as in the Emerging Threats rules, which dashboards expect.
        metadata |= {
            "mitre_tactic_id": found.tactic_id,
            "mitre_tactic_name": found.tactic.replace(" ", "_"),
            "mitre_technique_id": found.id,
            "mitre_technique_name": found.name.replace(" ", "_"),
        }
    version = fields.ip_version(incident)
    proto = (incident["proto"] or "").upper()
    return {
        "timestamp": _stamp(fields.alert_time(incident)),
        "flow_id": _digest(incident["id"]) % 2**51,
        "event_type": "alert",
        "src_ip": fields.sole_address(incident, "src"),
        "src_port": fields.sole_source_port(incident),
        "dest_ip": fields.sole_address(incident, "dst"),
        "dest_port": fields.port(incident, "dst"),
        "proto": "IPv6-ICMP" if (proto, version) == ("ICMP", 6) else proto,
        "community_id": hashes[0] if hashes else None,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": signature_id,
            "rev": 1,
            "signature": f"TOCSIN {title(incident)}",
            "category": category,
            "severity": _SEVERITIES[incident["severity"]],
            "metadata": {name: _strings(value) for name, value in metadata.items()},
        },
        **_application(incident),
        "flow": {"start": _stamp(incident["first_seen"]), "end": _stamp(incident["last_seen"])},
    }


def _application(incident: fields.Record) -> dict[str, Any]:
    """The main name, where Suricata would have it for the service of the flows that bore it."""
    for flow in incident["evidence"]:
        if (name := flow["name"]) and [name] == incident["names"][:1]:
            service = flow["service"] or ""
            if "quic" in service:
                return {"quic": {"sni": name}}
            if "ssl" in service and "http" not in service:
                return {"tls": {"sni": name}}
            if "http" in service:
                return {"http": {"hostname": name}}
            return {"dns": {"queries": [{"rrname": name}]}}
    return {}


def _digest(text: str) -> int:
    return int.from_bytes(sha256(text.encode()).digest()[:8])


def _stamp(time: datetime | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%S.%f%z") if time else None


def _strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [str(item) for item in items if item is not None]
