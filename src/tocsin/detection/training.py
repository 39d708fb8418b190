"""Fit a model on labelled flows or tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from tocsin import learn
from tocsin.detection.model import Description, Model
from tocsin.detection.settings import Settings
from tocsin.errors import InputError
from tocsin.features.context import with_context
from tocsin.features.matrix import SITE_COLUMNS, flow_features
from tocsin.flows import Inputs, common_kind, read_joined, read_table
from tocsin.learn._benign import benign_spellings, sounds_benign

MAX_QUESTIONS = 50  # that a person is asked about an unlabelled source


@dataclass
class Examples:
    """Rows to learn from, and the name of the input that they came from."""

    kind: Literal["flows", "table"]
    name: str
    features: pl.DataFrame
    labels: pl.Series  # null where a row is unlabelled

    def labelled(self) -> "Examples":
        known = self.labels.is_not_null()
        return replace(self, features=self.features.filter(known), labels=self.labels.filter(known))


def read_examples(inputs: Inputs, settings: Settings, keep: Iterable[str] = ()) -> Examples:
    """Read tables as they are, or flows as their features. `keep` names identifiers to retain."""
    name = inputs.sources[0].name
    if common_kind(inputs.sources) == "table":
        features, labels = read_table(inputs, keep=tuple(keep))
        if labels is None:
            labels = pl.repeat(None, len(features), dtype=pl.String, eager=True)
        return Examples("table", name, features, labels)
    parts = [
        flow_features(flows).with_columns(flows["label"])
        for flows in with_context(read_joined(inputs.sources), settings.local)
    ]
    inputs.require_records()
    flows = pl.concat(parts)
    return Examples("flows", name, flows.drop("label"), flows["label"])


def train(
    examples: Examples,
    method: str = learn.DEFAULT_METHOD,
    *,
    benign_label: str | None = None,
    target: Examples | None = None,
    oracle: Callable[[Any], Any] | None = None,
    seed: int = 0,
) -> Model:
    """Fit one of `tocsin.learn.METHODS`. An `oracle` labels the rows of an unlabelled source."""
    learn.make_method(method)  # refuses an unknown name
    needs = learn.METHODS[method]
    if needs.takes_target != (target is not None):
        need = "needs a --target" if needs.takes_target else "takes no --target"
        raise InputError(f"{method}: this method {need}")
    asks = needs.takes_oracle and oracle is not None and not examples.labels.count()
    if not asks:
        examples = examples.labelled()

    benign = find_benign_label(target if asks and target else examples, benign_label)
    estimator = learn.make_method(method, benign_label=benign, random_state=seed)
    adapts = method == learn.DEFAULT_METHOD
    if adapts and examples.kind == "flows":
        estimator.set_params(context_columns=SITE_COLUMNS)
    learn.check_saveable(estimator)

    arguments = {} if target is None else _target_arguments(target, method, benign)
    if asks:
        estimator.set_params(max_queries=MAX_QUESTIONS)
        arguments["oracle"] = oracle
    labels = None if asks else examples.labels.to_numpy()
    try:
        estimator.fit(_features_for(method, examples), labels, **arguments)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{examples.name}: {str(error).splitlines()[0]}") from error
    about = Description((target or examples).kind, method, benign)
    return Model(estimator.detector_ if adapts else estimator, about)


def find_benign_label(examples: Examples, given: str | None) -> str:
    """The benign label as the examples spell it. Where an estimator would guess, this refuses."""
    present = examples.labels.drop_nulls().unique().sort().to_list()
    if not present:
        raise InputError(f"{examples.name}: no labels; name the label column with --label")
    found = benign_spellings(present, given)
    if not found:
        raise InputError(
            f"{examples.name}: none of the labels ({', '.join(present[:6])}) is "
            f"{given or 'benign or normal'}; name the benign one with --benign"
        )
    if len(found) > 1:
        raise InputError(f"{examples.name}: the benign label is spelt {len(found)} ways: {found}")
    return found[0]


def _features_for(method: str, examples: Examples) -> pl.DataFrame:
    """Only the default detector can hold a site's own columns back until it has verdicts."""
    if examples.kind == "flows" and method != learn.DEFAULT_METHOD:
        return examples.features.drop(SITE_COLUMNS)
    return examples.features


def _target_arguments(target: Examples, method: str, benign: str) -> dict[str, Any]:
    """What a transfer method's `fit` is told of its target."""
    if not (learn.METHODS[method].needs_target_labels and target.labels.count()):
        return {"X_target": _features_for(method, target)}
    target = target.labelled()
    # One data set says "normal" where another says "BENIGN".
    names = target.labels.unique().to_list()
    theirs = [*filter(sounds_benign, names), *benign_spellings(names, benign)]
    labels = target.labels.replace(dict.fromkeys(theirs, benign))
    return {"X_target": _features_for(method, target), "y_target": labels.to_numpy()}
