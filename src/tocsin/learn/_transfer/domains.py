"""A source table and a target table, checked and encoded so that their columns can be compared."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tocsin.errors import InputError, InputWarning
from tocsin.kernels.encoding import Encoding, spelt_as
from tocsin.learn._dense import DenseView, fit_view
from tocsin.learn._input import check_table
from tocsin.learn._rows import distinct


@dataclass
class Domain:
    """One side's encoded rows."""

    matrix: np.ndarray
    encoding: Encoding
    shared: np.ndarray
    """Positions of the columns that the other side has too, in the same order on both sides."""


@dataclass
class Domains:
    """Both sides, whose shared text columns have the same codes."""

    source: Domain
    target: Domain
    target_order: np.ndarray
    """Where each target row stood when it was given."""

    @classmethod
    def of(cls, X: Any, X_target: Any, *, share_columns: bool = True) -> "Domains":
        """Columns are shared by name, or by position if a side has no names and widths agree."""
        X, X_target = check_table(X), _check_target(X_target)
        source, target = Encoding.fit(X), Encoding.fit(X_target)
        pairs = _matching_columns(source, target) if share_columns else []
        for in_source, in_target in pairs:
            name, target_name = source.columns[in_source], target.columns[in_target]
            if name in source.categories:
                known, met = source.categories[name], target.categories[target_name]
                both = sorted({*known, *spelt_as(known, pl.Series(met, dtype=pl.String))})
                source.categories[name] = target.categories[target_name] = both
        in_sources, in_targets = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return cls(
            Domain(source.transform(X), source, in_sources),
            Domain(target.transform(X_target), target, in_targets),
            np.arange(X_target.shape[0]),
        )

    def shuffle_target(self, random: np.random.RandomState, codes: np.ndarray | int = 0) -> None:
        """Erase the order of the target's rows: however they were sorted, the result is the same.

        `codes` are the rows' labels, if they have any, which then set equal rows apart.
        """
        place = distinct(self.target.matrix)[1]
        by_content = np.argsort(place + len(place) * codes, kind="stable")
        self.target_order = random.permutation(by_content)
        self.target.matrix = self.target.matrix[self.target_order]

    def source_as_target(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Source rows laid out in the target's columns, missing where the source has none."""
        shared = self.source.matrix[rows][:, self.source.shared]
        matrix = np.full((len(shared), self.target.matrix.shape[1]), np.nan, dtype=np.float32)
        matrix[:, self.target.shared] = shared
        return matrix

    def require_shared(self, method: str) -> None:
        """For a method that can use shared columns only: refuse none, and warn of the rest."""
        columns = self.target.encoding.columns
        if not len(self.target.shared):
            raise InputError(
                f"{method}: the source and the target share no column; "
                "only HeTL, CeHTL and HeMap can work without"
            )
        if unused := len(columns) - len(self.target.shared):
            message = f"{method}: ignores {unused} of the target's columns, which the source lacks"
            warnings.warn(message, InputWarning, stacklevel=4)

    def in_shared_view(self, scaling: str = "log") -> tuple[DenseView, np.ndarray, np.ndarray]:
        """A view of the shared columns, for rows in the target's layout, and both sides in it.

        The two sides count alike in its scaling, whatever their sizes.
        """
        source, target = (side.matrix[:, side.shared] for side in (self.source, self.target))
        shared, encoding = self.target.shared, self.target.encoding
        names = [encoding.columns[at] for at in shared]
        text = {name: encoding.categories[name] for name in names if name in encoding.categories}
        weight = np.repeat([1 / len(source), 1 / len(target)], [len(source), len(target)])
        view = fit_view(np.vstack([source, target]), Encoding(names, text), scaling, weight)
        placed = replace(
            view, numeric=shared[view.numeric], indicator_column=shared[view.indicator_column]
        )
        return placed, view.transform(source), view.transform(target)


def _check_target(X_target: Any) -> Any:
    try:
        return check_table(X_target)
    except ValueError as error:
        cause = str(error).splitlines()[0].removeprefix("X: ")
        raise InputError(f"X_target: {cause}") from error


def _matching_columns(source: Encoding, target: Encoding) -> list[tuple[int, int]]:
    if source.named and target.named:
        position = {name: at for at, name in enumerate(source.columns)}
        pairs = [(position[name], at) for at, name in enumerate(target.columns) if name in position]
    elif len(source.columns) == len(target.columns):
        pairs = [(at, at) for at in range(len(target.columns))]
    else:
        pairs = []
    source_text, target_text = source.is_text, target.is_text
    return [(left, right) for left, right in pairs if source_text[left] == target_text[right]]
