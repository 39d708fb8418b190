import json
import subprocess
import sys

import polars as pl
import pytest
from traffic import HOUR, beacon, browsing, port_scan, save

from tocsin.detection.model import BUILT_IN


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "log.csv", browsing(), port_scan(), beacon())


def test_the_demo_says_that_it_is_synthetic_and_shows_incidents(tocsin):
    result = tocsin("demo")
    assert result.status == 0
    assert "synthetic" in result.out.splitlines()[0]
    assert all(family in result.out for family in ("scan", "flood", "brute-force", "c2"))


def test_results_go_to_stdout_and_the_account_to_stderr(tocsin, log, tmp_path):
    result = tocsin("detect", log, "--format", "jsonl")
    assert [json.loads(line)["family"] for line in result.out.splitlines()] == ["scan", "c2"]
    assert "read 540 rows, 540 flows, skipped 0" in result.err
    assert list(tmp_path.iterdir()) == [log]


def test_the_table_shows_twenty_and_counts_the_rest(tocsin, tmp_path):
    log = save(tmp_path / "log.csv", *(port_scan(f"10.0.1.{n}", ports=20) for n in range(25)))
    out = tocsin("detect", log).out
    assert out.count("\nhigh ") == 20
    assert "5 more incidents" in out


@pytest.mark.parametrize(
    ("suffix", "read"),
    [("csv", pl.read_csv), ("parquet", pl.read_parquet), ("jsonl", pl.read_ndjson)],
)
def test_scores_come_in_the_order_of_the_input(tocsin, log, tmp_path, suffix, read):
    tocsin("detect", log, "--scores", tmp_path / f"scores.{suffix}")
    scores = read(tmp_path / f"scores.{suffix}")
    assert scores.columns == ["input", "row", "attack", "family", "score", "unknown"]
    assert scores["row"].to_list() == list(range(540))
    assert scores["family"].to_list() == ["benign"] * 300 + ["scan"] * 200 + ["c2"] * 40


def test_fail_on_looks_at_severity_and_in_a_site_only_at_news(tocsin, tmp_path):
    log = save(tmp_path / "log.csv", beacon())
    assert [tocsin("detect", log, "--fail-on", it).status for it in ("medium", "high")] == [1, 0]

    def hourly(*parts):
        return tocsin(
            "detect", save(log, *parts), "--site", tmp_path / "site", "--fail-on", "medium"
        ).status

    assert hourly(beacon()) == 1
    assert hourly(beacon(start=HOUR)) == 0
    assert hourly(beacon(start=2 * HOUR, port=4444)) == 1  # the same incident, now high


def test_news_is_kept_until_it_has_been_written_and_includes_a_second_infected_host(
    tocsin, tmp_path, monkeypatch
):
    def hourly(*parts):
        log = save(tmp_path / "log.csv", *parts)
        return tocsin("detect", log, "--site", tmp_path / "site", "--fail-on", "medium").status

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("tocsin.cli._detect.write_incidents", full_disk)
        assert hourly(beacon()) == 2
    assert [hourly(beacon()), hourly(beacon())] == [1, 0]
    assert hourly(beacon("10.0.0.8", start=HOUR)) == 1


def test_a_ruined_log_in_a_folder_makes_the_run_incomplete(tocsin, log, tmp_path):
    (tmp_path / "conn.02.log").touch()
    (tmp_path / "conn-summary.01.log").write_text("Connections 5, bytes 900\n")
    assert tocsin("detect", tmp_path).status == 0
    (tmp_path / "conn.01.log.gz").write_bytes(bytes(range(256)) * 9)
    assert tocsin("detect", tmp_path).status == 3


def test_many_malformed_records_make_the_run_incomplete(tocsin, log):
    log.write_text(log.read_text().replace("10.0.0.66", "10.0.0.666"))
    result = tocsin("detect", log)
    assert result.status == 3
    assert "incomplete" in result.err


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x00\x01\x02" * 99,
        b"just some words\n",
        b"a,b,label\n1,2,x\n",
        b"#fields\tts\tid.orig_h\n1\t2\n",
    ],
)
def test_bad_input_gets_one_line_naming_the_file(tocsin, tmp_path, content):
    (tmp_path / "bad").write_bytes(content)
    result = tocsin("detect", tmp_path / "bad")
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert str(tmp_path / "bad") in result.err


@pytest.mark.parametrize(
    "damage", [lambda it: b"", lambda it: it[:-9], lambda it: it[:-9] + b"123456789"]
)
def test_a_damaged_model_is_refused(tocsin, log, tmp_path, damage):
    (tmp_path / "m").write_bytes(damage(BUILT_IN.read_bytes()))
    result = tocsin("detect", log, "--model", tmp_path / "m")
    assert (result.status, len(result.err.splitlines())) == (2, 1)
    assert "damaged" in result.err


@pytest.mark.parametrize("option", ["--out", "--scores", "--report"])
def test_no_output_overwrites_an_input(tocsin, log, tmp_path, option):
    before = log.read_bytes()
    (tmp_path / "link.csv").symlink_to(log)
    assert tocsin("detect", log, option, tmp_path / "link.csv").status == 2
    assert tocsin("detect", tmp_path, option, log).status == 2
    assert log.read_bytes() == before


def test_settings_come_from_a_file_and_flags_add_to_them(tocsin, log, tmp_path):
    config = tmp_path / "tocsin.toml"
    config.write_text('[[allow]]\nsource = "10.0.0.64/29"\nfamily = "scan"\n')
    assert "1 incident (1 medium)" in tocsin("detect", log, "--config", config).out
    result = tocsin("detect", log, "--config", config, "--allow", "10.0.0.7")
    assert "No incidents" in result.out
    assert "allow-list held back 240" in result.err
    config.write_text('locals = ["10.0.0.0/8"]')
    assert "unknown setting 'locals'" in tocsin("detect", log, "--config", config).err


def test_a_file_name_cannot_drive_the_terminal(tocsin, tmp_path):
    log = save(tmp_path / "a\x1b[2J.csv", port_scan())
    result = tocsin("detect", log, "--site", tmp_path / "site", "--format", "jsonl")
    detail = tocsin("incidents", "--site", tmp_path / "site", json.loads(result.out)["id"])
    assert "\x1b" not in result.out + result.err + detail.out
    assert "a\\x1b[2J" in detail.out


def test_flows_are_written_with_features_on_request(tocsin, log, tmp_path):
    tocsin("flows", log, "--out", tmp_path / "plain.parquet")
    tocsin("flows", log, "--out", tmp_path / "wide.parquet", "--features")
    plain, wide = (pl.read_parquet(tmp_path / f"{it}.parquet") for it in ("plain", "wide"))
    assert wide.sort("row").select(plain.columns).equals(plain)
    assert wide["pair_services"].max() == 200


def test_detection_from_stdin_imports_no_scikit_learn(log):
    code = (
        "import atexit, sys; from tocsin.cli import main;"
        "atexit.register(lambda: print('sklearn' in sys.modules)); main(['detect', '-'])"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], input=log.read_bytes(), capture_output=True
    ).stdout
    assert b"2 incidents" in out
    assert out.endswith(b"False\n")
