import shutil
import struct
import subprocess
from ipaddress import IPv4Address

import pytest

from tocsin.outputs import wireshark_filter

CLIENT, SERVER, START = "128.232.110.120", "66.35.250.204", 1_741_082_400
TIMES = f"frame.time_epoch >= {START} && frame.time_epoch <= {START + 606}"
MANY_SOURCES = {"src_ip": None, "sources": 2, "top_sources": [CLIENT, "2001:db8::1"]}
MANY_PORTS = {"dst_port": None, "ports": 2, "top_ports": [80, 81]}


@pytest.fixture
def filter_for(incidents):
    return lambda shape: wireshark_filter(incidents(shape).row(0, named=True))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("guessing", f"ip.addr == {CLIENT} && ip.addr == {SERVER} && tcp.port == 80"),
        ("flood", f"ip.addr == {SERVER} && tcp.port == 80"),
        ("sweep", "ipv6.addr == 2001:db8::1 && (icmp || icmpv6)"),
        (
            MANY_SOURCES | MANY_PORTS,
            f"(ip.addr == {CLIENT} || ipv6.addr == 2001:db8::1) && ip.addr == {SERVER}"
            " && tcp.port in {80, 81}",
        ),
        (
            MANY_PORTS
            | {"src_ip": None, "dst_ip": None, "sources": 9, "destinations": 9, "ports": 9},
            f"ip.addr == {CLIENT} && ip.proto == 6",
        ),
        (
            {"src_ip": "fe80::1%x || frame", "dst_ip": "1.1.1.1 || frame", "proto": "tcp || frame"},
            "ipv6.addr == fe80::1",
        ),
    ],
)
def test_filters(filter_for, shape, expected):
    assert filter_for(shape) == f"{expected} && {TIMES}"


def test_rows_of_a_table_have_no_filter(filter_for):
    assert filter_for("table") is None


def _syn(seconds, src, dst, src_port, dst_port):
    ip = (
        struct.pack("!BxH4xBB2x", 0x45, 40, 64, 6)
        + IPv4Address(src).packed
        + IPv4Address(dst).packed
    )
    tcp = struct.pack("!HH8xBB6x", src_port, dst_port, 0x50, 0x02)
    return struct.pack("<4I", START + seconds, 500_000, 40, 40) + ip + tcp


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
@pytest.mark.parametrize(
    ("shape", "frames"),
    [("guessing", "2 5"), ("flood", "2 4 5"), (MANY_SOURCES | MANY_PORTS, "2 3 5"), ("sweep", "")],
)
def test_tshark_finds_the_packets(filter_for, tmp_path, shape, frames):
    capture = tmp_path / "raw-ip.pcap"
    capture.write_bytes(
        struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 101)
        + _syn(-9, CLIENT, SERVER, 5000, 80)
        + _syn(0, CLIENT, SERVER, 5001, 80)
        + _syn(1, CLIENT, SERVER, 5002, 81)
        + _syn(2, "192.0.2.77", SERVER, 5003, 80)
        + _syn(600, SERVER, CLIENT, 80, 5001)
        + _syn(700, CLIENT, SERVER, 5004, 80)
    )
    command = ["tshark", "-nr", capture, "-Y", filter_for(shape), "-Tfields", "-e", "frame.number"]
    assert subprocess.check_output(command, text=True).split() == frames.split()
