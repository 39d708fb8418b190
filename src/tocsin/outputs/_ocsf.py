"""An incident as an OCSF Detection Finding."""

from datetime import datetime
from typing import Any

from tocsin.outputs import _fields as fields
from tocsin.outputs._community_id import community_id
from tocsin.outputs._mitre import technique
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.outputs._words import headline

OCSF_VERSION = "1.4.0"  # the first with a field for Community ID
_DETECTION_FINDING = 2004
_SEVERITIES = {"low": 2, "medium": 3, "high": 4}
_STATUSES = {"open": (1, "New"), "confirmed": (2, "In Progress"), "closed": (3, "Suppressed")}
_DIRECTIONS = {"inbound": 1, "outbound": 2, "internal": 3}
_LEARNED_SIGNALS = ("model", "novelty", "verdict")
_FLOW_DETAILS = (
    "input", "row", "ts", "duration", "service", "state", "src_packets", "dst_packets", "src_bytes",
    "dst_bytes",
)  # fmt: skip


def to_ocsf(incident: fields.Record) -> dict[str, Any]:
    activity_id, activity = _activity(incident)
    status_id, status = _STATUSES.get(incident["status"], (99, incident["status"]))
    kind_id, kind = (
        (4, "Learning (ML/DL)") if incident["signal"] in _LEARNED_SIGNALS else (2, "Behavioral")
    )
    first, last = _milliseconds(incident["first_seen"]), _milliseconds(incident["last_seen"])
    found = technique(incident)
    return {
        "time": _milliseconds(fields.alert_time(incident)),
        "category_uid": 2,
        "category_name": "Findings",
        "class_uid": _DETECTION_FINDING,
        "class_name": "Detection Finding",
        "activity_id": activity_id,
        "activity_name": activity,
        "type_uid": 100 * _DETECTION_FINDING + activity_id,
        "type_name": f"Detection Finding: {activity}",
        "severity_id": _SEVERITIES[incident["severity"]],
        "severity": incident["severity"].title(),
        "status_id": status_id,
        "status": status,
        "is_alert": incident["status"] != "closed",
        "risk_score": round(100 * incident["score"]),
        "message": headline(incident),
        "count": incident["flows"],
        "start_time": first,
        "end_time": last,
        "duration": None if first is None or last is None else last - first,
        "metadata": {
            "version": OCSF_VERSION,
            "uid": f"{incident['id']}-{incident['revision']}",
            "product": {
                "name": "Tocsin",
                "vendor_name": "Tocsin",
                "version": fields.tocsin_version(),
            },
        },
        "finding_info": {
            "uid": incident["id"],
            "title": headline(incident),
            "desc": " ".join(incident["reasons"]),
            "types": [incident["family"]],
            "first_seen_time": first,
            "last_seen_time": last,
            "analytic": {"name": incident["signal"], "type_id": kind_id, "type": kind},
            "attacks": found
            and [
                {
                    "tactic": {"uid": found.tactic_id, "name": found.tactic},
                    "technique": {"uid": found.id, "name": found.name},
                }
            ],
        },
        "observables": [
            {
                "name": f"evidences.{end}_endpoint.ip",
                "type_id": 2,
                "type": "IP Address",
                "value": str(ip),
            }
            for end in ("src", "dst")
            for ip in fields.busiest(incident, end)
        ]
        + [
            {
                "name": "evidences.dst_endpoint.hostname",
                "type_id": 1,
                "type": "Hostname",
                "value": it,
            }
            for it in incident["names"]
        ],
        "evidences": [_evidence(flow, incident) for flow in incident["evidence"]],
        "unmapped": {
            **{name: incident[name] for name in ("revision", "direction", "packets", "bytes")},
            **{name: incident[name] for name in fields.EXTENT},
            "wireshark_filter": wireshark_filter(incident),
        },
    }


def _activity(incident: fields.Record) -> tuple[int, str]:
    if incident["status"] == "closed":
        return 3, "Close"
    return (2, "Update") if incident["revision"] > 1 else (1, "Create")


def _evidence(flow: fields.Record, incident: fields.Record) -> dict[str, Any]:
    evidence: dict[str, Any] = {"data": {name: flow[name] for name in _FLOW_DETAILS}}
    for end in ("src", "dst"):
        if ip := fields.address(flow[f"{end}_ip"]):
            name = flow["name"] if end == "dst" and flow["name"] else incident[f"{end}_name"]
            endpoint = {"ip": str(ip), "port": fields.port(flow, end), "hostname": name}
            evidence[f"{end}_endpoint"] = endpoint
            evidence["connection_info"] = {
                "uid": flow["uid"],
                "community_uid": community_id(flow),
                "direction_id": _DIRECTIONS.get(incident["direction"] or "", 0),
                "protocol_name": flow["proto"],
                "protocol_num": fields.protocol_number(flow["proto"], ip.version),
                "protocol_ver_id": ip.version,
            }
    return evidence


def _milliseconds(time: datetime | None) -> int | None:
    return round(time.timestamp() * 1e6) // 1000 if time else None
