"""Encoded rows as distance methods want them: no gaps, and comparable columns."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from tocsin.kernels.encoding import Encoding

SCALINGS = ("log", "minmax", "none")

_MAX_INDICATORS = 100  # for one text column
_WIDEST_SPAN = 6  # of a log-scaled column
_BLOCK_ROWS = 512  # their temporary arrays stay in the processor's cache


@dataclass
class DenseView:
    """Numbers are log-scaled and standardised, with the mean for a missing value.

    They come first, and then one indicator for each common category of each text column.
    """

    numeric: np.ndarray
    """Positions of the columns of numbers."""
    centre: np.ndarray
    scale: np.ndarray
    indicator_column: np.ndarray
    indicator_code: np.ndarray
    log: bool = True

    @classmethod
    def fit(
        cls,
        matrix: np.ndarray,
        encoding: Encoding,
        weight: np.ndarray | None = None,
        *,
        log: bool = True,
        standardise: bool = True,
    ) -> "DenseView":
        """Learn the view from the output of `encoding.transform`."""
        weight = np.ones(len(matrix)) if weight is None else weight
        numeric = np.flatnonzero(~encoding.is_text)
        centre, scale = np.zeros(len(numeric)), np.ones(len(numeric))
        if standardise:
            for at, column in enumerate(numeric):
                values = matrix[:, column].astype(np.float64)
                centre[at], scale[at] = _moments(_signed_log(values) if log else values, weight)
        indicators = [
            (column, code)
            for column in np.flatnonzero(encoding.is_text)
            for code in _common_codes(matrix[:, column], weight)
        ]
        columns, codes = np.array(indicators, np.intp).reshape(-1, 2).T
        return cls(numeric, centre, scale, columns, codes, log)

    @property
    def source(self) -> np.ndarray:
        """For each column of the view, the column that it came from."""
        return np.concatenate([self.numeric, self.indicator_column])

    def transform(self, matrix: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Give the view of an encoded matrix."""
        n_numeric = len(self.numeric)
        view = np.empty((len(matrix), n_numeric + len(self.indicator_code)), dtype=dtype)
        for start in range(0, len(matrix), _BLOCK_ROWS):
            block, out = matrix[start : start + _BLOCK_ROWS], view[start : start + _BLOCK_ROWS]
            numbers = block.take(self.numeric, axis=1).astype(dtype, copy=False)
            numbers = (_signed_log(numbers) if self.log else numbers) - self.centre
            numbers /= self.scale
            numbers[np.isnan(numbers)] = 0
            out[:, :n_numeric] = numbers
            out[:, n_numeric:] = block.take(self.indicator_column, axis=1) == self.indicator_code
        return view


def fit_view(
    matrix: np.ndarray, encoding: Encoding, scaling: str = "log", weight: np.ndarray | None = None
) -> DenseView:
    """A view for a kernel, whose numbers are log-standardised, min-max scaled, or left alone."""
    if scaling == "none":
        return DenseView.fit(matrix, encoding, weight, log=False, standardise=False)
    view = DenseView.fit(matrix, encoding, weight, log=scaling == "log")
    rows = matrix if weight is None else matrix[weight > 0]
    ends = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)], np.float64)[:, view.numeric]
    span = np.ptp(_signed_log(ends) if view.log else ends, axis=0)
    if scaling == "minmax":
        # Centring moves no row nearer to another, and keeps the mean as the fill for gaps.
        return replace(view, scale=np.where(span > 0, span, 1.0))
    # Standardised, a column that is nearly always 0 would put its few other rows far from all.
    return replace(view, scale=np.fmax(view.scale, span / _WIDEST_SPAN))


def scale_gamma(X: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The RBF width at which two typical rows have a kernel value of about exp(-2)."""
    centred = X - np.average(X, axis=0, weights=weight)
    variance = float(np.average(np.einsum("ij,ij->i", centred, centred), weights=weight))
    return 1 / variance if variance > 1e-12 else 1.0


def _signed_log(values: np.ndarray) -> np.ndarray:
    """Compress counts and sizes that span many orders of magnitude."""
    return np.copysign(np.log1p(np.abs(values)), values)


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of the known values; 0 and 1 where they have none."""
    known = ~np.isnan(values) & (weight > 0)
    if not known.all():
        values, weight = values[known], weight[known]
    if not len(values):
        return 0.0, 1.0
    total = weight.sum()
    mean = (values * weight).sum() / total
    if values.min() == values.max():
        return mean, 1.0
    return mean, np.sqrt(((values - mean) ** 2 * weight).sum() / total)


def _common_codes(codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    known = codes >= 0
    totals = np.bincount(codes[known].astype(np.intp), weight[known])
    common = np.argsort(-totals, kind="stable")[:_MAX_INDICATORS]
    return np.sort(common[totals[common] > 0])
