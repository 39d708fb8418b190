"""Put every contender through every fold and seed."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from tocsin.detection import wording
from tocsin.errors import InputError
from tocsin.evaluation import _leaks, _on_flows, _on_tables, kdd
from tocsin.evaluation._contenders import Contender, Outcome
from tocsin.evaluation._data import Data, Labels, make_ready, unusual_benign, with_shuffled_labels
from tocsin.evaluation._folds import Fold, folds
from tocsin.evaluation._results import Evaluation, Result, Run
from tocsin.evaluation.metrics import Confusion, Curve, as_labels
from tocsin.evaluation.plan import PROTOCOLS, Plan
from tocsin.kernels.encoding import column_names
from tocsin.learn._benign import doubt_about_zero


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
    sides = make_ready(given, labels, plan)
    chance = (
        trains or plan.verdicts or plan.shuffle_labels or plan.protocol in ("stratified", "family")
    )
    seeds = list(range(plan.seed, plan.seed + (plan.seeds if chance else 1)))
    protocol = str(plan.protocol)
    description = f"{plan.folds}-fold stratified cross-validation" if plan.folds else None
    if not trains and protocol in ("family", "network"):
        description = f"Each {protocol} in turn"
    found = Evaluation(
        protocol, description or PROTOCOLS[protocol], labels.benign, plan.budget, seeds, [], []
    )

    runs: dict[str, list[Run]] = {contender.name: [] for contender in contenders}
    remarks: list[str] = []
    seen = (it.model.columns if it.model else column_names(given[0].X) for it in contenders)
    views = [] if given[0].traffic else list(dict.fromkeys(tuple(it or ()) for it in seen))
    for seed in seeds:
        dealt = with_shuffled_labels(sides, seed) if plan.shuffle_labels else sides
        for fold in folds(dealt, labels.benign, plan, seed, trains=trains, views=views):
            if seed == seeds[0]:
                found.splits.append(fold.facts())
            for contender in (it for it in contenders if it.name in runs):
                announce(
                    f"{contender.name}: {fold.name}, seed {seed - seeds[0] + 1} of {len(seeds)}"
                )
                try:
                    runs[contender.name] += _trial(contender, fold, labels, plan, seed, remarks)
                except Exception as error:
                    cause = _first_line(error).removeprefix(f"{contender.name}: ")
                    if not isinstance(error, ValueError):
                        if len(runs) == 1:
                            raise
                        cause = f"{type(error).__name__}: {cause}"
                    if len(runs) == 1:
                        raise InputError(f"{contender.name}: {cause}") from error
                    # One method's failure must not cost the others' results.
                    found.failed[contender.name] = cause
                    del runs[contender.name]
    found.results = [
        Result.of(name, its, pool_folds=bool(plan.folds)) for name, its in runs.items()
    ]
    found.warnings = [*_doubts(found, contenders, sides, plan)]
    is_stated = plan.benign_label is not None or any(it.benign_labels for it in contenders)
    doubt = doubt_about_zero(given[0].y.drop_nulls().unique().to_list())
    if doubt and not is_stated and labels.translate(as_labels([0])).item() == labels.benign:
        found.warnings.insert(0, f"{doubt.capitalize()}; confirm or correct that with --benign.")
    found.notes = [*_notes(found, contenders, given, sides, plan), *dict.fromkeys(remarks)]
    return found


def _settled(plan: Plan, contenders: list[Contender], given: list[Data], trains: bool) -> Plan:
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
        if labels.translate(as_labels([label])).item() != labels.benign:
            raise InputError(
                f"{name}: its benign_label is {label!r}, but the evaluation's is {labels.benign}"
            )
    return labels


def _trial(
    contender: Contender, fold: Fold, labels: Labels, plan: Plan, seed: int, remarks: list[str]
) -> list[Run]:
    """A run for each of the plan's stops. What the contender warns of is added to `remarks`."""
    outcomes = _on_flows.outcomes if fold.test.traffic else _on_tables.outcomes
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        answers = list(outcomes(contender, fold, labels.benign, plan, seed))
    remarks += [f"{contender.name}: {_first_line(warning.message)}" for warning in caught]
    return [
        _scored(outcome, fold, labels, plan, seed, stop)
        for stop, outcome in zip(plan.stops, answers, strict=True)
    ]


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]


def _scored(outcome: Outcome, fold: Fold, labels: Labels, plan: Plan, seed: int, stop: int) -> Run:
    truth = fold.test.y
    predicted = labels.translate(outcome.predicted).fill_null(labels.benign)
    attacks = set(truth.unique()) - {labels.benign}
    named = attacks & set(labels.translate(pl.Series(outcome.knows, dtype=pl.String)))
    # The behaviours have their own names for attacks, which labels may or may not use.
    nameless = named != attacks if fold.test.traffic and plan.behaviours else not named
    figures, curves = outcome.seconds | {"verdicts": outcome.verdicts}, {}
    if outcome.score is not None:
        curve = Curve.of(truth != labels.benign, outcome.score)
        figures, curves = figures | curve.summary(plan.budget), Run.sampled(curve)
    binary = plan.protocol == "family" or (bool(attacks) and nameless)
    confusion = Confusion.of(truth, predicted, labels.benign)
    return Run(seed, fold.name, stop, confusion, binary, figures, curves)


def _doubts(
    found: Evaluation, contenders: list[Contender], sides: list[Data], plan: Plan
) -> Iterator[str]:
    if copied := sum(it["duplicates"] for it in found.splits):
        tested = sum(it["test_rows"] for it in found.splits)
        yield (
            f"{copied:,} of {tested:,} test rows ({copied / tested:.1%}) are duplicates of "
            "training rows. --distinct leaves those out of training."
        )
    for figure, kind in (("detection_rate", "attack"), ("false_alarm_rate", "benign row")):
        if found.results[0].metrics[figure] is None:
            yield f"No {kind} was scored, so accuracy and F1 say little."
    if not plan.shuffle_labels and any(it["train_rows"] for it in found.splits):
        yield from _leaks.giveaways(sides[0], found.benign)
    for contender in contenders:
        if contender.model and contender.model.about.built_in:
            yield (
                "The built-in model has seen the public networks (IoT-23, CTU-13, other CTU "
                "captures, UWF) and sample captures. On those, these are not held-out figures."
            )
        elif contender.model and len(sides) == 1:
            yield (
                f"{contender.name}: if it was trained on these rows, its figures are not held-out "
                "results. To check, give its training data as INPUT and these as --test."
            )


def _notes(
    found: Evaluation, contenders: list[Contender], given: list[Data], sides: list[Data], plan: Plan
) -> Iterator[str]:
    if plan.shuffle_labels:
        yield "The labels are shuffled: AUC should be near 50%, and detection near false alarms."
    if unlabelled := sum(side.y.null_count() for side in given):
        yield f"{unlabelled:,} rows have no label, and are neither trained on nor scored."
    for side, role in zip(sides, ("training", "test") if sides[1:] else ("labelled",), strict=True):
        yield from _leaks.copies(side, role)
    if dropped := max(it["left_out"] for it in found.splits):
        most = "Up to " if found.splits[1:] else ""
        yield f"{most}{dropped:,} training rows were left out, being duplicates of test rows."
    if len(sides) > 1:
        ours, theirs = ({*(column_names(side.X) or ())} for side in sides)
        if lone := sorted(ours ^ theirs):
            yield f"Only one side has {_some(lone)}, which methods that need both leave out."
        if unseen := sorted(set(sides[1].y.unique()) - set(sides[0].y.unique())):
            yield f"Training lacks these test classes: {_some(unseen)}."
    if not plan.families and len(set(sides[0].y.unique()) & set(kdd.FAMILIES)) > 3:
        yield "These are KDD attack types; --families kdd groups them into the five classes."
    if sides[0].traffic and plan.behaviours:
        yield (
            "Flows are judged as by `tocsin detect`, by the behaviours and the model together; "
            f"those of {plan.severity} severity and above count as flagged."
        )
    if (binary := [it.method for it in found.results if it.binary]) and plan.protocol != "family":
        yield (
            "Scored as benign against attack, having other names for the attacks: "
            f"{_some(binary)}. --families can map one set of names to the other."
        )
    if plan.verdicts:
        yield "Verdicts are given on one half of the test rows; only the other half is scored."
    transfer = [it for it in contenders if it.takes("takes_target")]
    if names := [it.name for it in transfer if not it.takes("needs_target_labels")]:
        yield f"Fitted with the test rows' features, without their labels: {_some(names)}."
    if not plan.verdicts and (
        names := [it.name for it in transfer if it.takes("needs_target_labels")]
    ):
        yield f"Fitted with no target, since only --verdicts gives labelled ones: {_some(names)}."


def _some(names: list[str]) -> str:
    return wording.listed(names if len(names) <= 7 else [*names[:6], f"{len(names) - 6} more"])
