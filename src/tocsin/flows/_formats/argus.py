"""Argus flows as `ra` prints them (binetflow), CTU-13 among them."""

from functools import lru_cache
from typing import Any

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, either, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._formats.link_header import judge_link_header, without_link_header
from tocsin.flows._states import ACK, FIN, RST, SYN, code_of, flag_bits, state_code, state_name
from tocsin.flows._tally import ignore, reject
from tocsin.flows.schema import STATES

_NOT_IP = ["man", "arp", "rarp", "llc", "ipx/spx", "lldp", "loop", "decnet"]
_MAC = r"^\s*([0-9a-fA-F]{1,2}:){5}[0-9a-fA-F]{1,2}\s*$"
# Without `-Z b`, Argus sums a connection up in a word. These are flags that would give it.
_WORDS = {
    "REQ": (SYN, 0),
    "INT": (SYN, 0),
    "ACC": (SYN, SYN | ACK),
    "CON": (SYN | ACK, SYN | ACK),
    "EST": (SYN | ACK, SYN | ACK),
    "FIN": (SYN | ACK | FIN, SYN | ACK | FIN),
    "CLO": (SYN | ACK | FIN, SYN | ACK | FIN),
    "RST": (SYN | ACK | RST, SYN | ACK),
}


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    frame = _only_ip(frame, reading)
    frame = _with_port(_with_port(frame, "src_port", reading), "dst_port", reading)
    frame = _with_each_side(frame)
    frame = frame.with_columns(state=_state(frame["word"]))

    packets, src_bytes, dst_bytes = pl.col("packets"), pl.col("src_bytes"), pl.col("dst_bytes")
    header = judge_link_header(frame, packets, src_bytes + dst_bytes, reading)
    src_share = pl.coalesce("src_packets", (packets / 2).ceil())
    both = pl.col("src_port")  # ICMP's type and code share it, the type in the low byte
    return with_ports(frame, both & 255, both // 256).with_columns(
        src_bytes=without_link_header(src_bytes, src_share, header),
        dst_bytes=without_link_header(dst_bytes, packets - src_share, header),
    )


def _only_ip(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    proto = pl.col("proto")
    not_ip = proto.is_in(_NOT_IP) | pl.col("src_ip").str.contains(_MAC)
    cause = pl.when(proto == "man").then(pl.lit("management record")).when(not_ip)
    return ignore(frame, cause.then(pl.lit("not IP")), reading.report)


def _with_port(frame: pl.DataFrame, name: str, reading: Reading) -> pl.DataFrame:
    written = frame[name].cast(pl.String)
    ports = written.cast(pl.Int64, strict=False)
    if ports.null_count() > written.null_count():
        unusual = (ports.is_null() & written.is_not_null()).arg_true()
        ports = ports.scatter(unusual, _unusual_ports(written[unusual]))
    frame = frame.with_columns(ports)
    if ports.null_count() == written.null_count():
        return frame
    named = ports.is_null() & written.str.contains(r"\w") & frame["proto"].is_in(["tcp", "udp"])
    return reject(frame, named, "a port is not a number; print with ra -n", reading.report, written)


def _unusual_ports(written: pl.Series) -> pl.Series:
    """Ports in hexadecimal, as Argus prints some, or as a spreadsheet has saved them."""
    cells = written.str.strip_chars().str.to_lowercase()
    ports = cells.str.strip_prefix("0x").str.to_integer(base=16, strict=False)
    is_hexadecimal = cells.str.starts_with("0x")
    if is_hexadecimal.all():
        return ports
    # 40.000 has a mark between thousands, unless every port has three decimals.
    if not cells.filter(~is_hexadecimal).str.contains(r"^$|[.,]000$").all():
        cells = cells.str.replace(r"^(\d\d?)[.,'\s](\d{3})$", "${1}${2}")
    decimal = cells.str.replace(r"[.,]0*$", "").cast(pl.Int64, strict=False)
    return ports.zip_with(is_hexadecimal, decimal)


def _with_each_side(frame: pl.DataFrame) -> pl.DataFrame:
    """Fill in the counts that follow from the others."""
    src_bytes, dst_bytes = pl.col("src_bytes"), pl.col("dst_bytes")
    packets, src_packets, dst_packets = map(pl.col, ("packets", "src_packets", "dst_packets"))
    # CTU-13 has only the total of packets, which settles each side's in three cases.
    settled = pl.when(dst_bytes == 0).then(packets).when(src_bytes == 0).then(0)
    settled_src = pl.coalesce(packets - dst_packets, settled.when(packets == 2).then(1))
    return (
        frame.with_columns(
            packets=pl.coalesce(packets, src_packets + dst_packets),
            dst_bytes=pl.coalesce(dst_bytes, pl.col("bytes") - src_bytes),
        )
        .with_columns(src_packets=pl.coalesce(src_packets, settled_src))
        .with_columns(dst_packets=pl.coalesce(dst_packets, packets - src_packets))
    )


def _state(written: pl.Series) -> pl.Expr:
    """From the State column, whose few distinct words are each looked at once."""
    distinct = written.unique().drop_nulls()
    words = [word.strip().upper() for word in distinct]
    positions = written.cast(pl.Enum(distinct)).to_physical()

    def by_word(values: list[Any], dtype: Any = pl.UInt8) -> pl.Expr:
        return pl.lit(pl.Series(values, dtype=dtype).gather(positions))

    flags = [_flags(word) for word in words]
    src_flags, dst_flags = by_word([src for src, _ in flags]), by_word([dst for _, dst in flags])
    sent, answered = pl.col("src_bytes") > 0, pl.col("dst_bytes") > 0
    derived = state_code(src_flags, dst_flags, sent=sent, answered=answered)
    reset = by_word([word == "RST" for word in words], pl.Boolean)
    refused = reset & (pl.col("proto") == "tcp") & (pl.col("packets") <= 2) & answered
    # Some tables have been given Zeek's states.
    stated = by_word([STATES.index(word) if word in STATES else None for word in words])
    return state_name(pl.coalesce(stated, pl.when(refused).then(code_of("REJ")).otherwise(derived)))


@lru_cache(maxsize=4096)
def _flags(word: str) -> tuple[int | None, int | None]:
    """Each side's flags, from `FSA_SA` or from one of `_WORDS`."""
    src, joined, dst = word.partition("_")
    return (flag_bits(src), flag_bits(dst)) if joined else _WORDS.get(word, (None, None))


ARGUS = FlowFormat(
    name="Argus",
    sensor="argus",
    columns={
        "ts": either("StartTime", "stime"),
        "duration": number("Dur"),
        "proto": text("Proto"),
        "src_ip": text("SrcAddr", "saddr"),
        "src_port": text("Sport"),
        "dst_ip": text("DstAddr", "daddr"),
        "dst_port": text("Dport"),
        "word": text("State"),
        "packets": number("TotPkts", "pkts"),
        "bytes": number("TotBytes", "bytes"),
        "src_packets": number("SrcPkts", "spkts"),
        "dst_packets": number("DstPkts", "dpkts"),
        "src_bytes": number("SrcBytes", "sbytes"),
        "dst_bytes": number("DstBytes", "dbytes"),
        "src_payload": number("SAppBytes"),
        "dst_payload": number("DAppBytes"),
    },
    marks=("src_ip|dst_ip", "src_port|dst_port"),
    required=("ts", "proto", "src_ip", "dst_ip", "src_port", "dst_port"),
    convert=_convert,
    missing=None,
)
