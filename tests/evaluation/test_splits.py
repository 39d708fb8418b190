import numpy as np
import polars as pl
import pytest

from tocsin.evaluation import splits


def test_rows_are_copies_if_a_model_cannot_tell_them_apart():
    X = pl.DataFrame(
        {
            "size": [0.0, -0.0, 1.0, 1 + 1e-12, None, np.inf, 1.0],
            "proto": ["tcp", "tcp", "udp", "udp", "tcp", "tcp", "tcp"],
        }
    )
    other = pl.DataFrame({"proto": ["udp", "gre", "esp"], "size": [1.0, 1.0, 1.0]})
    groups = splits.distinct_rows(X, other)
    assert [groups.tolist().index(it) for it in groups] == [0, 0, 2, 2, 4, 4, 6, 2, 8, 9]


@pytest.mark.parametrize("seed", range(5))
def test_no_split_parts_copies(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(150, size=400)
    y = np.array(["benign", "benign", "dos", "scan"])[(groups + (random.random(400) < 0.1)) % 4]
    times, networks = random.integers(50, size=400), random.integers(3, size=400)
    folds = list(splits.stratified_folds(y, groups, 4, seed))
    families = dict(splits.leave_families_out(y, groups, "benign", seed=seed))
    sites = dict(splits.leave_networks_out(networks, groups))
    early, late = splits.time_split(times, groups)
    for train, test in [
        splits.stratified_split(y, groups, seed=seed), (early, late),
        *folds, *families.values(), *sites.values(),
    ]:  # fmt: skip
        assert len(train) and len(test)
        assert not set(groups[train]) & set(groups[test])
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(400))
    assert times[early].max() < times[late].min()
    for family, (train, test) in families.items():
        assert family not in y[train]
        assert set(y[test]) == {family, "benign"}
        assert sum(y[test] == family) == sum(y == family)
    for name, (_, test) in sites.items():
        assert test.tolist() == np.flatnonzero(networks == int(name)).tolist()


def test_each_class_is_held_out_in_proportion_and_rare_ones_are_not_lost():
    y = np.repeat(["benign", "dos", "pair", "single"], [700, 100, 2, 1])
    train, test = splits.stratified_split(y, np.arange(len(y)), 0.1)
    assert [sum(y[test] == it) for it in np.unique(y)] == [70, 10, 1, 0]
    assert set(y[train]) == set(y)
    assert test.tolist() != splits.stratified_split(y, np.arange(len(y)), 0.1, 1)[1].tolist()
