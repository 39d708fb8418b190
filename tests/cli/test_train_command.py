import io
import json

import numpy as np
import polars as pl
import pytest
from traffic import browsing, flows, save

from tocsin.learn import METHODS


def table(path, seed=0, n=240, names=("size", "rate", "gap")):
    rng = np.random.default_rng(seed)
    attack = np.arange(n) % 3 == 0
    columns = {name: rng.normal(10 + 8 * attack, 1) for name in names}
    text = {"kind": np.where(attack, "x", "y"), "label": np.where(attack, "worm", "normal")}
    pl.DataFrame(columns | text).write_csv(path)
    return path


def labelled_flows(path, seed=0):
    times = np.sort(np.random.default_rng(seed).uniform(0, 9000, 80))
    shell = flows(
        times, "10.0.0.30", "10.0.0.31", 4444, src_payload=30 + np.arange(80) % 5, label="worm"
    )
    return save(path, shell, browsing(n=160, seed=seed).with_columns(label=pl.lit("benign")))


@pytest.mark.parametrize("make", [table, labelled_flows])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_saves_and_detects(tocsin, tmp_path, method, make):
    source, target = make(tmp_path / "source.csv"), make(tmp_path / "target.csv", seed=1)
    extra = ["--target", target] if METHODS[method].takes_target else []
    assert tocsin("train", source, "--method", method, "--out", tmp_path / "m", *extra).status == 0
    result = tocsin("detect", target, "--model", tmp_path / "m", "--scores", tmp_path / "s.csv")
    assert result.status == 0
    flagged = pl.read_csv(tmp_path / "s.csv")["attack"]
    assert len(flagged) == 240
    if method not in ("hetl", "hemap"):  # with no correspondence between rows they can only guess
        assert (flagged == (pl.read_csv(target)["label"] == "worm")).mean() > 0.9


def test_a_target_may_have_other_columns(tocsin, tmp_path):
    source, target = table(tmp_path / "a.csv"), table(tmp_path / "b.csv", 1, names=("p", "q"))
    tocsin("train", source, "--method", "cehtl", "--target", target, "--out", tmp_path / "m")
    assert tocsin("detect", target, "--model", tmp_path / "m").status == 0
    refused = tocsin("detect", source, "--model", tmp_path / "m")
    assert refused.status == 2
    assert "lacks columns that the model needs: p and q" in refused.err


def test_a_target_folder_need_not_have_the_label_column(tocsin, tmp_path):
    source, target = table(tmp_path / "a.csv"), tmp_path / "target"
    target.mkdir()
    pl.read_csv(source).drop("label").write_csv(target / "b.csv")
    options = ["--method", "coral", "--label", "label", "--out", tmp_path / "m"]
    assert tocsin("train", source, "--target", target, *options).status == 0


def test_an_unlabelled_source_is_asked_about(tocsin, tmp_path, monkeypatch):
    source, target = table(tmp_path / "a.csv"), table(tmp_path / "b.csv", 1)
    pl.read_csv(source).drop("label").write_csv(source)
    monkeypatch.setattr("sys.stdin", io.StringIO("b\na\nb\nq\n"))
    result = tocsin(
        "train", source, "--method", "actradaboost", "--target", target, "--out", tmp_path / "m"
    )
    assert result.status == 0
    assert "[b]enign" in result.out
    assert "on 3 labelled rows" in result.err


def test_what_cannot_be_trained_on_says_why(tocsin, tmp_path):
    source, bare = table(tmp_path / "a.csv"), tmp_path / "bare.csv"
    pl.read_csv(source).drop("label").write_csv(bare)
    for arguments, cause in (
        ([bare], "no labels"),
        ([source, "--benign", "fine"], "--benign"),
        ([source, "--method", "magic"], "choose from"),
        ([source, "--method", "coral"], "needs a --target"),
        ([source, "--method", "tradaboost", "--target", bare], "label"),
    ):
        result = tocsin("train", *arguments, "--out", tmp_path / "m")
        assert result.status == 2
        assert cause in result.err.splitlines()[-1]
    assert not (tmp_path / "m").exists()


def test_a_site_works_for_a_table_model(tocsin, tmp_path):
    tocsin("train", table(tmp_path / "a.csv"), "--out", tmp_path / "m")
    rows, site, sheet = table(tmp_path / "b.csv", 1), tmp_path / "site", tmp_path / "q.csv"
    tocsin("detect", rows, "--model", tmp_path / "m", "--site", site)
    tocsin("review", "--site", site, "--export", sheet)
    questions = pl.read_csv(sheet)
    truth = pl.read_csv(rows)["label"].gather(questions["row"])
    questions.with_columns(verdict=truth).write_csv(sheet)
    assert "10 verdicts in force" in tocsin("review", "--site", site, "--import", sheet).out

    renamed = rows.rename(tmp_path / "renamed.csv")
    again = tocsin("detect", renamed, "--site", site, "--scores", tmp_path / "s.csv")
    assert "240 records had been seen before" in again.err
    assert pl.read_csv(tmp_path / "s.csv")["attack"].sum() == pytest.approx(80, abs=3)
    lines = tocsin("incidents", "--site", site, "--format", "jsonl").out.splitlines()
    assert sum(json.loads(line)["flows"] for line in lines) == pytest.approx(80, abs=3)


def test_a_model_that_could_never_alert_is_refused(tocsin, tmp_path):
    path, out = table(tmp_path / "t.csv"), tmp_path / "m"
    pl.read_csv(path).filter(label="normal").write_csv(path)
    result = tocsin("train", path, "--method", "c45", "--out", out)
    assert result.status == 2 and "the default method, adaptive" in result.err and not out.exists()
    assert tocsin("train", path, "--out", out).status == 0


def test_taking_zero_for_benign_is_a_warning(tocsin, tmp_path):
    path = table(tmp_path / "t.csv")
    pl.read_csv(path).with_columns(label=pl.int_range(240) % 3).write_csv(path)
    command = "train", path, "--method", "nb", "--out", tmp_path / "m"
    assert "class 0 of 3" in tocsin(*command).err
    assert "class 0" not in tocsin(*command, "--benign", 0).err
