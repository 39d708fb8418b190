import tempfile
import threading

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from traffic import beacon, browsing, flows, guessing, outside, port_scan, records, save, serious

import tocsin as api
from tocsin.detection import ordering
from tocsin.detection.engine import Engine
from tocsin.detection.ordering import OutOfOrderError, steps
from tocsin.features.traits import AS_TEXT, END


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    for name, rows in {"STEP": 400, "_RUN": 100, "_BLOCK": 25, "_SLACK": 200}.items():
        monkeypatch.setattr(ordering, name, rows)


def joined(batches, **options):
    return [it.with_columns(AS_TEXT) for it in steps(batches, **options)]


@pytest.mark.parametrize("seed", range(4))
def test_nearly_sorted_flows_make_the_same_steps_as_read_and_through_the_disk(seed):
    rng = np.random.default_rng(seed)
    times = np.round(np.arange(3000) / 2 + rng.uniform(0, 40, 3000))  # many end at once
    durations = np.where(rng.random(3000) < 0.03, rng.integers(0, 3000, 3000), 0).astype(float)
    rows = records(flows(times, "10.0.0.7", outside(3000), 443, duration=durations))
    as_read = joined(rows.iter_slices(rng.integers(30, 900)), as_read=True)
    shuffled = joined([rows.sample(fraction=1, shuffle=True, seed=seed)])
    assert [len(it) for it in as_read] == [len(it) for it in shuffled] == [400] * 7 + [200]
    assert_frame_equal(pl.concat(as_read), pl.concat(shuffled))
    assert pl.concat(as_read)["end"].is_sorted()


@pytest.mark.parametrize(
    "times",
    [[*range(1, 1000), 0], [5] * 1000, [*range(999), None]],
    ids=["a late flow", "all at once", "a late record with no time"],
)
def test_what_cannot_be_taken_as_read_is_refused_but_can_be_sorted(times):
    rows = records(flows([it or 0 for it in times], "10.0.0.7", outside(1000), 443))
    rows = rows.with_columns(pl.when(pl.Series(times).is_not_null()).then("ts"))
    with pytest.raises(OutOfOrderError):
        joined([rows], as_read=True)
    assert pl.concat(joined([rows]))["row"].sort().to_list() == list(range(1000))


def attacks_in_order():
    parts = browsing(n=2000), port_scan(start=900), guessing(start=5000), beacon(every=500)
    return pl.concat(parts).sort(END)


def test_a_log_in_order_needs_no_disk(tmp_path, monkeypatch):
    log = save(tmp_path / "flows.csv", attacks_in_order())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert len(serious(api.detect(log))) == 3


def test_disorder_found_late_gives_the_same_incidents_and_counts_each_row_once(tmp_path, tocsin):
    traffic = attacks_in_order()
    ordered = api.detect(save(tmp_path / "ordered.csv", traffic))
    late = save(tmp_path / "late.csv", traffic[300:], traffic[:300])
    assert_frame_equal(api.detect(late).drop("evidence"), ordered.drop("evidence"))
    said = tocsin("detect", late).err
    assert said.endswith(f"read {len(traffic):,} rows, {len(traffic):,} flows, skipped 0\n")


def test_an_error_in_deciding_comes_through_and_stops_the_reading(tmp_path, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    log = save(tmp_path / "flows.csv", attacks_in_order())
    monkeypatch.setattr(Engine, "decide", fail)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt) as raised:
        api.detect(log)
    # The traceback keeps the generators alive, so only closing them can have ended their threads.
    started = set(threading.enumerate()) - before
    assert not [it for it in started if it.name.startswith("ThreadPool")], raised


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch, tocsin):
    def full(*_, **__):
        raise OSError("No space left on device (os error 28)")

    log = save(tmp_path / "flows.csv", attacks_in_order().reverse())
    monkeypatch.setattr(pl.DataFrame, "write_ipc", full)
    ended = tocsin("detect", log)
    assert ended.status == 2
    assert ended.err.startswith(f"tocsin: {tempfile.gettempdir()}: cannot hold temporary files")
