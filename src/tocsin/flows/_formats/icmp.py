"""ICMP in the port columns, as Zeek puts it: the type, then the answering type or else the code."""

import polars as pl

# Each request and its reply, for ICMP and for ICMPv6. Their numbers do not collide.
REPLIES_V4 = {8: 0, 10: 9, 13: 14, 15: 16, 17: 18}
REPLIES_V6 = {128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145}
REPLIES = REPLIES_V4 | REPLIES_V6
_COUNTERPARTS = REPLIES | {reply: request for request, reply in REPLIES.items()}

HAS_PORTS = pl.col("proto").is_in(["tcp", "udp", "sctp"])


def with_ports(frame: pl.DataFrame, icmp_type: pl.Expr, icmp_code: pl.Expr) -> pl.DataFrame:
    """Put ICMP's type and code in the port columns, and clear those of protocols without ports."""
    if ((frame["proto"] == "tcp") | (frame["proto"] == "udp")).all():
        return frame
    kind = icmp_type.cast(pl.Int64, strict=False)
    known_icmp = (pl.col("proto") == "icmp") & (kind >= 0)
    counterparts = pl.Series([_COUNTERPARTS.get(number) for number in range(256)])
    other = pl.lit(counterparts).gather(kind.clip(0, 255)).fill_null(icmp_code)
    return frame.with_columns(
        src_port=pl.when(HAS_PORTS).then("src_port").when(known_icmp).then(kind),
        dst_port=pl.when(HAS_PORTS).then("dst_port").when(known_icmp).then(other),
    )
