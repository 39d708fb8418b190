"""The settings of a rerun, and the data sets as its experiments take them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

from tocsin.evaluation import datasets, kdd
from tocsin.evaluation.papers._rows import NORMAL, Rows

T = TypeVar("T")


@dataclass(frozen=True)
class Lab:
    """Where the data is, how much work to do, and whom to tell of progress."""

    data: Path
    quick: bool
    repeats: int | None  # in place of each experiment's own number of seeds
    tell: Callable[[str], None]

    def size(self, full: T, quick: T) -> T:
        """The one of two settings that this run is to use."""
        return quick if self.quick else full

    def seeds(self, full: int, quick: int = 2) -> range:
        return range(self.repeats or self.size(full, quick))

    def presence(self, name: str) -> str:
        return datasets.presence(name, data=self.data)

    def load(self, name: str, part: str | None = None) -> Rows:
        """A data set's rows, labelled by attack name."""
        self.tell(f"reading {datasets.find(name).title}")
        return Rows.of(*datasets.load(name, part, data=self.data, families=False))

    def load_kdd(self, name: str, families: dict[str, str] = kdd.FAMILIES) -> tuple[Rows, Rows]:
        """The training and test files of NSL-KDD or KDD Cup 99, in five classes."""
        train, test = (self.load(name, part) for part in ("train", "test"))
        return (
            Rows(train.X, kdd.to_families(train.y, families)),
            Rows(test.X, kdd.to_families(test.y, families)),
        )

    def load_cicids2017(self) -> tuple[Rows, bool]:
        """The rows by lower-case attack name, and whether they are only a sample of the set."""
        rows, is_sample = self.load("cicids2017"), self.presence("cicids2017") != "full"
        rows = Rows.of(rows.X, pl.Series(rows.y).str.to_lowercase().replace("benign", NORMAL))
        # Samples overlap, so their copies are not the data set's own.
        return rows.distinct() if is_sample else rows, is_sample

    def lacks(self, name: str) -> str:
        dataset = datasets.find(name)
        return f"Too little of {dataset.title} is at hand; `tocsin datasets` says how to get it."
