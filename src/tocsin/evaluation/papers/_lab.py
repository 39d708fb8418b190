"""What the papers' experiments share: their settings, rows, trials and tests of a claim."""

import time
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from scipy import stats

from tocsin.evaluation import datasets, kdd, splits
from tocsin.evaluation.metrics import Confusion, Curve
from tocsin.learn import AttributeWeighter
from tocsin.learn._rows import sample_sparing_rare

T = TypeVar("T")

#: A printed percentage counts as reached if ours is at most this many points below it.
TOLERANCE = 2.0

NORMAL, ATTACK = "normal", "attack"
ROC_AXES = "False alarms, %", "Detection rate, %"
ON_A_SAMPLE = "run on a sample"
LOST = "The printed figures are lost from our copy of the paper."

CLASS_NAMES = dict(zip(kdd.CLASSES, ("Normal", "Probe", "DoS", "U2R", "R2L"), strict=True))


@dataclass(frozen=True)
class Rows:
    X: pl.DataFrame
    y: np.ndarray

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


@dataclass(frozen=True)
class Lab:
    """Where the data is, how much work to do, and whom to tell of progress."""

    data: Path
    quick: bool
    repeats: int | None
    tell: Callable[[str], None]

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def seeds(self, full: int, quick: int = 2) -> range:
        return range(self.repeats or self.size(full, quick))

    def presence(self, name: str) -> str:
        return datasets.presence(name, data=self.data)

    def load(self, name: str, part: str | None = None) -> Rows:
        """A data set's rows, labelled by attack name."""
        self.tell(f"reading {datasets.find(name).title}")
        X, y = datasets.load(name, part, data=self.data, families=False)
        return Rows(X, y.to_numpy().astype(str))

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
        labels = pl.Series(rows.y).str.to_lowercase().replace("benign", NORMAL)
        rows = Rows(rows.X, labels.to_numpy().astype(str))
        # Samples overlap, so their copies are not the data set's own.
        return rows.distinct() if is_sample else rows, is_sample

    def lacks(self, name: str) -> str:
        dataset = datasets.find(name)
        return f"Too little of {dataset.title} is at hand; `tocsin datasets` says how to get it."


class Trial(NamedTuple):
    model: Any
    confusion: Confusion
    fit_seconds: float
    predict_seconds: float


def confuse(truth: np.ndarray, predicted: np.ndarray) -> Confusion:
    return Confusion.of(pl.Series(truth.astype(str)), pl.Series(predicted.astype(str)), NORMAL)


def trial(model: Any, train: Rows, test: Rows, **target: Any) -> Trial:
    """Fit and score. The times are CPU seconds, which other work on the machine hardly moves."""
    started = time.process_time()
    model.fit(train.X, train.y, **target)
    fitted = time.process_time()
    predicted = model.predict(test.X)
    seconds = fitted - started, time.process_time() - fitted
    return Trial(model, confuse(test.y, predicted), *seconds)


def rates(confusion: Confusion, figure: str, classes: Iterable[str]) -> np.ndarray:
    """One of `Confusion.per_class`'s figures as percentages; NaN for a class with no rows."""
    found = confusion.per_class().filter(pl.col("rows") > 0)
    by_class = dict(found.select("class", figure).rows())
    return 100 * np.array([by_class.get(name, np.nan) for name in classes])


def normal_as_positive(confusion: Confusion) -> dict[str, float]:
    """Percentages as the Shen and CIRAFID papers define them: a false alarm is a missed attack."""
    binary = confusion.binary()
    normal = binary.per_class().row(0, named=True)
    names = ("detection_rate", "false_alarm_rate", "precision", "f1")
    return {"accuracy": 100 * binary.accuracy} | {name: 100 * normal[name] for name in names}


def has_both_sides(rows: Rows) -> bool:
    """Whether a sample has enough normal rows and attacks for a tenth of it to hold both."""
    return min(rows.count(NORMAL), len(rows) - rows.count(NORMAL)) >= 100


def roc_points(curve: Curve, size: int = 80) -> list[list[float]]:
    """About `size` points spread along a curve, in the order of ROC_AXES."""
    points = 100 * np.column_stack([curve.false_alarm_rate, curve.detection_rate])
    along = points.sum(axis=1)
    after = np.searchsorted(along, np.linspace(0, along[-1], size))
    # The point before each keeps the corners of a curve that jumps.
    return points[np.union1d(after, (after - 1).clip(0))].tolist()


def reaches(ours: float, printed: float) -> bool:
    return bool(ours >= printed - TOLERANCE)


class Gain(NamedTuple):
    """The mean of paired differences, and half the width of its 95% confidence interval."""

    mean: float
    noise: float

    @classmethod
    def of(cls, first: Any, second: Any) -> "Gain":
        differences = np.subtract(first, second)
        noise = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
        return cls(float(differences.mean()), float(noise))

    @property
    def is_clear(self) -> bool:
        return self.mean > self.noise

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ± {self.noise:.1f} points"


CLEAR_GAIN = "The gain's 95% confidence interval over the seeds (±) lies above 0."


@cache
def printed(paper: str) -> dict[str, Any]:
    """The figures in a paper's tables."""
    return tomllib.loads((files(__package__) / "printed" / f"{paper}.toml").read_text("utf-8"))
