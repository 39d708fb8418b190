"""Divide rows between training and test, so that no row has a copy on the other side.

`groups` numbers the rows so that copies share a number, as `distinct_rows` does. A split is two
arrays of positions, for training and for testing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation.metrics import as_labels
from tocsin.kernels.encoding import Encoding
from tocsin.learn._rows import distinct

Split = tuple[np.ndarray, np.ndarray]


def distinct_rows(X: Any, *others: Any) -> np.ndarray:
    """Number the rows of tables, one after another, by their values in X's columns.

    Numbers are compared in single precision, as tree models see them, and all gaps are equal.
    """
    encoding = Encoding.fit(X)
    for table in others:
        encoding = encoding.extended(table)
    matrix = np.vstack([encoding.transform(table) for table in (X, *others)])
    matrix += 0  # -0 has other bytes than 0, and one NaN may have other bytes than the next
    matrix[np.isnan(matrix)] = np.nan
    return distinct(matrix)[1]


def stratified_split(y: Any, groups: np.ndarray, test_size: float = 0.3, seed: int = 0) -> Split:
    """Hold out about `test_size` of each class. A class of one distinct row stays in training."""
    place, rank, count = _places(y, groups, seed)
    # Each class's first group is always tested, and its last always trained on.
    held_out = ((place < test_size) | (rank == 0)) & (rank < count - 1)
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def stratified_folds(y: Any, groups: np.ndarray, folds: int, seed: int = 0) -> Iterator[Split]:
    """Cross-validation: every row is tested once."""
    fold = (_places(y, groups, seed)[0] * folds).astype(np.intp)
    for number in np.unique(fold):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def time_split(times: np.ndarray, groups: np.ndarray, test_size: float = 0.3) -> Split:
    """Test on the latest rows. Rows of the same instant stay together."""
    instants, counts = np.unique(times, return_counts=True)
    if len(instants) < 2:
        raise InputError("time: all the rows have the same time")
    earlier = counts.cumsum()[:-1]
    later = times > instants[np.argmin(np.abs(earlier - (1 - test_size) * len(times)))]
    return apart(~later, later, groups)


def leave_families_out(
    y: Any, groups: np.ndarray, benign: str, test_size: float = 0.3, seed: int = 0
) -> Iterator[tuple[str, Split]]:
    """For each attack family: test on all of it and on held-out benign rows; train on the rest."""
    y = as_labels(y)
    held_out = np.zeros(len(y), np.bool_)
    held_out[stratified_split(y, groups, test_size, seed)[1]] = True
    held_out &= (y == benign).to_numpy()
    for family in sorted(set(y.unique()) - {benign}):
        test = held_out | (y == family).to_numpy()
        yield family, apart(~test, test, groups)


def leave_networks_out(networks: Any, groups: np.ndarray) -> Iterator[tuple[str, Split]]:
    networks = as_labels(networks)
    for name in networks.unique(maintain_order=True):
        test = (networks == name).to_numpy()
        yield name, apart(~test, test, groups)


def apart(train: np.ndarray, test: np.ndarray, groups: np.ndarray) -> Split:
    """The split that two masks give. The test side stays whole; training loses its copies."""
    return np.flatnonzero(train & ~np.isin(groups, groups[test])), np.flatnonzero(test)


def _places(y: Any, groups: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    """Line up each class's groups at random.

    For each row: its group's middle as a share of the line, the group's rank, and their count.
    """
    rows = pl.DataFrame({"group": groups, "label": as_labels(y)})
    sizes = rows.group_by("group", "label").len().sort("group", "len", "label")
    lined = sizes.group_by("group", maintain_order=True).agg(pl.last("label"), pl.sum("len"))
    size = pl.col("len")
    lined = lined[np.random.default_rng(seed).permutation(len(lined))].select(
        "group",
        place=((size.cum_sum() - size / 2) / size.sum()).over("label"),
        rank=pl.int_range(pl.len()).over("label"),
        count=pl.len().over("label").cast(pl.Int64),
    )
    rows = rows.join(lined, "group", "left", maintain_order="left")
    return tuple(rows[name].to_numpy() for name in ("place", "rank", "count"))
