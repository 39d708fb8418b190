"""Each paper's experiments, from the files to the verdicts, on stand-ins for its data."""

import numpy as np
import paper_data
import pytest
from sklearn.tree import DecisionTreeClassifier

from tocsin.errors import InputError
from tocsin.evaluation.papers import (
    Verdict,
    _actradaboost_bench,
    _actradaboost_data,
    _cirafid,
    _farid,
    _shen,
    _trials,
    _zhao,
    _zhao_bench,
    reproduce,
)
from tocsin.evaluation.papers._claims import printed
from tocsin.evaluation.papers._lab import Lab
from tocsin.learn import TableClassifier, make_method


def by_name(findings):
    return {it.name: it.frame() for it in findings.exhibits}


def lab_in(folder):
    return Lab(folder, quick=True, repeats=None, tell=lambda step: None)


def small_method(name, **settings):
    """The method itself, but for the two that take long however few the rows."""
    if name in ("adaptive", "forest"):
        return TableClassifier(DecisionTreeClassifier(), random_state=0)
    model = make_method(name, **settings)
    return model.set_params(n_generations=1) if "rafid" in name else model


@pytest.mark.parametrize(
    ("disguised", "u2r", "verdict"), [((), 100, Verdict.HOLDS), (("rootkit",), 0, Verdict.LEAKY)]
)
def test_farid_verdict_follows_the_data(tmp_path, monkeypatch, disguised, u2r, verdict):
    monkeypatch.setattr(_trials, "make_method", small_method)
    paper_data.write_kdd99(tmp_path, disguised=disguised)
    findings = reproduce("farid", data=tmp_path, quick=True)
    assert findings.claims[0].verdict == verdict
    tables = by_name(findings)
    assert set(printed("farid")) < set(tables)
    nbdtaid = tables["table-5"].filter(Method="NBDTAID")
    assert nbdtaid["Figures"].to_list() == ["printed", "ours", "ours, printed steps"]
    assert nbdtaid["Detection rate, %: U2R"].to_list()[:2] == [99.2, u2r]
    assert tables["table-17"].filter(Method="Genetic algorithm")["Figures"].to_list() == ["quoted"]
    assert tables["table-4"].row(1) == ("Probe", 4107, 30, 4166, 30)


def test_shen_marks_a_sample_and_invents_no_printed_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(_trials, "make_method", small_method)
    monkeypatch.setattr(_shen, "DIMENSIONS", [1, 8])
    paper_data.write_cicids2017(tmp_path)
    findings = reproduce("shen", data=tmp_path, quick=True)
    assert findings.claims[0].verdict == Verdict.HOLDS
    assert {it.status for it in findings.exhibits} == {"run on a sample"}
    tables = by_name(findings)
    assert tables["table-7"].row(0)[:4] == ("PCA-LDA-BC", "printed", "over 92", None)
    gaps = tables["missing-values"].filter(Method=_shen.GAUSSIAN, Seed=0)["Accuracy, %"]
    assert gaps[0] > gaps[-1] + 5


def test_shen_refuses_a_sample_without_attacks(tmp_path, monkeypatch):
    monkeypatch.setattr(paper_data, "CIC_LABELS", {"BENIGN": 300})
    paper_data.write_cicids2017(tmp_path)
    with pytest.raises(InputError, match="Too little of CICIDS2017"):
        reproduce("shen", data=tmp_path)


@pytest.mark.parametrize("with_cicids", [False, True])
def test_cirafid_runs_what_has_data(tmp_path, monkeypatch, with_cicids):
    monkeypatch.setattr(_trials, "make_method", small_method)
    monkeypatch.setattr(_cirafid, "QUICK_SETTINGS", {"n_trees": 9, "n_antibodies": 30})
    paper_data.write_nsl_kdd(tmp_path)
    if with_cicids:
        paper_data.write_cicids2017(tmp_path)
    findings = reproduce("cirafid", data=tmp_path, quick=True)
    assert "96.05%" in findings.claims[0].text
    assert (findings.claims[2].verdict == Verdict.NOT_RUN) != with_cicids
    assert findings.exhibits[-1].status == ("run on a sample" if with_cicids else "not run")
    tables = by_name(findings)
    assert ("ours" in tables["table-9"]["Figures"]) == with_cicids
    assert tables["table-9"].filter(Method="Single-RF")["Figures"][0] == "quoted"
    # As printed, rows are predictions, so a column adds up to its class's test rows.
    confusion = tables["table-4"].filter(Method="CIRAFID").partition_by("Figures")
    assert [it["True class: U2R"].sum() for it in confusion] == [67, 15, 15]
    assert tables["table-6"].row(1)[2:5] == pytest.approx((94.91, 97.27, 0.95), abs=0.01)


def test_actradaboost_runs_what_has_data(tmp_path, monkeypatch):
    booster = _actradaboost_bench._booster
    base = DecisionTreeClassifier(max_depth=2)
    monkeypatch.setattr(
        _actradaboost_bench,
        "_booster",
        lambda *its: booster(*its).set_params(estimator=base, n_estimators=2, source_weight=1),
    )
    monkeypatch.setattr(_actradaboost_bench, "BatSVM", lambda **_: small_method("forest"))
    paper_data.write_kdd99(tmp_path)
    paper_data.write_iscx2012(tmp_path)
    paper_data.write_darpa_day(tmp_path)
    (tmp_path / "tables/darpa1998/week1/monday/tcpdump.list").write_bytes(b"\xff")
    findings = reproduce("actradaboost", data=tmp_path, quick=True)
    assert [it.partition(":")[0] for it in findings.warnings] == ["DARPA 1998 was not run"]
    assert findings.incomplete
    status = {it.name: it.status for it in findings.exhibits}
    assert (status["table-8a"], status["table-11"]) == ("", "not run")
    assert status["table-12"] == "run on a sample"
    tables = by_name(findings)
    assert set(tables["table-11"]["Figures"]) == {"printed"}
    ours = tables["table-12"].filter(Method="ACTrAdaBoost", Figures="ours").row(0, named=True)
    assert (ours["Detection rate, %: DDoS"], ours["Detection rate, %: BFSSH"]) == (100, None)
    assert tables["figure-8"]["Round"].max() == 8


def test_actradaboost_scores_no_row_that_it_learnt_from(tmp_path):
    paper_data.write_kdd99(tmp_path)
    folder = tmp_path / "tables/kdd99"
    with (folder / "kddcup.data_10_percent").open("a") as train:
        train.write((folder / "corrected").read_text())
    lab = lab_in(tmp_path)
    source, labelled, test, _ = _actradaboost_bench.Task.draw(
        lab, _actradaboost_data.load_kdd99(lab), 0
    )
    assert len(test.without(source + labelled)) == len(test) == 100


def test_flows_get_the_papers_classes(tmp_path):
    paper_data.write_darpa_day(tmp_path)
    paper_data.write_iscx2012(tmp_path)
    darpa = _actradaboost_data.load_darpa1998(lab_in(tmp_path))
    iscx = _actradaboost_data.load_iscx2012(lab_in(tmp_path))
    assert sorted((darpa.source + darpa.target).y) == ["normal"] * 20 + ["r2l"] * 20
    assert sorted((iscx.source + iscx.target).y) == ["ddos"] * 30 + ["normal"] * 30
    assert darpa.is_sample and not {"src_ip", "ts", "dst_port"} & set(darpa.source.X.columns)


def test_zhao_shows_the_leak_of_sorted_rows(tmp_path, monkeypatch):
    # One fit of each method stands in for all the points of a sweep.
    run = _zhao_bench.Bench.run

    def run_once(bench, it):
        return run(bench, _zhao_bench.Setting(it.method, ("dos", "probe"), it.seed, "kNN"))

    monkeypatch.setattr(_zhao_bench.Bench, "run", run_once)
    monkeypatch.setattr(_trials, "make_method", small_method)
    paper_data.write_nsl_kdd(tmp_path)
    findings = reproduce("zhao", data=tmp_path, quick=True)
    tables = by_name(findings)
    assert {f"figure-{number}" for number in range(2, 14)} < set(tables)
    assert tables["figure-4"]["Task"].n_unique() == 14
    means = dict(tables["summary"].select("Method", "Ours: mean").rows())
    assert means[_zhao.SORTED] > means["HeTL"] + 20


def test_zhao_sides_share_no_row(tmp_path):
    paper_data.write_nsl_kdd(tmp_path)
    bench = _zhao_bench.Bench(lab_in(tmp_path))
    source, target = (bench._draw(*it, 0, 0.5, 1000) for it in ((0, "dos"), (1, "probe")))
    assert len(target.without(source)) == len(target) == 60
    assert target.count("attack") == 30 and not np.array_equal(target.y, np.sort(target.y))


def test_only_a_leaky_split_parts_copies(tmp_path):
    paper_data.write_kdd99(tmp_path)
    rows = lab_in(tmp_path).load("kdd99", "test")
    twice = rows + rows
    train, test = twice.split(0.5, 0)
    assert len(test.without(train)) == len(test)
    train, test = twice.split(0.5, 0, leaky=True)
    assert len(test.without(train)) < 0.7 * len(test)


def test_the_counts_of_the_real_files_are_the_printed_ones(data):
    train, test = lab_in(data).load_kdd("kdd99", _farid.FAMILIES)
    for label, (in_training, in_test) in printed("farid")["table-4"].items():
        # The paper's test file has one normal row fewer.
        assert (train.count(label), test.count(label) - (label == "normal")) == (
            in_training,
            in_test,
        )
