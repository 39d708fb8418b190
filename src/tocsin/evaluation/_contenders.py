"""What is evaluated: a method's name, any scikit-learn estimator, or a saved model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tocsin import learn
from tocsin.detection.model import Model
from tocsin.errors import InputError
from tocsin.evaluation._data import Data
from tocsin.evaluation.metrics import ATTACK
from tocsin.evaluation.plan import Plan
from tocsin.evaluation.timing import Seconds
from tocsin.kernels.encoding import Encoding

BUILT_IN = "built-in"


@dataclass
class Outcome:
    """A contender's answers for the test rows, after some verdicts."""

    verdicts: int
    predicted: pl.Series  # null where a row is taken for benign
    score: np.ndarray | None
    knows: list[str]  # the classes that it could have named
    fitting: Seconds | None  # a saved model has none
    predicting: Seconds


@dataclass(frozen=True)
class Contender:
    name: str
    subject: Any  # a method's name, an unfitted estimator or a Model

    @property
    def model(self) -> Model | None:
        return self.subject if isinstance(self.subject, Model) else None

    @property
    def method(self) -> learn.Method | None:
        """Its entry in `learn.METHODS`, if it has one."""
        if isinstance(self.subject, str):
            return learn.METHODS[self.subject]
        kinds = [kind.__name__ for kind in type(self.subject).__mro__]
        methods = {it.estimator: it for it in learn.METHODS.values()}
        return next((methods[kind] for kind in kinds if kind in methods), None)

    @property
    def benign_labels(self) -> list[Any]:
        """Those that an estimator, or any part of it, was given."""
        parameters = self.subject.get_params() if hasattr(self.subject, "get_params") else {}
        named = (it for name, it in parameters.items() if name.split("__")[-1] == "benign_label")
        return [label for label in named if label is not None]

    @property
    def needs_target_labels(self) -> bool:
        return self.method is not None and self.method.needs_target_labels

    @property
    def sees_test_features(self) -> bool:
        """Whether it adapts to an unlabelled target, for which it is given the test rows."""
        return self.method is not None and self.method.takes_target and not self.needs_target_labels

    @property
    def takes_other_columns(self) -> bool:
        return self.method is not None and self.method.takes_other_columns

    def build(self, train: Data, benign: str, plan: Plan, seed: int) -> Any:
        """A fresh, seeded estimator."""
        from sklearn.base import clone, is_outlier_detector

        benign_target = train.originals.get(benign, benign)
        if isinstance(self.subject, str):
            return learn.make_method(self.subject, benign_label=benign_target, random_state=seed)
        estimator = clone(self.subject)
        parameters = estimator.get_params()
        wanted = {"random_state": seed, "benign_label": benign_target}
        estimator.set_params(
            **{it: wanted[last] for it in parameters if (last := it.split("__")[-1]) in wanted}
        )
        prepare = _needs_preparing(estimator, train) if plan.prepare is None else plan.prepare
        if is_outlier_detector(estimator):
            if not hasattr(estimator, "decision_function"):
                hint = "; set novelty=True" if "novelty" in parameters else ""
                raise InputError(f"{self.name}: cannot score rows that it was not fitted on{hint}")
            return _Outliers(estimator, benign_target, prepare)
        return learn.TableClassifier(estimator, random_state=seed) if prepare else estimator

    def fit(self, estimator: Any, train: Data, test: Data) -> Any:
        target = {"X_target": test.seen} if self.sees_test_features else {}
        estimator.fit(train.seen, train.targets(), **target)
        return estimator


def as_contenders(given: Any) -> list[Contender]:
    """From one subject, a list of them, or a mapping from names to them."""
    if isinstance(given, Mapping):
        named = [(str(name), subject) for name, subject in given.items()]
    else:
        named = [("", it) for it in (given if isinstance(given, list | tuple) else [given])]
    found: dict[str, Contender] = {}
    for name, subject in named:
        if isinstance(subject, os.PathLike):
            name, subject = name or str(subject), Model.load(Path(subject))
        elif isinstance(subject, str) and subject == BUILT_IN:
            name, subject = name or BUILT_IN, Model.load()
        elif isinstance(subject, str):
            learn.make_method(subject)  # refuses an unknown name
        elif not isinstance(subject, Model) and not hasattr(subject, "get_params"):
            raise InputError(f"{type(subject).__name__}: not a method's name, estimator or model")
        name = name or (subject if isinstance(subject, str) else type(subject).__name__)
        name += f" {len(found) + 1}" if name in found else ""
        found[name] = Contender(name, subject)
    if not found:
        raise InputError("methods: none were given")
    return list(found.values())


def _needs_preparing(estimator: Any, train: Data) -> bool:
    """Whether the rows have text or gaps, and the estimator is not known to cope with them."""
    is_own = any(it.__module__.startswith("tocsin.") for it in type(estimator).__mro__)
    if is_own or any(name.split("__")[-1] == "steps" for name in estimator.get_params()):
        return False
    encoding = Encoding.fit(train.seen)
    return bool(encoding.categories) or bool(np.isnan(encoding.transform(train.seen)).any())


class _Outliers:
    """An outlier detector as a classifier, fitted on the benign rows."""

    def __init__(self, detector: Any, benign: Any, prepare: bool) -> None:
        self._detector, self._benign, self._prepare = detector, benign, prepare
        self.classes_ = np.array([benign, ATTACK], object)

    def fit(self, X: Any, y: np.ndarray) -> None:
        from tocsin.learn._dense import DenseView

        benign = y == self._benign
        if self._prepare:
            self._encoding = Encoding.fit(X)
            self._view = DenseView.fit(self._encoding.transform(X)[benign], self._encoding)
        X = self._prepared(X)
        self._detector.fit(X.filter(benign) if isinstance(X, pl.DataFrame) else X[benign])

    def predict_proba(self, X: Any) -> np.ndarray:
        margin = self._detector.decision_function(self._prepared(X))
        benign = 0.5 + np.arctan(margin) / np.pi  # keeps the order, and a margin of 0 at a half
        return np.column_stack([benign, 1 - benign])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _prepared(self, X: Any) -> Any:
        return self._view.transform(self._encoding.transform(X)) if self._prepare else X
