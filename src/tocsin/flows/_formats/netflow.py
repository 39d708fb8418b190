"""nProbe's two-way NetFlow records, as in the NF-* benchmark tables."""

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, TableFormat, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._states import state_by_packets
from tocsin.flows._tally import warn

# Version 2's total duration wraps around 2**32 microseconds; its durations each way do not.
_LEAST_WRAPPED_MS, _WRAP_MS = 4_170_000, 4_294_968


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    if "ts" not in reading.present:
        warn(reading.report, "the records have no times, so behaviour over time cannot be judged")
    total = pl.col("duration")
    longer_way = pl.max_horizontal("src_duration", "dst_duration")
    wrapped = total.is_between(_LEAST_WRAPPED_MS, _WRAP_MS)
    milliseconds = pl.when(wrapped).then(longer_way.fill_null(_WRAP_MS - total)).otherwise(total)
    # Version 1 has both sides' flags in one column, which is exact only if one side is silent.
    silent = pl.col("dst_packets") == 0
    src_flags = pl.coalesce("src_flags", pl.when(silent).then("flags"))
    dst_flags = pl.coalesce("dst_flags", pl.when(silent).then(0))
    return with_ports(frame, pl.col("icmp") // 256, pl.col("icmp") % 256).with_columns(
        duration=milliseconds / 1000, state=state_by_packets(src_flags, dst_flags)
    )


NETFLOW_FLOWS = FlowFormat(
    name="NetFlow",
    sensor="nprobe",
    columns={
        "ts": number("FLOW_START_MILLISECONDS", "FIRST_SWITCHED"),
        "duration": number("FLOW_DURATION_MILLISECONDS"),
        "src_duration": number("DURATION_IN"),
        "dst_duration": number("DURATION_OUT"),
        "src_ip": text("IPV4_SRC_ADDR", "IPV6_SRC_ADDR"),
        "src_port": number("L4_SRC_PORT"),
        "dst_ip": text("IPV4_DST_ADDR", "IPV6_DST_ADDR"),
        "dst_port": number("L4_DST_PORT"),
        "proto": text("PROTOCOL"),
        "icmp": number("ICMP_TYPE"),
        "src_packets": number("IN_PKTS"),
        "dst_packets": number("OUT_PKTS"),
        "src_bytes": number("IN_BYTES"),
        "dst_bytes": number("OUT_BYTES"),
        "flags": number("TCP_FLAGS"),
        "src_flags": number("CLIENT_TCP_FLAGS"),
        "dst_flags": number("SERVER_TCP_FLAGS"),
    },
    marks=("src_ip|dst_ip", "src_packets|src_bytes"),
    required=("src_ip", "dst_ip", "src_port", "dst_port", "proto"),
    convert=_convert,
    also_table=True,
    times_optional=True,
)

NETFLOW_TABLE = TableFormat(name="NetFlow", marks=("in_bytes", "in_pkts"), rename=lambda name: name)
