"""Labelled rows, and the ways in which the experiments sample and split them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tocsin.evaluation import splits
from tocsin.evaluation.metrics import ATTACK
from tocsin.learn import AttributeWeighter
from tocsin.learn._rows import sample_sparing_rare

NORMAL = "normal"

_FEWEST_A_SIDE = 100


@dataclass(frozen=True)
class Rows:
    X: pl.DataFrame
    y: np.ndarray

    @classmethod
    def of(cls, X: pl.DataFrame, labels: pl.Series) -> "Rows":
        return cls(X, labels.to_numpy().astype(str))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: np.ndarray) -> "Rows":
        """The rows at some positions, or under a mask."""
        which = np.flatnonzero(which) if which.dtype == np.bool_ else which
        return Rows(self.X[which], self.y[which])

    def __add__(self, other: "Rows") -> "Rows":
        X = pl.concat([self.X, other.X], how="vertical_relaxed")
        return Rows(X, np.concatenate([self.y, other.y]))

    def select(self, columns: Sequence[str]) -> "Rows":
        return Rows(self.X.select(columns), self.y)

    def binary(self) -> "Rows":
        return Rows(self.X, np.where(self.y == NORMAL, NORMAL, ATTACK))

    def count(self, label: str) -> int:
        return int(np.count_nonzero(self.y == label))

    def has_both_sides(self) -> bool:
        """Whether there are enough normal rows and attacks for a tenth of them to hold both."""
        return min(self.count(NORMAL), len(self) - self.count(NORMAL)) >= _FEWEST_A_SIDE

    def distinct(self) -> "Rows":
        return self[np.sort(np.unique(splits.distinct_rows(self.X), return_index=True)[1])]

    def without(self, other: "Rows") -> "Rows":
        """The rows of which `other` has no copy."""
        groups = splits.distinct_rows(self.X, other.X)
        return self[~np.isin(groups[: len(self)], groups[len(self) :])]

    def sample(self, size: int | None, seed: int = 0) -> "Rows":
        """At most `size` rows at random, so that the classes keep their shares."""
        if size is None or size >= len(self):
            return self
        return self[np.random.default_rng(seed).choice(len(self), size, replace=False)]

    def thinned(self, size: int | None, seed: int = 0) -> "Rows":
        """At most `size` rows. Rare classes stay whole, so the shares change."""
        if size is None or size >= len(self):
            return self
        codes = np.unique(self.y, return_inverse=True)[1]
        return self[sample_sparing_rare(codes, size, np.random.RandomState(seed))]

    def split(self, test_size: float, seed: int, *, leaky: bool = False) -> tuple["Rows", "Rows"]:
        """Training and test rows, class by class. Only a leaky split parts the copies of a row."""
        groups = np.arange(len(self)) if leaky else splits.distinct_rows(self.X)
        train, test = splits.stratified_split(pl.Series(self.y), groups, test_size, seed)
        return self[train], self[test]

    def ranked_columns(self) -> list[str]:
        """The columns from the most useful down, by `AttributeWeighter`."""
        ranking = AttributeWeighter().fit(self.X, self.y).ranking_
        return [self.X.columns[at] for at in ranking]
