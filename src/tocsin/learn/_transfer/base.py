"""What the transfer estimators have in common, and how they treat any base learner alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import gen_batches
from sklearn.utils.validation import has_fit_parameter, validate_data

from tocsin.learn._base import Classifier, check_choice
from tocsin.learn._input import DenseView, check_input, check_table
from tocsin.learn._plain import scores_to_probabilities
from tocsin.learn._rows import resample, sample_sparing_rare
from tocsin.learn._transfer.domains import SCALINGS, Domains


class ViewClassifier(Classifier):
    """A classifier that predicts from `view_`, a dense view of the columns in `encoding_`."""

    scaling: str
    view_: DenseView

    def _check_parameters(self) -> None:
        check_choice("scaling", self.scaling, SCALINGS)

    def _proba(self, X: np.ndarray) -> np.ndarray:
        blocks = (self.view_.transform(X[rows], np.float64) for rows in gen_batches(len(X), 50_000))
        return np.vstack([self._probabilities(block) for block in blocks])

    def _probabilities(self, dense: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _dense(self, X: Any) -> np.ndarray:
        matrix = check_input(self, X)
        return self.view_.transform(matrix, np.float64)

    def _meet_target(self, X: Any, X_target: Any, *, share_columns: bool = True) -> Domains:
        """Encode both sides, and take the target's columns as the ones to predict on."""
        domains = Domains.of(X, X_target, share_columns=share_columns)
        validate_data(self, check_table(X_target), skip_check_array=True)
        self.encoding_ = domains.target.encoding
        return domains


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
        model = clone(estimator)
        for name, seed in model.get_params().items():
            if name.split("__")[-1] == "random_state" and seed is None:
                model.set_params(**{name: int(random.randint(2**31 - 1))})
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
        if self.model is None:
            probabilities[:, self.met] = 1
        elif hasattr(self.model, "predict_proba"):
            probabilities[:, self.met] = self.model.predict_proba(X)
        elif hasattr(self.model, "decision_function"):
            probabilities[:, self.met] = scores_to_probabilities(self.model.decision_function(X))
        else:
            probabilities[:, self.met] = self.model.predict(X)[:, None] == self.model.classes_
        return probabilities


def draw_rows(codes: np.ndarray, weight: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Draw rows in proportion to their weights; a class that is lost gets its heaviest back."""
    drawn = np.repeat(np.arange(len(codes)), resample(weight, len(codes), random).astype(np.intp))
    lost = [np.argmax(weight * (codes == code)) for code in np.setdiff1d(codes, codes[drawn])]
    return np.concatenate([drawn, np.array(lost, dtype=drawn.dtype)])


def thin(
    codes: np.ndarray, weight: np.ndarray, size: int | None, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` rows, sparing rare classes, with weights that keep each class's share."""
    if size is None or len(codes) <= size:
        return np.arange(len(codes)), weight
    kept = sample_sparing_rare(codes, size, random)
    totals, kept_totals = np.bincount(codes, weight), np.bincount(codes[kept], weight[kept])
    return kept, weight[kept] * totals[codes[kept]] / kept_totals[codes[kept]] * size / len(codes)


def deal_folds(codes: np.ndarray, n_folds: int, random: np.random.RandomState) -> list[np.ndarray]:
    """Masks of held-out rows. Each class is dealt round the folds, however few rows it has."""
    order = np.lexsort([random.random_sample(len(codes)), codes])
    fold = np.argsort(order) % n_folds
    return [fold == number for number in range(min(n_folds, len(codes)))]


def at_most(size: int, rows: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """All of `rows`, or `size` of them at random."""
    return rows if len(rows) <= size else rows[random.choice(len(rows), size, replace=False)]


def scale_gamma(X: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The RBF width at which two typical rows have a kernel value of about exp(-2)."""
    centred = X - np.average(X, axis=0, weights=weight)
    variance = float(np.average(np.einsum("ij,ij->i", centred, centred), weights=weight))
    return 1 / variance if variance > 1e-12 else 1.0
