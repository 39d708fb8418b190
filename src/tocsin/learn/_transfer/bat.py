"""An RBF support vector machine whose C and gamma are found by the bat algorithm."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn import config_context
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from sklearn.utils import check_random_state

from tocsin.learn._dense import fit_view, scale_gamma
from tocsin.learn._input import check_training
from tocsin.learn._parameters import check_count, check_range
from tocsin.learn._plain import PlainSVM, decision_values, pairwise_terms, scores_to_probabilities
from tocsin.learn._rows import deal_folds, merge_rows, thin
from tocsin.learn._transfer.base import ViewClassifier

# The search box, in powers of two: C, and gamma as a multiple of 1 / the total variance.
_LOW, _HIGH = np.array([-1.0, -4.0]), np.array([9.0, 3.0])
_START = np.array([4.0, 0.0])
_SEARCH_ROWS = 600
_FOLDS = 3
_SLOPE = 3.0  # log-odds for each unit of margin, where no held-out rows have measured it


def bat_search(
    cost: Callable[[np.ndarray], float],
    low: np.ndarray,
    high: np.ndarray,
    start: np.ndarray,
    n_bats: int,
    n_generations: int,
    random: np.random.RandomState,
) -> tuple[np.ndarray, list[float]]:
    """Minimise `cost` over a box. Gives the best point, and the least cost at each generation.

    Each bat flies towards the best point at a random frequency, or else tries a spot near it. A
    bat that moves grows quieter and pulses faster, so that its later moves are more careful.
    """
    positions = np.vstack([start, random.uniform(low, high, (n_bats - 1, len(low)))])
    costs = np.array([cost(position) for position in positions])
    velocities = np.zeros_like(positions)
    loudness, pulse_rate = np.ones(n_bats), np.full(n_bats, 0.25)
    best, curve = positions[costs.argmin()].copy(), [float(costs.min())]
    for generation in range(1, n_generations + 1):
        curve.append(curve[-1])
        for bat in range(n_bats):
            velocities[bat] += random.uniform(0, 1) * (best - positions[bat])
            trial = positions[bat] + velocities[bat]
            if random.uniform() > pulse_rate[bat]:
                trial = best + random.uniform(-1, 1, len(low)) * loudness.mean() * (high - low) / 6
            trial = np.clip(trial, low, high)
            trial_cost = cost(trial)
            if trial_cost <= costs[bat] and random.uniform() < loudness[bat]:
                positions[bat], costs[bat] = trial, trial_cost
                loudness[bat] *= 0.9
                pulse_rate[bat] = 0.25 + 0.5 * (1 - np.exp(-0.9 * generation))
            if trial_cost < curve[-1]:
                best, curve[-1] = trial, trial_cost
    return best, curve


class BatSVM(ViewClassifier):
    """An RBF SVM tuned by the bat algorithm, on cross-validation inside the training rows.

    Parameters
    ----------
    C, gamma : None is searched for; a number is kept.
    n_bats, n_generations : the size and length of the search.
    slope : log-odds for each unit of margin. None measures it on the search's held-out rows.
    max_rows : more distinct rows than this are thinned to a weighted sample; None keeps all.
    scaling : "log", "minmax" (the paper's) or "none".
    random_state : seeds the search and the sample.

    Attributes
    ----------
    C_, gamma_, slope_ : the values in use.
    search_curve_ : the least cross-validated loss after each generation; empty with no search.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = BatSVM(random_state=0).fit(X, np.hypot(*X.T) > 1.2)
    >>> model.predict([[0, 0], [2, 2]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        *,
        C: float | None = None,
        gamma: float | None = None,
        n_bats: int = 6,
        n_generations: int = 5,
        slope: float | None = None,
        max_rows: int | None = 10_000,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.n_bats = n_bats
        self.n_generations = n_generations
        self.slope = slope
        self.max_rows = max_rows
        self.scaling = scaling
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for C and gamma, then fit. A row's weight multiplies its C."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        given = check_training(self, X, y, sample_weight)
        merged = merge_rows(given)
        kept, weight = thin(merged.y, merged.weight, self.max_rows, random)
        # Merging may rescale the weights, which would change the meaning of C.
        weight = weight * (given.weight.sum() / merged.weight.sum())
        matrix, codes = merged.X[kept], merged.y[kept]
        self.view_ = fit_view(matrix, self.encoding_, self.scaling, weight)
        dense = self.view_.transform(matrix, np.float64)
        self.met_ = np.unique(codes)
        self._tune(dense, codes, weight, random)
        self.machine_ = None
        if len(self.met_) > 1:
            machine = SVC(C=self.C_, gamma=self.gamma_).fit(dense, codes, weight)
            self.machine_ = PlainSVM.of(machine)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("C", "gamma", "slope"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), 0, np.inf, above=True)
        check_count("n_bats", self.n_bats)
        check_count("n_generations", self.n_generations, 0)
        check_count("max_rows", self.max_rows, 2, optional=True)

    def _tune(
        self, X: np.ndarray, codes: np.ndarray, weight: np.ndarray, random: np.random.RandomState
    ) -> None:
        units = np.array([1, scale_gamma(X, weight)])

        def settings(position: np.ndarray) -> tuple[float, float]:
            C, gamma = units * 2**position
            return self.C or float(C), self.gamma or float(gamma)

        best, slope = _START, _SLOPE
        curve: list[float] = []
        if self.C is None or self.gamma is None:
            kept, kept_weight = thin(codes, weight, _SEARCH_ROWS, random)
            # A class with a single row could never be predicted when that row is held out.
            testable = np.bincount(codes[kept])[codes[kept]] > 1
            kept, kept_weight = kept[testable], kept_weight[testable]
            if len(np.unique(codes[kept])) > 1:
                trials = _Trials(X[kept], codes[kept], kept_weight, random)
                best, curve = bat_search(
                    lambda position: trials.loss(*settings(position)),
                    _LOW,
                    _HIGH,
                    _START,
                    self.n_bats,
                    self.n_generations,
                    random,
                )
                slope = trials.slope(*settings(best))
        self.C_, self.gamma_ = settings(best)
        self.slope_, self.search_curve_ = self.slope or slope, np.array(curve)

    def _probabilities(self, dense: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(dense), len(self.classes_)))
        probabilities[:, self.met_] = (
            1
            if self.machine_ is None
            else scores_to_probabilities(self.slope_ * self.machine_.decision_function(dense))
        )
        return probabilities


class _Trials:
    """Cross-validation of many settings on fixed folds, with the distances taken only once."""

    def __init__(
        self, X: np.ndarray, codes: np.ndarray, weight: np.ndarray, random: np.random.RandomState
    ) -> None:
        self.distances = euclidean_distances(X, squared=True)
        self.codes = np.unique(codes, return_inverse=True)[1]
        self.weight = weight
        self.folds = deal_folds(codes, _FOLDS, random)
        self._tried: dict[tuple[float, float], np.ndarray] = {}

    def loss(self, C: float, gamma: float) -> float:
        """A smoothed error rate, which tells apart settings that make equally many errors."""
        return self._mean(1 - self._chance_of_truth(_SLOPE * self._margins(C, gamma)))

    def slope(self, C: float, gamma: float) -> float:
        """The factor that turns held-out margins into the best-calibrated probabilities."""
        margins = self._margins(C, gamma)
        best = minimize_scalar(
            lambda slope: self._mean(-np.log(self._chance_of_truth(slope * margins) + 1e-6)),
            bounds=(0.5, 8),
            options={"xatol": 0.01},
        )
        return round(float(best.x), 2)

    def _margins(self, C: float, gamma: float) -> np.ndarray:
        """Each row's decision values, from the machine that was fitted without its fold."""
        # A bat at the best point, or against the box's wall, tries the same settings again.
        if (C, gamma) not in self._tried:
            kernel = np.exp(-gamma * self.distances)
            n_classes = self.codes.max() + 1
            margins = np.empty((len(kernel), n_classes * (n_classes - 1) // 2))
            for held in self.folds:
                margins[held] = self._held_out_margins(kernel, C, held)
            self._tried[C, gamma] = decision_values(margins, n_classes)
        return self._tried[C, gamma]

    def _held_out_margins(self, kernel: np.ndarray, C: float, held: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(~held)
        from_seen = kernel[seen]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            machine = SVC(C=C, kernel="precomputed")
            machine.fit(from_seen.take(seen, axis=1), self.codes[seen], self.weight[seen])
        coefficients, intercepts = pairwise_terms(machine)
        return from_seen[machine.support_][:, held].T @ coefficients + intercepts

    def _chance_of_truth(self, scores: np.ndarray) -> np.ndarray:
        return scores_to_probabilities(scores)[np.arange(len(scores)), self.codes]

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight))
