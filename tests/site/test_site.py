import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sites import FIELDS, judge, stored
from traffic import (
    HOUR,
    SILENT,
    beacon,
    browsing,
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
from tocsin.site import Review, Site, verdict_log

DAY = 24 * HOUR


def test_hour_by_hour_gives_the_incidents_of_one_run(tmp_path, site, feed):
    traffic = pl.concat(
        [
            browsing(),
            beacon(n=25, every=700),
            port_scan(ports=30, gap=600),
            guessing(start=HOUR - 20),
        ]
    )
    for _, hour in traffic.sort(END).group_by(END // HOUR, maintain_order=True):
        feed(hour)
    whole = tocsin.detect(save(tmp_path / "all.parquet", traffic))
    assert len(whole) == 3
    assert_frame_equal(stored(site).select(FIELDS), whole.select(FIELDS))


def test_a_repeated_grown_or_overlapping_input_adds_no_flow_twice(site, feed):
    # Three days, each with a state of its own.
    traffic = beacon(n=400, every=700)
    feed(traffic.head(300))
    first = stored(site)
    assert feed(traffic.head(300))["id"].equals(first["id"])
    assert_frame_equal(stored(site), first)
    feed(traffic.slice(100, 250))
    feed(traffic)
    assert stored(site).select("id", "flows").rows() == [(first["id"].item(), 400)]


def test_an_incident_keeps_its_id_when_older_flows_turn_up(site, feed):
    first = feed(port_scan(start=DAY + 60))
    feed(port_scan(start=DAY - 60))
    assert stored(site).select("id", "flows", "revision").rows() == [(first["id"].item(), 400, 2)]


def test_a_benign_verdict_sticks_without_blinding(site, feed):
    feed(port_scan(), beacon())
    assert judge(site, "benign", family="scan").closed == 1
    judge(site, "benign", family="c2")
    assert not serious(stored(site))

    later = 3 * DAY
    found = feed(
        port_scan(start=later),
        beacon(start=later),
        port_scan("10.0.0.67", start=later),
        beacon(dst="203.0.113.10", start=later),
        port_scan("10.0.0.7", start=later),
    )
    assert serious(found) == [
        ("c2", "10.0.0.7", "203.0.113.10"),
        ("scan", "10.0.0.67", "10.0.0.9"),
        ("scan", "10.0.0.7", "10.0.0.9"),
    ]
    with Site(site) as opened:
        assert verdict_log(opened)["suppressed"].to_list() == [400, 80]
        review = Review(opened)
        opened.verdicts.revoke([1])
        assert review.learn().opened == 2


def test_an_attack_verdict_on_a_flow_that_was_let_through_flags_its_like(site, feed):
    def odd(start):
        times = [start + t * t for t in range(30)]
        return flows(times, "10.0.0.30", "10.0.0.31", 4444, src_payload=31, dst_payload=70_000)

    assert feed(browsing(), odd(0)).is_empty()
    with Site(site) as opened:
        review = Review(opened)
        for question in review.questions(10).to_dicts():
            review.answer(question["id"], "webshell" if question["dst_port"] == 4444 else "benign")
        assert review.learn().flagged == 30
    assert serious(stored(site)) == [("webshell", "10.0.0.30", "10.0.0.31")]
    assert serious(feed(browsing(n=1))) == [("webshell", "10.0.0.30", "10.0.0.31")]  # as news
    assert serious(feed(odd(3 * DAY))) == [("webshell", "10.0.0.30", "10.0.0.31")]


def test_confirming_a_beacon_flags_its_channel_and_no_other_web_traffic(site, feed):
    def api_calls(start, dst):
        return flows([start + 2**t for t in range(15)], "10.0.0.7", dst, 443)

    feed(beacon(), api_calls(0, "198.51.100.9"))
    assert judge(site, "attack", family="c2").confirmed == 1
    found = feed(api_calls(3 * DAY, "198.51.100.9"), api_calls(3 * DAY, "203.0.113.9"))
    assert serious(found) == [("c2", "10.0.0.7", "203.0.113.9")]


def test_approving_a_backup_or_a_code_server_hides_no_attack_elsewhere(site, feed):
    def upload(day, dst, size):
        return flows([day * DAY + 5 * HOUR], "10.0.0.7", dst, 443, src_payload=size)

    feed(browsing(), upload(0, "192.0.2.44", 5 * 10**9), guessing(dst="198.51.100.3"))
    judge(site, "benign", family="exfiltration")
    judge(site, "benign", family="brute-force")
    found = feed(
        upload(1, "192.0.2.44", 6 * 10**9), upload(1, "203.0.113.5", 10**9), guessing(start=2 * DAY)
    )
    assert serious(found) == [
        ("brute-force", "10.0.0.8", "10.0.0.22"),
        ("exfiltration", "10.0.0.7", "203.0.113.5"),
    ]


def test_a_benign_verdict_on_the_models_findings_sticks_and_spares_the_behaviours(site, feed):
    def peers(start):
        return flows(
            start + np.arange(300),
            "10.0.0.7",
            outside(300, start),
            range(9000, 9300),
            proto="udp",
            **SILENT,
        )

    findings = feed(peers(0))
    assert set(findings["signal"]) <= {"model", "novelty"}
    assert len(findings)
    for id in findings["id"]:
        judge(site, "benign", id=id)
    assert feed(peers(3 * DAY), beacon(start=3 * DAY))["signal"].to_list() == ["beacon"]


def test_the_allow_list_takes_away_older_incidents_for_as_long_as_it_names_them(site, feed):
    feed(port_scan(), port_scan("10.0.0.67"), browsing(hours=80))
    before = stored(site)
    feed(browsing(n=1), allow="10.0.0.64/31")
    assert_frame_equal(stored(site), before)

    feed(browsing(n=1), allow="10.0.0.66")
    assert serious(stored(site)) == [("scan", "10.0.0.67", "10.0.0.9")]
    with Site(site) as opened:
        review = Review(opened)
        assert "10.0.0.66" not in review.questions(10)["src_ip"]
        review.learn()
    assert len(stored(site)) == 1

    feed(browsing(n=1))
    assert_frame_equal(stored(site), before)


def test_an_allow_entry_takes_away_only_what_it_matches_throughout(site, feed):
    sweep = flows(np.arange(250) / 10, "10.0.0.68", inside(250), 445, **SILENT)
    feed(sweep, browsing(hours=80))
    sampled = [flow["dst_ip"] for flow in stored(site)["evidence"].item()]
    for entries, stays in (
        ([{"source": "10.0.0.68", "port": 22}], True),
        ([{"source": "10.0.0.68", "family": "flood"}], True),
        ([{"destination": it} for it in sampled], True),
        ([{"destination": "10.0.5.0/25"}], True),
        ([{"destination": "10.0.5.0/24", "port": 445, "family": "scan"}], False),
    ):
        feed(browsing(n=1), allow=entries)
        assert bool(serious(stored(site))) == stays, entries


def test_no_flow_is_asked_about_twice_and_undo_takes_back_one_batch(site, feed):
    feed(browsing(), port_scan())
    with Site(site) as opened:
        review, asked = Review(opened), []
        for _ in range(3):
            for question in review.questions(5).to_dicts():
                asked.append(question["id"])
                review.answer(question["id"], "benign")
            review.learn()
        assert len(set(asked)) == 15
        assert review.undo() == [11, 12, 13, 14, 15]
        assert review.learn().verdicts == 10


def test_old_flows_are_forgotten_but_verdicts_are_not(site, feed, monkeypatch):
    feed(port_scan(), beacon(), browsing(hours=80))
    feed(browsing(hours=160, seed=1))
    judge(site, "benign", family="scan")
    later = time.time() + 100 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert feed(port_scan(start=100 * DAY)).is_empty()
    assert stored(site).select("family", "status").rows() == [("scan", "closed")]


def test_a_site_is_private_and_refuses_what_is_not_its_own(tmp_path, site, feed):
    feed(port_scan())
    assert not any(stat.S_IMODE(it.stat().st_mode) & 0o077 for it in (site, *site.iterdir()))
    with pytest.raises(tocsin.InputError, match="holds other files"):
        tocsin.detect(tmp_path / "log.parquet", site=tmp_path)
    with sqlite3.connect(site / "site.db") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(tocsin.InputError, match="newer Tocsin"):
        Site(site)


def test_a_full_disk_loses_nothing(site, feed, monkeypatch):
    feed(port_scan())
    judge(site, "benign", family="scan")
    before, connect = stored(site), sqlite3.connect

    def cramped(*arguments, **keywords):
        database = connect(*arguments, **keywords)
        database.execute("PRAGMA max_page_count = 1")  # no growth beyond its present size
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        with pytest.raises(tocsin.InputError, match="disk is full"):
            feed(port_scan("10.0.0.67", ports=20_000))
    assert_frame_equal(stored(site), before)
    assert serious(feed(port_scan(start=HOUR), port_scan("10.0.0.67"))) == [
        ("scan", "10.0.0.67", "10.0.0.9")
    ]


ANSWER_FOR_EVER = """
import sys
from tocsin.site import Review, Site
review = Review(Site(sys.argv[1]))
while True:
    for question in review.questions(3)["id"]:
        print(review.answer(question, "benign"), flush=True)
    review.learn()
"""


def test_a_kill_loses_no_acknowledged_verdict(site, feed):
    feed(browsing(n=2000), port_scan("10.0.0.67"))
    with subprocess.Popen(
        [sys.executable, "-c", ANSWER_FOR_EVER, site], stdout=subprocess.PIPE
    ) as child:
        acknowledged = [int(child.stdout.readline()) for _ in range(6)]
        time.sleep(0.03)  # into the retraining
        child.kill()
    with Site(site) as opened:
        assert set(acknowledged) <= set(opened.verdicts.standing())
    assert serious(feed(port_scan(start=HOUR))) == [("scan", "10.0.0.66", "10.0.0.9")]


def test_runs_and_verdicts_at_the_same_time_lose_nothing(tmp_path, site, feed):
    feed(port_scan())
    logs = [save(tmp_path / f"{n}.parquet", port_scan(f"10.0.1.{n}")) for n in range(3)]
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(tocsin.detect, log, site=site) for log in logs]
        pool.submit(judge, site, "benign", src_ip="10.0.0.66").result()
        for run in runs:
            run.result()
    assert [src for _, src, _ in serious(stored(site))] == ["10.0.1.0", "10.0.1.1", "10.0.1.2"]


def test_logs_that_come_again_are_judged_with_the_settings_of_that_run(feed):
    assert feed(port_scan(ports=10)).is_empty()
    assert feed(port_scan(ports=10), sensitivity="high")["flows"].to_list() == [10]
