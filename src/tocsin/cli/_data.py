"""`tocsin flows` and `tocsin train`."""

import warnings
from collections.abc import Iterator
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
    import polars as pl

    from tocsin.detection.training import Examples
    from tocsin.flows import Inputs


def flows(
    inputs: options.Inputs,
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet or .csv file.")],
    features: Annotated[
        bool,
        Option("--features", help="Add the model's features, and a capture's packet statistics."),
    ] = False,
    label: options.Label = None,
    truth: options.Truth = None,
    truth_zone: options.TruthZone = None,
    truth_rest: options.TruthRest = None,
    local: options.Local = None,
    cluster: options.ClusterAddress = None,
    scratch: options.Scratch = None,
) -> None:
    """Write the flows of captures and logs as one table."""
    from tocsin.cluster import ClusterOptions, read_on
    from tocsin.flows import open_inputs, write_flows

    shared = ClusterOptions.given(cluster, scratch)
    opened = open_inputs(inputs, label=label)
    check_outputs([out], [*(source.name for source in opened.sources), *(truth or ())])
    labeller = open_truth(truth, truth_zone, truth_rest)
    opened.keep_only("flows", "not flows with addresses and times")

    def batches() -> "Iterator[pl.DataFrame]":
        if labeller:
            labeller.apply(opened)
        if features:
            from tocsin.detection.export import with_features

            yield from with_features(opened.sources, local or ())
        else:
            yield from (batch.drop("row") for it in opened.sources for batch in it.batches())
        opened.require_records()
        account_for_truth(labeller)

    with read_on(shared, opened, statistics=features), progress(lambda: reading(opened)):
        written = write_flows(batches(), out)
    incomplete = account_for(opened)
    say(f"Wrote {written:,} flows to {out}.")
    if incomplete:
        raise Exit(INCOMPLETE)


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

    with progress(lambda: reading(source)), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        if labeller:
            labeller.apply(source)
        examples, *targets = (training.read_examples(side, settings, kept) for side in sides)
    incomplete = [account_for(side) for side in sides]
    account_for_truth(labeller)
    for warning in caught:
        if warning.category is ColumnsWarning:
            say(f"warning: {warning.message}")
    asks = not examples.labels.count() and learn.METHODS[method].takes_oracle
    if examples.labels.count():
        _check_classes(method, examples, targets, benign)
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
    unlabelled = examples.labels.null_count()
    say(
        f"Saved a {model.about.kind.removesuffix('s')} model to {out}: {method} on "
        f"{oracle.answered if oracle else examples.labels.count():,} labelled rows"
        + (f", with {unlabelled:,} unlabelled ones left out." if unlabelled and not asks else ".")
    )
    if not model.adapts and learn.keeps_training_rows(model.scorer):
        say("This method keeps training rows in the model file; share it as you would the data.")
    if any(incomplete):
        raise Exit(INCOMPLETE)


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
    from tocsin.flows import open_inputs

    try:
        return open_inputs(paths, label=label, **how)
    except InputError:
        if label is None:
            raise
        # --label names the source's column; a target need not have it.
        return open_inputs(paths, **how)
