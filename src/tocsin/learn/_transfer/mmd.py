"""Source weights that bring the source's kernel mean nearest to the target's."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from tocsin.kernels.compiling import kernel
from tocsin.learn._dense import SCALINGS, scale_gamma
from tocsin.learn._parameters import check_choice, check_range
from tocsin.learn._rows import at_most
from tocsin.learn._transfer.domains import Domains

_EXACT_ROWS = 6_000  # their kernel matrix takes 144 MB
_BLOCK_ROWS = 2_000
_MAX_SWEEPS = 20_000
_RESOLUTION = 1e-4  # of a weight
_NEGLIGIBLE = 1e-7  # a squared discrepancy that single-precision kernels cannot tell from none


def mmd_weights(
    X: Any,
    X_target: Any,
    *,
    gamma: float | None = None,
    max_weight: float = 1.0,
    scaling: str = "none",
    tol: float = 5e-3,
    random_state: Any = 0,
) -> np.ndarray:
    """Weigh each source row by how much it helps the source to look like the target.

    Minimises the squared maximum mean discrepancy
    ``|mean(phi(X_target)) - mean(weights * phi(X))|^2`` under an RBF kernel, subject to
    ``0 <= weights <= max_weight``. Up to 6,000 rows a side, this is the whole quadratic programme.
    A larger source is dealt into random blocks of 2,000 rows, each matched to a sample of the
    target, so that time and memory grow in step with the rows.

    Parameters
    ----------
    X, X_target : arrays or frames. Their shared columns are used; text becomes indicators.
    gamma : the kernel is ``exp(-gamma * distance^2)``. By default, 1 / the total variance.
    max_weight : the upper bound, 1 in the ACTrAdaBoost paper.
    scaling : "none", "log" or "minmax", applied to numbers before distances are taken.
    tol : stop when the discrepancy is provably within this share of its least value.
    random_state : deals the blocks of a large input.

    Examples
    --------
    >>> mmd_weights([[0.0], [0.1], [9.0]], [[0.0], [0.1]], gamma=1.0).round(2)
    array([1., 1., 0.])
    """
    for name, value in {"gamma": gamma, "max_weight": max_weight, "tol": tol}.items():
        if value is not None:
            check_range(name, value, 0, 1e12, above=True)
    check_choice("scaling", scaling, SCALINGS)
    domains = Domains.of(X, X_target)
    domains.require_shared("mmd_weights")
    _, source, target = domains.in_shared_view(scaling)
    return match_means(source, target, check_random_state(random_state), gamma, max_weight, tol)


def match_means(
    source: np.ndarray,
    target: np.ndarray,
    random: np.random.RandomState,
    gamma: float | None = None,
    max_weight: float = 1.0,
    tol: float = 5e-3,
) -> np.ndarray:
    """`mmd_weights` for rows that are already dense."""
    if gamma is None:
        sides = (at_most(_EXACT_ROWS, side, random) for side in (source, target))
        gamma = scale_gamma(np.vstack(list(sides)).astype(np.float64))
    exact = len(source) <= _EXACT_ROWS
    n_blocks = 1 if exact else -(-len(source) // _BLOCK_ROWS)
    weights = np.empty(len(source))
    for rows in np.array_split(random.permutation(len(source)), n_blocks):
        block = source[rows]
        sample = at_most(_EXACT_ROWS if exact else _BLOCK_ROWS, target, random)
        weights[rows], converged = _descend(
            _kernel(block, block, gamma),
            len(block) * _kernel(block, sample, gamma).mean(axis=1, dtype=np.float64),
            float(len(block) ** 2 * _kernel(sample, sample, gamma).mean(dtype=np.float64)),
            float(max_weight),
            float(tol),
        )
        if not converged:
            warnings.warn("mmd_weights: stopped short of tol", ConvergenceWarning, stacklevel=3)
    # A kernel is never quite 0, so even the remotest row has some trace of a weight.
    weights[weights < _RESOLUTION * min(max_weight, 1)] = 0
    return weights


def _kernel(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    """The RBF kernel in single precision, from distances that are taken in double."""
    centre = right.mean(axis=0, dtype=np.float64)
    left, right = left - centre, right - centre
    # With the norms as two more columns, one product gives the whole exponent.
    left = np.column_stack([left, (left**2).sum(axis=1), np.ones(len(left))])
    right = gamma * np.column_stack([2 * right, -np.ones(len(right)), -(right**2).sum(axis=1)])
    kernel = np.empty((len(left), len(right)), dtype=np.float32)
    for start in range(0, len(left), 256):
        rows = slice(start, start + 256)
        # The floor keeps clear of subnormal numbers, which are many times slower.
        np.clip(left[rows] @ right.T, -50, 0, out=kernel[rows])
        np.exp(kernel[rows], out=kernel[rows])
    return kernel


@kernel
def _descend(
    kernel: np.ndarray, pull: np.ndarray, constant: float, max_weight: float, tol: float
) -> tuple[np.ndarray, bool]:
    """Minimise w'Kw - 2 pull'w + constant over the box, one exact coordinate step at a time."""
    n = len(pull)
    weights = np.zeros(n)
    slope = -pull  # half the gradient
    least_step = 0.0
    for _ in range(_MAX_SWEEPS):
        for i in range(n):
            step = min(max(weights[i] - slope[i], 0.0), max_weight) - weights[i]
            if abs(step) > least_step:
                weights[i] += step
                for j in range(n):
                    slope[j] += step * kernel[i, j]
        value, gap, largest_step = constant, 0.0, 0.0
        for i in range(n):
            value += weights[i] * (slope[i] - pull[i])
            # By convexity, no point of the box lies further below `value` than this sum.
            gap += 2 * slope[i] * (weights[i] - (max_weight if slope[i] < 0 else 0.0))
            step = min(max(weights[i] - slope[i], 0.0), max_weight) - weights[i]
            largest_step = max(largest_step, abs(step))
        if min(gap, value) <= max(tol * value, _NEGLIGIBLE * n * n) or largest_step < _RESOLUTION:
            return weights, True
        # A step costs a pass over the rows, so small ones wait until the large ones are taken.
        least_step = largest_step / 10
    return weights, False
