from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tocsin.detection.record import INCIDENT_SCHEMA

START = datetime(2025, 3, 4, 10, 0, 0, 250_000, tzinfo=UTC)
FLOW = {
    "input": "conn.log", "row": 7, "ts": START, "duration": 2.5, "src_ip": "128.232.110.120",
    "src_port": 34855, "dst_ip": "66.35.250.204", "dst_port": 80, "proto": "tcp", "service": "http",
    "state": "SF", "src_packets": 12, "dst_packets": 0, "src_bytes": 1882, "dst_bytes": 0,
    "uid": "CaJxA82D4HGxRzEgjc", "sensor": "zeek",
}  # fmt: skip
GUESSING = {
    "id": "a1", "revision": 1, "status": "open", "family": "brute-force", "signal": "guessing",
    "severity": "high", "score": 0.9, "src_ip": FLOW["src_ip"], "dst_ip": FLOW["dst_ip"],
    "dst_port": 80, "proto": "tcp", "direction": "inbound", "first_seen": START,
    "last_seen": START + timedelta(minutes=10), "flows": 40, "packets": 480, "bytes": 75_280,
    "sources": 1, "destinations": 1, "ports": 1, "top_sources": [FLOW["src_ip"]],
    "top_destinations": [FLOW["dst_ip"]], "top_ports": [80],
    "reasons": ["It logged in 40 times.", "Every attempt was the same size."], "evidence": [FLOW],
}  # fmt: skip
PING = {"proto": "icmp", "src_ip": "2001:db8::1", "dst_ip": "2001:db8::2", "dst_port": 129}
# The shapes that an incident takes, as changes to GUESSING.
SHAPES = {
    "guessing": {},
    "flood": {
        "family": "flood", "src_ip": None, "sources": 30_000, "flows": 30_000, "revision": 3,
        "top_sources": [FLOW["src_ip"], "192.0.2.9"], "score": 0.95,
    },
    "sweep": PING | {
        "family": "scan", "severity": "medium", "direction": "internal", "dst_ip": None,
        "destinations": 200, "top_sources": [PING["src_ip"]], "top_destinations": [PING["dst_ip"]],
        "top_ports": [129], "evidence": [FLOW | PING | {"src_port": 128}],
    },
    "closed": {"family": "unknown", "signal": "novelty", "status": "closed", "flows": 1},
    "table": dict.fromkeys(GUESSING) | {
        "id": "t", "revision": 1, "status": "open", "family": "Web Attack", "signal": "model",
        "severity": "low", "score": 0.6, "flows": 12, "reasons": ["12 rows look alike."],
        "evidence": [{"input": "test.csv", "row": 0}, {"input": "test.csv", "row": 31}],
    },
}  # fmt: skip


@pytest.fixture
def incidents():
    """Builds a frame of incidents, each given as the name of a shape or as changed fields."""

    def build(*shapes):
        rows = [
            GUESSING | {"id": f"a{number}"} | (SHAPES[shape] if isinstance(shape, str) else shape)
            for number, shape in enumerate(shapes or SHAPES)
        ]
        return pl.DataFrame(rows, schema=INCIDENT_SCHEMA)

    return build


@pytest.fixture
def flow():
    return dict(FLOW)
