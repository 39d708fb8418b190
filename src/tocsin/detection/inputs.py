"""Turn inputs into the records that a model can judge, or say why they do not fit it."""

from collections.abc import Iterable, Iterator

import polars as pl

from tocsin import wording
from tocsin.detection.model import Model
from tocsin.errors import InputError
from tocsin.flows import Inputs, Paths, Source, open_inputs
from tocsin.flows.joining import in_order
from tocsin.flows.records import EVERYTHING, Batch
from tocsin.flows.schema import FLOW_SCHEMA


def open_for(model: Model, paths: Paths) -> Inputs:
    """Open inputs as the kind that the model takes. A folder's other files are passed over."""
    inputs = open_inputs(paths, prefer=model.about.kind, keep=model.about.kept)
    if model.about.kind == "flows":
        advice = "fit a table model with `tocsin train` and give it with --model"
        inputs.keep_only("flows", "but this is a flow model", advice)
    else:
        inputs.keep_only("table", "but this model was trained on a table")
    return inputs


def read_batches(sources: Iterable[Source], model: Model) -> Iterator[Batch]:
    """Flows, and before them the records of headers that may name them."""
    for source in in_order(sources):
        for kind, rows in source.read(EVERYTHING):
            yield Batch(kind, as_records(rows, source.name, model))


def as_records(batch: pl.DataFrame, name: str, model: Model | None = None) -> pl.DataFrame:
    """A table's row becomes a flow of which nothing is known but its `features`."""
    if model is not None and model.about.kind == "table":
        if missing := [column for column in model.columns if column not in batch]:
            shown = missing[:4] + ([f"{len(missing) - 4} more"] if missing[4:] else [])
            raise InputError(f"{name}: lacks columns that the model needs: {wording.listed(shown)}")
        unknown = {it: pl.lit(None, dtype) for it, dtype in FLOW_SCHEMA.items()}
        if "label" in batch:
            unknown["label"] = pl.col("label")
        batch = batch.select(**unknown, row="row", features=pl.struct(model.columns))
    return batch.with_columns(input=pl.lit(name, pl.Categorical))
