"""Reading whole inputs into memory."""

import warnings
from collections.abc import Collection, Iterator
from itertools import chain

import polars as pl

from tocsin.errors import ColumnsWarning, InputError
from tocsin.flows._inputs import Inputs, Paths, open_inputs
from tocsin.flows._sources import Source
from tocsin.flows.joining import read_joined
from tocsin.flows.records import RECORD_SCHEMAS

_FLOW_IDENTIFIERS = (
    "ts",
    "src_ip",
    "src_port",
    "dst_ip",
    "dst_port",
    "uid",
    "sensor",
    "name",
    "name_basis",
)


def read_flows(
    inputs: Paths | Inputs, *, label: str | None = None, statistics: bool = False
) -> pl.DataFrame:
    """Read captures and flow logs into one frame with the flow schema's columns.

    `statistics` adds a capture's packet-size, gap and flag statistics. Whatever was skipped is
    told in an `InputWarning`; an input that cannot be used raises `InputError`.
    """
    opened = inputs if isinstance(inputs, Inputs) else open_inputs(inputs, label=label)
    opened.keep_only("flows", "not flows with addresses and times", "read it with read_table")
    batches = [it.drop("row", "input") for it in read_joined(opened.sources, statistics=statistics)]
    opened.warn()
    return pl.concat(batches, how="diagonal")


def read_records(inputs: Paths | Inputs, kind: str) -> pl.DataFrame:
    """Read the records of one kind of protocol header, such as "dns", from captures and logs.

    `RECORD_SCHEMAS` has the kinds and their columns.
    """
    opened = inputs if isinstance(inputs, Inputs) else open_inputs(inputs)
    opened.keep_only("flows", "not traffic with addresses and times")
    records = pl.concat(batches_of(opened, kind))
    opened.warn(or_any=True)
    return records


def batches_of(inputs: Inputs, kind: str) -> Iterator[pl.DataFrame]:
    """The first is empty, so that there are columns even if the inputs have no such record."""
    if kind not in RECORD_SCHEMAS:
        raise InputError(f"{kind!r} is no kind of record; there are {', '.join(RECORD_SCHEMAS)}")
    batches = (it.drop("input") for it in read_joined(inputs.sources, kind))
    return chain([RECORD_SCHEMAS[kind].to_frame()], batches)


def read_table(
    inputs: Paths | Inputs, label: str | None = None, *, keep: Collection[str] = ()
) -> tuple[pl.DataFrame, pl.Series | None]:
    """Read tables as features and labels. The labels are None if no input has any.

    Numbers are Float64 and labels are text. Identifiers are left out, but for those in `keep`.
    Of several tables, only the columns that all have are kept: a column that one file lacks would
    tell a model which file, and so which class, a row is from.
    """
    if not isinstance(inputs, Inputs):
        inputs = open_inputs(inputs, label=label, prefer="table", keep=keep)
    tables = {source: _whole_table(source, keep) for source in inputs.sources}
    inputs.warn()
    filled = {source.name: table for source, table in tables.items() if table is not None}
    shared = _shared_columns(filled)
    labelled = any(source.labelled for source in inputs.sources)
    frame = pl.concat(
        [table.select(*shared, pl.col("^label$")) for table in filled.values()],
        how="diagonal_relaxed",
    )
    return frame.select(shared), frame["label"] if labelled and "label" in frame else None


def _whole_table(source: Source, keep: Collection[str]) -> pl.DataFrame | None:
    batches = list(source.batches())
    if not batches:
        return None
    hidden = [name for name in _FLOW_IDENTIFIERS if name not in keep and source.kind == "flows"]
    return pl.concat(batches).drop("row", *hidden)


def _shared_columns(tables: dict[str, pl.DataFrame]) -> list[str]:
    every = list({name: None for it in tables.values() for name in it.columns if name != "label"})
    shared = every
    for name, table in tables.items():
        shared = [column for column in shared if column in table.columns]
        if 2 * len(shared) < min(it.width - 1 for it in tables.values()) or not shared:
            raise InputError(f"{name}: its columns are not those of {next(iter(tables))}")
    if lost := [column for column in every if column not in shared]:
        message = f"left out the columns that only some inputs have: {', '.join(lost)}"
        warnings.warn(message, ColumnsWarning, stacklevel=3)
    return shared
