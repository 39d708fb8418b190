"""Zeek's conn.log: TSV, JSON, and the CSV and Parquet that people export from it."""

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, either, number, text
from tocsin.flows._tally import ignore
from tocsin.flows._values import mapped, protocol_name
from tocsin.flows.schema import OPEN_SENSOR

OPEN_LOGS = "open_conn|conn_long"


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    if frame["log"].null_count() < frame.height:  # several logs streamed into one file
        other = ~pl.col("log").str.contains("^(open_)?conn")
        frame = ignore(frame, pl.when(other).then(pl.col("log") + " log record"), reading.report)
        is_view = pl.col("log").str.contains(OPEN_LOGS)
        frame = frame.with_columns(
            sensor=pl.when(is_view).then(pl.lit(OPEN_SENSOR)).otherwise(pl.lit(ZEEK.sensor))
        )
    if frame["ip_proto"].null_count() < frame.height:
        # Zeek 7.1 and later log other IP protocols, with ports of 0 and the number apart.
        other = pl.col("proto") == "unknown_transport"
        frame = frame.with_columns(
            pl.when(~other).then(pl.col("src_port", "dst_port")),
            proto=pl.when(other).then(mapped(frame["ip_proto"], protocol_name)).otherwise("proto"),
        )
    if "duration" not in reading.present:
        return frame
    # Zeek leaves the duration unset when it is zero, and the payload sizes with it.
    return frame.with_columns(pl.col("duration").fill_null(0))


ZEEK = FlowFormat(
    name="Zeek",
    sensor="zeek",
    columns={
        "ts": either("ts", "timestamp", "@timestamp", "time"),
        "uid": text("uid"),
        "src_ip": text("id.orig_h", "orig_h", "src_ip_zeek"),
        "src_port": number("id.orig_p", "orig_p", "src_port_zeek"),
        "dst_ip": text("id.resp_h", "resp_h", "dest_ip_zeek"),
        "dst_port": number("id.resp_p", "resp_p", "dest_port_zeek"),
        "proto": text("proto"),
        "ip_proto": number("ip_proto"),
        "service": text("service"),
        "duration": number("duration"),
        "state": text("conn_state"),
        "src_local": text("local_orig"),
        "dst_local": text("local_resp"),
        "src_payload": number("orig_bytes"),
        "dst_payload": number("resp_bytes"),
        "src_packets": number("orig_pkts"),
        "dst_packets": number("resp_pkts"),
        "src_bytes": number("orig_ip_bytes"),
        "dst_bytes": number("resp_ip_bytes"),
        "log": text("_path", "@stream"),
    },
    marks=("src_ip|dst_ip", "state|src_packets|src_payload"),
    required=("ts", "src_ip", "dst_ip", "src_port", "dst_port", "proto"),
    convert=_convert,
)
