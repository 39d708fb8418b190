"""ISCX2012's XML, one element a flow. Written from the one record that was at hand."""

import polars as pl

from tocsin.flows._formats.base import ELAPSED, FlowFormat, Reading, either, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._formats.link_header import to_ip_sizes
from tocsin.flows._states import flag_bits, state_by_packets
from tocsin.flows._values import mapped


def _flags(description: str) -> int:
    """From `F,S,A`. Other words, such as `N/A` and `Illegal7`, are not flags."""
    return flag_bits("".join(word for word in description.split(",") if len(word) == 1))


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    frame = frame.with_columns(
        pl.col("proto").str.strip_suffix("_ip").replace("ipv6icmp", "icmp"),
        *(mapped(frame[it], _flags, pl.Int64).fill_null(0) for it in ("src_flags", "dst_flags")),
    )
    frame = to_ip_sizes(frame, reading)
    return with_ports(frame, pl.lit(None), pl.lit(None)).with_columns(
        duration=ELAPSED,
        state=state_by_packets(pl.col("src_flags"), pl.col("dst_flags")),
    )


ISCX = FlowFormat(
    name="ISCX2012",
    sensor="iscx",
    columns={
        "ts": either("startDateTime"),
        "end": either("stopDateTime"),
        "src_ip": text("source"),
        "src_port": number("sourcePort"),
        "dst_ip": text("destination"),
        "dst_port": number("destinationPort"),
        "proto": text("protocolName"),
        "service": text("appName"),
        "src_packets": number("totalSourcePackets"),
        "dst_packets": number("totalDestinationPackets"),
        "src_bytes": number("totalSourceBytes"),
        "dst_bytes": number("totalDestinationBytes"),
        "src_flags": text("sourceTCPFlagsDescription"),
        "dst_flags": text("destinationTCPFlagsDescription"),
    },
    marks=("src_bytes", "dst_bytes"),
    required=("ts", "src_ip", "dst_ip", "proto"),
    convert=_convert,
    writes_dates=True,
    also_table=True,
)
