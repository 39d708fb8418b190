"""NetFlow and IPFIX as nfdump prints them, with `-o csv` or `-o json`."""

import polars as pl

from tocsin.flows._formats.base import ELAPSED, FlowFormat, Reading, either, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._formats.pairing import PAIRING_COLUMNS, pair
from tocsin.flows._states import flag_column

_SUMMARY = (
    r'(?i)^"?(Summary|No matching flows|flows\W+bytes)|^([" ]*\d+[" ]*[,;|\t]){5}[" ]*\d+\W*$'
)


def _icmp_in_port(port: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """ICMP's type and code share the destination port: as type * 256 + code, or as "type.code"."""
    dotted = (port % 1 > 0) | (port < 256)
    hundredths = (port % 1 * 100).round()  # as a number, 3.10 cannot be told from 3.1
    dotted_code = pl.when(hundredths % 10 == 0).then(hundredths / 10).otherwise(hundredths)
    return (
        pl.when(dotted).then(port.floor()).otherwise(port // 256),
        pl.when(dotted).then(dotted_code).otherwise(port % 256),
    )


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    icmp_type, icmp_code = _icmp_in_port(pl.col("dst_port"))
    icmp = pl.coalesce("icmp_type", icmp_type), pl.coalesce("icmp_code", icmp_code)
    return with_ports(frame, *icmp).with_columns(
        src_ip=pl.coalesce("src_ip", "src_ip6"),
        dst_ip=pl.coalesce("dst_ip", "dst_ip6"),
        duration=pl.coalesce("duration", ELAPSED),  # which may be in whole seconds only
        src_flags=flag_column(frame["flags"]),
        dst_flags=pl.lit(0, pl.Int64),
        observer=pl.lit(0, pl.UInt64),
    )


NFDUMP = FlowFormat(
    name="nfdump",
    sensor="nfdump",
    columns={
        "ts": either("ts", "first", "t_first", "firstSeen"),
        "end": either("te", "last", "t_last", "lastSeen"),
        "duration": number("td", "duration"),
        "src_ip": text("src4_addr", "sa", "srcAddr"),
        "dst_ip": text("dst4_addr", "da", "dstAddr"),
        "src_ip6": text("src6_addr"),
        "dst_ip6": text("dst6_addr"),
        "src_port": number("src_port", "sp"),
        "dst_port": number("dst_port", "dp"),
        "proto": text("pr", "proto"),
        "icmp_type": number("icmp_type"),
        "icmp_code": number("icmp_code"),
        "flags": text("tcp_flags", "flg", "flags"),
        "src_packets": number("in_packets", "ipkt", "packets"),
        "src_bytes": number("in_bytes", "ibyt", "bytes"),
        "dst_packets": number("out_packets", "opkt"),
        "dst_bytes": number("out_bytes", "obyt"),
    },
    marks=("src_ip|src_ip6|dst_ip", "src_packets|src_bytes", "ts|end"),
    required=("ts", "src_ip|src_ip6", "dst_ip|dst_ip6", "proto", "src_packets", "src_bytes"),
    convert=_convert,
    combine=pair,
    writes_dates=True,
    extras=PAIRING_COLUMNS,
    not_records=_SUMMARY,
)
