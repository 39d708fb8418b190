"""What predictions are measured by. Attacks are the positive class, and rates run from 0 to 1.

A figure that the rows cannot give, such as a detection rate without attacks, is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation import kdd

ATTACK = "attack"  # the class of every attack, where they are not told apart

#: The keys of `measure`, and what each is called in a table.
METRICS = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "balanced_accuracy": "Balanced accuracy",
    "binary_accuracy": "Binary accuracy",
    "detection_rate": "Detection",
    "false_alarm_rate": "False alarms",
    "miss_rate": "Missed",
    "precision": "Precision",
    "f1": "F1",
    "auc": "AUC",
    "detection_at_budget": "Detection at budget",
    "kdd_cost": "KDD cost",
}
#: The figures of `Confusion.per_class`.
CLASS_FIGURES = ("detection_rate", "false_alarm_rate", "miss_rate", "precision", "f1", "flagged")


def label_text(label: Any) -> str:
    """A label as text. 1.0 is 1, since one gap turns a column of integers into floats."""
    is_whole = isinstance(label, float | np.floating) and label.is_integer()
    return str(int(label) if is_whole else label)


def as_labels(labels: Any) -> pl.Series:
    """Labels of any type and container, as text."""
    if isinstance(labels, pl.Series) and labels.dtype == pl.String:
        return labels
    values = np.asarray(labels, dtype=object)
    if values.ndim != 1:
        raise InputError(f"labels: must be one column, not of shape {values.shape}")
    texts = (None if it is None else label_text(it) for it in values)
    return pl.Series([None if it in ("nan", "<NA>") else it for it in texts], dtype=pl.String)


@dataclass(frozen=True)
class Confusion:
    """`counts[i, j]` rows of `classes[i]` were predicted to be `classes[j]`.

    Examples
    --------
    >>> table = Confusion.of(["normal", "dos", "dos"], ["normal", "dos", "normal"], "normal")
    >>> table.counts.tolist(), table.per_class()["detection_rate"].to_list()
    ([[1, 0], [1, 1]], [1.0, 0.5])
    """

    classes: tuple[str, ...]
    counts: np.ndarray
    benign: str

    @classmethod
    def of(cls, truth: Any, predicted: Any, benign: Any, order: Sequence[str] = ()) -> Self:
        """Count predictions. Classes come as in `order`, then the benign one, then by name."""
        truth, predicted = as_labels(truth), as_labels(predicted)
        if len(truth) != len(predicted) or truth.has_nulls() or predicted.has_nulls():
            raise InputError("labels: every row needs one true and one predicted label")
        met = sorted({*truth.unique(), *predicted.unique()})
        classes = tuple(dict.fromkeys([*order, label_text(benign), *met]))
        rows, columns = (
            it.cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.intp)
            for it in (truth, predicted)
        )
        counts = np.bincount(rows * len(classes) + columns, minlength=len(classes) ** 2)
        return cls(classes, counts.reshape(len(classes), -1), label_text(benign))

    def __add__(self, other: "Confusion") -> "Confusion":
        classes = tuple(dict.fromkeys(self.classes + other.classes))
        counts = np.zeros((len(classes), len(classes)), np.int64)
        for part in (self, other):
            places = [classes.index(name) for name in part.classes]
            counts[np.ix_(places, places)] += part.counts
        return Confusion(classes, counts, self.benign)

    def binary(self) -> "Confusion":
        """Benign against attack: an attack taken for another attack counts as detected."""
        benign = np.array(self.classes) == self.benign
        sides = np.array([benign, ~benign], np.int64)
        return Confusion(("benign", ATTACK), sides @ self.counts @ sides.T, "benign")

    def per_class(self) -> pl.DataFrame:
        """Each class against the rest. `flagged` is the share of it taken for any attack.

        A class that is never predicted has precision 0.
        """
        hits, rows, claimed = self.counts.diagonal(), self.counts.sum(1), self.counts.sum(0)
        passed = self.counts[:, self.classes.index(self.benign)]
        return pl.DataFrame(
            {
                "class": self.classes,
                "rows": rows,
                "detection_rate": _share(hits, rows),
                "false_alarm_rate": _share(claimed - hits, rows.sum() - rows),
                "miss_rate": _share(rows - hits, rows),
                "precision": np.where((rows > 0) & (claimed == 0), 0, _share(hits, claimed)),
                "f1": _share(2 * hits, rows + claimed),
                "flagged": _share(rows - passed, rows),
            }
        )

    @property
    def accuracy(self) -> float:
        return float(_share(self.counts.trace(), self.counts.sum()))

    def macro(self, figure: str) -> float:
        """The plain mean of a `per_class` column, over the classes that have rows."""
        values = self.per_class().filter(pl.col("rows") > 0)[figure].to_numpy()
        return float(_share(values.sum(), len(values)))

    @property
    def kdd_cost(self) -> float:
        """The KDD Cup's mean cost, if the labels are its classes or attack types."""
        try:
            places = [kdd.CLASSES.index(name) for name in kdd.to_families(self.classes)]
        except InputError:
            return np.nan
        costs = kdd.COST[np.ix_(places, places)]
        return float(_share((costs * self.counts).sum(), self.counts.sum()))

    def summary(self) -> dict[str, float]:
        """Those of `METRICS` that need no scores."""
        binary = self.binary()
        attack = binary.per_class().row(1, named=True)
        rates = ("detection_rate", "false_alarm_rate", "miss_rate", "precision", "f1")
        return {
            "accuracy": self.accuracy,
            "macro_f1": self.macro("f1"),
            "balanced_accuracy": self.macro("detection_rate"),
            "binary_accuracy": binary.accuracy,
            **{name: attack[name] for name in rates},
            "kdd_cost": self.kdd_cost,
        }


@dataclass(frozen=True)
class Curve:
    """The ROC and precision-recall curves: a point for each threshold, from the highest down."""

    false_alarm_rate: np.ndarray
    detection_rate: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, is_attack: Any, score: Any) -> Self:
        score = np.asarray(score, np.float64)
        if np.isnan(score).any():
            raise InputError("scores: some are not numbers")
        values, level = np.unique(-score, return_inverse=True)
        is_attack = np.asarray(is_attack, np.bool_)
        hits, alarms = (
            np.append(0, np.bincount(level[side], minlength=len(values)).cumsum())
            for side in (is_attack, ~is_attack)
        )
        return cls(_share(alarms, alarms[-1]), _share(hits, hits[-1]), _share(hits, hits + alarms))

    @property
    def auc(self) -> float:
        if len(self.detection_rate) < 2:
            return np.nan
        return float(np.trapezoid(self.detection_rate, self.false_alarm_rate))

    def detection_at(self, budget: float) -> float:
        """The best detection rate of a threshold that flags at most this share of benign rows.

        The threshold is read off the test rows, so this measures the ranking, not a deployment.
        """
        within = self.detection_rate[self.false_alarm_rate <= budget]
        return float(within[-1]) if len(within) else np.nan

    def summary(self, budget: float) -> dict[str, float]:
        return {"auc": self.auc, "detection_at_budget": self.detection_at(budget)}


def measure(
    truth: Any, predicted: Any, score: Any = None, *, benign: Any, budget: float = 0.01
) -> dict[str, float]:
    """Every figure in `METRICS`. `score` ranks rows as attacks; `budget` is a false-alarm rate."""
    truth = as_labels(truth)
    found = Confusion.of(truth, predicted, benign).summary()
    if score is not None:
        found |= Curve.of(truth != label_text(benign), score).summary(budget)
    return {name: found.get(name, np.nan) for name in METRICS}


def attack_scores(estimator: Any, X: Any, benign: Any) -> np.ndarray | None:
    """How much a fitted classifier takes each row for an attack; None if it cannot rank rows."""
    if hasattr(estimator, "assess"):
        return estimator.assess(X)["score"].to_numpy()
    if not hasattr(estimator, "classes_"):
        return None
    is_benign = np.array([label_text(name) == label_text(benign) for name in estimator.classes_])
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(X))[:, ~is_benign].sum(axis=1)
    if not hasattr(estimator, "decision_function") or not is_benign.any():
        return None
    margins = np.asarray(estimator.decision_function(X))
    if margins.ndim == 1:  # of the second class over the first
        return margins if is_benign[0] else -margins
    return margins[:, ~is_benign].max(axis=1) - margins[:, is_benign][:, 0]


def _share(part: Any, whole: Any) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(part, whole)
