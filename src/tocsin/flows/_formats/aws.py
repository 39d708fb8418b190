"""AWS VPC flow logs: with a header and any fields, or the default fields without one."""

from functools import partial

import polars as pl

from tocsin.flows._formats.base import ELAPSED, FlowFormat, Reading, either, number, text
from tocsin.flows._formats.icmp import HAS_PORTS
from tocsin.flows._formats.pairing import PAIRING_COLUMNS, pair
from tocsin.flows._states import ACK, SYN
from tocsin.flows._tally import ignore, warn

_DEFAULT_FIELDS = [
    "version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport",
    "protocol", "packets", "bytes", "start", "end", "action", "log-status",
]  # fmt: skip


def _headerless(cells: list[str]) -> list[str] | None:
    extra = len(cells) - len(_DEFAULT_FIELDS)  # CloudWatch's export puts a time before each line
    if extra in (0, 1) and cells[extra + 2].lower().startswith("eni-"):
        return ["exported"] * extra + _DEFAULT_FIELDS
    return None


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    if frame["src_ip"].has_nulls():
        status = pl.col("status").str.to_uppercase()
        empty = status.is_in(["NODATA", "SKIPDATA"])
        frame = ignore(frame, pl.when(empty).then(status + " record"), reading.report)
    if "SKIPDATA record" in reading.report.ignored:
        warn(reading.report, "AWS left some traffic out of this log (SKIPDATA)")
    # AWS reports ACK only together with SYN. What a security group turns away is an attempt.
    flags = pl.col("flags").cast(pl.Int64, strict=False)
    flags = pl.when(flags == 0).then(ACK).otherwise(flags)
    rejected = pl.col("action").is_in(["REJECT", "Reject", "reject"])
    # Behind a NAT gateway or on a secondary address, these hold the packet's own addresses.
    for key in ("src_ip", "dst_ip"):
        if f"packet_{key}" in reading.present:
            frame = frame.with_columns(pl.coalesce(f"packet_{key}", key).alias(key))
    return frame.with_columns(
        pl.when(HAS_PORTS).then(pl.col("src_port", "dst_port")),  # ICMP's type is not given
        duration=ELAPSED,
        src_flags=pl.coalesce(flags, pl.when(rejected).then(SYN)),
        dst_flags=pl.lit(0, pl.Int64),
        observer=pl.col("interface").hash(),
    )


AWS = FlowFormat(
    name="AWS VPC",
    sensor="aws",
    columns={
        "ts": either("start"),
        "end": either("end"),
        "interface": text("interface-id"),
        "src_ip": text("srcaddr"),
        "dst_ip": text("dstaddr"),
        "packet_src_ip": text("pkt-srcaddr"),
        "packet_dst_ip": text("pkt-dstaddr"),
        "src_port": number("srcport"),
        "dst_port": number("dstport"),
        "proto": text("protocol"),
        "src_packets": number("packets"),
        "src_bytes": number("bytes"),
        "flags": number("tcp-flags"),
        "action": text("action"),
        "status": text("log-status"),
    },
    marks=("src_ip|dst_ip", "interface|status|ts"),
    required=(
        "ts", "src_ip", "dst_ip", "src_port", "dst_port", "proto", "src_packets", "src_bytes",
    ),
    convert=_convert,
    combine=partial(pair, exact_times=False),  # the times are those of the aggregation interval
    extras=PAIRING_COLUMNS,
    headerless=_headerless,
)  # fmt: skip
