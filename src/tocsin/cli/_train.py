"""`tocsin train`."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option

from tocsin.cli import _completion as completion
from tocsin.cli import _options as options
from tocsin.cli._console import INCOMPLETE, account_for, progress, reading, say
from tocsin.cli._files import check_outputs
from tocsin.cli._truth import account_for_truth, open_truth
from tocsin.errors import ColumnsWarning, InputError, InputWarning

if TYPE_CHECKING:
    from tocsin.detection.settings import Settings
    from tocsin.detection.training import Examples
    from tocsin.flows import Inputs
    from tocsin.flows.truth import Truth


def train(
    inputs: options.Inputs,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model.")],
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The method; a wrong name lists them all.",
            autocompletion=completion.methods,
        ),
    ] = "adaptive",
    label: options.Label = None,
    truth: options.Truth = None,
    truth_zone: options.TruthZone = None,
    truth_rest: options.TruthRest = None,
    benign: options.Benign = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="For a transfer method: data from the network to adapt to."),
    ] = None,
    as_flows: Annotated[
        bool,
        Option("--flows", help="From a CICFlowMeter or NF-* file, fit a model for every sensor."),
    ] = False,
    keep: options.Keep = None,
    local: options.Local = None,
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
) -> None:
    """Fit a model on labelled flows or tables."""
    from tocsin import learn
    from tocsin.cli._oracle import SourceOracle
    from tocsin.detection import training
    from tocsin.detection.settings import Settings
    from tocsin.flows import open_inputs

    learn.make_method(method)
    prefer: Literal["flows", "table"] = "flows" if as_flows or truth else "table"
    kept, settings = keep or [], Settings().overridden(local=local)
    source = open_inputs(inputs, label=label, prefer=prefer, keep=kept)
    sides = [source]
    if target:
        sides.append(_open_target(target, label, prefer=prefer, keep=kept))
    check_outputs([out], [*(it.name for side in sides for it in side.sources), *(truth or ())])
    labeller = open_truth(truth, truth_zone, truth_rest)

    (examples, *targets), incomplete = _read(sides, labeller, settings, kept)
    labelled, unlabelled = examples.labels.count(), examples.labels.null_count()
    if labelled:
        _check_classes(method, examples, targets, benign)
    asks = not labelled and learn.METHODS[method].takes_oracle
    oracle = SourceOracle(examples, targets[0]) if asks and targets else None
    with progress(lambda: f"Fitting {method}", quiet=asks):
        model = training.train(
            examples,
            method,
            benign_label=benign,
            target=targets[0] if targets else None,
            oracle=oracle,
            seed=seed,
        )
    model.about.kept = kept
    model.save(out)
    say(
        f"Saved a {model.about.kind.removesuffix('s')} model to {out}: {method} on "
        f"{oracle.answered if oracle else labelled:,} labelled rows"
        + (f", with {unlabelled:,} unlabelled ones left out." if unlabelled and not asks else ".")
    )
    if not model.adapts and learn.keeps_training_rows(model.scorer):
        say("This method keeps training rows in the model file; share it as you would the data.")
    if incomplete:
        raise Exit(INCOMPLETE)


def _read(
    sides: list["Inputs"], labeller: "Truth | None", settings: "Settings", kept: list[str]
) -> tuple[list["Examples"], bool]:
    """The examples of the source and of any target, and whether too much of them went unread."""
    from tocsin.detection.training import read_examples

    # What was skipped is told by `account_for`, so only the other warnings are passed on.
    with progress(lambda: reading(sides[0])), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        if labeller:
            labeller.apply(sides[0])
        examples = [read_examples(side, settings, kept) for side in sides]
    incomplete = [account_for(side) for side in sides]
    account_for_truth(labeller)
    for warning in caught:
        if warning.category is ColumnsWarning:
            say(f"warning: {warning.message}")
    return examples, any(incomplete)


def _check_classes(
    method: str, examples: "Examples", targets: list["Examples"], benign: str | None
) -> None:
    """Refuse to fit what could never alert, and warn where the benign class is a guess."""
    from tocsin.detection.training import find_benign_label
    from tocsin.learn import DEFAULT_METHOD, METHODS
    from tocsin.learn._benign import doubt_about_zero

    find_benign_label(examples, benign)  # refuses labels of which none is benign
    labels = examples.labels.drop_nulls().unique().to_list()
    # A method that learns from the target's labels finds its attacks there, or refuses itself.
    has_others = targets and METHODS[method].needs_target_labels
    if len(labels) == 1 and method != DEFAULT_METHOD and not has_others:
        raise InputError(
            f"{examples.name}: every labelled row is benign, so {method} could never alert; "
            f"the default method, {DEFAULT_METHOD}, can learn from benign rows alone"
        )
    if benign is None and (doubt := doubt_about_zero(labels)):
        say(f"warning: {examples.name}: {doubt}; confirm or correct that with --benign")


def _open_target(paths: list[str], label: str | None, **how: Any) -> "Inputs":
    """`label` names the source's column, which a target need not have."""
    from tocsin.flows import open_inputs

    if label is not None:
        with suppress(InputError):
            opened = open_inputs(paths, label=label, **how)
            if any(it.labelled for it in opened.sources):  # a folder's files fail without raising
                return opened
    return open_inputs(paths, **how)
