import io

import polars as pl
import pytest
from traffic import browsing, port_scan, save


@pytest.fixture
def site(tocsin, tmp_path):
    tocsin(
        "detect", save(tmp_path / "log.csv", browsing(), port_scan()), "--site", tmp_path / "site"
    )
    return tmp_path / "site"


@pytest.fixture
def sheet(tocsin, site, tmp_path):
    tocsin("review", "--site", site, "--export", tmp_path / "sheet.csv", "-n", 6)
    return tmp_path / "sheet.csv"


def filled(sheet, *verdicts):
    return pl.read_csv(sheet, infer_schema=False).with_columns(verdict=pl.Series(verdicts))


def test_a_sheet_survives_a_spreadsheet_and_can_be_undone(tocsin, site, sheet):
    answers = filled(sheet, " Benign", "false-positive", "normal", None, "benign", "tbd")
    assert answers["similar"][0] == "200"
    saved = answers.reverse().select(reversed(answers.columns)).rename(str.title)
    text = saved.write_csv(separator=";", line_terminator="\r\n")
    sheet.write_bytes(f"\ufeffMy answers;;\r\n{text};;\r\n".encode())

    result = tocsin("review", "--site", site, "--import", sheet)
    assert "4 new verdicts, 2 left blank" in result.err
    assert "1 incident closed" in result.out
    assert "0 new verdicts" in tocsin("review", "--site", site, "--import", sheet).err
    assert "scan from 10.0.0.66" in tocsin("review", "--site", site, "--list").out
    assert "No incidents" in tocsin("incidents", "--site", site).out

    assert "0 verdicts in force" in tocsin("review", "--site", site, "--undo").out
    assert "1 incident (1 high)" in tocsin("incidents", "--site", site).out


@pytest.mark.parametrize("word", ["bening", "yes", "not malicious", "FP - backup", "ok."])
def test_an_unclear_verdict_imports_nothing(tocsin, site, sheet, word):
    filled(sheet, "benign", "benign", word, None, None, None).write_csv(sheet)
    result = tocsin("review", "--site", site, "--import", sheet)
    assert result.status == 2
    assert f"line 4: '{word}' is unclear" in result.err
    assert "No verdicts" in tocsin("review", "--site", site, "--list").out


def test_nothing_overwrites_a_filled_in_sheet(tocsin, site, sheet, tmp_path):
    assert tocsin("review", "--site", site, "--export", sheet, "-n", 6).status == 0
    filled(sheet, "benign", *[None] * 5).write_csv(sheet)
    before = sheet.read_bytes()
    assert tocsin("review", "--site", site, "--export", sheet).status == 2
    assert tocsin("detect", tmp_path / "log.csv", "--scores", sheet).status == 2
    assert sheet.read_bytes() == before
    (tmp_path / "sheet.txt").write_text(before.decode(), encoding="utf-16")
    assert tocsin("detect", tmp_path / "log.csv", "--out", tmp_path / "sheet.txt").status == 2


def test_questions_are_answered_with_keys(tocsin, site, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("b\nu\nf\nrecon\nx\ns\nb\nq\n"))
    out = tocsin("review", "--site", site).out
    assert "standing for 200 flows" in out
    assert "2 verdicts in force" in out
    listing = tocsin("review", "--site", site, "--list").out
    assert "benign (revoked)" in listing
    assert "recon" in listing
    assert "(confirmed)" in tocsin("incidents", "--site", site).out


@pytest.mark.parametrize("word", ["s", "q", "skip", " "])
def test_a_verdict_on_the_command_line_is_stored_or_refused(tocsin, site, word):
    done = tocsin("review", "--site", site, "--incident", "t", "--verdict", word)
    assert (done.status, done.out) == (2, "")
    assert "benign, attack or the name of a family" in done.err


def test_a_folder_that_is_no_site_is_refused_and_left_alone(tocsin, tmp_path):
    assert tocsin("review", "--site", tmp_path / "none").status == 2
    assert not (tmp_path / "none").exists()
