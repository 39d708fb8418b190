"""Fit and score a method, and read the papers' figures off the result."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tocsin.evaluation.metrics import Confusion
from tocsin.evaluation.papers._rows import NORMAL, Rows
from tocsin.evaluation.timing import timed
from tocsin.learn import make_method


class Trial(NamedTuple):
    model: Any
    confusion: Confusion
    fit_seconds: float  # of CPU time
    predict_seconds: float


def estimator(method: str, seed: int) -> Any:
    """One of `learn.METHODS`, with its defaults."""
    return make_method(method, benign_label=NORMAL, random_state=seed)


def confuse(truth: np.ndarray, predicted: np.ndarray) -> Confusion:
    return Confusion.of(pl.Series(truth.astype(str)), pl.Series(predicted.astype(str)), NORMAL)


def trial(model: Any, train: Rows, test: Rows, **target: Any) -> Trial:
    with timed() as fitting:
        model.fit(train.X, train.y, **target)
    with timed() as predicting:
        predicted = model.predict(test.X)
    return Trial(model, confuse(test.y, predicted), fitting.cpu, predicting.cpu)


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


def means(outcomes: pl.DataFrame, figure: str, by: str) -> np.ndarray:
    """A figure's mean for each value of the column `by`, in the order in which they come."""
    return outcomes.group_by(by, maintain_order=True).agg(pl.mean(figure))[figure].to_numpy()
