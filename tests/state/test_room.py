"""Neither a large network nor a noisy host may crowd out slow evidence without a word."""

import json

import numpy as np
import polars as pl
import pytest
from traffic import HOUR, SILENT, beacon, detect, flows, inside, outside, port_scan, save, serious

SLOW = [("c2", "10.0.0.7", "203.0.113.9"), ("scan", "10.0.0.68", "10.0.0.9")]


def slow_attacks():
    return pl.concat(
        [beacon(n=22, every=HOUR, jitter=0.05), port_scan("10.0.0.68", ports=22, gap=HOUR)]
    )


def full_scan(hosts, ports):
    targets, n = np.repeat(inside(hosts), ports), hosts * ports
    return flows(
        9 * HOUR + np.arange(n) / 500, "10.0.0.66", targets, np.arange(n) % ports + 1, **SILENT
    )


def test_a_full_port_scan_of_ten_hosts_hides_nothing_even_when_it_is_allowed():
    assert serious(detect(slow_attacks(), full_scan(10, 65535), allow="10.0.0.66")) == SLOW


def test_thousands_of_hosts_with_their_stray_probes_hide_nothing():
    rng, n = np.random.default_rng(0), 400_000
    hosts = np.array(inside(5000, subnet=20))[rng.integers(0, 5000, n)]
    strays = flows(rng.uniform(0, 24 * HOUR, n), hosts, outside(n), 443, **SILENT)
    assert serious(detect(slow_attacks(), strays)) == SLOW


@pytest.fixture(params=[("MAX_CHANNELS", 3000), ("MAX_ACTIVITY", 3000), ("MAX_TIMINGS", 3000)])
def cramped_log(request, monkeypatch, tmp_path):
    name, room = request.param
    monkeypatch.setattr(f"tocsin.state.day.{name}", room)
    flood = flows(5 * HOUR + np.arange(20_000) / 1000, outside(20_000), "10.0.0.80", 80, **SILENT)
    return save(tmp_path / "log.csv", slow_attacks(), full_scan(2, 10_000), flood)


def test_for_want_of_room_the_noisiest_give_way_and_the_run_is_incomplete(
    tocsin, cramped_log, tmp_path
):
    result = tocsin("detect", cramped_log, "--format", "jsonl", "--report", tmp_path / "r.html")
    found = serious(pl.DataFrame(map(json.loads, result.out.splitlines())))
    assert found == sorted(
        [*SLOW, ("flood", None, "10.0.0.80"), ("scan", "10.0.0.66", None)], key=str
    )
    assert result.status == 3
    assert "incomplete: for want of room" in result.err
    assert "The run was incomplete" in (tmp_path / "r.html").read_text()


def test_watch_says_so_too(tocsin, cramped_log, tmp_path):
    health = tmp_path / "health.json"
    result = tocsin("watch", cramped_log, "--site", tmp_path / "site", "--once", "--health", health)
    assert result.status == 3
    assert "evicted" in [json.loads(line)["kind"] for line in health.read_text().splitlines()]
