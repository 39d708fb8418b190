import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sites import FIELDS
from traffic import (
    SILENT,
    beacon,
    browsing,
    detect,
    flows,
    guessing,
    outside,
    records,
    save,
    serious,
)

from tocsin.demo import generate_office
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.settings import Settings
from tocsin.detection.training import read_examples, train
from tocsin.flows import open_inputs


@pytest.fixture(scope="module")
def office():
    return generate_office(hosts=30, seed=3)


def run(batches):
    pipeline = Pipeline(Judge(Model.load()))
    pipeline.keep_scores()
    pipeline.run(batches)
    return pipeline.finish(), pl.concat(pipeline.decisions()).sort("row")


def test_each_attack_planted_in_an_office_is_found_among_few_false_incidents(office):
    traffic, planted = office
    found = serious(detect(traffic))
    for attack in planted:
        assert any(
            family == attack.family
            and (src == attack.source or (not attack.source and dst == attack.destination))
            for family, src, dst in found
        ), attack
    assert len(found) <= len(planted) + 20


def test_neither_order_nor_batches_nor_the_disk_change_the_result(office, monkeypatch):
    rows = records(office[0])
    whole, decided = run([rows])
    monkeypatch.setattr("tocsin.detection.pipeline.BATCH", 7_001)
    monkeypatch.setattr("tocsin.storage.parts.MEMORY_BYTES", 3_000_000)
    pieces, decided_in_pieces = run([rows.sample(fraction=1, shuffle=True, seed=0)])
    fields = (*FIELDS, "reasons", "evidence")
    assert_frame_equal(whole.select(fields), pieces.select(fields))
    assert_frame_equal(decided, decided_in_pieces)


def test_every_flow_is_scored_once_and_every_flagged_flow_is_in_an_incident(office):
    traffic = office[0].unique(["src_ip", "src_port", "dst_ip"], keep="first")  # so none repeats
    incidents, decided = run([records(traffic)])
    assert decided["row"].to_list() == list(range(len(traffic)))
    # A flow between two claimed ones of its kind, channel and hour is flagged with them.
    assert 0 <= decided["attack"].sum() - incidents["flows"].sum() < len(traffic) / 1000
    assert (decided["attack"] == (decided["score"] > 0.5)).all()
    assert decided["score"].is_between(0, 1).all()


def test_a_beacon_keeps_its_check_ins_among_other_flows_of_its_channel():
    strays = flows(np.arange(500) * 180, "10.0.0.7", "203.0.113.9", 443, state="OTH")
    assert detect(beacon(n=25, every=3600), strays).filter(family="c2")["flows"].to_list() == [25]


def test_the_slowest_beacon_is_counted_whole_across_its_days():
    check_ins = beacon(n=30, every=5.5 * 3600, jitter=0.05, port=8081)
    assert detect(check_ins).filter(signal="beacon")["flows"].to_list() == [30]


def test_sources_are_counted_exactly_and_a_short_attack_has_several_samples():
    sources = outside(80_000)
    flood = flows(np.arange(80_000) / 4000, sources, "10.0.0.80", 80, **SILENT)
    incidents = detect(flood, guessing(n=300)).sort("family")
    assert incidents["sources"].to_list() == [1, len(set(sources))]
    assert incidents["evidence"].list.len().to_list() == [5, 5]


@pytest.mark.parametrize("seed", range(4))
def test_what_a_sensor_did_not_measure_breaks_nothing(office, seed):
    rng = np.random.default_rng(seed)
    traffic = office[0].head(20_000)
    holes = [
        name for name in traffic.columns if name not in ("src_ip", "dst_ip") and rng.random() < 0.5
    ]
    traffic = traffic.with_columns(
        pl.when(pl.Series(rng.random(len(traffic)) < rng.choice([0, 0.5]))).then(name)
        for name in holes
    )
    incidents, decided = run([records(traffic)])
    assert len(decided) == len(traffic)
    assert decided["score"].is_between(0, 1).all()
    assert incidents["reasons"].list.len().gt(0).all()


def test_a_beacon_that_ends_just_after_midnight_is_counted_to_its_end():
    for late in range(1, 9):
        check_ins = beacon(n=100, jitter=0, start=86400 - (100 - late) * 60 - 30)
        assert detect(check_ins)["flows"].to_list() == [100]


def test_a_trained_model_keeps_the_flows_that_a_detector_leaves_of_an_hour(tmp_path):
    def shell(times):
        return flows(times, "10.0.0.7", "203.0.113.9", 4444, label="worm")

    traffic = pl.concat([shell(np.arange(30)), shell(1000 + np.arange(15) ** 2.7)])
    examples = pl.concat([traffic, browsing().with_columns(label=pl.lit("benign"))])
    model = train(read_examples(open_inputs([save(tmp_path / "log.csv", examples)]), Settings()))
    pipeline = Pipeline(Judge(model))
    pipeline.keep_scores()
    pipeline.run([records(traffic)])
    assert pipeline.finish().select("family", "flows").rows() == [("c2", 30), ("worm", 15)]
    assert pl.concat(pipeline.decisions())["family"].to_list() == ["c2"] * 30 + ["worm"] * 15
