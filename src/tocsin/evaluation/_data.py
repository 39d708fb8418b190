"""The labelled rows of an evaluation, and making their labels comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from tocsin.detection.model import Model
from tocsin.detection.settings import Settings
from tocsin.detection.training import Examples, find_benign_label
from tocsin.errors import InputError
from tocsin.evaluation import splits
from tocsin.evaluation.families import SCHEMES, to_families
from tocsin.evaluation.metrics import as_labels, label_text
from tocsin.evaluation.plan import Plan
from tocsin.features.matrix import SITE_COLUMNS
from tocsin.kernels.encoding import column_names, is_frame, table_column
from tocsin.learn._benign import label_key

ATTACK = "attack"
MAX_CLASSES = 1000
_BENIGN_WORDS = ("benign", "normal", "normal.", "0", "false")


@dataclass(frozen=True)
class Data:
    name: str
    X: Any  # an array or a frame, as it was given
    # `label` as text; `group`, which copies share; `time` and `network` where they are known; and
    # for flows, `input` and `row`.
    rows: pl.DataFrame
    originals: Mapping[str, Any] = field(default_factory=dict)  # labels that were not text
    # For flows, each network's records, labelled or not: the behaviours need them all.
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

    def joined(self, other: "Data") -> Self:
        """These rows and then the other's, which has the same columns."""
        more = other.X
        if is_frame(self.X) and type(more) is not type(self.X):
            columns = {name: table_column(more, at) for at, name in enumerate(self.X.columns)}
            more = type(self.X)(
                columns
                if isinstance(self.X, pl.DataFrame)
                else {name: values.to_numpy() for name, values in columns.items()}
            )
        if isinstance(self.X, pl.DataFrame):
            X: Any = pl.concat([self.X, more], how="vertical_relaxed")
        elif is_frame(self.X):
            import pandas as pd

            X = pd.concat([self.X, more], ignore_index=True)
        else:
            X = np.vstack([self.X, more])
        return replace(self, X=X, rows=pl.concat([self.rows, other.rows], how="diagonal_relaxed"))


def on_shared_columns(train: Data, test: Data) -> tuple[Data, Data] | None:
    """Both sides with only the columns that both have, or None if those are under half."""
    ours, theirs = column_names(train.X), column_names(test.X)
    if ours is None or theirs is None:
        return (train, test) if train.X.shape[1] == test.X.shape[1] else None
    shared = [name for name in ours if name in theirs]
    if 2 * len(shared) < min(len(ours), len(theirs)):
        return None
    return replace(train, X=train.X[shared]), replace(test, X=test.X[shared])


@dataclass(frozen=True)
class Labels:
    """One vocabulary for the training data, the test data and what a saved model predicts."""

    benign: str
    spellings: Mapping[str, str]  # from a label's `label_key`
    families: str | Mapping[Any, str] | None

    @classmethod
    def settle(cls, sides: list[Data], plan: Plan, models: list[Model]) -> Self:
        """Labels that share a `label_key` take the training data's commonest spelling."""
        if bare := [side.name for side in sides if not side.y.count()]:
            raise InputError(
                f"{bare[0]}: no labels; name their column with --label, or give --truth"
            )
        counts = [side.y.drop_nulls().value_counts().sort("count", "label") for side in sides]
        spellings = {label_key(name): name for name in pl.concat(counts[::-1])["label"]}
        if len(spellings) > MAX_CLASSES:
            raise InputError(
                f"{sides[0].name}: has {len(spellings):,} different labels, over the limit of "
                f"{MAX_CLASSES:,}; is that the label column?"
            )
        benign = _find_benign(sides[0], spellings, plan.benign_label, models)
        # One data set says "normal" where another says "BENIGN".
        synonyms = [label_key(benign), *(_BENIGN_WORDS if plan.benign_label is None else ())]
        if isinstance(plan.families, str):
            benign = next(iter(SCHEMES.get(plan.families, [benign])))
        elif plan.families:
            benign = to_families(pl.Series([benign]), plan.families).item()
        return cls(benign, spellings | dict.fromkeys(synonyms, benign), plan.families)

    def translate(self, labels: pl.Series, *, strict: bool = False) -> pl.Series:
        met = labels.drop_nulls().unique()
        labels = labels.replace({name: self.spellings.get(label_key(name), name) for name in met})
        if self.families == "binary":
            return labels.set((labels != self.benign).fill_null(False), ATTACK)
        return to_families(labels, self.families, strict=strict) if self.families else labels


def _find_benign(data: Data, spellings: dict[str, str], given: Any, models: list[Model]) -> str:
    if given is None:
        if usual := [spellings[word] for word in _BENIGN_WORDS if word in spellings]:
            return next((name for name in usual if (data.y == name).any()), usual[0])
        # A saved model knows its own word, and may be scored on nothing but attacks.
        for model in models:
            if data.traffic or {*map(label_key, class_names(model))} & set(spellings):
                return str(model.about.benign_label)
    present = pl.Series(list(spellings.values()), dtype=pl.String)
    examples = Examples("table", data.name, pl.DataFrame(), present)
    wanted = None if given is None else spellings.get(label_key(given), label_text(given))
    return find_benign_label(examples, wanted)


def unusual_benign(stated: list[Any], sides: list[Data]) -> Any:
    """The first of the methods' own benign labels that rows have, but would not be guessed."""
    present = {label_key(name) for side in sides for name in side.y.drop_nulls().unique()}
    return next((it for it in stated if label_key(it) in present - {*_BENIGN_WORDS}), None)


def class_names(model: Model) -> list[str]:
    return [str(it) for it in (model.scorer.labels if model.adapts else model.scorer.classes_)]


def make_ready(sides: list[Data], labels: Labels, plan: Plan) -> list[Data]:
    """Keep the labelled rows, translate their labels and number their copies."""
    originals = dict(sides[0].originals)
    if all(type(it) in (int, float) for name, it in originals.items() if name is not None):
        # Verdicts may bring a numbered class that training lacks.
        originals = {**sides[-1].originals, **originals} if originals else {}
    ready = []
    for side in sides:
        if side.y.has_nulls():
            side = side.take(np.flatnonzero(side.y.is_not_null()))
        side = side.having(label=labels.translate(side.y, strict=True))
        ready.append(replace(side, originals={} if plan.families else originals))

    alike = ready if len(ready) == 1 else on_shared_columns(*ready)
    if alike:
        groups = np.split(splits.distinct_rows(*(it.seen for it in alike)), [len(ready[0])])
    else:
        groups = [splits.distinct_rows(ready[0].seen), -1 - splits.distinct_rows(ready[1].seen)]
    ready = [side.having(group=numbers) for side, numbers in zip(ready, groups, strict=False)]

    if plan.distinct:
        key = pl.struct("group", "label", pl.col("^network$"))
        firsts = (side.rows.select(key.is_first_distinct()).to_series() for side in ready)
        ready = [it.take(np.flatnonzero(first)) for it, first in zip(ready, firsts, strict=True)]
    return ready


def with_shuffled_labels(sides: list[Data], seed: int) -> list[Data]:
    """Deal the distinct rows' labels out afresh. Copies, on either side, get the same one."""
    rows = pl.concat(side.rows.select("group", "label") for side in sides)
    dealt = rows.unique("group", keep="first", maintain_order=True)
    labels = dealt["label"].shuffle(seed)
    return [it.having(label=pl.col("group").replace_strict(dealt["group"], labels)) for it in sides]
