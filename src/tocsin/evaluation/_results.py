"""Scores of single runs, gathered over folds and seeds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl

from tocsin.evaluation.metrics import ATTACK, CLASS_FIGURES, METRICS, Confusion, Curve

TIMES = ("fit_seconds", "predict_seconds", "fit_cpu_seconds", "predict_cpu_seconds")


# Curves are averaged at these points.
_ALARM_RATES = np.geomspace(1e-4, 1, 121)
_DETECTION_RATES = np.linspace(0, 1, 101)

Figures = dict[str, float | None]
Points = dict[str, list[float]]  # a curve's two axes


@dataclass
class Run:
    """One contender on one fold with one seed, after `stop` verdicts at most."""

    seed: int
    fold: str
    stop: int
    confusion: Confusion
    binary: bool
    figures: dict[str, float]  # those that the confusion does not give
    curves: dict[str, np.ndarray]

    @staticmethod
    def sampled(curve: Curve) -> dict[str, np.ndarray]:
        """Detection at each of `_ALARM_RATES`, and precision at each of `_DETECTION_RATES`."""
        if np.isnan(curve.auc):
            return {}
        best_beyond = np.maximum.accumulate(np.nan_to_num(curve.precision)[::-1])[::-1]
        return {
            "roc": np.interp(_ALARM_RATES, curve.false_alarm_rate, curve.detection_rate),
            "precision": best_beyond[np.searchsorted(curve.detection_rate, _DETECTION_RATES)],
        }


@dataclass
class Result:
    """One contender's figures: means over folds, and then over seeds. None means undefined.

    In cross-validation, what a confusion matrix gives is read off that of all the folds together.

    Attributes
    ----------
    binary : whether it was scored as benign against attack, as it could not have named the attacks
    metrics, spread : the mean and the standard deviation over seeds of `METRICS`, `TIMES` and the
        number of `verdicts`; after all the verdicts, if there were any
    per_class : for each true class its `rows`, `metrics` and `spread`, with the folds pooled
    confusion : `counts[i][j]` rows of class `true[i]` were taken for `predicted[j]`, in a mean seed
    folds, by_verdicts : `metrics` and `spread` for each fold, and for each number of verdicts
    roc, precision_recall : the mean curves, or None if it gives no scores
    """

    method: str
    binary: bool
    metrics: Figures
    spread: Figures
    per_class: list[dict[str, Any]]
    confusion: dict[str, Any]
    folds: list[dict[str, Any]]
    by_verdicts: list[dict[str, Any]]
    roc: Points | None
    precision_recall: Points | None

    @classmethod
    def of(cls, method: str, runs: list[Run], *, pool_folds: bool = False) -> "Result":
        last = _by(runs, "stop")[runs[-1].stop]
        binary = any(run.binary for run in last)
        pooled = [reduce(add, (it.confusion for it in same)) for same in _by(last, "seed").values()]
        roc, precision = _mean_curves(last)
        return cls(
            method,
            binary,
            **_over_seeds(last, binary, pool_folds),
            per_class=_per_class(pooled, binary),
            confusion=_confusion(pooled, binary),
            folds=[{"name": k, **_over_seeds(it, binary)} for k, it in _by(last, "fold").items()],
            by_verdicts=[
                {"verdicts": k, **_over_seeds(it, binary, pool_folds)}
                for k, it in _by(runs, "stop").items()
            ],
            roc=roc,
            precision_recall=precision,
        )


@dataclass
class Evaluation:
    """What `evaluate` found. `evaluation["name"]` is one method's `Result`.

    Attributes
    ----------
    splits : for the first seed, each fold's `name`, `train_rows`, `test_rows`, `duplicates` (test
        rows with a copy in training) and `left_out` (training rows dropped for being such copies)
    warnings : reasons to doubt the figures
    notes : what else a reader of them should know
    failed : the methods that could not be run, and why
    """

    protocol: str
    description: str
    benign: str
    budget: float
    seeds: list[int]
    splits: list[dict[str, Any]]
    results: list[Result]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, method: str) -> Result:
        return {result.method: result for result in self.results}[method]

    def table(self) -> pl.DataFrame:
        """A row for each method, with each figure's mean and, as `<figure>_sd`, its spread."""
        rows = [
            {"method": it.method, **it.metrics, **{f"{k}_sd": sd for k, sd in it.spread.items()}}
            for it in self.results
        ]
        return pl.DataFrame(rows).with_columns(pl.exclude("method").cast(pl.Float64))

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain JSON data."""
        return asdict(self)


def _by(runs: Iterable[Run], attribute: str) -> dict[Any, list[Run]]:
    grouped: dict[Any, list[Run]] = {}
    for run in runs:
        grouped.setdefault(getattr(run, attribute), []).append(run)
    return grouped


def _mean_curves(runs: list[Run]) -> tuple[Points, Points] | tuple[None, None]:
    curves = [run.curves for run in runs if run.curves]
    if not curves:
        return None, None
    mean = {name: np.mean([it[name] for it in curves], axis=0).tolist() for name in curves[0]}
    return (
        {"false_alarm_rate": _ALARM_RATES.tolist(), "detection_rate": mean["roc"]},
        {"detection_rate": _DETECTION_RATES.tolist(), "precision": mean["precision"]},
    )


def _over_seeds(runs: list[Run], binary: bool, pool_folds: bool = False) -> dict[str, Figures]:
    names = (*METRICS, *TIMES, "verdicts")
    seeds = []
    for same in _by(runs, "seed").values():
        tables = [it.confusion.binary() if binary else it.confusion for it in same]
        if pool_folds:  # a fold that lacks a rare class would not be marked down for missing it
            tables = [reduce(add, tables)] * len(same)
        folds = [table.summary() | it.figures for table, it in zip(tables, same, strict=True)]
        seeds.append(_mean_and_spread(folds, names)["metrics"])
    return _mean_and_spread(seeds, names)


def _mean_and_spread(samples: Sequence[dict[str, Any]], names: Iterable[str]) -> dict[str, Figures]:
    defined = {
        name: [it[name] for it in samples if it.get(name) is not None and math.isfinite(it[name])]
        for name in names
    }
    return {
        "metrics": {name: float(np.mean(it)) if it else None for name, it in defined.items()},
        "spread": {k: float(np.std(it, ddof=1)) if it[1:] else None for k, it in defined.items()},
    }


def _per_class(pooled: list[Confusion], binary: bool) -> list[dict[str, Any]]:
    table = pl.concat(it.per_class() for it in pooled).filter(pl.col("rows") > 0)
    if binary:
        flagged = pl.col("flagged")
        right = pl.when(pl.col("class") == pooled[0].benign).then(1 - flagged).otherwise(flagged)
        table = table.select("class", "rows", flagged, detection_rate=right, miss_rate=1 - right)
    return [
        {
            "class": name,
            "rows": round(same["rows"].sum() / len(pooled)),
            **_mean_and_spread(same.to_dicts(), CLASS_FIGURES),
        }
        for (name,), same in table.group_by("class", maintain_order=True)
    ]


def _confusion(pooled: list[Confusion], binary: bool) -> dict[str, Any]:
    whole = reduce(add, pooled)
    counts, names = whole.counts / len(pooled), np.array(whole.classes, object)
    true = counts.any(axis=1)
    if binary:
        passed = counts[:, names == whole.benign].sum(axis=1)
        predicted, counts = [whole.benign, ATTACK], np.c_[passed, counts.sum(axis=1) - passed]
    else:
        shown = true | counts.any(axis=0)
        predicted, counts = names[shown].tolist(), counts[:, shown]
    return {"true": names[true].tolist(), "predicted": predicted, "counts": counts[true].tolist()}
