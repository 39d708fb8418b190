"""ICMP in the port columns, as Zeek puts it: the type, then the answering type or else the code."""

import polars as pl

# Each request and its reply, for ICMP and for ICMPv6. Their numbers do not collide, so logs,
# which call both `icmp`, are read with one table.
REPLIES_V4 = {8: 0, 10: 9, 13: 14, 15: 16, 17: 18}
REPLIES_V6 = {128: 129, 130: 131, 133: 134, 135: 136, 139: 140}
REPLIES = REPLIES_V4 | REPLIES_V6
_COUNTERPARTS = REPLIES | {reply: request for request, reply in REPLIES.items()}
_COUNTERPART_BY_TYPE = pl.Series([_COUNTERPARTS.get(number) for number in range(256)])

# Comparing is several times quicker than `is_in`.
HAS_PORTS = pl.any_horizontal(pl.col("proto") == name for name in ("tcp", "udp", "sctp"))


def with_ports(frame: pl.DataFrame, icmp_type: pl.Expr, icmp_code: pl.Expr) -> pl.DataFrame:
    """Put ICMP's type and code in the port columns, and clear those of protocols without ports."""
    has_ports = frame.select(HAS_PORTS).to_series()
    if has_ports.all():
        return frame
    is_icmp = pl.col("proto") == "icmp"
    given = frame.select(
        kind=pl.when(is_icmp).then(icmp_type.cast(pl.Int64, strict=False)), code=icmp_code
    )
    kind = given["kind"]
    other = _COUNTERPART_BY_TYPE.gather(kind.clip(0, 255)).fill_null(given["code"])
    known = kind >= 0
    return frame.with_columns(
        src_port=pl.when(has_ports).then("src_port").when(known).then(kind),
        dst_port=pl.when(has_ports).then("dst_port").when(known).then(other),
    )
