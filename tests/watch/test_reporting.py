import random
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sites import FIELDS, stored
from traffic import HOUR, beacon, browsing, flows, guessing, outside, port_scan, serious
from watching import append, archive, zeek_lines

import tocsin
from tocsin.site import Review, Site
from tocsin.watch import _health, _watcher

DAY = 24 * HOUR


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs/conn.log"


@pytest.fixture
def write(log):
    def write(*parts):
        header, records = zeek_lines(log.parent, *parts)
        append(log, b"" if log.exists() else header, *records)

    return write


def test_kills_and_rotations_leave_the_incidents_of_detect(watch, tmp_path, log, monkeypatch):
    traffic = (browsing(hours=40), beacon(n=200, every=700), port_scan(ports=30, gap=600))
    header, records = zeek_lines(tmp_path, *traffic, guessing(start=HOUR), port_scan(start=DAY))
    append(tmp_path / "whole.log", header, *records)
    rng, watching = random.Random(0), watch(log.parent)
    for start in range(0, len(records), 50):
        append(log, b"" if log.exists() else header, *records[start : start + 50])
        monkeypatch.setattr(_watcher, "COMMIT_SECONDS", rng.choice([0, 1000]))
        watching.turn()
        if killed := rng.random() < 0.4:
            watching.kill()
        if rng.random() < 0.4:
            archive(log, log.with_name(f"conn.{start}.log.gz"))
        if killed:
            watching.start()
    watching.stop()
    whole = tocsin.detect(tmp_path / "whole.log")
    assert len(whole) >= 3
    assert_frame_equal(stored(watching.site).select(FIELDS), whole.select(FIELDS))
    reported = [(it["id"], it["severity"]) for it in watching.reports]
    assert len(set(reported)) == len(reported)
    assert set(whole.select("id", "severity").rows()) <= set(reported)


def test_an_incident_is_reported_once_and_again_when_it_escalates(watch, log, write, monkeypatch):
    monkeypatch.setattr(_watcher, "COMMIT_SECONDS", 0)
    watching = watch(log)
    for part in beacon(n=60, dst_payload=50_000).iter_slices(20):
        write(part)
        watching.turn()
    assert (len(watching.reports), stored(watching.site)["flows"].to_list()) == (1, [60])
    write(beacon(n=60, start=HOUR))
    watching.turn()
    first, second = watching.reports
    assert first["id"] == second["id"]
    assert (first["severity"], second["severity"]) == ("low", "medium")


def test_a_second_host_that_joins_a_beacon_is_reported_at_once(watch, log, write):
    watching = watch(log)
    for part in (beacon(), beacon("10.0.0.8", start=HOUR), beacon("10.0.0.8", start=2 * HOUR)):
        write(part)
        watching.turn()
    first, second = watching.reports
    assert (second["id"], second["top_sources"]) == (first["id"], ["10.0.0.7", "10.0.0.8"])


def test_a_report_that_fails_is_made_by_the_next_run(watch, log, write, monkeypatch):
    watching = watch(log)
    write(port_scan())
    with monkeypatch.context() as patch:
        patch.setattr(watching, "reports", None)
        with pytest.raises(TypeError):
            watching.turn()
    watching.kill()
    log.unlink()
    watching.start().stop()
    watching.start().stop()
    assert [(it["id"], it["flows"]) for it in watching.reports] == [
        (stored(watching.site)["id"][0], 200)
    ]


def test_what_detect_has_found_is_not_reported_again(watch, tmp_path, log, write):
    write(port_scan(), browsing(hours=80))
    before = tocsin.detect(log, site=tmp_path / "site")
    watching = watch(log)
    watching.stop()
    assert not watching.reports
    assert_frame_equal(stored(watching.site).select(FIELDS), before.select(FIELDS))


def test_flows_that_come_again_count_once(watch, log, write):
    watching = watch(log)
    for part in (port_scan(), browsing(hours=80), port_scan()):
        write(part)
        watching.turn()
    watching.stop()
    assert stored(watching.site).filter(family="scan")["flows"].to_list() == [200]


def test_one_wild_clock_does_not_make_the_rest_late_or_hide_a_scan(watch, log, write):
    watching = watch(log)
    for part in (browsing(hours=1), flows([9000 * DAY], "10.0.0.7", "192.0.2.1", 443)):
        write(part)
    watching.turn()
    write(port_scan(start=HOUR))
    watching.turn()
    assert (watching.stats.late, [it["family"] for it in watching.reports]) == (0, ["scan"])


def test_verdicts_take_effect_at_once(watch, log, write):
    def odd(start):
        times = [start + t * t for t in range(30)]
        return flows(times, "10.0.0.30", "10.0.0.31", 4444, src_payload=31, dst_payload=70_000)

    watching = watch(log)
    write(browsing(hours=1), odd(0), port_scan())
    watching.turn()
    with Site(watching.site) as site:
        review = Review(site)
        for question in review.questions(10).to_dicts():
            review.answer(question["id"], "webshell" if question["dst_port"] == 4444 else "benign")
        review.learn()
        write(port_scan(start=3 * DAY), port_scan("10.0.0.67", start=3 * DAY))
        watching.turn()
        assert serious(pl.DataFrame(watching.reports[1:])) == [
            ("scan", "10.0.0.67", "10.0.0.9"),
            ("webshell", "10.0.0.30", "10.0.0.31"),
        ]
        del watching.reports[:]
        site.verdicts.revoke(site.verdicts.standing())
    watching.turn()
    assert [it["src_ip"] for it in watching.reports] == ["10.0.0.66"] * 2


def test_a_quiet_sensor_does_not_rewrite_the_state(watch, log, write, monkeypatch):
    monkeypatch.setattr(_watcher, "COMMIT_SECONDS", 0)
    write(browsing(hours=1, n=3000))
    watching = watch(log)
    watching.stop()
    watching.start()

    def written():
        store = watching.pipeline.site.store
        rows = store.tuples("SELECT data FROM parts UNION ALL SELECT data FROM blobs")
        return {data for (data,) in rows}

    before = written()
    watching.turn()
    assert written() == before
    write(flows([HOUR], "10.0.0.7", "192.0.2.1", 443))
    watching.turn()
    assert 0 < sum(map(len, written() - before)) < sum(map(len, before)) / 10


def test_retention_gives_space_back(watch, log, write, monkeypatch):
    write(flows(range(20_000), outside(20_000), "10.0.0.9", 443))
    watching = watch(log)
    watching.stop()
    full = (watching.site / "site.db").stat().st_size
    write(flows([5 * DAY], "10.0.0.7", "192.0.2.1", 443))
    watching.start().stop()
    later = time.time() + 100 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    watching.start()
    assert (watching.site / "site.db").stat().st_size < full / 2


def test_troubles_are_told_when_they_begin_and_end(watch, log, write, monkeypatch):
    write(browsing(n=10))
    watching = watch(log, silence=1000)
    monkeypatch.setattr("tocsin.state.day.MAX_CHANNELS", 50)
    watching.turn()
    assert [event.kind for event in watching.events] == ["lag"]  # the flows are old

    watching.stats.heard[str(log)] -= 2000
    watching.turn()
    watching.turn()
    assert watching.stats.status().startswith("LAG | SILENT | 10 flows")
    append(log, b"not\ta\trecord\n")
    write(port_scan(start=DAY))
    watching.turn()
    monkeypatch.setattr(_health, "CALM", 0)
    watching.turn()
    assert watching.told() == [
        ("silent", "raised"),
        ("silent", "cleared"),
        ("evicted", "raised"),
        ("malformed", "raised"),
        ("evicted", "cleared"),
        ("malformed", "cleared"),
    ]
    assert watching.stats.dropped >= 150
