import numpy as np
import polars as pl
import pytest
from traffic import HOUR, beacon, browsing, detect, flows, inside, save, serious

from tocsin.demo import generate_office


def made_public(traffic, prefix="198.18."):
    # The office's subnets differ in the second and third numbers.
    moved = pl.col("src_ip", "dst_ip").str.replace(r"^10\.(\d)\.(\d)\.", prefix + "1${1}${2}.")
    return traffic.with_columns(moved, pl.col("src_local", "dst_local").shift(len(traffic)))


def test_a_network_on_public_addresses_is_worked_out_from_its_traffic(tocsin, tmp_path):
    office = generate_office(hosts=30)[0]
    expected = sorted(family for family, *_ in serious(detect(office)))
    assert {"exfiltration", "lateral"} <= set(expected)
    assert sorted(family for family, *_ in serious(detect(made_public(office)))) == expected
    told = tocsin("detect", save(tmp_path / "log.parquet", made_public(office))).err
    assert "took 198.18.100.0/23" in told
    assert "not looked for" not in told


def test_one_host_and_the_neighbours_that_it_logs_in_to_are_local():
    theft = flows([5.5 * HOUR], "10.0.0.7", "192.0.2.44", 443, src_payload=2 * 10**9)
    sessions = flows(5 * HOUR + np.arange(12) * 20, "10.0.0.7", inside(12), 445)
    found = serious(detect(made_public(pl.concat([browsing(), theft, sessions]))))
    assert [family for family, *_ in found] == ["exfiltration", "lateral"]


def test_an_ipv6_network_is_worked_out_too():
    servers = [f"2a00:{number:x}::1" for number in range(1, 301)]
    visits = browsing("2001:db8:0:1::7").with_columns(dst_ip=pl.Series(servers))
    theft = flows([5.5 * HOUR], "2001:db8:0:1::7", "2a01:4f8::9", 443, src_payload=2 * 10**9)
    assert [family for family, *_ in serious(detect(visits, theft))] == ["exfiltration"]


@pytest.mark.parametrize(("options", "told"), [((), True), (("--local", "198.18.0.0/16"), False)])
def test_where_it_is_unclear_the_run_says_what_it_does_not_look_for(
    tocsin, tmp_path, options, told
):
    log, report = save(tmp_path / "log.csv", made_public(beacon())), tmp_path / "r.html"
    result = tocsin("detect", log, "--report", report, *options)
    for text in (result.err, report.read_text()):
        assert ("exfiltration and lateral movement were not looked for" in text) == told
    assert "took" not in result.err


def test_a_beacon_stays_found_when_it_spreads_to_enough_hosts_to_be_popular():
    later = (beacon(host, start=2 * HOUR, seed=seed) for seed, host in enumerate(inside(8)))
    assert [family for family, *_ in serious(detect(beacon(), *later))] == ["c2"]
