"""Fitted scikit-learn learners as plain arrays, which predict the same and outlive its releases."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from tocsin.errors import InputError
from tocsin.kernels.trees import Trees
from tocsin.learn._sklearn_trees import export_trees

_KERNEL_CELLS = 2_000_000  # of a kernel matrix held at a time

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda values: values,
    "logistic": expit,
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
}


def scores_to_probabilities(scores: np.ndarray) -> np.ndarray:
    """Softmax of decision values; one value a row is the second class's log-odds."""
    scores = scores.reshape(len(scores), -1)
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    return softmax(scores, axis=1)


@dataclass(eq=False, repr=False)
class PlainLearner(ClassifierMixin, BaseEstimator):
    """A learner that can predict but not be refitted."""

    classes_: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self._support(X).argmax(axis=1)]

    def _support(self, X: np.ndarray) -> np.ndarray:
        if hasattr(self, "predict_proba"):
            return self.predict_proba(X)
        return scores_to_probabilities(self.decision_function(X))


@dataclass(eq=False, repr=False)
class PlainLinear(PlainLearner):
    coefficients: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def of(cls, fitted: Any) -> "PlainLinear":
        return cls(fitted.classes_, fitted.coef_, np.asarray(fitted.intercept_))

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = X @ self.coefficients.T + self.intercepts
        return scores[:, 0] if scores.shape[1] == 1 else scores


@dataclass(eq=False, repr=False)
class PlainLogistic(PlainLinear):
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return scores_to_probabilities(self.decision_function(X))


@dataclass(eq=False, repr=False)
class PlainMLP(PlainLearner):
    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activation: str

    @classmethod
    def of(cls, fitted: MLPClassifier) -> "PlainMLP":
        return cls(fitted.classes_, fitted.coefs_, fitted.intercepts_, fitted.activation)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            X = _ACTIVATIONS[self.activation](X @ weights + biases)
        return scores_to_probabilities(X @ self.weights[-1] + self.biases[-1])


@dataclass(eq=False, repr=False)
class PlainNeighbors(PlainLearner):
    rows: np.ndarray
    codes: np.ndarray  # positions in classes_
    settings: dict[str, Any]

    keeps_training_rows = True

    @classmethod
    def of(cls, fitted: KNeighborsClassifier) -> "PlainNeighbors":
        # scikit-learn offers no public way to the rows that it memorised.
        return cls(fitted.classes_, fitted._fit_X, fitted._y, chosen_settings(fitted))

    def __post_init__(self) -> None:
        self._search = KNeighborsClassifier(**self.settings).fit(self.rows, self.codes)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._search.predict_proba(X)


def pairwise_terms(fitted: SVC) -> tuple[np.ndarray, np.ndarray]:
    """An SVC's coefficients and intercepts for each pair of classes; positive favours the first."""
    ends = np.cumsum(fitted.n_support_)
    spans = [slice(end - n, end) for end, n in zip(ends, fitted.n_support_, strict=True)]
    pairs = list(combinations(range(len(spans)), 2))
    coefficients = np.zeros((ends[-1], len(pairs)))
    for pair, (first, second) in enumerate(pairs):
        coefficients[spans[first], pair] = fitted.dual_coef_[second - 1, spans[first]]
        coefficients[spans[second], pair] = fitted.dual_coef_[first, spans[second]]
    sign = -1 if len(pairs) == 1 else 1  # scikit-learn turns libsvm's round for two classes
    return sign * coefficients, sign * fitted.intercept_


def decision_values(margins: np.ndarray, n_classes: int) -> np.ndarray:
    """What an SVC makes of its pairs' margins: each class's votes, plus under a third for ties."""
    if n_classes == 2:
        return -margins[:, 0]
    members = np.eye(n_classes)
    first, second = (members[side] for side in np.triu_indices(n_classes, 1))
    votes = (margins >= 0) @ first + (margins < 0) @ second
    total = margins @ (first - second)
    return votes + total / (3 * (np.abs(total) + 1))


@dataclass(eq=False, repr=False)
class PlainSVM(PlainLearner):
    """libsvm's one-against-one machine, scored by matrix products and so faster than libsvm."""

    vectors: np.ndarray
    coefficients: np.ndarray  # these two are `pairwise_terms`
    intercepts: np.ndarray
    kernel: dict[str, Any]
    break_ties: bool

    keeps_training_rows = True

    @classmethod
    def of(cls, fitted: SVC) -> "PlainSVM":
        kernel = {
            "metric": fitted.kernel,
            "gamma": float(fitted._gamma),  # what "scale" came to is kept nowhere public
            "degree": fitted.degree,
            "coef0": fitted.coef0,
        }
        terms = pairwise_terms(fitted)
        return cls(fitted.classes_, fitted.support_vectors_, *terms, kernel, fitted.break_ties)

    def __post_init__(self) -> None:
        if not 0 < len(self.vectors) == len(self.coefficients):
            raise ValueError("an SVM needs one row of coefficients for each support vector")

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        X = np.asarray(X, dtype=np.float64)
        margins = np.empty((len(X), len(self.intercepts)))
        for rows in gen_batches(len(X), max(1, _KERNEL_CELLS // len(self.vectors))):
            kernel = pairwise_kernels(X[rows], self.vectors, filter_params=True, **self.kernel)
            margins[rows] = kernel @ self.coefficients + self.intercepts
        return decision_values(margins, len(self.classes_))

    def _support(self, X: np.ndarray) -> np.ndarray:
        if self.break_ties or len(self.classes_) == 2:
            return super()._support(X)
        return np.rint(self.decision_function(X))  # the votes alone


@dataclass(eq=False, repr=False)
class PlainForest(PlainLearner):
    trees: Trees
    shares: np.ndarray  # of each class, in each leaf

    @classmethod
    def of(cls, fitted: Any) -> "PlainForest":
        return cls(fitted.classes_, *export_trees(getattr(fitted, "estimators_", [fitted])))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.trees.total(X, self.shares) / len(self.trees.roots)


_PLAIN_FORMS: dict[type, Any] = {
    DecisionTreeClassifier: PlainForest,
    ExtraTreesClassifier: PlainForest,
    KNeighborsClassifier: PlainNeighbors,
    LinearSVC: PlainLinear,
    LogisticRegression: PlainLogistic,
    MLPClassifier: PlainMLP,
    RandomForestClassifier: PlainForest,
    SVC: PlainSVM,
}

LEARNERS = {cls.__name__: cls for cls in _PLAIN_FORMS}


def chosen_settings(learner: Any) -> dict[str, Any]:
    """Those that are not defaults, so that a parameter's later removal does not break a file."""
    defaults = type(learner)().get_params(deep=False)
    return {k: v for k, v in learner.get_params(deep=False).items() if v != defaults[k]}


def check_learner(learner: Any) -> None:
    """Refuse the settings of a listed learner that its plain form cannot reproduce."""
    settings = learner.get_params(deep=False)
    refused = {"probability": True, "kernel": "precomputed", "decision_function_shape": "ovo"}
    for name, value in settings.items():
        if callable(value) or (name in refused and value == refused[name]):
            raise InputError(f"{type(learner).__name__}: cannot be saved with {name}={value!r}")


def to_plain(value: Any) -> Any:
    """The plain form of a fitted, listed learner; anything else comes back as it is."""
    if type(value) not in _PLAIN_FORMS or not hasattr(value, "classes_"):
        return value
    check_learner(value)
    return _PLAIN_FORMS[type(value)].of(value)
