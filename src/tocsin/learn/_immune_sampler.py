"""CIRAFID's immune step on its own, as an oversampler for any classifier."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, column_or_1d

from tocsin.kernels.hamming import nearest
from tocsin.learn._immune import ImmuneMixin
from tocsin.learn._input import TableInputMixin, Training, check_table, check_training
from tocsin.learn._rows import merge_rows


class ImmuneSampler(ImmuneMixin, TableInputMixin, BaseEstimator):
    """Adds rows to the rare classes by breeding and vaccinating antibodies, as `CIRAFID` does.

    It has imbalanced-learn's `fit_resample`, and so works in that library's pipelines. Each cell
    of a new row is copied from a training row with the same genes there, so text stays text and
    whole numbers stay whole.

    Parameters
    ----------
    n_antibodies : int
        Classes with fewer distinct bit strings are bred up to this many, or to as many as the
        largest class has if that is less.
    vaccinate, n_bits, coding, reduce, radius, n_generations, mutation, n_vaccines, elite, \
certainty, random_state
        See `CIRAFID`.

    Attributes
    ----------
    n_added_ : ndarray
        The new rows of each of `classes_`.
    genome_, vaccine_effect_
        As in `CIRAFID`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from tocsin.learn import ImmuneSampler
    >>> X, y = make_classification(1000, weights=[0.97], random_state=0)
    >>> X_more, y_more = ImmuneSampler(random_state=0).fit_resample(X, y)
    >>> bool(y_more.sum() > 3 * y.sum())
    True
    """

    def __init__(
        self,
        n_antibodies: int = 2000,
        *,
        vaccinate: bool = True,
        n_bits: int = 256,
        coding: str = "cuts",
        reduce: bool = False,
        radius: float = 0.85,
        n_generations: int = 8,
        mutation: float = 0.05,
        n_vaccines: int = 4,
        elite: float = 0.2,
        certainty: float = 0.8,
        random_state: Any = None,
    ):
        self.n_antibodies = n_antibodies
        self.vaccinate = vaccinate
        self.n_bits = n_bits
        self.coding = coding
        self.reduce = reduce
        self.radius = radius
        self.n_generations = n_generations
        self.mutation = mutation
        self.n_vaccines = n_vaccines
        self.elite = elite
        self.certainty = certainty
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "ImmuneSampler":
        """Set the attributes as `fit_resample` does, and discard the rows."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Give X and y, in the same kind of container, with the new rows after the given ones."""
        self._check_immune_parameters()
        data = check_training(self, X, y)
        self._begin(merge_rows(data), self.encoding_.is_text)
        data = data._replace(X=self.genome_.encode(data.X))
        antigens, n_classes = merge_rows(data), len(self.classes_)
        young, label = self._breed(
            antigens.X, antigens.y, np.zeros(len(antigens.y), bool), n_classes
        )
        self.n_added_ = np.bincount(label, minlength=n_classes)
        relative, donors = self._donors(data, young, label)
        given = np.arange(len(data.y))
        rows = [np.append(given, column) for column in donors.T]
        return _gather_cells(check_table(X), rows), _gather_labels(y, np.append(given, relative))

    def _donors(
        self, data: Training, young: np.ndarray, label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each antibody's nearest row in its class, and the row that gives each of its cells."""
        relative = np.zeros(len(young), np.intp)
        for kind in np.unique(label):
            rows = np.flatnonzero(data.y == kind)
            relative[label == kind] = rows[nearest(young[label == kind], data.X[rows])[0]]
        donors = np.repeat(relative[:, None], self.n_features_in_, axis=1)
        shuffled = self._random.permutation(len(data.y))
        levels = self.genome_.levels(data.X).T, self.genome_.levels(young).T
        for column, has, wanted in zip(self.genome_.columns, *levels, strict=True):
            by_level = shuffled[np.argsort(has[shuffled], kind="stable")]
            start, stop = np.searchsorted(has[by_level], [wanted, wanted + 1])
            differs = has[relative] != wanted
            donors[differs, column] = by_level[self._random.randint(start[differs], stop[differs])]
        return relative, donors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _gather_cells(table: Any, rows: list[np.ndarray]) -> Any:
    """A table like the given one, with its own choice of rows in each column."""
    if isinstance(table, np.ndarray):
        return np.take_along_axis(table, np.column_stack(rows), axis=0)
    if isinstance(table, pl.DataFrame):
        return pl.DataFrame([column[own] for column, own in zip(table, rows, strict=True)])
    cells = {at: table.iloc[own, at].reset_index(drop=True) for at, own in enumerate(rows)}
    return type(table)(cells).set_axis(table.columns, axis=1)


def _gather_labels(y: Any, rows: np.ndarray) -> Any:
    if hasattr(y, "iloc"):
        return y.iloc[rows].reset_index(drop=True)
    return y[rows] if isinstance(y, pl.Series) else column_or_1d(y)[rows]
