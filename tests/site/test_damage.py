import sqlite3
from contextlib import closing

import polars as pl
import pytest
from sites import judge, stored
from traffic import HOUR, beacon, browsing, guessing, port_scan, save, serious

from tocsin.site import Site

SPOILT = ["x'00ff'", "substr({0}, 1, length({0}) / 2)", "'text'"]


@pytest.fixture
def taught(site, feed):
    feed(browsing(), port_scan(), beacon())
    judge(site, "benign", family="scan")
    return site


@pytest.fixture
def run(tocsin, tmp_path, site):
    log = save(tmp_path / "later.csv", guessing(start=HOUR), port_scan(start=HOUR))
    return lambda: tocsin("detect", log, "--site", site)


def spoil(site, table, column, how):
    with closing(sqlite3.connect(site / "site.db")) as database, database:
        assert database.execute(f"UPDATE {table} SET {column} = {how.format(column)}").rowcount


def test_an_emptied_database_is_not_taken_for_a_new_site(tocsin, taught, run):
    (taught / "site.db").write_bytes(b"")
    for result in (run(), tocsin("incidents", "--site", taught)):
        assert (result.status, result.err.count("\n")) == (2, 1)
        assert "restore it from a backup" in result.err
    assert (taught / "site.db").stat().st_size == 0


def test_a_kill_while_a_site_is_being_made_leaves_none(site, run):
    site.mkdir()
    (site / "site.db-new").write_bytes(b"half")
    assert run().status == 0


@pytest.mark.parametrize("how", SPOILT)
def test_what_can_be_rebuilt_is_rebuilt(taught, run, how):
    spoil(taught, "blobs", "data", how)
    result = run()
    assert (result.status, "brute-force" in result.out, "scan" in result.out) == (0, True, False)
    assert "will be made anew" in result.err
    assert "damaged" not in run().err


@pytest.mark.parametrize("how", SPOILT[:2])
def test_lost_evidence_makes_one_run_incomplete_and_loses_no_incident(taught, run, how):
    spoil(taught, "parts", "data", how)
    result = run()
    assert (result.status, "brute-force" in result.out) == (3, True)
    assert [family for family, *_ in serious(stored(taught))] == ["brute-force", "c2"]
    assert run().status == 0


@pytest.mark.parametrize("column", ["reasons", "evidence"])
def test_a_damaged_incident_is_described_again(tocsin, taught, run, column):
    before = stored(taught).filter(family="c2")
    spoil(taught, "incidents", column, "'[1,'")
    assert "Traceback" not in tocsin("incidents", "--site", taught).err
    run()
    assert stored(taught).filter(family="c2").equals(before)


@pytest.mark.parametrize("how", SPOILT)
@pytest.mark.parametrize("column", ["records", "scopes"])
def test_a_damaged_verdict_is_named_and_can_be_revoked(tocsin, taught, run, column, how):
    spoil(taught, "verdicts", column, how)
    result = run()
    assert (result.status, "brute-force" in result.out) == (3, True)
    assert "verdict 1 " in result.err
    assert "Traceback" not in result.err
    assert tocsin("review", "--site", taught, "--list").status == 0
    assert tocsin("review", "--site", taught, "--revoke", 1).status == 0
    assert run().status == 0


def test_a_commit_is_synced_with_its_folder(taught):
    with Site(taught) as site:
        assert site.store.tuples("PRAGMA synchronous") == [(3,)]  # EXTRA
        assert site.store.tuples("PRAGMA journal_mode") == [("delete",)]


@pytest.mark.parametrize(
    "cell", ["findings flows", "parts first", "days lapses", "notifications level"]
)
def test_a_cell_takes_no_value_of_another_type(taught, cell):
    with Site(taught) as site:
        site.notifications.add(pl.DataFrame({"incident": "t1", "subject": "", "level": 1}))
    with pytest.raises(sqlite3.IntegrityError):
        spoil(taught, *cell.split(), "'text'")
