"""The one place where estimators check X, y and sample_weight."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tocsin.errors import InputError
from tocsin.kernels.encoding import Encoding
from tocsin.kernels.tables import column_names, is_frame, is_missing, is_text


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


def check_training(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Training:
    """Check and encode the arguments of `fit`.

    Sets `classes_`, `encoding_`, `n_features_in_` and `feature_names_in_`.
    """
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    table = check_table(X)
    validate_data(estimator, table, skip_check_array=True)
    estimator.encoding_ = Encoding.fit(table)
    matrix = estimator.encoding_.transform(table)
    estimator.classes_, codes = encode_labels(y, len(matrix))
    return Training(matrix, codes, check_weights(sample_weight, len(matrix)))


def check_input(estimator: Any, X: Any) -> np.ndarray:
    """Encode rows for a fitted estimator. Frames are matched by column name."""
    table = check_width(estimator, X)
    return estimator.encoding_.transform(table)


def check_width(estimator: Any, X: Any) -> Any:
    """X as a table for a fitted estimator. A wrong width is refused in scikit-learn's words."""
    check_is_fitted(estimator)
    table, encoding = check_table(X), estimator.encoding_
    if table.shape[1] != len(encoding.columns) and not (encoding.named and column_names(table)):
        raise InputError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} "
            f"is expecting {len(encoding.columns)} features as input"
        )
    return table


def check_table(X: Any) -> Any:
    """Give X as a frame or a dense 2-D array, with at least one row and one column."""
    if is_frame(X):
        if 0 in X.shape:
            raise InputError(f"X: has {X.shape[0]} rows and {X.shape[1]} columns")
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # check_array would take longer than predicting a few rows does
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        # NumPy would spell the numbers and the NaNs of a mixed list as text.
        X = np.array(X, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and each row's position among them."""
    if isinstance(y, pl.Series) and is_text(y):
        return _encode_words(y.cast(pl.String), n_rows)
    labels = column_or_1d(y, warn=True)
    if labels.dtype.kind == "O":
        met = set(labels.tolist())
        if any(map(is_missing, met)):
            raise InputError("y: some labels are missing")
        if all(isinstance(label, str) for label in met):
            return _encode_words(pl.Series(labels.tolist(), dtype=pl.String), n_rows)
    check_length("y", len(labels), n_rows)
    check_array(labels, dtype=None, ensure_2d=False, input_name="y")
    check_classification_targets(labels)
    return np.unique(labels, return_inverse=True)


def _encode_words(text: pl.Series, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorting Python strings, as np.unique would, takes longer than fitting some of the models."""
    check_length("y", len(text), n_rows)
    if text.null_count():
        raise InputError("y: some labels are missing")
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
    check_length("sample_weight", len(weight), n_rows)
    if not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError("sample_weight: must be finite and not negative")
    if not weight.any():
        raise InputError("sample_weight: every weight is zero")
    return weight


def check_length(name: str, length: int, n_rows: int) -> None:
    """Refuse an argument that has not one value a row."""
    if length != n_rows:
        raise InputError(f"{name}: has {length} values for {n_rows} rows")
