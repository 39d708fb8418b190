import numpy as np
import pytest
from packets import CLIENT, SERVER, conversation, ethernet, icmp, ip, pcap, tcp, udp

from tocsin.flows import FLOW_SCHEMA
from tocsin.flows.capture import STATISTICS_SCHEMA

OPEN = [">S", "<SA", ">A"]
PACKETS = "src_packets", "dst_packets"


def sent(time, src, dst, transport):
    return time, ethernet(ip(src, dst, *transport))


@pytest.mark.parametrize(
    ("script", "state"),
    [
        (">S", "S0"),
        (">S <A", "S0"),
        (">S <SA >A", "S1"),
        (">S <SA >A >FA <FA >A", "SF"),
        (">S <SA >A >FA >R <FA", "SF"),
        (">S <SA >A >FA <FA >R", "SF"),
        ("<SA >A >FA <FA", "SF"),
        (">S <RA", "REJ"),
        (">S <SA >A >FA", "S2"),
        (">S <SA >A <FA", "S3"),
        (">S <SA >R", "RSTO"),
        (">S <SA >A <R", "RSTR"),
        (">S >R", "RSTOS0"),
        ("<SA <R", "RSTRH"),
        (">S >F", "SH"),
        ("<SA <F", "SHR"),
        (">A <A", "OTH"),
        (">R", "OTH"),
        ("<SA", "OTH"),
    ],
)
def test_tcp_states(metered, script, state):
    flows, _ = metered(pcap(conversation(script)))
    expected = CLIENT, state, script.count(">"), script.count("<")
    assert flows.select("src_ip", "state", *PACKETS).rows() == [expected]


@pytest.mark.parametrize(
    ("transport", "flipped"),
    [
        (tcp(80, 40000, "S"), False),
        (tcp(80, 40000, "SA"), True),
        (tcp(80, 40000, "A"), True),
        (tcp(4444, 40000, "SA"), False),
        (tcp(80, 8080, "A"), True),
        (tcp(8080, 80, "A"), False),
        (tcp(80, 8080, "SA"), False),
        (udp(53, 40000), True),
        (udp(53, 123), False),
        (udp(80, 40000), False),
    ],
)
def test_direction_is_guessed_from_ports(metered, transport, flipped):
    flows, _ = metered(pcap([sent(0, CLIENT, SERVER, transport)]))
    assert flows.select("src_ip", *PACKETS).row(0) == (
        (SERVER, 0, 1) if flipped else (CLIENT, 1, 0)
    )


def test_a_broadcast_address_opens_nothing(metered):
    flows, _ = metered(pcap([sent(0, SERVER, "255.255.255.255", udp(67, 68))]))
    assert flows["src_ip"].to_list() == [SERVER]


def test_a_syn_captured_after_its_answer(metered):
    syn, answer, ack = conversation(OPEN, ports=(40000, 4444))
    flows, _ = metered(pcap([answer, syn, ack]))
    assert flows.select("src_ip", "state", *PACKETS).rows() == [(CLIENT, "S1", 2, 1)]


@pytest.mark.parametrize(
    ("first", "seq", "states"),
    [
        (">S", 1000, ["S0"]),
        (">S <RA", 1000, ["REJ"]),
        (">S", 9000, ["S0", "S0"]),
        (">S <SA >A", 9000, ["S1", "S0"]),
        (">S <SA >FA <FA", 1000, ["SF", "S0"]),
    ],
)
def test_a_repeated_syn_is_told_from_reused_ports(metered, first, seq, states):
    flows, _ = metered(pcap(conversation(first) + conversation(">S", start=1, seq=seq)))
    assert flows["state"].to_list() == states


@pytest.mark.parametrize(
    ("times", "packets"),
    [
        ([0, 1, 3, 7, 15, 31, 63, 127], [8]),
        ([0, 3, 9], [3]),
        ([0, 6, 12], [1, 1, 1]),
        ([0, 1, 8], [2, 1]),
        (range(200), [135, 65]),
    ],
)
def test_an_unanswered_syn_and_its_retries_are_one_attempt(metered, times, packets):
    flows, _ = metered(pcap([sent(time, CLIENT, SERVER, tcp(4000, 80)) for time in times]))
    assert flows["src_packets"].to_list() == packets


@pytest.mark.parametrize(
    ("script", "port", "limit"),
    [
        (OPEN, 80, 300),
        ([*OPEN, ">FA"], 80, 300),
        ([*OPEN, ">FA", "<FA"], 80, 5),
        ([*OPEN, ">R"], 80, 5),
        (OPEN, 23, 3600),
        ([*OPEN, ("<PA", b"SSH-2.0-x\r\n")], 2222, 3600),
    ],
)
def test_tcp_time_outs(metered, script, port, limit):
    for pause, count in [(limit - 0.2, 1), (limit, 2)]:
        flows, _ = metered(pcap(conversation([*script, pause, ">A"], ports=(40000, port))))
        assert len(flows) == count


@pytest.mark.parametrize("transport", [udp(4000, 5000), icmp(8), (50, bytes(20))])
def test_other_flows_end_after_a_quiet_minute(metered, transport):
    flows, _ = metered(pcap([sent(time, CLIENT, SERVER, transport) for time in (0, 59, 118, 179)]))
    assert flows.select("src_packets", "duration").rows() == [(3, 118), (1, 0)]


def test_udp_states(metered):
    asked = [sent(0, CLIENT, SERVER, udp(port, 53)) for port in (1, 2)]
    answered = [sent(1, SERVER, CLIENT, udp(53, port)) for port in (2, 3)]
    flows, _ = metered(pcap(asked + answered))
    assert dict(flows.select("src_port", "state").rows()) == {1: "S0", 2: "SF", 3: "SHR"}


def test_icmp_pairs_questions_with_answers_and_nothing_else(metered):
    exchanges = [
        (CLIENT, SERVER, icmp(8), icmp(0)),
        ("fd00::1", "fd00::2", icmp(128, version=6), icmp(129, version=6)),
        (CLIENT, SERVER, icmp(3, 3), icmp(3, 3)),
    ]
    frames = []
    for time, (src, dst, there, back) in enumerate(exchanges):
        frames += [sent(time, src, dst, there), sent(time, dst, src, back)]
    flows, _ = metered(pcap(frames))
    expected = [(8, 0, 1, 1), (128, 129, 1, 1), (3, 3, 1, 0), (3, 3, 1, 0)]
    assert flows.select("src_port", "dst_port", *PACKETS).rows() == expected
    assert set(flows.select("proto", "state").rows()) == {("icmp", "OTH")}


@pytest.mark.parametrize("seq", [1000, 2**32 - 150])
def test_payload_counts_reordered_data_but_not_repeated_data(metered, seq):
    script = [*OPEN, (">A", bytes(100)), (">A", bytes(200)), ("<A", bytes(50)), ">FA", "<FA", ">A"]
    frames = conversation(script, seq=seq)
    flows, _ = metered(pcap([*frames[:3], frames[4], frames[3], *frames[4:]]))
    expected = 300, 50, 7 * 40 + 500, 0.7  # the last ACK adds no time
    assert flows.select("src_payload", "dst_payload", "src_bytes", "duration").row(0) == expected


def test_a_wild_sequence_number_invents_no_payload(metered):
    wild = sent(1, CLIENT, SERVER, tcp(40000, 80, "A", b"x", seq=10**9))
    flows, _ = metered(pcap([*conversation(OPEN), wild]))
    assert flows["src_payload"].to_list() == [1]


@pytest.mark.parametrize(
    ("port", "greeting", "request_", "service"),
    [
        (2222, b"SSH-2.0-OpenSSH\r\n", b"", "ssh"),
        (9, b"", b"\x16\x03\x01\x02\x00\x01\x00\x01", "ssl"),
        (9, b"", b"GET / HTTP/1.1\r\n", "http"),
        (21, b"220 ready\r\n", b"", "ftp"),
        (2121, b"220 ready\r\n", b"USER a\r\n", "ftp"),
        (2525, b"220 ready\r\n", b"ehlo a\r\n", "smtp"),
        (445, b"", b"\0\0\0\x40\xfeSMB", "smb"),
        (3389, b"", b"\x03\0\0\x13\x0e\xe0\0\0", "rdp"),
        (9, b"220 ready\r\n", b"", None),
        (6667, b"", b"USER a\r\n", None),
        (22, b"", b"", None),
        (443, b"", b"not TLS at all", None),
    ],
)
def test_tcp_services_come_from_the_payload(metered, port, greeting, request_, service):
    script = [*OPEN, ("<A", greeting), (">A", request_)]
    flows, _ = metered(pcap(conversation(script, ports=(40000, port))))
    assert flows["service"].to_list() == [service]


@pytest.mark.parametrize(
    ("port", "payload", "service"),
    [
        (53, b"\x12\x34\1\0\0\1" + bytes(11), "dns"),
        (123, b"\x23" + bytes(47), "ntp"),
        (67, b"\1\1\6" + bytes(240), "dhcp"),
        (443, b"\xc3\0\0\0\1" + bytes(1200), "quic"),
        (53, b"X" * 300, None),
        (53, b"", None),
    ],
    ids=["dns", "ntp", "dhcp", "quic", "filler", "empty"],
)
def test_udp_services_come_from_the_payload(metered, port, payload, service):
    flows, _ = metered(pcap([sent(0, CLIENT, SERVER, udp(40000, port, payload))]))
    assert flows["service"].to_list() == [service]


def test_statistics_each_way(metered):
    # The server speaks first, and the UDP flow reuses the slot of the TCP flow.
    script = ["<SA", ">A", 1, (">PA", bytes(100)), 3, (">PA", bytes(20)), ">FA"]
    frames = [*conversation(script), sent(900, CLIENT, SERVER, udp(1, 2))]
    flows, _ = metered(pcap(frames), statistics=True)
    assert flows.schema == FLOW_SCHEMA | STATISTICS_SCHEMA
    first, second = flows.to_dicts()
    for name, values in {"size": [40, 140, 60, 40], "gap": [1.1, 3.1, 0.1]}.items():
        for measure in ("min", "max", "mean", "std"):
            assert first[f"src_{name}_{measure}"] == pytest.approx(getattr(np, measure)(values))
    flags = {"src_ack": 4, "src_psh": 2, "src_fin": 1, "src_syn": 0, "dst_syn": 1, "dst_rst": 0}
    assert flags.items() <= first.items()
    assert (first["dst_size_std"], first["dst_gap_mean"]) == (0, None)
    assert (second["src_size_max"], second["dst_size_max"], second["src_ack"]) == (28, None, None)
