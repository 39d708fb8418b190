"""How the input is cut into batches, files and runs, and their order, changes no incident."""

import time
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sites import FIELDS, stored
from traffic import (
    HOUR,
    SILENT,
    beacon,
    browsing,
    detect,
    flows,
    guessing,
    inside,
    outside,
    port_scan,
    save,
    serious,
)

import tocsin
from tocsin.features.fields import END

DAY = 24 * HOUR

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")  # of drift


def theft(hour):
    return flows([hour * HOUR], "10.0.0.7", "192.0.2.44", 443, src_payload=2 * 10**9)


def outage(hour):
    servers = inside(70, subnet=9)
    return pl.concat(
        [
            flows(hour * HOUR + np.arange(70), "10.0.0.5", servers, 445),
            flows((hour + 10) * HOUR + np.arange(70), "10.0.0.5", servers, 445, **SILENT),
        ]
    )


def a_day(rng, hours=24):
    """Attacks and their ordinary lookalikes, at random times."""

    def at(lasting=1):
        return rng.uniform(4, hours - lasting - 0.1) * HOUR

    return pl.concat(
        [
            browsing(hours=hours - 0.1, seed=1),
            outage(at(11) / HOUR),
            theft(at() / HOUR),
            beacon(n=21, every=0.8 * HOUR, jitter=0.1, start=at(19)),
            *(beacon(it, "203.0.113.50", start=at(), seed=n) for n, it in enumerate(inside(8))),
            port_scan(ports=16, gap=HOUR, start=at(16)),
            port_scan("198.51.100.9", "10.0.0.80", ports=40, start=at()),
            guessing(n=40, start=at()),
            flows(at() + np.arange(12) * 20, "10.0.0.7", inside(12), 445),
            flows(at() + np.arange(1500) / 50, outside(1500), "10.0.0.80", 80, **SILENT),
            flows(at(9) + np.arange(90) * 300, outside(90, 5), "10.0.0.80", 23, **SILENT),
            flows(at() + np.arange(40) * 3, "10.0.0.69", inside(40, subnet=7), 22, **SILENT),
        ]
    ).sort(END)


def cut(rng, traffic, pieces):
    edges = [0, *np.sort(rng.choice(len(traffic) - 1, pieces - 1, replace=False) + 1), None]
    return [traffic[start:stop] for start, stop in pairwise(edges)]


def feed_in_runs(rng, folder, runs):
    for number, run in enumerate(runs):
        files = cut(rng, run, min(3, len(run)))
        paths = [save(folder / f"{number}-{n}.parquet", it) for n, it in enumerate(files)]
        tocsin.detect([paths[n] for n in rng.permutation(len(paths))], site=folder / "site")
    return stored(folder / "site")


def assert_same(found, whole):
    fields = (*FIELDS, "signal", "score", "sources", "destinations", "ports", "bytes", "reasons")
    assert_frame_equal(found.select(fields), whole.select(fields))


@pytest.mark.parametrize("seed", range(8))
def test_any_cut_of_a_day_in_any_order_gives_the_same_incidents(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    traffic = a_day(rng)
    whole = detect(traffic)
    assert {"scan", "flood", "brute-force", "c2", "exfiltration"} <= set(whole["family"])
    monkeypatch.setattr("tocsin.detection.pipeline.BATCH", int(rng.integers(100, 2000)))
    if seed % 2:
        traffic = traffic.sample(fraction=1, shuffle=True, seed=seed)
    runs = cut(rng, traffic, 7)
    runs.append(traffic.sample(300, seed=seed))  # and some of it twice
    assert_same(feed_in_runs(rng, tmp_path, [runs[n] for n in rng.permutation(8)]), whole)


@pytest.mark.parametrize("seed", range(4))
def test_any_cut_of_several_days_in_order_of_time_gives_the_same_incidents(tmp_path, seed):
    rng = np.random.default_rng(seed)
    slowest = beacon(dst="203.0.113.11", n=24, every=4 * HOUR, jitter=0.05, port=8081)
    traffic = pl.concat([a_day(rng, hours=100), slowest]).sort(END)
    assert_same(feed_in_runs(rng, tmp_path, cut(rng, traffic, 9)), detect(traffic))


def by_the_hour(traffic):
    return [hour for _, hour in traffic.sort(END).group_by(END // HOUR, maintain_order=True)]


def test_servers_that_went_down_are_no_sweep_when_fed_by_the_hour(site, feed):
    for hour in by_the_hour(pl.concat([outage(2), outage(19 + 48), browsing(hours=14)])):
        feed(hour)
    assert not stored(site).filter(family="scan").height


def slow_attacks():
    sessions = flows(20 * HOUR + np.arange(12) * 20, "10.0.0.7", inside(12), 445)
    check_ins = beacon(n=21, every=HOUR, jitter=0.05, start=9 * HOUR)
    scan = port_scan(ports=16, gap=HOUR, start=14 * HOUR)
    return pl.concat([browsing(hours=30), theft(28), sessions, check_ins, scan])


def test_hourly_files_fed_newest_first_give_every_attack(site, feed):
    for hour in reversed(by_the_hour(slow_attacks())):
        feed(hour)
    assert len(expected := serious(detect(slow_attacks()))) == 4
    assert serious(stored(site)) == expected


@pytest.mark.parametrize(("ahead", "records"), [(365 * DAY, 1), (3 * DAY, 1), (9 * HOUR, 400)])
def test_a_clock_that_is_ahead_hides_nothing(site, feed, ahead, records):
    hours = by_the_hour(slow_attacks())
    for number in range(0, len(hours), 6):
        feed(*hours[number : number + 6])
        later = pl.col("ts") + pl.duration(seconds=ahead + (number + 6) * HOUR)
        feed(browsing("10.9.0.1", hours=1, n=records, seed=number).with_columns(later))
    assert serious(stored(site)) == serious(detect(slow_attacks()))


def test_days_that_have_expired_keep_their_incidents_and_hosts_their_past(site, feed, monkeypatch):
    def kept_days():
        with tocsin.site.Site(site) as opened:
            return opened.store.tuples("SELECT count(*) FROM days WHERE written NOT NULL")[0][0]

    traffic = pl.concat([browsing(hours=8 * 24, n=800), port_scan(), theft(0.5)])
    feed(traffic)
    feed(flows([400 * DAY], "10.0.0.7", "192.0.2.1", 443))
    assert kept_days() == 9
    later = time.time() + 3 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert feed(theft(8 * 24)).is_empty()
    assert kept_days() == 6
    assert feed(traffic).select("family", "flows").rows() == [("scan", 200)]
    with pytest.warns(tocsin.InputWarning, match="200 records came days after"):
        assert feed(port_scan(start=HOUR)).select("family", "flows").rows() == [("scan", 400)]
