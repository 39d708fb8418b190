"""A verdict or an open incident hides nothing but what it is about."""

import numpy as np
import pytest
from sites import judge, stored
from traffic import (
    HOUR,
    LOGIN,
    SILENT,
    beacon,
    browsing,
    flows,
    guessing,
    inside,
    port_scan,
    save,
    serious,
)

from tocsin.site import Site

DAY = 24 * HOUR


def test_approving_an_administrators_round_hides_no_guessing(site, feed):
    feed(browsing(), flows(5 * HOUR + np.arange(12) * 20, "10.0.0.7", inside(12), 22, **LOGIN))
    judge(site, "benign", family="lateral")
    victims = inside(30, subnet=6)
    guesses = (guessing("10.0.0.7", it, n=200, start=DAY + n) for n, it in enumerate(victims))
    assert feed(*guesses).select("family", "flows").rows() == [("brute-force", 6000)]


@pytest.mark.parametrize("ports", [[445], [22, 80, 445, 3389, 21]], ids=["sweep", "scattered"])
def test_approving_a_port_scan_hides_no_other_kind_of_scan(site, feed, ports):
    feed(port_scan(ports=30))
    judge(site, "benign", family="scan")
    n = 200 if len(ports) == 1 else 60
    later = flows(2 * HOUR + np.arange(n), "10.0.0.66", inside(n), np.resize(ports, n), **SILENT)
    assert feed(later, port_scan(start=HOUR)).select("family", "flows").rows() == [("scan", n)]


def test_a_finding_that_another_explains_comes_out_when_that_is_allowed(feed):
    steady = flows(np.arange(60) * 4, "10.0.0.8", "203.0.113.9", 22, **LOGIN)
    assert feed(steady)["family"].to_list() == ["brute-force"]
    assert feed(steady, allow=[{"family": "brute-force"}])["family"].to_list() == ["c2"]


def test_approving_it_raises_the_same_flows_under_no_other_name(site, feed):
    feed(flows(np.arange(60) * 4, "10.0.0.8", "203.0.113.9", 22, **LOGIN))
    judge(site, "benign", family="brute-force")
    assert stored(site).select("family", "status").rows() == [("brute-force", "closed")]
    assert serious(feed(beacon("10.0.0.8", start=HOUR))) == [("c2", "10.0.0.8", "203.0.113.9")]


@pytest.fixture
def run(tocsin, tmp_path, site):
    def run(*parts):
        log = save(tmp_path / "log.parquet", *parts)
        return tocsin("detect", log, "--site", site, "--fail-on", "medium", "--format", "jsonl")

    return run


def test_a_sweep_that_joins_an_open_inventory_is_news(run):
    def sweep(hour, port, subnet):
        return flows(hour * HOUR + np.arange(40), "10.0.0.66", inside(40, subnet), port, **SILENT)

    assert [run(sweep(1, 9100, 5)).status, run(sweep(3, 9100, 6)).status] == [1, 0]
    result = run(sweep(5, 445, 7))
    assert (result.status, result.out.count("\n")) == (1, 1)
    assert "probed 445/tcp on 40 hosts" in result.out


def test_an_upload_to_a_new_address_is_news(run):
    def upload(hour, dst, size):
        return flows([hour * HOUR], "10.0.0.7", dst, 443, src_payload=size)

    assert run(browsing(), upload(5, "192.0.2.44", 10**8)).status == 1
    result = run(upload(15, "198.51.100.3", 4 * 10**10))
    assert result.status == 1
    assert "sent 40.0 GB to 198.51.100.3" in result.out


def test_one_more_outsider_who_guesses_is_no_news(run):
    first, second = guessing("198.51.100.1", n=20), guessing("198.51.100.2", n=20, start=HOUR)
    assert [run(first).status, run(second).status] == [1, 0]


def test_the_site_has_an_incidents_entities_in_full(site, feed):
    victims = inside(13)
    id = feed(browsing(), flows(5 * HOUR + np.arange(13) * 20, "10.0.0.7", victims, 445))[
        "id"
    ].item()
    with Site(site) as opened:
        query = "SELECT name FROM incident_entities WHERE incident = ? AND role = 'destination'"
        assert {name for (name,) in opened.store.tuples(query, id)} == set(victims)


@pytest.mark.parametrize(
    "settings",
    [{"sensitivity": "low"}, {"local": "10.0.0.0/8,203.0.113.0/24"}],
    ids=["sensitivity", "local"],
)
def test_other_settings_take_back_no_incident(site, feed, settings):
    feed(beacon(n=24))
    judge(site, "attack", family="c2")
    before = stored(site)
    for hour in (1, 2):
        feed(browsing(hours=hour), **settings)
    assert stored(site).filter(signal="beacon").equals(before)


def test_approving_one_hosts_load_test_hides_no_other_hosts_flood(site, feed):
    def flood(src, hour):
        return flows(hour * HOUR + np.arange(7000) / 200, src, "10.0.0.80", 80, **SILENT)

    feed(flood("10.0.0.7", 1))
    judge(site, "benign", family="flood")
    found = feed(flood("10.0.0.7", 3), flood("10.0.0.8", 5))
    assert serious(found) == [("flood", "10.0.0.8", "10.0.0.80")]
