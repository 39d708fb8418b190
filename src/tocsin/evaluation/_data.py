"""The labelled rows of an evaluation, and which of them are copies."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from tocsin.detection.settings import Settings
from tocsin.errors import InputError
from tocsin.evaluation import splits
from tocsin.evaluation.metrics import as_labels
from tocsin.features.matrix import SITE_COLUMNS
from tocsin.kernels.tables import column_names, is_frame, table_column


@dataclass(frozen=True)
class Data:
    """One side of an evaluation: the data to train on or to split, or the test data."""

    name: str
    X: Any  # an array or a frame, as it was given
    # `label` as text; `group`, which copies share; `time` and `network` where they are known; and
    # for flows, `input` and `row`.
    rows: pl.DataFrame
    originals: Mapping[str, Any] = field(default_factory=dict)  # labels that were not text
    # For flows, each network's records, labelled or not: the detectors need them all.
    traffic: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)

    @classmethod
    def of(cls, name: str, X: Any, y: Any, times: Any = None, networks: Any = None) -> Self:
        X = X if is_frame(X) else np.asarray(X)
        if len(X.shape) != 2 or not all(X.shape):
            raise InputError(f"{name}: expected rows and columns, found the shape {X.shape}")
        columns = {"label": as_labels([] if y is None else y)}
        if not columns["label"].count():
            raise InputError(f"{name}: has no labels")
        if times is not None:
            columns["time"] = pl.Series(np.asarray(times).tolist(), nan_to_null=True)
            if columns["time"].dtype == pl.String:
                raise InputError("times: must be numbers or datetimes; text may sort wrongly")
        if networks is not None:
            columns["network"] = as_labels(networks)
        for column, values in columns.items():
            if len(values) != len(X):
                raise InputError(f"{name}: has {len(X):,} rows but {len(values):,} {column}s")
        first = columns["label"].arg_unique().to_numpy()
        originals = dict(zip(columns["label"][first], np.asarray(y)[first].tolist(), strict=True))
        return cls(name, X, pl.DataFrame(columns), originals)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def y(self) -> pl.Series:
        return self.rows["label"]

    @property
    def groups(self) -> np.ndarray:
        return self.rows["group"].to_numpy()

    @property
    def seen(self) -> Any:
        """The features that a model is fitted on."""
        return self.X.drop(SITE_COLUMNS) if self.traffic else self.X

    def targets(self) -> np.ndarray:
        """The labels as the user gave them, which an estimator's parameters may name."""
        names = self.y.unique().to_list()
        values = [self.originals.get(name, name) for name in names]
        is_text = any(isinstance(value, str) for value in values)
        codes = self.y.cast(pl.Enum(names)).to_physical().to_numpy()
        return (np.array(names, object) if is_text else np.array(values))[codes]

    def take(self, positions: np.ndarray) -> Self:
        X = self.X.iloc[positions] if hasattr(self.X, "iloc") else self.X[positions]
        return replace(self, X=X, rows=self.rows[positions])

    def having(self, **columns: Any) -> Self:
        return replace(self, rows=self.rows.with_columns(**columns))

    def distinct(self) -> Self:
        """The first copy of each labelled row, in each network if there are several."""
        key = pl.struct("group", "label", pl.col("^network$"))
        return self.take(np.flatnonzero(self.rows.select(key.is_first_distinct()).to_series()))

    def joined(self, other: "Data") -> Self:
        """These rows and then the other's, which has the same columns."""
        more = _in_container_of(self.X, other.X)
        if isinstance(self.X, pl.DataFrame):
            X: Any = pl.concat([self.X, more], how="vertical_relaxed")
        elif is_frame(self.X):
            import pandas as pd

            X = pd.concat([self.X, more], ignore_index=True)
        else:
            X = np.vstack([self.X, more])
        return replace(self, X=X, rows=pl.concat([self.rows, other.rows], how="diagonal_relaxed"))


def _in_container_of(frame: Any, X: Any) -> Any:
    """X as the kind of frame that `frame` is, and under its column names."""
    if not is_frame(frame) or type(X) is type(frame):
        return X
    columns = {name: table_column(X, at) for at, name in enumerate(frame.columns)}
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame(columns)
    return type(frame)({name: values.to_numpy() for name, values in columns.items()})


def on_shared_columns(train: Data, test: Data) -> tuple[Data, Data] | None:
    """Both sides with only the columns that both have, or None if those are under half."""
    ours, theirs = column_names(train.X), column_names(test.X)
    if ours is None or theirs is None:
        return (train, test) if train.X.shape[1] == test.X.shape[1] else None
    shared = [name for name in ours if name in theirs]
    if 2 * len(shared) < min(len(ours), len(theirs)):
        return None
    return replace(train, X=train.X[shared]), replace(test, X=test.X[shared])


def with_groups(sides: list[Data]) -> list[Data]:
    """Number the rows so that copies share a `group`, whichever side they are on."""
    alike = sides if len(sides) == 1 else on_shared_columns(*sides)
    if alike:
        groups = np.split(splits.distinct_rows(*(it.seen for it in alike)), [len(sides[0])])
    else:  # with other columns, no test row is a copy of a training row
        groups = [splits.distinct_rows(sides[0].seen), -1 - splits.distinct_rows(sides[1].seen)]
    return [side.having(group=numbers) for side, numbers in zip(sides, groups, strict=False)]


def with_shuffled_labels(sides: list[Data], seed: int) -> list[Data]:
    """Deal the distinct rows' labels out afresh. Copies, on either side, get the same one."""
    rows = pl.concat(side.rows.select("group", "label") for side in sides)
    dealt = rows.unique("group", keep="first", maintain_order=True)
    labels = dealt["label"].shuffle(seed)
    return [it.having(label=pl.col("group").replace_strict(dealt["group"], labels)) for it in sides]
