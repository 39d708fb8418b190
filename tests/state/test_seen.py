import numpy as np
import polars as pl
import pytest
from traffic import LOGIN, SILENT, beacon, detect, flows, guessing, port_scan, records, save

import tocsin
from tocsin.demo import generate_office
from tocsin.features.fields import derive
from tocsin.state.seen import Seen
from tocsin.storage.parts import Parts


def counted(*batches):
    seen = Seen(Parts())
    return sum(int(seen.weigh(derive(records(it)))[0].sum()) for it in batches)


def second_view(traffic, milliseconds, **changes):
    later = pl.col("ts") + pl.duration(microseconds=int(milliseconds * 1000))
    return traffic.with_columns(later, uid="X" + pl.col("uid").fill_null(""), **changes)


def test_a_second_sensor_of_the_same_kind_changes_no_incident():
    office = generate_office(hosts=30)[0]
    fields = ("id", "family", "severity", "src_ip", "dst_ip", "flows")
    alone = detect(office).select(fields)
    assert len(alone.filter(family="c2")) >= 10
    assert detect(office, second_view(office, 0.35)).select(fields).equals(alone)


@pytest.mark.parametrize("milliseconds", [0.35, -40, 950])
def test_views_count_once_in_one_batch_or_several(milliseconds):
    traffic = pl.concat([beacon(start=9), guessing(start=9), port_scan(start=9)])
    other = second_view(traffic, milliseconds)
    assert counted(traffic, other) == counted(pl.concat([other, traffic])) == len(traffic)


@pytest.mark.parametrize("uid", [None, [f"C{n}" for n in range(6000)]], ids=["no ids", "ids"])
@pytest.mark.parametrize("tick", [1, 1e-3, 1e-6])
def test_a_flood_from_one_port_counts_in_full_and_once(uid, tick):
    times = np.arange(6000) / 2999 // tick * tick
    flood = flows(times, "203.0.113.9", "10.0.0.80", 80, src_port=5555, uid=uid, **SILENT)
    assert detect(flood).select("family", "flows").rows() == [("flood", 6000)]
    shuffled = flood.sample(fraction=1, shuffle=True, seed=0)
    assert counted(*shuffled.iter_slices(100)) == 6000


def test_a_flood_in_whole_seconds_that_a_site_gets_again_adds_nothing(tmp_path):
    flood = flows(np.arange(6000) // 200, "203.0.113.9", "10.0.0.80", 80, src_port=5555, **SILENT)
    for name, part in (("a", flood.head(4100)), ("b", flood), ("c", flood)):
        found = tocsin.detect(save(tmp_path / f"{name}.csv", part), site=tmp_path / "site")
    assert found.select("family", "flows").rows() == [("flood", 6000)]


def test_retries_after_a_refusal_are_flows_of_their_own():
    refused = SILENT | {"state": "REJ", "dst_packets": 1}
    retries = flows([1.0001, 1.5001, 2.0001], "10.0.0.7", "10.0.0.9", 80, src_port=5555, **refused)
    assert counted(retries) == counted(retries, second_view(retries, 0.35)) == 3


def test_a_small_flow_cannot_stand_for_a_large_one_but_one_that_has_grown_is_the_same():
    def flow(time, packets):
        return flows([time], "10.0.0.7", "192.0.2.1", 443, **LOGIN | {"src_packets": packets})

    assert counted(flow(1.0001, 1), flow(1.5001, 50_000)) == 2
    assert counted(flow(1.0001, 1), flow(1.0001, 50_000)) == 1


def test_hours_that_left_memory_are_read_back(monkeypatch):
    monkeypatch.setattr("tocsin.state.seen._MOST_CACHED", 0)
    monkeypatch.setattr("tocsin.state.seen._IDLE_BATCHES", 0)
    assert counted(port_scan(), beacon(start=9000), port_scan()) == 240


@pytest.mark.parametrize("seconds", [[2.5], [25], [-170], [0.001 * n for n in range(1, 7)]])
def test_more_sensors_and_wrong_clocks_hide_no_beacon_and_invent_no_guessing(seconds):
    traffic = pl.concat([beacon(start=300), guessing(n=7, start=300)])
    views = (second_view(traffic, 1000 * it) for it in seconds)
    assert detect(traffic, *views).select("family", "flows").rows() == [("c2", 40)]


def test_a_beacon_that_keeps_to_one_port_is_found():
    assert detect(beacon(n=20, src_port=5555)).select("family", "flows").rows() == [("c2", 20)]


def test_an_answered_flood_in_whole_seconds_counts_in_full():
    flood = flows(np.arange(6000) // 200, "203.0.113.9", "10.0.0.80", 80, src_port=5555)
    assert detect(flood).select("family", "flows").rows() == [("flood", 6000)]
