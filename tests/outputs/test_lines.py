import json
import subprocess
import sys
from datetime import UTC, datetime

import jsonschema
import pytest

from tocsin.detection.record import FAMILIES, INCIDENT_SCHEMA
from tocsin.errors import InputError
from tocsin.outputs import LINE_FORMATS, community_id, render_lines


def events(frame, format):
    return [json.loads(line) for line in render_lines(frame, format)]


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_each_incident_is_one_line_of_printable_ascii(incidents, format):
    hostile = "a\n\x1b[2J\x7f\x9b\u202e"
    frame = incidents("flood", "sweep", "table", {"family": hostile, "reasons": [hostile]})
    lines = list(render_lines(frame, format))
    assert len(lines) == frame.height
    assert all(line.isascii() and line.isprintable() for line in lines)
    assert json.dumps(hostile) in lines[-1]
    assert list(render_lines(frame.clear(), format)) == []


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_each_format_has_the_hash_the_technique_and_the_filter(incidents, flow, format):
    (line,) = render_lines(incidents("guessing"), format)
    assert community_id(flow) in line
    assert '"T1110"' in line
    assert "tcp.port == 80" in line


@pytest.mark.parametrize("format", ["eve", "ecs", "ocsf"])
def test_siem_formats_leave_out_what_is_unknown(incidents, format):
    text = "".join(render_lines(incidents(), format))
    assert not any(gap in text for gap in ("null", "None", "[]", "{}", '""'))


def test_an_unknown_format_is_refused_at_once(incidents):
    with pytest.raises(InputError, match="cef: not an alert format"):
        render_lines(incidents(), "cef")


def test_jsonl_is_the_whole_record(incidents):
    guessing, table = events(incidents("guessing", "table"), "jsonl")
    assert (
        list(guessing)[: len(INCIDENT_SCHEMA)]
        == list(table)[: len(INCIDENT_SCHEMA)]
        == list(INCIDENT_SCHEMA)
    )
    assert guessing["first_seen"] == guessing["evidence"][0]["ts"] == "2025-03-04T10:00:00.250000Z"
    assert (table["src_ip"], table["first_seen"], table["wireshark_filter"]) == (None, None, None)


@pytest.mark.parametrize(
    ("shape", "headline"),
    [
        ("guessing", "Password guessing from 128.232.110.120 to 66.35.250.204 (80/tcp)"),
        ("flood", "Flood from 30,000 sources to 66.35.250.204 (80/tcp)"),
        ("sweep", "Scan from 2001:db8::1 to 200 hosts (icmp)"),
        (
            {"family": "scan", "dst_port": None, "ports": 1024},
            "Scan from 128.232.110.120 to 66.35.250.204 (1,024 tcp ports)",
        ),
        (
            {"family": "scan", "proto": None, "dst_port": None, "ports": 256, "top_ports": []},
            "Scan from 128.232.110.120 to 66.35.250.204",  # of IP protocols
        ),
        ("table", "Web Attack in 12 rows"),
    ],
)
def test_headlines(incidents, shape, headline):
    assert events(incidents(shape), "jsonl")[0]["headline"] == headline


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"family": "scan"}, "T1595"),
        ({"family": "scan", "direction": "internal"}, "T1046"),
        ({"family": "scan", "direction": "internal", "proto": "icmp"}, "T1018"),
        ({"family": "DDoS"}, "T1498"),
        ({"family": "unknown"}, None),
    ],
)
def test_techniques(incidents, change, expected):
    assert events(incidents(change), "jsonl")[0]["technique"] == expected


def test_eve(incidents):
    guessing, flood, sweep, single, _ = events(incidents(), "eve")
    assert guessing["timestamp"] == "2025-03-04T10:10:00.250000+0000"
    assert (guessing["alert"]["severity"], sweep["alert"]["severity"]) == (1, 2)
    assert "src_ip" not in flood
    assert flood["alert"]["metadata"]["sources"] == ["30000"]
    assert (sweep["proto"], sweep.get("dest_port")) == ("IPv6-ICMP", None)
    assert (guessing.get("src_port"), single["src_port"]) == (None, 34855)
    assert guessing["flow_id"] == events(incidents({"revision": 2}), "eve")[0]["flow_id"] < 2**51


def test_each_family_has_its_own_eve_signature(incidents):
    families = [*FAMILIES, "R2L", "U2R"]
    alerts = events(incidents(*({"family": family} for family in families)), "eve")
    assert len({alert["alert"]["signature_id"] for alert in alerts}) == len(families)


def test_eve_follows_suricatas_schema(incidents, data):
    schema = json.loads((data / "schemas/suricata-eve.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for event in events(incidents(), "eve"):
        validator.validate(event)
        assert not validator.is_valid(event | {"extra": 1})


def test_ecs(incidents):
    before = datetime.now(UTC)
    guessing, flood, sweep, _, table = events(incidents(), "ecs")
    assert guessing["event"]["kind"] == "alert"
    assert guessing["event"]["duration"] == 600 * 10**9
    assert guessing["destination"] == {"ip": "66.35.250.204", "port": 80}
    assert "source" not in flood
    assert "192.0.2.9" in flood["related"]["ip"]
    assert (sweep["network"]["transport"], sweep["network"]["iana_number"]) == ("ipv6-icmp", "58")
    assert datetime.fromisoformat(table["@timestamp"]) >= before


def test_ocsf(incidents):
    guessing, flood, sweep, closed, table = events(incidents(), "ocsf")
    assert [event["type_uid"] for event in (guessing, flood, closed)] == [200401, 200402, 200403]
    assert [event["severity_id"] for event in (guessing, sweep, table)] == [4, 3, 2]
    assert (guessing["time"], guessing["duration"]) == (1_741_083_000_250, 600_000)
    assert guessing["evidences"][0]["data"]["dst_bytes"] == 0
    assert sweep["evidences"][0]["dst_endpoint"] == {"ip": "2001:db8::2"}
    assert table["evidences"][0] == {"data": {"input": "test.csv", "row": 0}}


def test_importing_outputs_loads_nothing_heavy():
    code = "import sys, tocsin.outputs; print(*{'jinja2', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
