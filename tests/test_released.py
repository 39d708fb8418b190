"""What the first release stored opens whole."""

import json
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import polars as pl
import pytest
from released_traffic import FOLDER, flow_halves, flow_traffic, table
from sites import stored
from traffic import browsing, flows, save

from tocsin import detect
from tocsin.site import Review, Site

SCORES = json.loads((FOLDER / "models.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")  # of drift


def unpacked(name, folder):
    with zipfile.ZipFile(FOLDER / f"{name}.zip") as archive:
        archive.extractall(folder / name)
    return folder / name


@pytest.fixture
def site(tmp_path):
    return unpacked("flow-site", tmp_path)


@pytest.fixture
def target(tmp_path):
    table(seed=1).write_csv(tmp_path / "target.csv")
    return tmp_path / "target.csv"


def outlines(text):
    """Incidents, but for which of their flows are the samples."""
    incidents = {it["id"]: it for it in map(json.loads, text.splitlines())}
    for incident in incidents.values():
        assert not any(incident.pop(it, None) for it in ("names", "src_name", "dst_name"))
        incident["evidence"] = bool(incident["evidence"])
        incident["reasons"] = [it.partition(" In the clearest")[0] for it in incident["reasons"]]
    return incidents


def assert_as_released(tocsin, folder):
    listed = tocsin("incidents", "--site", folder, "--all", "--format", "jsonl")
    assert (listed.status, listed.err) == (0, "")
    released = (FOLDER / f"{folder.name}.incidents.jsonl").read_text()
    assert outlines(listed.out) == outlines(released)
    verdicts = (FOLDER / f"{folder.name}.verdicts.txt").read_text()
    assert tocsin("review", "--site", folder, "--list").out == verdicts


@pytest.mark.parametrize("name", ["flow-site", "table-site"])
def test_a_site_keeps_its_incidents_and_verdicts(tocsin, tmp_path, name):
    assert_as_released(tocsin, unpacked(name, tmp_path))


def test_a_site_carries_on_with_its_evidence_and_its_hosts_past(site, tmp_path):
    found = detect(save(tmp_path / "rest.parquet", flow_halves()[2]), site=site)
    assert set(found.select("signal", "src_ip", "dst_ip", "flows").rows()) == {
        ("beacon", "10.0.0.7", "203.0.113.9", 150),
        ("beacon", "10.0.0.7", None, 24 + 21),  # both half-finished ones, of one host
        ("port-scan", "10.0.0.68", "10.0.0.9", 20),
        ("upload", "10.0.0.7", "198.51.100.44", 1),
    }
    assert found.filter(dst_ip="203.0.113.9")["id"].item() == "t0c21b8c75"
    assert stored(site).filter(src_ip="10.0.0.66")["status"].to_list() == ["closed"] * 2


def test_flows_that_a_site_had_are_no_news_and_are_not_counted_again(tocsin, site, tmp_path):
    counts = stored(site).filter(pl.col("signal") != "verdict").select("id", "flows")
    log, scores = save(tmp_path / "again.parquet", *flow_halves()[:2]), tmp_path / "scores.csv"
    result = tocsin("detect", log, "--site", site, "--fail-on", "low", "--scores", scores)
    assert (result.status, "flood" in result.out) == (0, True)
    assert stored(site).filter(pl.col("signal") != "verdict").select("id", "flows").equals(counts)
    families = dict(pl.read_csv(scores).filter("attack")["family"].value_counts().rows())
    assert families == {"flood": 400, "c2": 118, "scan": 30, "webshell": 30, "brute-force": 14}


def test_an_old_question_can_be_answered_and_an_old_verdict_revoked(site):
    with Site(site) as opened:
        review = Review(opened)
        review.answer((FOLDER / "flow-site.question.txt").read_text(), "benign")
        opened.verdicts.revoke([1])
        changes = review.learn()
        assert (changes.closed, changes.opened) == (1, 1)
        assert len(review.questions(5)) == 5


def test_a_table_site_knows_its_rows(tocsin, tmp_path, target):
    site = unpacked("table-site", tmp_path)
    assert tocsin("detect", target, "--site", site, "--fail-on", "low").status == 0
    assert stored(site)["flows"].to_list() == [30, 30]
    with Site(site) as opened:
        assert len(Review(opened).questions(3)) == 3


DIE_AT_A_STATEMENT = """
import os, signal, sqlite3, sys
from tocsin.site import Site
connect, left = sqlite3.connect, [int(sys.argv[2])]
def count(statement):
    left[0] -= 1
    if not left[0] or statement == "COMMIT":
        os.kill(os.getpid(), signal.SIGKILL)
def tracing(*arguments, **keywords):
    database = connect(*arguments, **keywords)
    database.execute("PRAGMA cache_size = 1")  # so that pages reach the file before the commit
    database.set_trace_callback(count)
    return database
sqlite3.connect = tracing
Site(sys.argv[1])
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_during_the_migration_loses_nothing(tocsin, site):
    def dump():
        with closing(sqlite3.connect(site / "site.db")) as database:
            return list(database.iterdump())

    before = dump()
    for statement in (20, 300, -1):
        killed = subprocess.run([sys.executable, "-c", DIE_AT_A_STATEMENT, site, str(statement)])
        assert killed.returncode == -signal.SIGKILL
        assert dump() == before
    assert_as_released(tocsin, site)


@pytest.mark.parametrize(
    "name", ["sample", "pending flows", "members", "incidents", "told", "hours"]
)
def test_damage_in_a_released_site_does_not_stop_its_migration(tocsin, site, tmp_path, name):
    with closing(sqlite3.connect(site / "site.db")) as database, database:
        database.execute("UPDATE state SET data = x'00' WHERE name = ?", [name])
    result = tocsin("detect", save(tmp_path / "log.parquet", flow_traffic()), "--site", site)
    assert f"its {name} is damaged" in result.err
    assert "Traceback" not in result.err
    assert "flood" in result.out


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return unpacked("models", tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize("method", SCORES)
def test_a_model_of_each_method_decides_as_it_did(tocsin, models, target, tmp_path, method):
    tocsin("detect", target, "--model", models / method, "--scores", tmp_path / "scores.csv")
    families = pl.read_csv(tmp_path / "scores.csv")["family"]
    assert "".join(it[0] for it in families) == SCORES[method]


def test_a_flow_model_decides_as_it_did(models, tmp_path):
    log = save(
        tmp_path / "log.csv", browsing(n=160), flows([5, 70], "10.0.0.30", "10.0.0.31", 4444)
    )
    assert detect(log, model=models / "flow-model").select("family", "flows").rows() == [
        ("worm", 2)
    ]
