"""What a flow means beside the flows before it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from tocsin.features.fields import AS_TEXT, derive
from tocsin.features.ordering import in_order
from tocsin.features.timeline import CHANNEL, DESTINATION, MINUTE, PAIR, SOURCE, Timeline

CONTEXT_WINDOW = MINUTE

# The KDD Cup's traffic features, over a minute in place of two seconds, and for both ends.
CONTEXT_COLUMNS = (
    "src_flows",  # opened by the source
    "src_failed_share",
    "src_destinations",
    "dst_flows",  # received by the destination
    "dst_failed_share",
    "dst_sources",
    "pair_services",  # distinct services that the source tried on the destination
    "channel_flows",  # from the source to this service on the destination
)


def with_context(
    batches: Iterable[pl.DataFrame], local: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """Yield flows with their derived fields and context, in order of their ends."""
    recent = pl.DataFrame()
    for records in in_order(batches):
        flows = derive(records, local)
        if flows["end"].has_nulls():
            columns = dict.fromkeys(CONTEXT_COLUMNS, np.zeros(len(flows)))
        else:
            flows = flows.sort("end", "fingerprint", maintain_order=True)
            recent = pl.concat(
                [recent, flows.select(*CHANNEL, "failed", time="end")], how="diagonal", rechunk=True
            )
            columns = {name: it[-len(flows) :] for name, it in _context(Timeline(recent)).items()}
            recent = recent.filter(pl.col("time") >= pl.max("time") - CONTEXT_WINDOW)
        context = {name: values.astype(np.float32) for name, values in columns.items()}
        yield flows.with_columns(AS_TEXT, **context)


def _context(flows: Timeline) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for side, host, other, peers in (
        ("src", SOURCE, DESTINATION, "destinations"),
        ("dst", DESTINATION, SOURCE, "sources"),
    ):
        count = flows.total(host, CONTEXT_WINDOW)
        columns[f"{side}_flows"] = count
        columns[f"{side}_failed_share"] = flows.total(host, CONTEXT_WINDOW, flows["failed"]) / count
        columns[f"{side}_{peers}"] = flows.distinct(other, host, CONTEXT_WINDOW)
    columns["pair_services"] = flows.distinct(CHANNEL, PAIR, CONTEXT_WINDOW)
    columns["channel_flows"] = flows.total(CHANNEL, CONTEXT_WINDOW)
    return columns
