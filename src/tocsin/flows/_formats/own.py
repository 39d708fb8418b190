"""Tocsin's own flow tables, as `write_flows` leaves them."""

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, either, number, text
from tocsin.flows._tidy import as_name, printable
from tocsin.flows._values import mapped
from tocsin.flows.schema import FLOW_SCHEMA
from tocsin.flows.spreadsheet import from_spreadsheet


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    if reading.layout != "Parquet":
        free_text = [
            name for name in ("service", "uid", "sensor", "label", "name") if name in frame
        ]
        frame = frame.with_columns(from_spreadsheet(frame[name]) for name in free_text)
        # A missing id comes as empty text once every cell has been quoted or padded.
        frame = frame.with_columns(pl.when(pl.col("uid").str.strip_chars() != "").then("uid"))
        frame = frame.with_columns(pl.col("name", "name_basis").str.strip_chars().replace("", None))
    frame = frame.with_columns(as_name(pl.lit(printable(frame["name"].cast(pl.String)))))
    sensors = mapped(frame["sensor"].cast(pl.String), lambda name: name.strip().lower())
    return frame.with_columns(sensors.fill_null("tocsin"))


OWN = FlowFormat(
    name="Tocsin",
    sensor="tocsin",
    columns={
        "ts": either("ts"),
        **{
            name: number(name) if dtype.is_numeric() else text(name)
            for name, dtype in FLOW_SCHEMA.items()
            if name not in ("ts", "label")
        },
    },
    marks=("src_ip|dst_ip", "src_packets", "dst_packets"),
    required=("ts", "src_ip", "dst_ip", "src_port", "dst_port", "proto"),
    convert=_convert,
    missing=None,
    labels_are_final=True,
    times_optional=True,
)
