"""The latent spaces of HeTL and HeMap, for a source S and a target T whose rows are paired.

Every matrix that either method builds lies in the span of the columns of S and T. So both work in
a basis of that span, and after one pass over the rows their cost does not depend on how many.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, svd


@dataclass
class PairedRows:
    """S and T, centred and of unit norm, in an orthonormal basis of the span of their columns."""

    source: np.ndarray
    target: np.ndarray
    columns: np.ndarray
    """The centred columns of S and T side by side, one row a pair."""
    to_basis: np.ndarray
    """`columns @ to_basis` is the basis."""
    target_centre: np.ndarray
    target_norm: float

    @classmethod
    def of(cls, source: np.ndarray, target: np.ndarray) -> "PairedRows":
        width = source.shape[1]
        columns = np.hstack([source, target], dtype=np.float64)
        centre = columns.mean(axis=0)
        columns -= centre
        gram = columns.T @ columns
        norms = np.sqrt([np.trace(gram[:width, :width]), np.trace(gram[width:, width:])])
        norms[norms == 0] = 1
        scale = np.repeat(norms, [width, target.shape[1]])
        values, vectors = eigh(gram / np.outer(scale, scale))
        rank = max(1, int(np.count_nonzero(values > 1e-12)))
        roots, vectors = np.sqrt(np.maximum(values[-rank:], 1e-12)), vectors[:, -rank:]
        reduced = (vectors * roots).T
        to_basis = vectors / roots / scale[:, None]
        return cls(
            reduced[:, :width], reduced[:, width:], columns, to_basis, centre[width:], norms[1]
        )

    def expand(self, latent: np.ndarray) -> np.ndarray:
        """From the basis back to one row a pair, scaled so that a unit column has unit variance."""
        return self.columns @ (self.to_basis @ latent) * np.sqrt(len(self.columns))

    def target_projection(self, latent: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The affine map, as (matrix, offset), that best takes target rows to `expand(latent)`."""
        width = self.target.shape[1]
        gram = self.target.T @ self.target + ridge / width * np.eye(width)
        matrix = np.linalg.lstsq(gram, self.target.T @ latent)[0]
        matrix *= np.sqrt(len(self.columns)) / self.target_norm
        return matrix, -self.target_centre @ matrix


def hetl_objective(
    S: np.ndarray, T: np.ndarray, V_S: np.ndarray, V_T: np.ndarray, beta: float
) -> float:
    """Equation (4), for orthonormal V and the best P, which is then V'S or V'T."""
    distortion = sum(np.sum((X - V @ (V.T @ X)) ** 2) for X, V in ((S, V_S), (T, V_T)))
    return float(distortion + beta * np.sum((V_T - V_S) ** 2))


def hetl_spaces(
    S: np.ndarray, T: np.ndarray, k: int, beta: float, max_iter: int, tol: float
) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """Minimise equation (4) over one matrix at a time. Gives V_S, V_T and each round's objective.

    The V are kept orthonormal, since otherwise shrinking V and growing P always does better.
    """
    # The solution for an infinite beta, where the two spaces coincide.
    V_S = V_T = _leading_vectors(np.hstack([S, T]), k)
    objective = [hetl_objective(S, T, V_S, V_T, beta)]
    for _ in range(max_iter):
        P_S, P_T = V_S.T @ S, V_T.T @ T
        V_S = _nearest_orthonormal(S @ P_S.T + beta * V_T)
        V_T = _nearest_orthonormal(T @ P_T.T + beta * V_S)
        objective.append(hetl_objective(S, T, V_S, V_T, beta))
        if objective[-2] - objective[-1] <= tol * objective[-2]:
            break
    return V_S, V_T, objective


def hemap_spaces(
    S: np.ndarray, T: np.ndarray, k: int, beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """V_S and V_T, stacked the top eigenvectors of HeMap's matrix, found from its square root.

    The matrix is [[2 SS' + b TT', c], [c, 2 TT' + b SS']], with b = beta^2 / 2 and
    c = beta (SS' + TT').
    """
    root = np.block([[S, beta / 2 * T], [beta / 2 * S, T]])
    V_S, V_T = np.vsplit(_leading_vectors(root, k) * np.sqrt(2), 2)
    return V_S, V_T


def _leading_vectors(matrix: np.ndarray, k: int) -> np.ndarray:
    return svd(matrix, full_matrices=False)[0][:, :k]


def _nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    left, _, right = svd(matrix, full_matrices=False)
    return left @ right
