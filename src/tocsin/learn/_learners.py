"""How any scikit-learn classifier is seeded, given weights and asked for probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from tocsin.learn._parameters import draw_seed
from tocsin.learn._plain import scores_to_probabilities
from tocsin.learn._rows import draw_rows


def seeded_clone(estimator: Any, random: np.random.RandomState) -> Any:
    """An unfitted copy, in which every part without a seed of its own is given one."""
    model = clone(estimator)
    for name, seed in model.get_params().items():
        if name.split("__")[-1] == "random_state" and seed is None:
            model.set_params(**{name: draw_seed(random)})
    return model


def class_shares(model: Any, X: np.ndarray) -> np.ndarray:
    """A fitted classifier's probabilities, or the nearest thing to them that it can give."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if hasattr(model, "decision_function"):
        return scores_to_probabilities(model.decision_function(X))
    return model.predict(X)[:, None] == model.classes_


@dataclass
class Learner:
    """A fitted base learner, which may have met only some of the classes."""

    model: Any
    """None where it met a single class."""
    met: np.ndarray
    n_classes: int

    @classmethod
    def fit(
        cls,
        estimator: Any,
        X: np.ndarray,
        codes: np.ndarray,
        classes: np.ndarray,
        random: np.random.RandomState,
        weight: np.ndarray | None = None,
    ) -> "Learner":
        """Fit a seeded copy of `estimator`; one that takes no weights gets a weighted resample."""
        model = seeded_clone(estimator, random)
        options = {}
        if weight is not None:
            rows = np.flatnonzero(weight > 0)
            if has_fit_parameter(model, "sample_weight"):
                options["sample_weight"] = weight[rows]
            elif np.ptp(weight[rows]) > 0:
                rows = rows[draw_rows(codes[rows], weight[rows], random)]
            X, codes = X[rows], codes[rows]
        met = np.unique(codes)
        fitted = model.fit(X, classes[codes], **options) if len(met) > 1 else None
        return cls(fitted, met, len(classes))

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        """One column for every class, met or not."""
        probabilities = np.zeros((len(X), self.n_classes))
        probabilities[:, self.met] = 1 if self.model is None else class_shares(self.model, X)
        return probabilities
