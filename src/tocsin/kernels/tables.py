"""One way to the columns of a NumPy array, a pandas frame and a Polars frame."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from tocsin.errors import InputError

_NUMBER_KINDS = "biuf"


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or Polars frame. pandas is known by its shape, not imported."""
    return isinstance(X, pl.DataFrame) or (hasattr(X, "iloc") and X.ndim == 2)


def column_names(X: Any) -> list[str] | None:
    """A frame's column names, where they are all text."""
    if not is_frame(X):
        return None
    # Iterating over a pandas index is many times slower than listing it.
    names = X.columns.tolist() if hasattr(X, "iloc") else X.columns
    return [str(name) for name in names] if all(isinstance(name, str) for name in names) else None


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN, NaT or pandas' NA, which has no truth value."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True


def is_text(values: pl.Series) -> bool:
    return isinstance(values.dtype, (pl.String, pl.Categorical, pl.Enum))


def as_table(X: Any) -> Any:
    """A frame as it is, and anything else as a 2-D array."""
    if is_frame(X):
        return X
    matrix = np.asarray(X)
    if matrix.ndim != 2:
        raise InputError(f"X: expected rows and columns, found {matrix.ndim} dimensions")
    return matrix


def holds_numpy_numbers(table: Any) -> np.ndarray:
    """For each column, whether it has one of NumPy's types of number. No Polars column has."""
    if isinstance(table, pl.DataFrame):
        return np.zeros(table.width, bool)
    if isinstance(table, np.ndarray):
        return np.full(table.shape[1], table.dtype.kind in _NUMBER_KINDS)
    dtypes = table.dtypes.tolist()
    return np.array([isinstance(it, np.dtype) and it.kind in _NUMBER_KINDS for it in dtypes], bool)


def cast_columns(table: Any, positions: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Columns that `holds_numpy_numbers`, as a matrix in C order. It may be the table itself."""
    if not np.array_equal(positions, np.arange(table.shape[1])):
        table = table.take(positions, axis=1)
    with np.errstate(over="ignore"):
        if isinstance(table, np.ndarray):
            return np.asarray(table, dtype, order="C")
        return np.array(table.to_numpy(dtype), order="C")  # a copy, as pandas' views are read-only


def table_column(table: Any, position: int, text: bool = False) -> pl.Series:
    """One column of any table. Untyped values are numbers if they all read so, unless `text`."""
    if isinstance(table, pl.DataFrame):
        return table.to_series(position)
    if isinstance(table, np.ndarray):
        return _from_array(table[:, position], text)
    column = table.iloc[:, position]
    if isinstance(column.dtype, np.dtype):
        return _from_array(column.to_numpy(), text)
    if column.dtype.kind in _NUMBER_KINDS:  # one of pandas' nullable types
        return pl.Series(column.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, distinct = column.factorize()
    words = pl.Series([*map(str, distinct), None], dtype=pl.String)
    return words.gather(codes % len(words))  # a gap's code is -1


def _from_array(values: np.ndarray, text: bool) -> pl.Series:
    if values.dtype.kind in _NUMBER_KINDS + "mM":
        return pl.Series(values)
    if not text:
        with suppress(TypeError, ValueError):
            return pl.Series(_as_floats(values))
    return pl.Series(
        [it if type(it) is str else None if is_missing(it) else str(it) for it in values.tolist()],
        dtype=pl.String,
    )


def _as_floats(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64)
    except TypeError:  # None reads as a number, but pandas' NA does not
        return np.where([is_missing(it) for it in values], np.nan, values).astype(np.float64)
