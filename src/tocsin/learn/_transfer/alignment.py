"""TCA and CORAL: baselines that align the distributions of the columns that both sides share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import gen_batches

from tocsin.learn._dense import scale_gamma
from tocsin.learn._parameters import check_choice, check_count, check_range
from tocsin.learn._rows import at_most
from tocsin.learn._transfer.domains import Domains
from tocsin.learn._transfer.projection import ProjectingClassifier

_BLOCK_ROWS = 2_000
_TCA_ROWS = 20_000  # a side, from which the components are learned


@dataclass
class KernelMap:
    """A row's kernel values at the landmarks, mixed into a few components."""

    landmarks: np.ndarray
    kernel: dict[str, Any]
    matrix: np.ndarray
    offset: np.ndarray

    keeps_training_rows = True

    def transform(self, X: np.ndarray) -> np.ndarray:
        blocks = (
            pairwise_kernels(X[rows], self.landmarks, **self.kernel) @ self.matrix
            for rows in gen_batches(len(X), _BLOCK_ROWS)
        )
        return np.vstack(list(blocks)) + self.offset


def transfer_components(
    source: np.ndarray,
    target: np.ndarray,
    landmarks: np.ndarray,
    kernel: dict[str, Any],
    n_components: int,
    mu: float,
) -> KernelMap:
    """The top eigenvectors of (KLK + mu I)^-1 KHK, scaled to give components of unit variance."""
    sums, scatter = np.zeros((2, len(landmarks))), np.zeros((len(landmarks), len(landmarks)))
    for total, side in zip(sums, (source, target), strict=True):
        for rows in gen_batches(len(side), _BLOCK_ROWS):
            values = pairwise_kernels(side[rows].astype(np.float64), landmarks, **kernel)
            total += values.sum(axis=0)
            scatter += values.T @ values
    n_rows = len(source) + len(target)
    mean = sums.sum(axis=0) / n_rows
    scatter -= n_rows * np.outer(mean, mean)  # KHK
    gap = sums[0] / len(source) - sums[1] / len(target)  # KLK is its outer product
    top = max(0, len(landmarks) - n_components), len(landmarks) - 1
    cost = np.outer(gap, gap) + mu * np.eye(len(landmarks))
    spreads, vectors = eigh(scatter, cost, subset_by_index=top)
    # Past the kernel's rank, a component is rounding error, which scaling would blow up.
    real = spreads > 1e-9 * max(spreads[-1], 1)
    scales = real * np.sqrt(n_rows / np.where(real, spreads, 1))
    matrix = (vectors * scales)[:, ::-1]
    return KernelMap(landmarks, kernel, matrix, -mean @ matrix)


def recolour(source: np.ndarray, target: np.ndarray, ridge: float) -> np.ndarray:
    """Give the source rows the target's mean and covariance."""

    def covariance_power(side: np.ndarray, power: float) -> np.ndarray:
        values, vectors = eigh(np.atleast_2d(np.cov(side, rowvar=False, bias=True)))
        values += ridge
        real = values > 1e-10 * values[-1]
        return vectors[:, real] * values[real] ** power @ vectors[:, real].T

    mixing = covariance_power(source, -0.5) @ covariance_power(target, 0.5)
    source_mean, target_mean = (side.mean(axis=0, dtype=np.float64) for side in (source, target))
    return (source - source_mean) @ mixing + target_mean


class TCA(ProjectingClassifier):
    """Transfer component analysis: kernel components of high variance on which the means agree.

    Parameters
    ----------
    estimator : the classifier fitted on the components; by default a linear SVM.
    n_components : how many are kept.
    mu : the ridge. The smaller it is, the more closely the two sides' means must agree.
    kernel, gamma : "rbf" or "linear", and the RBF's width, by default 1 / the total variance.
    n_landmarks : rows that the components are built on. With all the rows, the method is exact.
    scaling : "log", "minmax" or "none", applied to the numbers of both sides together.
    random_state : seeds the choice of landmarks and the base learner.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_components: int = 20,
        mu: float = 1.0,
        kernel: str = "rbf",
        gamma: float | None = None,
        n_landmarks: int = 1000,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.mu = mu
        self.kernel = kernel
        self.gamma = gamma
        self.n_landmarks = n_landmarks
        self.scaling = scaling
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        check_count("n_components", self.n_components)
        check_count("n_landmarks", self.n_landmarks)
        check_range("mu", self.mu, 0, np.inf, above=True)
        if self.gamma is not None:
            check_range("gamma", self.gamma, 0, np.inf, above=True)

    def _align(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        domains.require_shared("TCA")
        self.view_, source, target = domains.in_shared_view(self.scaling)
        source_sample, target_sample = (at_most(_TCA_ROWS, s, random) for s in (source, target))
        pooled = np.vstack([source_sample, target_sample])
        landmarks = at_most(self.n_landmarks, pooled, random).astype(np.float64)
        kernel: dict[str, Any] = {"metric": self.kernel}
        if self.kernel == "rbf":
            kernel["gamma"] = scale_gamma(landmarks) if self.gamma is None else self.gamma
        self.projection_ = transfer_components(
            source_sample, target_sample, landmarks, kernel, self.n_components, self.mu
        )
        return self.projection_.transform(source), codes


class CORAL(ProjectingClassifier):
    """Correlation alignment: whiten the source, then give it the target's covariance.

    Parameters
    ----------
    estimator : the classifier fitted on the recoloured source; by default a linear SVM.
    ridge : added to the diagonal of both covariances.
    scaling : "log", "minmax" or "none", applied to the numbers of both sides together.
    random_state : seeds the base learner.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], np.arange(20) >= 10
    >>> CORAL(scaling="none").fit(X, y, X_target=X - 10).predict([[-5], [5]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        ridge: float = 1.0,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.ridge = ridge
        self.scaling = scaling
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_range("ridge", self.ridge, 0, np.inf)

    def _align(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        domains.require_shared("CORAL")
        self.view_, source, target = domains.in_shared_view(self.scaling)
        return recolour(source, target, self.ridge), codes
