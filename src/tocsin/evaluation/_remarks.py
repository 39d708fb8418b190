"""The warnings and notes that go with an evaluation's figures."""

from collections.abc import Iterator

from tocsin import wording
from tocsin.evaluation import _leaks, kdd
from tocsin.evaluation._contenders import Contender
from tocsin.evaluation._data import Data
from tocsin.evaluation._labels import Labels
from tocsin.evaluation._results import Evaluation
from tocsin.evaluation.plan import Plan
from tocsin.kernels.tables import column_names
from tocsin.learn._benign import doubt_about_zero

_MOST_NAMED = 7


def guessed_benign(
    contenders: list[Contender], data: Data, labels: Labels, plan: Plan
) -> Iterator[str]:
    """Warn if nobody said that 0 is the benign one among numbered classes."""
    is_stated = plan.benign_label is not None or any(it.benign_labels for it in contenders)
    doubt = doubt_about_zero(data.y.drop_nulls().unique().to_list())
    if doubt and not is_stated and labels.is_benign(0):
        yield f"{doubt.capitalize()}; confirm or correct that with --benign."


def doubts(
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


def notes_on_rows(
    found: Evaluation, given: list[Data], sides: list[Data], plan: Plan
) -> Iterator[str]:
    """`sides` are what is left of the `given` data once it has been made ready."""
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


def notes_on_scoring(
    found: Evaluation, contenders: list[Contender], sides: list[Data], plan: Plan
) -> Iterator[str]:
    if sides[0].traffic and plan.behaviours:
        yield (
            "Flows are judged as by `tocsin detect`, by the detectors and the model together; "
            f"those of {plan.severity} severity and above count as flagged."
        )
    if (binary := [it.method for it in found.results if it.binary]) and plan.protocol != "family":
        yield (
            "Scored as benign against attack, having other names for the attacks: "
            f"{_some(binary)}. --families can map one set of names to the other."
        )
    if plan.verdicts:
        yield "Verdicts are given on one half of the test rows; only the other half is scored."
    if names := [it.name for it in contenders if it.sees_test_features]:
        yield f"Fitted with the test rows' features, without their labels: {_some(names)}."
    if not plan.verdicts and (names := [it.name for it in contenders if it.needs_target_labels]):
        yield f"Fitted with no target, since only --verdicts gives labelled ones: {_some(names)}."


def _some(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        shown = _MOST_NAMED - 1
        names = [*names[:shown], f"{len(names) - shown} more"]
    return wording.listed(names)
