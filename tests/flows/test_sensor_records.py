"""Zeek's and Suricata's records of headers, with a secret wherever those can hold one."""

import json
import random
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from messages import SECRET, SVCCTL, sessions
from packets import pcap

from tocsin import read_records
from tocsin.flows import RECORD_SCHEMAS, LineParser
from tocsin.flows.records import KINDS
from tocsin.frames import to_frame

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")

HIDDEN = SECRET.decode()
SUBJECT = "CN=example.com,O=Example"
ZEEK = {
    "dns": {
        "proto": "udp",
        "id.resp_p": 53,
        "query": "Example.com",
        "qtype": 1,
        "rcode": 0,
        "answers": ["192.0.2.7", f"TXT 14 a,{HIDDEN}"],
    },
    "ssl": {"version": "TLSv12", "server_name": "example.com", "cert_chain_fps": ["ab", "cd"]},
    "x509": {"fingerprint": "ab", "certificate.subject": SUBJECT, "certificate.issuer": SUBJECT},
    "http": {
        "method": "GET",
        "host": "Example.com:81",
        "uri": f"/a?key={HIDDEN}",
        "user_agent": "curl/8",
        "referrer": f"http://a/?{HIDDEN}",
        "password": HIDDEN,
        "status_code": 200,
        "response_body_len": 16,
    },
    "dhcp": {"mac": "02:00:00:00:00:07", "host_name": "Laptop-7", "assigned_addr": "10.0.0.1"},
    "dce_rpc": {"endpoint": "svcctl", "operation": "CreateServiceW", "named_pipe": "49667"},
    "smb_mapping": {"path": r"\\server\ADMIN$", "share_type": "DISK"},
    "kerberos": {
        "request_type": "AS",
        "client": "alice/CORP",
        "success": False,
        "error_msg": "KDC_ERR_PREAUTH_FAILED",
        "auth_ticket": HIDDEN,
    },
    "ntlm": {"username": "alice", "success": True},
    "ftp": {"user": "bob", "password": HIDDEN, "command": "PASS", "arg": HIDDEN, "reply_code": 530},
    "ldap_search": {"base_object": "DC=corp", "filter": f"(&(objectClass=user)(pw={HIDDEN}))"},
}
EVE = [
    (
        "dns",
        {
            "version": 3,
            "type": "request",
            "id": 1,
            "queries": [{"rrname": "Example.com", "rrtype": "A"}],
        },
    ),
    (
        "dns",
        {
            "version": 3,
            "type": "response",
            "id": 1,
            "rcode": "NOERROR",
            "queries": [{"rrname": "Example.com", "rrtype": "A"}],
            "answers": [
                {"rrtype": "TXT", "ttl": 1, "rdata": HIDDEN},
                {"rrtype": "A", "ttl": 1, "rdata": "192.0.2.7"},
            ],
        },
    ),
    (
        "tls",
        {
            "sni": "example.com",
            "version": "TLS 1.2",
            "subject": "O=Example, CN=example.com",
            "issuerdn": "O=Example, CN=example.com",
        },
    ),
    (
        "http",
        {
            "http_method": "GET",
            "hostname": "example.com",
            "url": f"/a?key={HIDDEN}",
            "http_user_agent": "curl/8",
            "http_refer": HIDDEN,
            "cookie": HIDDEN,
            "status": 200,
            "length": 16,
        },
    ),
    (
        "dhcp",
        {
            "dhcp_type": "ack",
            "client_mac": "02:00:00:00:00:07",
            "hostname": "Laptop-7",
            "assigned_ip": "10.0.0.1",
        },
    ),
    ("dcerpc", {"request": "BIND", "interfaces": [{"uuid": SVCCTL}]}),
    ("dcerpc", {"request": "REQUEST", "req": {"opnum": 12}}),
    (
        "smb",
        {
            "command": "SMB2_COMMAND_TREE_CONNECT",
            "status": "STATUS_SUCCESS",
            "share": r"\\server\ADMIN$",
        },
    ),
    ("krb5", {"msg_type": "KRB_AS_REQ", "cname": "alice"}),
    (
        "krb5",
        {
            "msg_type": "KRB_ERROR",
            "failed_request": "KRB_AS_REQ",
            "cname": "<empty>",
            "error_code": "KDC_ERR_PREAUTH_FAILED",
        },
    ),
    (
        "smb",
        {
            "command": "SMB2_COMMAND_SESSION_SETUP",
            "status": "STATUS_SUCCESS",
            "ntlmssp": {"user": "alice"},
        },
    ),
    ("ftp", {"command": "USER", "command_data": "bob", "completion_code": ["331"]}),
    ("ftp", {"command": "PASS", "command_data": HIDDEN, "completion_code": ["530"]}),
    (
        "ldap",
        {"request": {"operation": "search_request", "search_request": {"base_object": "DC=corp"}}},
    ),
    ("alert", {"signature": "ET MALWARE Test", "signature_id": 7, "severity": 1}),
]
EXPECTED = {
    "dns": [{"query": "example.com", "type": "A", "code": "NOERROR", "answers": ["192.0.2.7"]}],
    "tls": [
        {
            "server_name": "example.com",
            "version": "TLS 1.2",
            "subject": SUBJECT,
            "self_signed": True,
        }
    ],
    "http": [
        {"host": "example.com", "path": "/a", "referred": True, "status": 200, "response_size": 16}
    ],
    "dhcp": [{"src_ip": "10.0.0.1", "host_name": "laptop-7"}],
    "rpc": [{"interface": "svcctl", "operation": "CreateServiceW", "pipe": None}],
    "smb": [{"action": "connect", "share": r"\\server\ADMIN$"}],
    "kerberos": [{"request": "AS", "client": "alice", "error": "PREAUTH_FAILED", "success": False}],
    "auth": [
        {"method": "ftp", "account": "bob", "success": False},
        {"method": "ntlm", "account": "alice", "success": True},
    ],
    "ldap": [{"base": "DC=corp"}],
}


def zeek_records():
    ends = {"ts": 1.7e9, "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 40000}
    ends |= {"id.resp_h": "192.0.2.7", "id.resp_p": 445}
    return {log: ends | own for log, own in ZEEK.items()}


def zeek_text():
    def cell(value):
        if isinstance(value, bool):
            return "FT"[value]
        return ",".join(value) if isinstance(value, list) else str(value).replace("\\", "\\\\")

    return "".join(
        "#separator \\x09\n#path\t{}\n#fields\t{}\n{}\n#close\n".format(
            log, "\t".join(record), "\t".join(map(cell, record.values()))
        )
        for log, record in zeek_records().items()
    )


def eve():
    ends = {"timestamp": "2023-11-14T22:13:20.000001+0000", "flow_id": 1, "src_ip": "10.0.0.1"}
    ends |= {"src_port": 40000, "dest_ip": "192.0.2.7", "dest_port": 53, "proto": "TCP"}
    events = (ends | {"event_type": kind, kind: own, "payload": HIDDEN} for kind, own in EVE)
    return "".join(json.dumps(it) + "\n" for it in events)


LOGS = {
    "zeek text": zeek_text(),
    "zeek json": "".join(json.dumps(it) + "\n" for it in zeek_records().values()),
    "zeek stream": "".join(
        json.dumps({"_path": log} | it) + "\n" for log, it in zeek_records().items()
    ),
    "eve": eve(),
}


@pytest.mark.parametrize("source", LOGS)
def test_each_log_gives_the_same_records(tmp_path, source):
    (path := tmp_path / "log").write_text(LOGS[source])
    for kind, expected in EXPECTED.items():
        found = read_records(path, kind)
        assert found.schema == RECORD_SCHEMAS[kind]
        assert sorted(found.select(*expected[0]).to_dicts(), key=str) == expected


def test_an_alert_keeps_its_signature(tmp_path):
    (path := tmp_path / "eve.json").write_text(eve())
    assert read_records(path, "alert").select("signature", "severity").rows() == [
        ("ET MALWARE Test", 1)
    ]


def test_no_secret_reaches_an_output_or_a_site(tocsin, tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    for name, text in LOGS.items():
        (inputs / name).write_text(text)
    # Repeated as a beacon is, so that incidents quote them.
    own = list(enumerate(sessions().values()))
    frames = [
        (time + 3 * at + 90 * turn, it) for turn in range(30) for at, one in own for time, it in one
    ]
    (inputs / "all.pcap").write_bytes(pcap(sorted(frames, key=lambda it: it[0])))
    site, texts = tmp_path / "site", []
    runs = [("flows", inputs, "--records", it, "--out", tmp_path / f"{it}.csv") for it in KINDS]
    runs += [
        ("detect", inputs, "--site", site, "--format", it)
        for it in ("table", "jsonl", "eve", "ecs", "ocsf")
    ]
    runs += [
        ("detect", inputs, "--report", tmp_path / "a.html"),
        ("review", "--site", site, "--export", tmp_path / "q.csv"),
    ]
    for run in runs:
        result = tocsin(*run)
        assert result.status == 0, result.err
        texts += [result.out, result.err]
    texts += [it.read_text() for it in tmp_path.iterdir() if it.is_file()]
    with closing(sqlite3.connect(site / "site.db")) as database:
        texts += database.iterdump()
        blobs = database.execute(
            "SELECT data FROM parts UNION ALL SELECT data FROM blobs"
        ).fetchall()
    texts += [str(to_frame(it).rows()) for (it,) in blobs if it.startswith(b"ARROW")]
    assert "example.com" in (everything := "".join(texts).lower())
    assert HIDDEN not in everything


def mutated_lines(text, count, chance):
    """Records with a value replaced, a piece cut out or a byte changed."""
    odd = [
        "",
        "-",
        "null",
        "[]",
        "{}",
        "1e999",
        "-1",
        '"',
        "\\",
        "\0",
        "\u202e",
        "[" * 50,
        "9" * 30,
    ]

    lines = [it for it in text.splitlines() if not it.startswith("#")]
    for _ in range(count):
        line = chance.choice(lines)
        at, size = chance.randrange(len(line)), chance.choice([0, 1, 1, 3, 12])
        yield line[:at] + chance.choice([*odd, chr(chance.randrange(32, 127))]) + line[at + size :]


def fuzz(text, count, seed):
    mutated = list(mutated_lines(text, count, random.Random(seed)))
    parser = LineParser("fuzzed", text.encode(), kinds=KINDS)
    parser.parse(text.encode())
    parser.parse("".join(line + "\n" for line in mutated).encode())
    for kind, rows in parser.take_records():
        assert rows.schema == RECORD_SCHEMAS[kind]
        assert not any(rows.select(pl.col(pl.String).str.contains("[^ -~]").any()).row(0))


FUZZED = [
    *("#separator" + it for it in zeek_text().split("#separator")[1:]),
    *list(LOGS.values())[1:],
]


@pytest.mark.parametrize("text", FUZZED, ids=range(len(FUZZED)))
def test_mutated_records_never_crash(text):
    fuzz(text, 3000, seed=0)
