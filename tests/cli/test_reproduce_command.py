import base64
import re

import paper_data
import polars as pl
import pytest

from tocsin.evaluation import papers
from tocsin.evaluation.papers import Claim, Exhibit, Findings, Plot, Verdict, reproduce


def table(name="table-1"):
    rows = [["=M<b>", "printed", 99.2], ["=M<b>", "ours", float("nan")]]
    return Exhibit(name, "Table 1", ["Method", "Figures", "Rate: U2R"], rows)


@pytest.fixture
def run(tocsin, tmp_path, monkeypatch):
    """The command, with `run.exhibits` in place of the experiments and only KDD Cup 99 at hand."""

    def rerun(paper, *, quick, **_):
        run.papers.append(paper)
        claim = Claim("It finds everything.", Verdict.LEAKY, "It finds 12%.")
        return Findings(paper, f"{paper}'s paper", "", ["A split."], [claim], run.exhibits, quick)

    def run(*arguments, out=tmp_path / "out"):
        return tocsin("reproduce", *arguments, "--out", out, "--data", tmp_path)

    run.papers, run.exhibits = [], [table()]
    paper_data.write_kdd99(tmp_path)
    monkeypatch.setattr(papers, "reproduce", rerun)
    return run


def test_all_runs_the_papers_that_have_data(run, tmp_path):
    result = run("all", "--quick")
    assert (result.status, run.papers) == (0, ["farid", "actradaboost"])
    assert "Holds only under a leaky protocol. It finds 12%." in result.out
    assert "zhao: not run; it needs NSL-KDD" in result.out
    assert "Rerunning farid" in result.err and "Rerunning" not in result.out
    page = (tmp_path / "out/index.html").read_text()
    assert "=M&lt;b&gt;" in page and "A quick run" in page and page.count(">not run<") == 3
    assert pl.read_csv(tmp_path / "out/farid/table-1.csv").rows() == [
        ("'=M<b>", "printed", 99.2),
        ("'=M<b>", "ours", None),
    ]
    assert Findings.from_json((tmp_path / "out/farid.json").read_text()).exhibits == [table()]


def test_one_paper_is_rerun_and_the_others_are_kept(run, tmp_path):
    run("all")
    (tmp_path / "out/notes.txt").write_text("mine")
    run.exhibits = [table("table-2")]
    assert run("farid").status == 0
    tables = sorted(it.parts[-2:] for it in (tmp_path / "out").glob("*/*"))
    assert tables == [("actradaboost", "table-1.csv"), ("farid", "table-2.csv")]
    assert "actradaboost's paper" in (tmp_path / "out/results.md").read_text()
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("written_before", [False, True])
@pytest.mark.parametrize(
    "name", ["index.html", "results.md", "farid.json", "farid/table-1.csv", ".tocsin-reproduce"]
)
def test_a_file_that_is_not_its_own_stops_it_before_any_work(run, tmp_path, name, written_before):
    if written_before:
        run("farid")
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    result = run("farid")
    assert (result.status, len(run.papers), path.read_text()) == (2, written_before, "mine")
    assert result.err.count("\n") == 1 and str(path) in result.err


def test_unreadable_data_costs_only_its_own_paper(run, tmp_path, monkeypatch):
    stand_in = papers.reproduce
    monkeypatch.setattr(
        papers, "reproduce", lambda it, **how: (reproduce if it == "farid" else stand_in)(it, **how)
    )
    (tmp_path / "tables/kdd99/corrected").write_bytes(bytes(range(256)))
    result = run("all")
    assert (result.status, run.papers) == (3, ["actradaboost"])
    assert "farid was not run" in result.err and "corrected" in result.err
    assert run("farid").status == 2


def test_bad_requests_get_one_line_and_leave_nothing(run, tmp_path):
    (tmp_path / "file").write_text("mine")
    for result, cause in [
        (run("smith"), "not a paper"),
        (run("zhao"), "needs NSL-KDD"),
        (run("farid", out=tmp_path / "file"), "is not a folder"),
    ]:
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
        assert cause in result.err
    assert not run.papers and not (tmp_path / "out").exists()


def test_every_kind_of_plot_is_inside_the_page(run, tmp_path):
    columns = ["Method", "Task", "Learner", "k", "beta", "Accuracy"]
    rows = [["HeTL", "A to B", "kNN", k, beta, 61.0 + k] for k in (1, 2) for beta in (0.0, 1.0)]
    plots = [
        *(Plot(kind, "Learner", "Accuracy") for kind in ("bar", "box")),
        *(Plot(kind, "k", "Accuracy", panel="Task") for kind in ("line", "curve")),
        Plot("heat", "k", "beta", panel="Task", shade="Accuracy"),
    ]
    run.exhibits += [Exhibit(it.kind, it.kind, columns, rows, plot=it) for it in plots]
    assert run("farid").status == 0
    page = (tmp_path / "out/index.html").read_text()
    images = [base64.b64decode(it) for it in re.findall(r'src="data:[^,]*,([^"]*)"', page)]
    assert len(images) == page.count("src=") == 5
    assert all(b"<svg" in it and b"HeTL" in it and b"Accuracy" in it for it in images)
    assert "://" not in page


def test_a_partly_malformed_file_makes_the_run_incomplete(run, tmp_path, monkeypatch):
    def only_read(lab):
        lab.load_kdd("kdd99")
        claim = Claim("It finds everything.", Verdict.LEAKY, "It finds 12%.")
        return Findings("farid", "farid's paper", "", ["A split."], [claim], [table()])

    monkeypatch.setattr(papers, "reproduce", reproduce)
    monkeypatch.setattr("tocsin.evaluation.papers._farid.run", only_read)
    assert run("farid").status == 0
    with (tmp_path / "tables/kdd99/corrected").open("a") as file:
        file.write("1,2,3\n" * 10)
    result = run("farid")
    assert result.status == 3 and "corrected: incomplete" in result.err
    assert "corrected: incomplete" in (tmp_path / "out/index.html").read_text()
