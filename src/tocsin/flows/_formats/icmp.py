"""ICMP in the port columns, as Zeek puts it: the type, then the answering type or else the code."""

import polars as pl

# Each request and its reply. ICMPv6's numbers do not collide with these of ICMP's.
REPLIES = {8: 0, 13: 14, 15: 16, 10: 9, 17: 18, 128: 129, 130: 131, 133: 134, 135: 136, 139: 140}
_COUNTERPARTS = REPLIES | {reply: request for request, reply in REPLIES.items()}


def with_ports(frame: pl.DataFrame, icmp_type: pl.Expr, icmp_code: pl.Expr) -> pl.DataFrame:
    """Put ICMP's type and code in the port columns, and clear those of protocols without ports."""
    if ((frame["proto"] == "tcp") | (frame["proto"] == "udp")).all():
        return frame
    icmp, has_ports = pl.col("proto") == "icmp", pl.col("proto").is_in(["tcp", "udp", "sctp"])
    kind = icmp_type.cast(pl.Int64, strict=False)
    counterparts = pl.Series([_COUNTERPARTS.get(number) for number in range(256)])
    other = pl.lit(counterparts).gather(kind.clip(0, 255)).fill_null(icmp_code)
    return frame.with_columns(
        src_port=pl.when(has_ports).then("src_port").when(icmp & (kind >= 0)).then(kind),
        dst_port=pl.when(has_ports).then("dst_port").when(icmp & (kind >= 0)).then(other),
    )
