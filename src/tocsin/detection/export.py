"""Flows together with what the model would see of them."""

from collections.abc import Iterator, Sequence

import polars as pl

from tocsin.detection.settings import Settings
from tocsin.features.context import with_context
from tocsin.features.matrix import flow_features
from tocsin.flows import FLOW_SCHEMA, Source, read_joined


def with_features(sources: Sequence[Source], local: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The flows come in order of their ends, so each carries its `input` and `row`."""
    statistics = pl.Schema()
    if any(source.report.format == "capture" for source in sources):
        from tocsin.flows.capture import STATISTICS_SCHEMA as statistics
    schema = pl.Schema({"input": pl.Categorical(), "row": pl.Int64(), **FLOW_SCHEMA, **statistics})
    records = (
        batch.match_to_schema(schema, missing_columns="insert")
        for batch in read_joined(sources, statistics=True)
    )
    for flows in with_context(records, Settings().overridden(local=list(local)).local):
        yield flows.select(*schema).hstack(flow_features(flows))
