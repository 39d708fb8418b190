"""Fit a model on labelled flows or tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from tocsin.detection.history import History
from tocsin.detection.inputs import read_records
from tocsin.detection.model import Description, Model
from tocsin.detection.ordering import steps
from tocsin.detection.settings import Settings
from tocsin.errors import InputError
from tocsin.features.matrix import SITE_COLUMNS, flow_features
from tocsin.features.traits import AS_TEXT
from tocsin.flows import Inputs, read_table
from tocsin.flows.schema import BENIGN

_BENIGN_NAMES = (BENIGN, "normal", "0")
MAX_QUESTIONS = 50  # that a person is asked about an unlabelled source


@dataclass
class Examples:
    kind: Literal["flows", "table"]
    name: str
    features: pl.DataFrame
    labels: pl.Series  # null where a row is unlabelled

    def labelled(self) -> "Examples":
        known = self.labels.is_not_null()
        return Examples(
            self.kind, self.name, self.features.filter(known), self.labels.filter(known)
        )


def with_context(batches: Iterable[pl.DataFrame], settings: Settings) -> Iterator[pl.DataFrame]:
    """Add to flows what the engine would know of them: traits, context and marks."""
    history = History()
    for flows in steps(batches, settings.local):
        yield history.advance(flows).with_columns(AS_TEXT)
    if not history.flows.is_empty():
        yield history.flows.with_columns(AS_TEXT)


def read_examples(inputs: Inputs, settings: Settings, keep: Iterable[str] = ()) -> Examples:
    kinds = {source.kind: source.name for source in inputs.sources}
    name = inputs.sources[0].name
    if len(kinds) > 1:
        raise InputError(f"{kinds['table']}: a table cannot be mixed with flows ({kinds['flows']})")
    if "table" in kinds:
        features, labels = read_table(inputs, keep=tuple(keep))
        if labels is None:
            labels = pl.repeat(None, len(features), dtype=pl.String, eager=True)
        return Examples("table", name, features, labels)
    parts = [
        flow_features(flows).with_columns(flows["label"])
        for flows in with_context(read_records(inputs.sources), settings)
    ]
    inputs.require_records()
    flows = pl.concat(parts)
    return Examples("flows", name, flows.drop("label"), flows["label"])


def train(
    examples: Examples,
    method: str = "adaptive",
    *,
    benign_label: str | None = None,
    target: Examples | None = None,
    oracle: Callable[[Any], Any] | None = None,
    seed: int = 0,
) -> Model:
    """Fit one of `tocsin.learn.METHODS`. An `oracle` labels the rows of an unlabelled source."""
    from tocsin import learn

    learn.make_method(method)  # refuses an unknown name
    takes = learn.METHODS[method]
    if takes.takes_target != (target is not None):
        need = "needs a --target" if takes.takes_target else "takes no --target"
        raise InputError(f"{method}: this method {need}")
    asks = takes.takes_oracle and oracle is not None and not examples.labels.count()
    if not asks:
        examples = examples.labelled()

    benign = find_benign_label(target if asks and target else examples, benign_label)
    estimator = learn.make_method(method, benign_label=benign, random_state=seed)
    adapts = method == "adaptive"
    if adapts and examples.kind == "flows":
        estimator.set_params(context_columns=SITE_COLUMNS)
    if asks:
        estimator.set_params(max_queries=MAX_QUESTIONS)
    learn.check_saveable(estimator)

    def features(of: Examples) -> pl.DataFrame:
        return of.features.drop(SITE_COLUMNS) if of.kind == "flows" and not adapts else of.features

    extra: dict[str, Any] = {}
    if target is not None:
        if takes.needs_target_labels and target.labels.count():
            target = target.labelled()
            # One data set says "normal" where another says "BENIGN".
            theirs = target.labels.str.to_lowercase().is_in([*_BENIGN_NAMES, benign.lower()])
            extra["y_target"] = target.labels.set(theirs, benign).to_numpy()
        extra |= {"X_target": features(target)} | ({"oracle": oracle} if asks else {})
    try:
        estimator.fit(features(examples), None if asks else examples.labels.to_numpy(), **extra)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{examples.name}: {str(error).splitlines()[0]}") from error
    about = Description((target or examples).kind, method, benign)
    return Model(estimator.detector_ if adapts else estimator, about)


def find_benign_label(examples: Examples, given: str | None) -> str:
    present = examples.labels.drop_nulls().unique().sort().to_list()
    if not present:
        raise InputError(f"{examples.name}: no labels; name the label column with --label")
    wanted = [given.casefold()] if given else _BENIGN_NAMES
    for name in wanted:
        if found := [label for label in present if label.casefold() == name]:
            if found[1:]:
                raise InputError(
                    f"{examples.name}: the benign label is spelt {len(found)} ways: {found}"
                )
            return found[0]
    raise InputError(
        f"{examples.name}: none of the labels ({', '.join(present[:6])}) is "
        f"{given or 'benign or normal'}; name the benign one with --benign"
    )
