"""Turn an array or a frame, with its text and its gaps, into a matrix of numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from tocsin.errors import InputError

UNSEEN = -1
"""The code of a category that `Encoding.fit` did not meet."""

WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0)?")
"""As an integer or a float spells it. One gap turns a column of integers into floats."""


@dataclass
class Encoding:
    """The columns of a table and the categories of its text columns, as plain JSON data."""

    columns: list[str]
    categories: dict[str, list[str]]
    """Each text column's values, sorted. A value's code is its position here."""
    named: bool = True
    """False where the table had no names, so that `columns` holds x0, x1, ..."""

    def __post_init__(self) -> None:
        # An encoding may come from a model file.
        if not (
            _distinct_text(self.columns)
            and isinstance(self.categories, dict)
            and set(self.categories) <= set(self.columns)
            and all(map(_distinct_text, self.categories.values()))
        ):
            raise InputError("columns: names and categories must be text, without repeats")

    @classmethod
    def fit(cls, X: Any) -> "Encoding":
        """Learn the columns of a NumPy array, or of a pandas or Polars frame."""
        names = column_names(X)
        table = X if is_frame(X) else _as_matrix(X)
        columns = names or [f"x{position}" for position in range(table.shape[1])]
        categories = {}
        if not _is_numeric_matrix(table):
            for position, name in enumerate(columns):
                values = table_column(table, position)
                if _is_text(values):
                    categories[name] = values.cast(pl.String).drop_nulls().unique().sort().to_list()
        return cls(columns, categories, named=names is not None)

    @property
    def is_text(self) -> np.ndarray:
        """For each column, whether it holds category codes."""
        return np.array([name in self.categories for name in self.columns], dtype=bool)

    def extended(self, X: Any) -> "Encoding":
        """A copy that also knows the new categories in X. Known ones keep their codes."""
        table = X if is_frame(X) else _as_matrix(X)
        categories = {}
        for name, position in zip(self.columns, self._positions(table), strict=True):
            if name in self.categories:
                met = _as_text(table_column(table, position, text=True)).drop_nulls().unique()
                known = self.categories[name]
                categories[name] = known + sorted(set(spelt_as(known, met)) - set(known))
        return Encoding(self.columns, categories, self.named)

    def transform(
        self, X: Any, dtype: DTypeLike = np.float32, order: Literal["C", "F"] = "C"
    ) -> np.ndarray:
        """Give X as a matrix: text as codes or `UNSEEN`, missing and infinite values as NaN.

        Frames are matched by name and may have more columns. The result may be X itself.
        """
        table = X if is_frame(X) else _as_matrix(X)
        positions = self._positions(table)
        if _is_numeric_matrix(table) and not self.categories:
            with np.errstate(over="ignore"):
                matrix = np.asarray(table, dtype=dtype, order=order)
        elif _is_numeric_pandas(X) and not self.categories:
            # pandas takes some 30 microseconds to hand over each single column.
            with np.errstate(over="ignore"):
                matrix = np.array(X.to_numpy(dtype)[:, positions], order=order)
        else:
            number = pl.Float32 if np.dtype(dtype) == np.float32 else pl.Float64
            encoded = [
                self._encode(name, table_column(table, at, text=name in self.categories), number)
                for name, at in zip(self.columns, positions, strict=True)
            ]
            matrix = pl.DataFrame(encoded).to_numpy(
                order="c" if order == "C" else "fortran", writable=True
            )
        infinite = np.isinf(matrix)
        if infinite.any():
            matrix = matrix.copy(order=order)
            matrix[infinite] = np.nan
        return matrix

    def _positions(self, table: Any) -> list[int]:
        names = column_names(table)
        if self.named and names is not None:
            position = {name: at for at, name in enumerate(names)}
            if missing := [name for name in self.columns if name not in position]:
                more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
                raise InputError(f"missing columns: {', '.join(missing[:5])}{more}")
            return [position[name] for name in self.columns]
        if table.shape[1] != len(self.columns):
            raise InputError(f"X: has {table.shape[1]} columns, not {len(self.columns)}")
        return list(range(len(self.columns)))

    def _encode(self, name: str, values: pl.Series, number: type[pl.DataType]) -> pl.Series:
        if name in self.categories:
            text, known = _as_text(values), self.categories[name]
            codes = text.cast(pl.Enum(known), strict=False).to_physical().cast(number)
            if codes.null_count() > text.null_count():
                if (respelt := spelt_as(known, text)) is not text:
                    codes = respelt.cast(pl.Enum(known), strict=False).to_physical().cast(number)
                codes = codes.fill_null(UNSEEN).set(text.is_null(), None)
            return codes.alias(name)
        try:
            return (values.cast(pl.String) if _is_text(values) else values).cast(number).alias(name)
        except pl.exceptions.PolarsError:
            raise InputError(f"{name}: expected numbers, found {values.dtype}") from None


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


def spelt_as(known: list[str], text: pl.Series) -> pl.Series:
    """The text with 17.0 for 17, or 17 for 17.0, where only that spelling is known."""
    wholes = filter(None, map(WHOLE_NUMBER.fullmatch, known))
    twins = {it[1] if it[2] else f"{it[1]}.0": it[0] for it in wholes}
    twins = {twin: twins[twin] for twin in twins.keys() - known}
    return text.replace(twins) if twins else text


def _distinct_text(values: Any) -> bool:
    return (
        isinstance(values, list)
        and all(isinstance(value, str) for value in values)
        and len(set(values)) == len(values)
    )


def _as_matrix(X: Any) -> np.ndarray:
    matrix = np.asarray(X)
    if matrix.ndim != 2:
        raise InputError(f"X: expected rows and columns, found {matrix.ndim} dimensions")
    return matrix


def _is_numeric_matrix(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def _is_numeric_pandas(table: Any) -> bool:
    return hasattr(table, "iloc") and all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(table.dtypes)
    )


def _is_text(values: pl.Series) -> bool:
    return values.dtype in (pl.String, pl.Categorical, pl.Enum)


def _as_text(values: pl.Series) -> pl.Series:
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)


def table_column(table: Any, position: int, text: bool = False) -> pl.Series:
    """One column of any table. Untyped values are numbers if they all read so, unless `text`."""
    if isinstance(table, pl.DataFrame):
        return table.to_series(position)
    if isinstance(table, np.ndarray):
        values = table[:, position]
    else:
        column = table.iloc[:, position]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            values = column.to_numpy()
        elif column.dtype.kind in "biuf":
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        elif column.dtype.name != "object":
            codes, distinct = column.factorize()
            words = pl.Series([*map(str, distinct), None], dtype=pl.String)
            return words.gather(codes % len(words))
        else:
            values = column.to_numpy(dtype=object, na_value=None)
    if values.dtype.kind in "biufmM":
        return pl.Series(values)
    if not text:
        try:
            return pl.Series(values.astype(np.float64))
        except TypeError:  # None reads as a number, but pandas' NA does not
            with suppress(TypeError, ValueError):
                gaps = [is_missing(value) for value in values]
                return pl.Series(np.where(gaps, np.nan, values).astype(np.float64))
        except ValueError:
            pass
    return pl.Series(
        [it if type(it) is str else None if is_missing(it) else str(it) for it in values.tolist()],
        dtype=pl.String,
    )
