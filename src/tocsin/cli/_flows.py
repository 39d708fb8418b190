"""`tocsin flows`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from tocsin.cli import _options as options
from tocsin.cli._console import INCOMPLETE, account_for, progress, reading, say
from tocsin.cli._files import check_outputs
from tocsin.cli._truth import account_for_truth, open_truth
from tocsin.errors import InputError

if TYPE_CHECKING:
    import polars as pl


def flows(
    inputs: options.Inputs,
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet or .csv file.")],
    features: Annotated[
        bool,
        Option("--features", help="Add the model's features, and a capture's packet statistics."),
    ] = False,
    records: Annotated[
        str | None,
        Option(metavar="KIND", help="Write these in place of the flows: dns, tls, http, smb..."),
    ] = None,
    label: options.Label = None,
    truth: options.Truth = None,
    truth_zone: options.TruthZone = None,
    truth_rest: options.TruthRest = None,
    local: options.Local = None,
    cluster: options.ClusterAddress = None,
    scratch: options.Scratch = None,
) -> None:
    """Write the flows of captures and logs, or their protocol headers, as one table."""
    from tocsin.cluster import ClusterOptions, read_on
    from tocsin.flows import batches_of, open_inputs, read_joined, write_flows
    from tocsin.flows.joining import needed_for
    from tocsin.flows.records import FLOWS

    kind = (records or FLOWS).lower()
    if kind != FLOWS and (features or label or truth):
        raise InputError("--records: has no features or labels; those are for flows")
    shared = ClusterOptions.given(cluster, scratch)
    opened = open_inputs(inputs, label=label)
    check_outputs([out], [*(source.name for source in opened.sources), *(truth or ())])
    labeller = open_truth(truth, truth_zone, truth_rest)
    opened.keep_only("flows", "not flows with addresses and times")

    def batches() -> "Iterator[pl.DataFrame]":
        if labeller:
            labeller.apply(opened)
        if kind != FLOWS:
            yield from batches_of(opened, kind)
        elif features:
            from tocsin.detection.export import with_features

            yield from with_features(opened.sources, local or ())
        else:
            yield from (batch.drop("row", "input") for batch in read_joined(opened.sources))
        opened.require_records(or_any=kind != FLOWS)
        account_for_truth(labeller)

    with (
        read_on(shared, opened, needed_for(kind), statistics=features),
        progress(lambda: reading(opened)),
    ):
        written = write_flows(batches(), out)
    incomplete = account_for(opened)
    say(f"Wrote {written:,} {'flows' if kind == FLOWS else kind + ' records'} to {out}.")
    if incomplete:
        raise Exit(INCOMPLETE)
