"""IP-level sizes from sensors that count whole frames."""

import polars as pl

from tocsin.flows._formats.base import Reading

ETHERNET = 14
_SMALLEST_FRAME = 60
_SMALLEST_TCP = 40


def to_ip_sizes(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Take the link header out of the bytes of records that count each side's packets."""
    src_packets, dst_packets = pl.col("src_packets"), pl.col("dst_packets")
    src_bytes, dst_bytes = pl.col("src_bytes"), pl.col("dst_bytes")
    header = judge_link_header(frame, src_packets + dst_packets, src_bytes + dst_bytes, reading)
    return frame.with_columns(
        src_bytes=without_link_header(src_bytes, src_packets, header),
        dst_bytes=without_link_header(dst_bytes, dst_packets, header),
    )


def judge_link_header(
    frame: pl.DataFrame, packets: pl.Expr, size: pl.Expr, reading: Reading
) -> int:
    """Ethernet's length, unless TCP packets too small to have it show a tunnel or raw IP link."""
    if reading.link_header is None:
        tcp = frame.filter(pl.col("proto") == "tcp", packets > 0, size >= _SMALLEST_TCP * packets)
        if tcp.is_empty():
            return ETHERNET
        bare = tcp.select((size < (_SMALLEST_TCP + ETHERNET) * packets).any()).item()
        reading.link_header = 0 if bare else ETHERNET
    return reading.link_header


def without_link_header(size: pl.Expr, packets: pl.Expr, header: int) -> pl.Expr:
    if not header:
        return size
    # Ethernet pads short frames, and TCP packets that short are all but always bare headers.
    padded = (size == _SMALLEST_FRAME * packets) & (pl.col("proto") == "tcp")
    overhead = pl.when(padded).then(_SMALLEST_FRAME - _SMALLEST_TCP).otherwise(header)
    inner = size - packets * overhead
    return pl.when(inner >= 0).then(inner).otherwise(size)
