"""Put every contender through every fold and seed."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation import _on_flows, _on_tables, _remarks
from tocsin.evaluation._contenders import Contender, Outcome
from tocsin.evaluation._data import Data, with_groups, with_shuffled_labels
from tocsin.evaluation._folds import Fold, folds
from tocsin.evaluation._labels import Labels, unusual_benign
from tocsin.evaluation._results import Evaluation, Result, Run
from tocsin.evaluation.metrics import Confusion, Curve
from tocsin.evaluation.plan import PROTOCOLS, Plan
from tocsin.kernels.tables import column_names


def run(
    contenders: list[Contender],
    given: list[Data],
    plan: Plan,
    announce: Callable[[str], None] = lambda _: None,
) -> Evaluation:
    """`given` is the data and then, if there is any, the test data."""
    trains = any(contender.model is None for contender in contenders)
    plan = _settled(plan, contenders, given, trains)
    labels = _labels(contenders, given, plan)
    sides = with_groups(labels.applied(given))
    if plan.distinct:
        sides = [side.distinct() for side in sides]
    seeds = _seeds(plan, trains)
    description = _description(plan, trains)
    found = Evaluation(str(plan.protocol), description, labels.benign, plan.budget, seeds, [], [])

    runs: dict[str, list[Run]] = {contender.name: [] for contender in contenders}
    warned: list[str] = []
    views = _views(contenders, given[0])
    for number, seed in enumerate(seeds, 1):
        dealt = with_shuffled_labels(sides, seed) if plan.shuffle_labels else sides
        for fold in folds(dealt, labels.benign, plan, seed, trains=trains, views=views):
            if number == 1:
                found.splits.append(fold.facts())
            for contender in (it for it in contenders if it.name in runs):
                announce(f"{contender.name}: {fold.name}, seed {number} of {len(seeds)}")
                try:
                    runs[contender.name] += _trial(contender, fold, labels, plan, seed, warned)
                except Exception as error:
                    del runs[contender.name]
                    if not runs:
                        _give_up(contender, error)
                    # One method's failure must not cost the others' results.
                    found.failed[contender.name] = _cause(contender, error)
    found.results = [
        Result.of(name, its, pool_folds=bool(plan.folds)) for name, its in runs.items()
    ]
    found.warnings = [
        *_remarks.guessed_benign(contenders, given[0], labels, plan),
        *_remarks.doubts(found, contenders, sides, plan),
    ]
    found.notes = [
        *_remarks.notes_on_rows(found, given, sides, plan),
        *_remarks.notes_on_scoring(found, contenders, sides, plan),
        *dict.fromkeys(warned),
    ]
    return found


def _settled(plan: Plan, contenders: list[Contender], given: list[Data], trains: bool) -> Plan:
    """The plan with its protocol named. One that does not fit the data or a model is refused."""
    has_test = len(given) > 1
    usual = "given" if has_test or not (trains or plan.folds) else "stratified"
    protocol = plan.protocol or usual
    if has_test and protocol != "given":
        raise InputError(f"{protocol}: this protocol makes its own split, so it takes no --test")
    if trains and not has_test and protocol == "given":
        raise InputError("given: this protocol needs a --test")
    if plan.folds and protocol != "stratified":
        raise InputError("folds: only the stratified protocol has them")
    kind = "flows" if given[0].traffic else "table"
    for contender in contenders:
        if contender.model and contender.model.about.kind != kind:
            wanted = "a table, not flows" if kind == "flows" else "flows, not a table"
            raise InputError(f"{contender.name}: this model takes {wanted} ({given[0].name})")
    if kind == "table" and plan.severity != "low":
        raise InputError("severity: only flows have one")
    return replace(plan, protocol=protocol)


def _labels(contenders: list[Contender], given: list[Data], plan: Plan) -> Labels:
    """A method's own benign label is adopted if the plan has none, and must not contradict it."""
    models = [it.model for it in contenders if it.model]
    stated = [(it.name, label) for it in contenders for label in it.benign_labels]
    if plan.benign_label is None:
        own = [*(label for _, label in stated), *(it.about.benign_label for it in models)]
        plan = replace(plan, benign_label=unusual_benign(own, given))
    labels = Labels.settle(given, plan, models)
    for name, label in stated:
        if not labels.is_benign(label):
            raise InputError(
                f"{name}: its benign_label is {label!r}, but the evaluation's is {labels.benign}"
            )
    return labels


def _seeds(plan: Plan, trains: bool) -> list[int]:
    """Only one where nothing is left to chance, as for saved models on given data."""
    draws_rows = plan.verdicts or plan.shuffle_labels or plan.protocol in ("stratified", "family")
    return list(range(plan.seed, plan.seed + (plan.seeds if trains or draws_rows else 1)))


def _description(plan: Plan, trains: bool) -> str:
    if plan.folds:
        return f"{plan.folds}-fold stratified cross-validation"
    if not trains and plan.protocol in ("family", "network"):
        return f"Each {plan.protocol} in turn"
    return PROTOCOLS[str(plan.protocol)]


def _views(contenders: list[Contender], data: Data) -> list[tuple[str, ...]]:
    """Each set of a table's columns that some contender sees."""
    if data.traffic:
        return []
    seen = (it.model.columns if it.model else column_names(data.X) for it in contenders)
    return list(dict.fromkeys(tuple(columns or ()) for columns in seen))


def _trial(
    contender: Contender, fold: Fold, labels: Labels, plan: Plan, seed: int, warned: list[str]
) -> list[Run]:
    """A run for each of the plan's stops. What the contender warns of is added to `warned`."""
    outcomes = _on_flows.outcomes if fold.test.traffic else _on_tables.outcomes
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        answers = list(outcomes(contender, fold, labels.benign, plan, seed))
    warned += [f"{contender.name}: {_first_line(warning.message)}" for warning in caught]
    return [
        _scored(outcome, fold, labels, plan, seed, stop)
        for stop, outcome in zip(plan.stops, answers, strict=True)
    ]


def _cause(contender: Contender, error: Exception) -> str:
    cause = _first_line(error).removeprefix(f"{contender.name}: ")
    return cause if isinstance(error, ValueError) else f"{type(error).__name__}: {cause}"


def _give_up(contender: Contender, error: Exception) -> NoReturn:
    """An estimator refuses bad input with a ValueError. Anything else keeps its traceback."""
    if isinstance(error, ValueError):
        raise InputError(f"{contender.name}: {_cause(contender, error)}") from error
    raise error


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]


def _scored(outcome: Outcome, fold: Fold, labels: Labels, plan: Plan, seed: int, stop: int) -> Run:
    truth = fold.test.y
    predicted = labels.translate(outcome.predicted).fill_null(labels.benign)
    attacks = set(truth.unique()) - {labels.benign}
    named = attacks & set(labels.translate(pl.Series(outcome.knows, dtype=pl.String)))
    # The detectors have their own names for attacks, which labels may or may not use.
    nameless = named != attacks if fold.test.traffic and plan.behaviours else not named
    figures: dict[str, float] = {"verdicts": outcome.verdicts}
    for step, seconds in (("fit", outcome.fitting), ("predict", outcome.predicting)):
        if seconds:
            figures |= {f"{step}_seconds": seconds.wall, f"{step}_cpu_seconds": seconds.cpu}
    curves = {}
    if outcome.score is not None:
        curve = Curve.of(truth != labels.benign, outcome.score)
        figures, curves = figures | curve.summary(plan.budget), Run.sampled(curve)
    binary = plan.protocol == "family" or (bool(attacks) and nameless)
    confusion = Confusion.of(truth, predicted, labels.benign)
    return Run(seed, fold.name, stop, confusion, binary, figures, curves)
