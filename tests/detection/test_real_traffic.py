"""The built-in model has seen these files. benchmarks/day_one.py leaves each out in turn."""

import polars as pl
import pytest
from traffic import serious

import tocsin

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")


@pytest.mark.parametrize(
    ("glob", "family", "host"),
    [
        ("ddos-*", "flood", "10.10.10.10"),
        ("nmap-*", "scan", "192.168.1.10"),
        ("ppa-portscan*", "scan", "10.100.25.14"),
        ("slips-beacon*", "c2", "147.32.80.37"),
        ("slips-icmp-sweep*", "scan", "192.168.1.109"),
        ("slips-ssh*", "brute-force", "147.32.80.40"),
        ("zeek-ftp*", "brute-force", "192.168.56.1"),
    ],
)
def test_attack_captures(data, glob, family, host):
    paths = sorted(data.glob(f"captures/attack/{glob}"))
    assert paths
    for path in paths:
        incidents = tocsin.detect(path)
        # Banner grabs on odd ports may also pass for check-ins.
        found = serious(incidents.filter(pl.col("signal") != "channel"))
        assert len(serious(incidents)) <= 1 + ("ssh" in glob)
        assert [(kind, dst if kind == "flood" else src) for kind, src, dst in found] == [
            (family, host)
        ]


def test_benign_captures(data):
    assert not serious(tocsin.detect(data / "captures/benign"))


def test_a_beacon_stands_out_on_a_server_that_the_internet_attacks_all_day(data):
    incidents = tocsin.detect(data / "networks/host-truth/rita-http-beacon-3days.conn.log.gz")
    assert len(incidents.head(10).filter(family="c2", src_ip="73.54.23.243")) == 1


def test_ordinary_hosts_report_probes_and_no_beacon(data):
    incidents = tocsin.detect(sorted(data.glob("networks/ctu-zeek/normal-4*")))
    assert incidents.filter(signal="background")["flows"].sum() > 11_000
    assert incidents.filter(pl.col("severity") != "low", family="c2").is_empty()


def test_a_floods_first_reason_describes_the_flood(data):
    reasons = tocsin.detect(data / "intrusions/other/ddos-dominate.pcap.gz")["reasons"][0]
    assert "9,696 hosts" in reasons[0]
