import numpy as np
import polars as pl
import pytest

from tocsin.features.timeline import Timeline
from tocsin.kernels.windows import mix


@pytest.mark.parametrize("seed", range(5))
def test_windows_agree_with_counting_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    end = np.sort(rng.integers(0, 100, 200)).astype(float)
    host, peer = rng.integers(0, 5, (2, 200)).astype(np.uint64)
    chosen = rng.random(200) < 0.5
    flows = Timeline(pl.DataFrame({"end": end, "host": host, "peer": peer}))
    for i in range(200):
        same = np.flatnonzero(host == host[i])
        window = same[(same <= i) & (end[same] >= end[i] - 10)]
        before, after = same[(same < i) & chosen[same]], same[(same > i) & chosen[same]]
        assert flows.total(("host",), 10)[i] == len(window)
        assert flows.distinct("peer", ("host",), 10, chosen)[i] == len(
            set(peer[window[chosen[window]]])
        )
        assert flows.previous(("host",), chosen)[i] == (before[-1] if len(before) else -1)
        assert flows.following(("host",), chosen)[i] == (after[0] if len(after) else -1)
        assert flows.remaining(("host",))[i] == (same > i).sum()


def test_keys_that_sites_store_never_change():
    one, two = np.array([[1], [2]], np.uint64)
    assert mix(one, two)[0] == 835441586917063314
