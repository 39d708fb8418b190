import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from traffic import SILENT, beacon, browsing, detect, flows, outside, port_scan, records, serious

from tocsin.demo import generate_office
from tocsin.detection import members, ordering
from tocsin.detection.engine import Engine
from tocsin.detection.judgement import Judge
from tocsin.detection.model import Model


@pytest.fixture(scope="module")
def office():
    return generate_office(hosts=30, seed=3)


def run(batches, max_flows=None):
    engine = Engine(Judge(Model.load()))
    engine.history.max_flows = max_flows or engine.history.max_flows
    decided = []

    def observe(flows):
        decided.append(flows)
        assert len(engine.history.flows) <= engine.history.max_flows

    engine.observers.append(observe)
    engine.run(batches)
    return engine.finish(), pl.concat(decided)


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


def test_neither_order_nor_batches_nor_steps_change_the_result(office, monkeypatch):
    rows = records(office[0])
    whole, decided = run([rows])
    monkeypatch.setattr(ordering, "STEP", 9_000)
    monkeypatch.setattr(ordering, "_RUN", 4_000)
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0)
    pieces, decided_in_pieces = run(shuffled.iter_slices(7_001))
    fields = ("id", "family", "severity", "src_ip", "dst_ip", "flows", "first_seen", "last_seen")
    assert_frame_equal(whole.select(fields).sort("id"), pieces.select(fields).sort("id"))
    assert_frame_equal(
        *(it.select("row", "attack").sort("row") for it in (decided, decided_in_pieces))
    )


def test_every_flow_is_scored_once_and_every_flagged_flow_is_in_an_incident(office):
    incidents, decided = run([records(office[0])])
    assert decided["row"].sort().to_list() == list(range(len(office[0])))
    assert incidents["flows"].sum() == (decided["attack"] & ~decided["repeat"]).sum()
    assert (decided["attack"] == (decided["score"] > 0.5)).all()
    assert decided["score"].is_between(0, 1).all()


def test_a_flood_cannot_push_a_slow_beacon_out_of_memory(monkeypatch):
    monkeypatch.setattr(ordering, "STEP", 5_000)
    monkeypatch.setattr(ordering, "_RUN", 4_000)
    flood = flows(7000 + np.arange(40_000) / 200, outside(40_000), "10.0.0.80", 80, **SILENT)
    incidents, _ = run([records(beacon(n=22, every=600), flood)], max_flows=3_000)
    assert [family for family, *_ in serious(incidents)] == ["c2", "flood"]


def test_flows_that_share_their_ports_and_a_whole_second_are_told_apart_by_their_ids():
    ids = [f"C{number}" for number in range(3000)]
    times = np.arange(3000) // 100
    flood = flows(times, "10.0.0.5", "203.0.113.9", 80, src_port=5555, uid=ids, **SILENT)
    assert detect(flood).select("family", "flows").rows() == [("flood", 3000)]
    assert detect(flood, flood)["flows"].to_list() == [3000]


def test_a_beacon_keeps_its_check_ins_among_other_flows_of_its_channel(monkeypatch):
    check_ins = beacon(n=25, every=3600)
    strays = flows(np.arange(500) * 180, "10.0.0.7", "203.0.113.9", 443, state="OTH")
    monkeypatch.setattr(ordering, "STEP", 50)
    assert detect(check_ins, strays).filter(family="c2")["flows"].to_list() == [25]


def test_a_clock_far_ahead_cannot_fill_the_memory_for_good():
    engine = Engine(Judge(Model.load()))
    engine.history.max_flows = 200
    engine.run([records(browsing(n=200, hours=0.1).with_columns(pl.col("ts").dt.offset_by("9y")))])
    for probe in records(port_scan(ports=20, gap=5)).iter_slices(2):
        engine.run([probe])
    assert [family for family, *_ in serious(engine.finish())] == ["scan"]


def test_beyond_the_limit_sources_are_estimated(monkeypatch):
    monkeypatch.setattr(members, "MAX_MEMBERS", 2_000)
    flood = flows(np.arange(20_000) / 1000, outside(20_000), "10.0.0.80", 80, **SILENT)
    assert detect(flood)["sources"].item() == pytest.approx(20_000, rel=0.08)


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
