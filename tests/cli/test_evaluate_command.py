import json
import re

import numpy as np
import polars as pl
import pytest
import traffic

from tocsin import read_flows
from tocsin.evaluation import evaluate_inputs
from tocsin.evaluation.families import SCHEMES

HOSTILE = "<script>\x1b[31m"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(name, seed=0, labels=("normal", "smurf", "satan")):
    random = np.random.default_rng(seed)
    kind = np.arange(240) % 3
    values = random.normal(20, 1, (240, 2)) + 9 * np.eye(3)[kind, 1:]
    pl.DataFrame(values, ["a", "b"]).with_columns(
        id=pl.int_range(240) + 1000 * seed,
        timestamp=pl.Series([f"2026-03-02 {23 - at // 60}:{at % 60:02}:00" for at in range(240)]),
        label=np.array(labels)[kind],
    ).write_csv(name)
    return name


def write_network(name, seed=0, *, labelled=True):
    parts = {
        "benign": traffic.browsing(n=200, seed=seed),
        "scan": traffic.port_scan(start=9000),
        "c2": traffic.beacon(src="10.0.0.5", seed=seed),
    }
    return traffic.save(
        name, *(it.with_columns(label=pl.lit(k)) if labelled else it for k, it in parts.items())
    )


def figures(tocsin, *arguments):
    done = tocsin("evaluate", *arguments, "--json", "--seeds", 1)
    assert done.status == 0, done.err
    return json.loads(done.out)


def test_methods_side_by_side_as_text_and_as_a_page(tocsin, tmp_path):
    write_table("t.csv", labels=("normal", "smurf", HOSTILE))
    done = tocsin(
        "evaluate", "t.csv", "--method", "nb", "c45", "--verdicts", 5, "--report", "r.html"
    )
    assert done.status == 0
    assert re.search(r"Method +nb +c45\nAccuracy +[\d.]+ ±", done.out)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("Confusion matrix") == 2
    assert page.count("<polyline") == 8
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|https?:|\x1b", page)
    assert "\x1b" not in done.out


def test_duplicates_are_judged_without_identifiers(tocsin):
    pl.read_csv(write_table("t.csv")).with_columns(pl.col("id") + 500).write_csv("again.csv")
    given = "t.csv", "--test", "again.csv", "--method", "nb"
    assert figures(tocsin, *given)["splits"][0]["duplicates"] == 240
    assert figures(tocsin, *given, "--keep", "id")["splits"][0]["duplicates"] == 0


def test_a_saved_model_with_its_types_grouped(tocsin):
    tocsin("train", write_table("t.csv"), "--out", "m")
    write_table("new.csv", 1, ("BENIGN", "neptune", "nmap"))
    assert figures(tocsin, "new.csv", "--model", "m")["results"][0]["binary"]
    found = figures(tocsin, "new.csv", "--model", "m", "--families", "kdd", "--verdicts", 5)
    assert found["results"][0]["confusion"]["true"] == ["normal", "dos", "probe"]
    assert found["results"][0]["metrics"]["kdd_cost"] < 0.1
    assert "if it was trained on these rows" in found["warnings"][0]


def test_a_saved_model_knows_its_benign_label_even_where_no_row_has_it(tocsin):
    tocsin(
        "train", write_table("t.csv", labels=("fine", "x", "y")), "--benign", "fine", "--out", "m"
    )
    pl.read_csv(write_table("new.csv", 1, ("fine", "x", "y"))).filter(label="x").write_csv(
        "new.csv"
    )
    found = figures(tocsin, "new.csv", "--model", "m")
    assert "No benign row was scored" in found["warnings"][0]
    metrics = found["results"][0]["metrics"]
    assert (metrics["detection_rate"], metrics["false_alarm_rate"]) == (1, None)


def test_a_tables_times_and_networks(tocsin):
    rows = pl.read_csv(write_table("t.csv"))
    rows.with_columns(
        pl.when(pl.col("id") < 60).then(pl.lit("late")).otherwise("label").alias("label")
    ).write_csv("t.csv")
    split = "t.csv", "--method", "nb", "--protocol", "time", "--test-size", 0.25
    assert figures(tocsin, *split)["results"][0]["confusion"]["true"] == ["late"]
    assert "late" not in figures(tocsin, *split, "--time", "row")["results"][0]["confusion"]["true"]
    found = figures(
        tocsin, "t.csv", write_table("u.csv", 1), "--method", "nb", "--protocol", "network"
    )
    assert [(it["name"], it["test_rows"]) for it in found["splits"]] == [
        ("t.csv", 240),
        ("u.csv", 240),
    ]


@pytest.mark.filterwarnings("ignore::tocsin.InputWarning")
def test_naming_the_times_asks_for_the_time_protocol_in_python_too(tocsin):
    assert figures(tocsin, write_table("t.csv"), "--method=nb", "--time=row")["protocol"] == "time"
    assert evaluate_inputs("t.csv", "nb", time="row", seeds=1).protocol == "time"


def test_flows_are_scored_as_detect_scores_them(tocsin):
    write_network("n.parquet")
    found = figures(tocsin, "n.parquet")
    assert "built-in model has seen the public networks" in found["warnings"][0]
    tocsin("detect", "n.parquet", "--scores", "s.parquet")
    flagged = pl.read_parquet("s.parquet").hstack(read_flows("n.parquet").select("label"))
    expected = dict(flagged.group_by("label").agg(pl.mean("attack")).rows())
    result = found["results"][0]
    assert {it["class"]: it["metrics"]["flagged"] for it in result["per_class"]} == expected
    assert expected["scan"] == 1
    assert not result["binary"]
    alone = figures(tocsin, "n.parquet", "--no-behaviours")["results"][0]
    assert alone["metrics"]["detection_rate"] < result["metrics"]["detection_rate"]


def test_each_network_left_out_in_turn(tocsin):
    networks = [write_network(f"{seed}.parquet", seed) for seed in range(2)]
    found = figures(tocsin, *networks, "--protocol", "network", "--method", "adaptive,nb")
    # The two scans and beacons look alike, so neither may be learnt from.
    assert [(it["train_rows"], it["left_out"]) for it in found["splits"]] == [(200, 240)] * 2
    assert all(it["metrics"]["detection_rate"] > 0.8 for it in found["results"])


@pytest.mark.filterwarnings("ignore::tocsin.InputWarning")
def test_verdicts_on_flows_go_through_a_site():
    backup = traffic.beacon(n=80, src_payload=400 + np.arange(80) % 7).with_columns(
        label=pl.lit("benign")
    )
    traffic.save("n.parquet", backup, traffic.port_scan().with_columns(label=pl.lit("scan")))
    before, after = evaluate_inputs("n.parquet", verdicts=4, seeds=1)["built-in"].by_verdicts
    assert before["metrics"]["false_alarm_rate"] > 0.8
    assert after["metrics"]["false_alarm_rate"] == 0
    assert after["metrics"]["detection_rate"] == 1


def test_truth_labels_for_flows_train_and_evaluate(tocsin, tmp_path):
    (tmp_path / "day").mkdir()
    write_network("day/n.parquet", labelled=False)
    truth = tmp_path / "day/truth.csv"
    truth.write_text("attacker,port,start,label\n10.0.0.66,,2026-03-02 03:00,scan\n")
    labelled = "day", "--truth", truth, "--truth-zone", "+01:00"
    assert "covers 200 attack" in tocsin("flows", *labelled, "--out", "f.csv").err
    assert dict(read_flows("f.csv")["label"].value_counts().rows()) == {"scan": 200, "benign": 240}
    assert "440 labelled rows" in tocsin("train", *labelled, "--out", "m").err
    assert figures(tocsin, *labelled, "--model", "m")["results"][0]["metrics"]["miss_rate"] == 0

    assert "also an input" in tocsin("flows", *labelled, "--out", truth).err
    wrong = tocsin("flows", *labelled[:-1], "-05:00", "--out", "wrong.csv")
    assert (wrong.status, "covers no flow" in wrong.err) == (2, True)
    assert not (tmp_path / "wrong.csv").exists()
    assert "no labels" in tocsin("evaluate", "day/n.parquet").err


def test_damaged_input_is_incomplete(tocsin, tmp_path):
    with (tmp_path / write_table("t.csv")).open("a") as file:
        file.write("1,2,3,4,5,6,7,8\n" * 20)
    done = tocsin("evaluate", "t.csv", "--method", "nb")
    assert done.status == 3
    assert "could not be read" in done.out
    assert done.err.count("malformed") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "magic"], "not a method"),
        (["--model", "built-in"], "takes flows, not a table"),
        (["--families", "nowhere"], "neither a file nor"),
        (["--families", "t.csv"], "columns label and family"),
        (["--time", "when"], "has no when column"),
        (["--report", "t.csv"], "also an input"),
        (["--truth-zone", "UTC"], "needs a --truth"),
        (["--seeds", "0"], "1 or more"),
    ],
)
def test_bad_usage(tocsin, arguments, message):
    done = tocsin("evaluate", write_table("t.csv"), *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err.splitlines()[-1]


def test_the_report_names_the_benign_class_and_a_json_file_gets_json(tocsin, tmp_path):
    command = "evaluate", write_table("t.csv", labels=[0, 1, 2]), "--method", "nb", "--seeds", 1
    shown = " ".join(tocsin(*command).out.split())
    assert "Benign class: 0." in shown and "correct that with --benign" in shown
    assert tocsin(*command, "--out", "x.json").status == 0
    assert json.loads((tmp_path / "x.json").read_text())["benign"] == "0"


def test_the_help_lists_every_scheme_of_families(tocsin):
    assert set(SCHEMES) <= set(re.findall(r"\w+", tocsin("evaluate", "--help").out))
