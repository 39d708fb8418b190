"""The folds of each protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tocsin.errors import InputError
from tocsin.evaluation import splits
from tocsin.evaluation._data import Data
from tocsin.evaluation.plan import Plan
from tocsin.kernels.tables import column_names


@dataclass
class Fold:
    name: str
    train: Data
    test: Data
    pool: Data  # test-side rows on which verdicts may be given, and which are not scored
    left_out: int  # training rows dropped for being copies of test rows

    def facts(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "train_rows": len(self.train),
            "test_rows": len(self.test),
            "duplicates": int(np.isin(self.test.groups, self.train.groups).sum()),
            "left_out": self.left_out,
        }


def folds(
    sides: list[Data],
    benign: str,
    plan: Plan,
    seed: int,
    *,
    trains: bool,
    views: Sequence[Sequence[str]] = (),
) -> Iterator[Fold]:
    """Rows come in random order, since their place in a file often tells their class.

    `views` are the columns that each contender sees, where that may be only some of the test's.
    """
    random = np.random.default_rng(seed)
    data = sides[0]
    for name, (train, test) in _positions(sides, benign, plan, seed):
        # Whatever is on neither side was dropped as a copy of a test row.
        left_out = len(data) - len(train) - (len(test) if len(sides) == 1 else 0)
        if trains and not len(train):
            raise InputError(f"{data.name}: too few distinct rows to leave any for training")
        if not len(test):
            raise InputError(f"{data.name}: too few distinct rows to hold any out")
        if not trains and len(sides) == 1:
            train, left_out = train[:0], 0
        tested = sides[-1].take(random.permutation(test))
        asks = _pool(tested, views, random) if plan.verdicts else np.zeros(len(tested), np.bool_)
        scored, pool = (tested.take(np.flatnonzero(it)) for it in (~asks, asks))
        yield Fold(name, data.take(random.permutation(train)), scored, pool, left_out)


def _pool(test: Data, views: Sequence[Sequence[str]], random: np.random.Generator) -> np.ndarray:
    """Half of the distinct rows, chosen without their labels. Verdicts see a flow's context too."""
    names = column_names(test.X) or []
    seen = ([name for name in names if name in view] for view in views)
    tables = [test.X[columns] if columns else test.X for columns in seen] or [test.X]
    groups = reduce(_merged, map(splits.distinct_rows, tables))
    if not groups.any():
        raise InputError(f"{test.name}: too few distinct test rows to keep some for verdicts")
    return random.permutation(groups.max() + 1)[groups] % 2 == 1


def _merged(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Groups that keep together the rows that either grouping does."""
    from scipy.sparse import coo_array, csgraph

    size = len(groups)
    links = coo_array((np.ones(size), (groups, size + others)), shape=(2 * size, 2 * size))
    return csgraph.connected_components(links, directed=False)[1][groups]


def _positions(
    sides: list[Data], benign: str, plan: Plan, seed: int
) -> Iterator[tuple[str, splits.Split]]:
    data = sides[0]
    y, groups = data.y, data.groups
    if plan.protocol == "given":
        kept = np.full(len(data), len(sides) > 1)
        if plan.distinct:
            kept &= ~np.isin(groups, sides[-1].groups)
        yield "test", (np.flatnonzero(kept), np.arange(len(sides[-1])))
    elif plan.folds:
        for number, split in enumerate(splits.stratified_folds(y, groups, plan.folds, seed), 1):
            yield f"fold {number}", split
    elif plan.protocol == "stratified":
        yield "test", splits.stratified_split(y, groups, plan.test_size, seed)
    elif plan.protocol == "time":
        times = _known(data, "time").rank("dense").to_numpy()
        yield "later", splits.time_split(times, groups, plan.test_size)
    elif plan.protocol == "family":
        if not (y != benign).any():
            raise InputError(f"{data.name}: has no attack family to leave out")
        yield from splits.leave_families_out(y, groups, benign, plan.test_size, seed)
    else:
        networks = _known(data, "network")
        if networks.n_unique() < 2:
            raise InputError("network: needs two or more; each INPUT, file or folder, is one")
        yield from splits.leave_networks_out(networks, groups)


def _known(data: Data, column: str) -> Any:
    lacking = data.rows[column].null_count() if column in data.rows else len(data)
    if lacking:
        raise InputError(f"{data.name}: {lacking:,} of {len(data):,} rows have no {column}")
    return data.rows[column]
