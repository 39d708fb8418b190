import hashlib
import io
import random

import polars as pl
import pytest
from messages import (
    SECRET,
    arp,
    client_hello,
    dns,
    exchange,
    record,
    request,
    response,
    sessions,
    talk,
)
from packets import CLIENT, SERVER, pcap

from tocsin.flows import ReadReport
from tocsin.flows.capture import Meter, read_capture
from tocsin.flows.records import ENDS, FLOWS, KINDS


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


JA4 = f"13d0205h2_{digest('1301,1302')}_{digest('000d,0015,002b_0804,0403')}"
HELLO = {"server_name": "example.com", "alpn": "h2", "version": "TLS 1.3", "ja4": "t" + JA4}
CREATION = {"interface": "svcctl", "operation": "CreateServiceW"}
ALICE = {"method": "ntlm", "account": "alice", "success": True}
EXPECTED = {
    "dns": {"dns": [{"query": "example.com", "type": "A", "code": "NOERROR", "answers": [SERVER]}]},
    "udp dns": {
        "dns": [
            {
                "query": "example.com",
                "answers": ["cdn.example.net", "2001:db8::1"],
                "query_size": 29,
            }
        ]
    },
    "tls": {
        "tls": [
            HELLO
            | {"version": "TLS 1.2", "subject": "CN=example.com,O=Example", "self_signed": True}
        ]
    },
    "quic": {"tls": [HELLO | {"ja4": "q" + JA4}]},
    "http": {
        "http": [
            {"method": "POST", "host": "example.com", "path": "/a/b.php", "agent": "curl/8"}
            | {
                "referred": False,
                "request_size": 2800,
                "response_size": 16,
                "body_type": "program",
            },
            {"method": "GET", "path": "/2", "status": 404, "body_type": None},
        ]
    },
    "proxy": {"http": [{"host": "example.com", "path": None, "proxied": True}], "tls": [HELLO]},
    "smb": {
        "auth": [ALICE],
        "smb": [
            {"action": "connect", "share": r"\\server\ADMIN$", "success": True},
            {"action": "open", "file": "tool.exe"},
            {"action": "write", "file": "tool.exe", "share": r"\\server\ADMIN$"},
            {"action": "open", "file": "svcctl"},
        ],
        "rpc": [CREATION | {"pipe": "svcctl"}],
    },
    "old smb": {
        "auth": [ALICE],
        "smb": [{"share": r"\\server\IPC$", "version": 1}, {"file": "svcctl"}],
        "rpc": [CREATION | {"pipe": "svcctl"}],
    },
    "rpc": {"rpc": [CREATION], "auth": [ALICE | {"success": None}]},
    "kerberos": {
        "kerberos": [{"request": "AS", "client": "alice", "cipher": "aes256-cts-hmac-sha1-96"}]
    },
    "udp kerberos": {"kerberos": [{"service": "krbtgt/CORP", "error": "PREAUTH_FAILED"}]},
    "ldap": {
        "auth": [{"method": "ldap", "account": "cn=alice", "success": False}],
        "ldap": [{"base": "DC=corp", "filter": "(&(objectClass=user)(pw=?)(adminCount=*))"}],
    },
    **{
        method: {"auth": [ALICE | {"method": method, "success": success}]}
        for method, success in {"ftp": False, "smtp": True, "pop3": False, "imap": True}.items()
    },
    "dhcp": {"dhcp": [{"mac": "02:00:00:00:00:07", "host_name": "laptop-7"}]},
    "icmp": {"icmp": [{"request_size": 14, "reply_size": 28, "mirrored": False}]},
    "arp": {"arp": [{"operation": "request", "mac": "02:00:00:00:00:07"}]},
}


def records(frames, **options):
    found = {}
    stream = io.BytesIO(pcap(frames, **options)), ReadReport("test")
    for _, (kind, rows) in read_capture([stream], kinds=KINDS):
        if kind != FLOWS:
            found.setdefault(kind, []).extend(rows.to_dicts())
    return found


def assert_as_expected(name, frames):
    found = records(frames)
    assert found.keys() == EXPECTED[name].keys()
    for kind, expected in EXPECTED[name].items():
        rows = zip(found[kind], expected, strict=True)
        assert [{key: row[key] for key in wanted} for row, wanted in rows] == expected
        assert {row["src_ip"] for row in found[kind]} == {CLIENT}
    assert SECRET.decode() not in str(found)


@pytest.mark.parametrize("segment", [1400, 100, 9])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_protocol_gives_its_records_in_segments_of_any_size(name, segment):
    assert_as_expected(name, sessions(segment)[name])


TCP_SESSIONS = [name for name, frames in sessions().items() if len(frames) > 6]


@pytest.mark.parametrize("name", TCP_SESSIONS)
def test_retransmissions_add_nothing(name):
    frames = sessions(100)[name]
    assert_as_expected(name, [it for frame in frames for it in (frame, frame)])


@pytest.mark.parametrize("name", TCP_SESSIONS)
def test_a_missing_handshake_loses_nothing(name):
    assert_as_expected(name, sessions(100)[name][3:])


@pytest.mark.parametrize("name", ["tls", "http", "kerberos"])
@pytest.mark.parametrize("first", [3, 4])
def test_segments_out_of_order_are_put_in_order(name, first):
    frames = sessions(60)[name]
    frames[first : first + 2] = frames[first + 1], frames[first]
    assert_as_expected(name, frames)


@pytest.mark.parametrize("segment", [1, 2, 5])
def test_a_name_cannot_hide_in_tiny_segments_or_records(segment):
    hello = client_hello()
    pieces = b"".join(record(hello[at : at + 30]) for at in range(0, len(hello), 30))
    assert records(talk(443, pieces, segment=segment))["tls"][0]["server_name"] == "example.com"
    assert records(talk(80, request(), segment=segment))["http"][0]["host"] == "example.com"


def test_one_direction_gives_its_half():
    frames = sessions()["http"]
    asked, answered = ([it for it in frames if (it[1][26] == 10) == own] for own in (True, False))
    assert [(it["method"], it["status"]) for it in records(asked)["http"]] == [
        ("POST", None),
        ("GET", None),
    ]
    halves = [(it["src_ip"], it["method"], it["status"]) for it in records(answered)["http"]]
    assert halves == [(CLIENT, None, 200), (CLIENT, None, 404)]


def test_a_short_snap_length_keeps_what_is_there():
    first, second = records(sessions()["http"], snap=120)["http"]
    assert (first["host"], first["agent"], second["path"]) == ("example.com", None, "/2")
    (hello,) = records(talk(443, record(client_hello())), snap=165)["tls"]
    assert (hello["server_name"], hello["ja4"]) == ("example.com", None)


def test_bodies_of_each_framing_are_measured_and_stepped_over():
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunked += b"9\r\n%PDF-1.7\n\r\n3\r\nabc\r\n0\r\n\r\n"
    turns = (
        *(request("/1", method="HEAD"), response(b"", size=5000)),
        *(request("/2"), b"HTTP/1.1 100 Continue\r\n\r\n" + chunked),
        *(request("/3") + request("/4"), response(request("/no") * 30) + response(b"\0" * 9)),
        *(request("/5"), b"HTTP/1.0 200 OK\r\n\r\n" + b"<html>" * 500),
    )
    rows = [
        (it["path"], it["response_size"], it["body_type"])
        for it in records(talk(80, *turns, segment=1000))["http"]
    ]
    assert rows == [
        ("/1", 0, None),
        ("/2", 12, "document"),
        ("/3", 30 * len(request("/no")), "text"),
        ("/4", 9, "other"),
        ("/5", 3000, "text"),
    ]


def test_one_flow_may_carry_thousands_of_queries_with_one_id():
    names = [f"{n}.example.com" for n in range(3000)]
    turns = [it for name in names for it in (dns(name), dns(name, [], code=3))]
    rows = records(exchange(5555, *turns))["dns"]
    assert [(it["query"], it["code"]) for it in rows] == [(it, "NXDOMAIN") for it in names]


@pytest.mark.parametrize(
    ("target", "path", "injection"),
    [
        ("/a;jsessionid=x", "/a", None),
        ("/a&key=x", "/a", None),
        ("http://example.com/a?b=c", "/a", None),
        ("/a?id=1%27+union+select+1", "/a", "sql"),
        ("/a?f=../../../../x", "/a", "traversal"),
        ("/a?q=select+a+union", "/a", None),
    ],
)
def test_a_path_goes_without_its_query(target, path, injection):
    (row,) = records(talk(80, request(target)))["http"]
    assert (row["path"], row["injection"]) == (path, injection)


def test_names_are_plain_text():
    name = "\u0430pple\x1b[2J.com"
    found = records(exchange(53, dns(name)) + talk(443, record(client_hello(name))))
    assert found["dns"][0]["query"] == found["tls"][0]["server_name"] == r"\xd0\xb0pple\x1b[2j.com"


def test_more_unfinished_messages_than_buffers_lose_only_the_oldest():
    talks = [talk(80, request(), segment=100, client_port=port) for port in range(1024, 6024)]
    frames = [(0, it[step][1]) for step in range(len(talks[0])) for it in talks]
    assert 3000 < len(records(frames)["http"]) < 5000


def test_records_do_not_depend_on_how_the_bytes_come():
    frames = [
        (time + 40 * at, it) for at, own in enumerate(sessions().values()) for time, it in own
    ]
    data, chance, found = pcap(frames), random.Random(0), {}
    meter = Meter(kinds=KINDS)
    meter.begin(ReadReport("test"))
    while data:
        size = chance.randint(1, 900)
        meter.feed(data[:size])
        if not (data := data[size:]):
            meter.flush()
        for _, (kind, rows) in meter.take_batches():
            found.setdefault(kind, []).extend(rows.to_dicts())
    assert found.pop(FLOWS)
    for kind, rows in records(frames).items():
        assert sorted(map(str, found[kind])) == sorted(map(str, rows))


def test_a_burst_that_overfills_the_events_loses_none():
    frames = [(0, arp())] * 140_000
    stream = io.BytesIO(pcap(frames)), ReadReport("test")
    rows = pl.concat(it.rows for _, it in read_capture([stream], kinds=["arp"]))
    assert (len(rows), rows.columns[: len(ENDS)]) == (140_000, list(ENDS))
