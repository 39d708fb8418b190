import numpy as np
import polars as pl
import pytest

from tocsin.kernels.groups import group_by, hash_texts, mix


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_their_lowest_agree_with_sorting(seed):
    rng = np.random.default_rng(seed)
    left, right, major, minor = rng.integers(0, 6, (4, 300)).astype(np.uint64)
    groups = group_by(left, pl.Series(right))
    pairs = list(zip(left, right, strict=True))
    distinct = list(dict.fromkeys(pairs))
    assert groups.of.tolist() == [distinct.index(it) for it in pairs]
    assert groups.first.tolist() == [pairs.index(it) for it in distinct]
    assert groups.sizes.tolist() == [pairs.count(it) for it in distinct]
    ranked = sorted(range(300), key=lambda i: (major[i], minor[i], i))
    lowest = [i for pair in distinct for i in [i for i in ranked if pairs[i] == pair][:7]]
    assert groups.lowest(major, minor, depth=7).tolist() == lowest


def test_no_events_make_no_groups():
    groups = group_by(np.zeros(0, np.uint64))
    assert len(groups.first) == len(groups.lowest(np.zeros(0))) == 0


def test_keys_that_sites_store_never_change():
    one, two = np.array([[1], [2]], np.uint64)
    assert mix(one, two)[0] == 835441586917063314
    prime, word = 0x100000001B3, 2**64
    texts = pl.Series(["ab", None, "é"])
    assert hash_texts(texts).tolist() == [
        (97 * prime ^ 98) * prime % word,
        0,
        (0xC3 * prime ^ 0xA9) * prime % word,
    ]
