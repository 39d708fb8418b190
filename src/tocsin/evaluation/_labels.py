"""Making the labels of the data, the test data and the models comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from tocsin.detection.model import Model
from tocsin.detection.training import Examples, find_benign_label
from tocsin.errors import InputError
from tocsin.evaluation._data import Data
from tocsin.evaluation.families import BINARY, SCHEMES, benign_of, to_families
from tocsin.evaluation.metrics import ATTACK, as_labels, label_text
from tocsin.evaluation.plan import Plan
from tocsin.learn._benign import label_key

MAX_CLASSES = 1000
_BENIGN_WORDS = ("benign", "normal", "normal.", "0", "false")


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
            benign = benign_of(plan.families) if plan.families in SCHEMES else benign
        elif plan.families:
            benign = to_families(pl.Series([benign]), plan.families).item()
        return cls(benign, spellings | dict.fromkeys(synonyms, benign), plan.families)

    def translate(self, labels: pl.Series, *, strict: bool = False) -> pl.Series:
        met = labels.drop_nulls().unique()
        labels = labels.replace({name: self.spellings.get(label_key(name), name) for name in met})
        if self.families == BINARY:
            return labels.set((labels != self.benign).fill_null(False), ATTACK)
        return to_families(labels, self.families, strict=strict) if self.families else labels

    def is_benign(self, label: Any) -> bool:
        return self.translate(as_labels([label])).item() == self.benign

    def applied(self, sides: list[Data]) -> list[Data]:
        """Each side's labelled rows, in this vocabulary."""
        originals = {} if self.families else _originals(sides)
        translated = []
        for side in sides:
            if side.y.has_nulls():
                side = side.take(np.flatnonzero(side.y.is_not_null()))
            side = side.having(label=self.translate(side.y, strict=True))
            translated.append(replace(side, originals=originals))
        return translated


def _originals(sides: list[Data]) -> Mapping[str, Any]:
    """The training labels as given. Verdicts may bring a numbered class that training lacks."""
    own = sides[0].originals
    is_numbered = all(type(it) in (int, float) for name, it in own.items() if name is not None)
    return {**sides[-1].originals, **own} if own and is_numbered else own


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
