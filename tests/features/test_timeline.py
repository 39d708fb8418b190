import numpy as np
import polars as pl
import pytest

from tocsin.features.timeline import Timeline


@pytest.mark.parametrize("seed", range(5))
def test_windows_agree_with_counting_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    end = np.sort(rng.integers(0, 100, 200)).astype(float)
    host, peer = rng.integers(0, 5, (2, 200)).astype(np.uint64)
    chosen = rng.random(200) < 0.5
    flows = Timeline(pl.DataFrame({"time": end, "host": host, "peer": peer}))
    for i in range(200):
        same = np.flatnonzero(host == host[i])
        window = same[(same <= i) & (end[same] >= end[i] - 10)]
        before, after = same[(same < i) & chosen[same]], same[(same > i) & chosen[same]]
        assert flows.total(("host",), 10)[i] == len(window)
        assert flows.distinct(("peer",), ("host",), 10, chosen)[i] == len(
            set(peer[window[chosen[window]]])
        )
        assert flows.previous(("host",), chosen)[i] == (before[-1] if len(before) else -1)
        assert flows.following(("host",), chosen)[i] == (after[0] if len(after) else -1)
        assert flows.overall(("host",))[i] == len(same)


def test_a_view_keeps_crowded_groups_whole_and_its_columns_to_itself():
    host = np.array([1, 1, 2, 1, 3, 2, 3, 4], np.uint64)
    flows = Timeline(pl.DataFrame({"time": np.arange(8.0), "host": host}))
    kept = flows.crowded(("host",), 2, np.array([1, 0, 1, 1, 0, 0, 2, 1]))
    assert kept["host"].tolist() == [1, 1, 1, 3, 3]
    assert kept.total(("host",), 2).tolist() == [1, 2, 2, 1, 2]
    kept["count"] = np.arange(5)
    later = kept.where(kept["time"] > 2)
    assert (later["count"].tolist(), later.places_in(flows).tolist()) == ([2, 3, 4], [3, 4, 6])
    with pytest.raises(KeyError):
        flows["count"]
