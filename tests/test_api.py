import warnings

import polars as pl
import pytest
from traffic import HOUR, browsing, port_scan, save

import tocsin


def warned(log, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tocsin.InputWarning)
        tocsin.detect(log, **options)
    ours = [it for it in caught if it.category is tocsin.InputWarning]
    assert all(it.filename == __file__ for it in ours)
    return [str(it.message) for it in ours]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.parquet"


def test_flows_without_a_time_are_warned_of(log):
    untimed = browsing(n=7).with_columns(pl.col("ts").shift(7))
    assert any(it.startswith("7 records had no time") for it in warned(save(log, untimed)))


def test_a_full_memory_is_warned_of(log, monkeypatch):
    monkeypatch.setattr("tocsin.state.day.MAX_CHANNELS", 50)
    (message,) = warned(save(log, port_scan()))
    assert "for want of room" in message


def test_drift_is_warned_of(log, tmp_path):
    other = browsing("10.0.0.8").with_columns(pl.col("ts") + pl.duration(seconds=6 * HOUR))
    (message,) = warned(save(log, browsing(), other), site=tmp_path / "site")
    assert "outbound 443/tcp from 10.0.0.8" in message


def test_what_was_asked_for_is_not_warned_of(log):
    assert not warned(save(log, port_scan(), port_scan()), allow="10.0.0.66")


def test_an_allow_entry_for_no_family_is_pointed_out(tmp_path):
    log = save(tmp_path / "flows.csv", port_scan())
    with pytest.warns(tocsin.InputWarning, match="'scna'"):
        assert len(tocsin.detect(log, allow=[{"family": "scna"}])) == 1
