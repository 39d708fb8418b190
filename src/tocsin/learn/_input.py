"""The one place where estimators check X, y and sample_weight."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tocsin.errors import InputError
from tocsin.kernels.encoding import Encoding, column_names, is_frame, is_missing


class TableInputMixin:
    """Declares that an estimator takes text and missing values. List it before other bases."""

    encoding_: Encoding
    classes_: np.ndarray
    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class Training(NamedTuple):
    """Checked training data."""

    X: np.ndarray
    y: np.ndarray
    """Positions in the estimator's `classes_`."""
    weight: np.ndarray


def check_training(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    dtype: DTypeLike = np.float32,
    order: Literal["C", "F"] = "C",
) -> Training:
    """Check the arguments of `fit`. Sets `classes_` and all that `fit_input` sets."""
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    matrix = fit_input(estimator, X, dtype=dtype, order=order)
    estimator.classes_, codes = encode_labels(y, len(matrix))
    return Training(matrix, codes, check_weights(sample_weight, len(matrix)))


def fit_input(
    estimator: Any, X: Any, *, dtype: DTypeLike = np.float32, order: Literal["C", "F"] = "C"
) -> np.ndarray:
    """Encode training rows. Sets `encoding_`, `n_features_in_` and `feature_names_in_`."""
    table = check_table(X)
    validate_data(estimator, table, skip_check_array=True)
    estimator.encoding_ = Encoding.fit(table)
    return estimator.encoding_.transform(table, dtype, order)


def check_input(
    estimator: Any, X: Any, *, dtype: DTypeLike = np.float32, order: Literal["C", "F"] = "C"
) -> np.ndarray:
    """Encode rows for a fitted estimator. Frames are matched by column name."""
    check_is_fitted(estimator)
    table = check_table(X)
    encoding = estimator.encoding_
    if not (encoding.named and column_names(table)) and table.shape[1] != len(encoding.columns):
        raise InputError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} "
            f"is expecting {len(encoding.columns)} features as input"
        )
    return encoding.transform(table, dtype, order)


def check_table(X: Any) -> Any:
    """Give X as a frame or a dense 2-D array, with at least one row and one column."""
    if not is_frame(X):
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            # NumPy would spell the numbers and the NaNs of a mixed list as text.
            X = np.array(X, dtype=object)
        return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if 0 in X.shape:
        raise InputError(f"X: has {X.shape[0]} rows and {X.shape[1]} columns")
    return X


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and each row's position among them."""
    if isinstance(y, pl.Series) and y.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = y.cast(pl.String)
    else:
        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind == "O":
            words = labels.tolist()
            if any(map(is_missing, set(words))):
                raise InputError("y: some labels are missing")
        if labels.dtype.kind != "O" or not all(isinstance(word, str) for word in set(words)):
            _check_length("y", len(labels), n_rows)
            check_array(labels, dtype=None, ensure_2d=False, input_name="y")
            check_classification_targets(labels)
            return np.unique(labels, return_inverse=True)
        text = pl.Series(words, dtype=pl.String)
    _check_length("y", len(text), n_rows)
    if text.null_count():
        raise InputError("y: some labels are missing")
    # Sorting Python strings, as np.unique would, takes longer than fitting some of the models.
    classes = text.unique().sort().to_list()
    codes = text.cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.intp)
    return np.array(classes, dtype=object), codes


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Give one float64 weight a row, in an array that the caller may change."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.ndim != 1:
        raise InputError("sample_weight: must be one number a row")
    _check_length("sample_weight", len(weight), n_rows)
    if not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError("sample_weight: must be finite and not negative")
    if not weight.any():
        raise InputError("sample_weight: every weight is zero")
    return weight


def _check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(f"{name}: has {length} values for {n_rows} rows")


def signed_log(values: np.ndarray) -> np.ndarray:
    """Compress counts and sizes that span many orders of magnitude."""
    return np.copysign(np.log1p(np.abs(values)), values)


@dataclass
class DenseView:
    """An encoded matrix as distance methods want it: no gaps, and comparable columns.

    Numbers are log-scaled and standardised, with the mean for a missing value. They come first,
    and then one indicator for each common category of each text column.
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
        max_categories: int = 100,
    ) -> "DenseView":
        """Learn the view from the output of `encoding.transform`."""
        weight = np.ones(len(matrix)) if weight is None else weight
        numeric = np.flatnonzero(~encoding.is_text)
        centre, scale = np.zeros(len(numeric)), np.ones(len(numeric))
        for at, column in enumerate(numeric):
            values = matrix[:, column].astype(np.float64)
            known = ~np.isnan(values) & (weight > 0)
            if known.any():
                values = signed_log(values[known]) if log else values[known]
                centre[at] = np.average(values, weights=weight[known])
                if values.min() < values.max():
                    variance = np.average((values - centre[at]) ** 2, weights=weight[known])
                    scale[at] = np.sqrt(variance)
        columns: list[int] = []
        codes: list[int] = []
        for column in np.flatnonzero(encoding.is_text):
            known = matrix[:, column] >= 0
            totals = np.bincount(matrix[known, column].astype(np.intp), weight[known])
            common = np.argsort(-totals, kind="stable")[:max_categories]
            codes.extend(np.sort(common[totals[common] > 0]))
            columns.extend([int(column)] * (len(codes) - len(columns)))
        return cls(
            numeric, centre, scale, np.array(columns, np.intp), np.array(codes, np.intp), log
        )

    @property
    def source(self) -> np.ndarray:
        """For each column of the view, the column that it came from."""
        return np.concatenate([self.numeric, self.indicator_column])

    def transform(self, matrix: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Give the view of an encoded matrix."""
        n_numeric = len(self.numeric)
        view = np.empty((len(matrix), n_numeric + len(self.indicator_code)), dtype=dtype)
        # Blocks keep the temporary arrays in the processor's cache.
        for start in range(0, len(matrix), 4096):
            block, out = matrix[start : start + 4096], view[start : start + 4096]
            numbers = block[:, self.numeric].astype(dtype, copy=False)
            numbers = ((signed_log(numbers) if self.log else numbers) - self.centre) / self.scale
            out[:, :n_numeric] = np.where(np.isnan(numbers), 0, numbers)
            out[:, n_numeric:] = block[:, self.indicator_column] == self.indicator_code
        return view
