"""Turn an array or a frame, with its text and its gaps, into a matrix of numbers."""

import re
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from tocsin.errors import InputError
from tocsin.kernels.tables import (
    as_table,
    cast_columns,
    column_names,
    holds_numpy_numbers,
    is_text,
    table_column,
)

UNSEEN = -1
"""The code of a category that `Encoding.fit` did not meet."""

WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0)?")
"""As an integer or a float spells it. One gap turns a column of integers into floats."""


@dataclass
class Encoding:
    """The columns of a table and the categories of its text columns, as plain JSON data."""

    columns: list[str]
    categories: dict[str, list[str]]
    """Each text column's values, which `fit` sorts. A value's code is its position here."""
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
        table = as_table(X)
        names = column_names(table)
        columns = names or [f"x{position}" for position in range(table.shape[1])]
        categories = {}
        for position in np.flatnonzero(~holds_numpy_numbers(table)).tolist():
            if is_text(values := table_column(table, position)):
                met = values.cast(pl.String).drop_nulls().unique()
                categories[columns[position]] = met.sort().to_list()
        return cls(columns, categories, named=names is not None)

    @property
    def is_text(self) -> np.ndarray:
        """For each column, whether it holds category codes."""
        return np.array([name in self.categories for name in self.columns], dtype=bool)

    def extended(self, X: Any) -> "Encoding":
        """A copy that also knows the new categories in X. Known ones keep their codes."""
        table = as_table(X)
        categories = {}
        for name, position in zip(self.columns, self._positions(table), strict=True):
            if name in self.categories:
                met = _as_text(table_column(table, position, text=True)).drop_nulls().unique()
                known = self.categories[name]
                categories[name] = known + sorted(set(spelt_as(known, met)) - set(known))
        return Encoding(self.columns, categories, self.named)

    def transform(self, X: Any, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Give X as a matrix: text as codes or `UNSEEN`, missing and infinite values as NaN.

        Frames are matched by name and may have more columns. The result may be X itself.
        """
        table = as_table(X)
        positions = np.array(self._positions(table), np.intp)
        # Fetching single columns is slow, so those that need only a cast are taken together.
        plain = holds_numpy_numbers(table)[positions]
        if self.categories:
            plain &= ~self.is_text
        if not plain.any():
            matrix = self._encode_columns(table, positions, ~plain, dtype)
        elif plain.all():
            matrix = cast_columns(table, positions, dtype)
        else:
            matrix = np.empty((len(table), len(positions)), dtype)
            matrix[:, plain] = cast_columns(table, positions[plain], dtype)
            matrix[:, ~plain] = self._encode_columns(table, positions, ~plain, dtype)
        infinite = np.isinf(matrix)
        if infinite.any():
            matrix = matrix.copy()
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

    def _encode_columns(
        self, table: Any, positions: np.ndarray, wanted: np.ndarray, dtype: DTypeLike
    ) -> np.ndarray:
        """The `wanted` ones of `columns`, which lie at `positions` in the table, one by one."""
        number = pl.Float32 if np.dtype(dtype) == np.float32 else pl.Float64
        encoded = []
        for name, at in compress(zip(self.columns, positions.tolist(), strict=True), wanted):
            if name in self.categories:
                values = _codes(table_column(table, at, text=True), self.categories[name], number)
            else:
                values = _numbers(table_column(table, at), name, number)
            encoded.append(values.alias(name))
        return pl.DataFrame(encoded).to_numpy(order="c", writable=True)


def _codes(values: pl.Series, known: list[str], number: type[pl.DataType]) -> pl.Series:
    text, categories = _as_text(values), pl.Enum(known)
    codes = text.cast(categories, strict=False).to_physical().cast(number)
    if codes.null_count() == text.null_count():
        return codes
    if (respelt := spelt_as(known, text)) is not text:
        codes = respelt.cast(categories, strict=False).to_physical().cast(number)
    return codes.fill_null(UNSEEN).set(text.is_null(), None)


def _numbers(values: pl.Series, name: str, number: type[pl.DataType]) -> pl.Series:
    try:
        return (values.cast(pl.String) if is_text(values) else values).cast(number)
    except pl.exceptions.PolarsError:
        raise InputError(f"{name}: expected numbers, found {values.dtype}") from None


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


def _as_text(values: pl.Series) -> pl.Series:
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)
