"""Argus flows as `ra` prints them (binetflow), CTU-13 among them."""

from functools import lru_cache

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, either, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._formats.link_header import judge_link_header, without_link_header
from tocsin.flows._states import ACK, FIN, RST, SYN, flag_bits, state
from tocsin.flows._tally import ignore, reject
from tocsin.flows._values import mapped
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


@lru_cache(maxsize=4096)
def _flags(word: str) -> int | None:
    """Both sides' flags in one number, the source's in the high byte."""
    word = word.strip().upper()
    if "_" in word:
        src, _, dst = word.partition("_")
        return flag_bits(src) << 8 | flag_bits(dst)
    return _WORDS[word][0] << 8 | _WORDS[word][1] if word in _WORDS else None


def _ports(frame: pl.DataFrame, name: str, reading: Reading) -> pl.DataFrame:
    written = frame[name].cast(pl.String)
    ports = written.cast(pl.Int64, strict=False)
    if ports.null_count() > written.null_count():
        odd = (ports.is_null() & written.is_not_null()).arg_true()
        cell = pl.first().str.strip_chars().str.to_lowercase()
        hexadecimal = cell.str.strip_prefix("0x").str.to_integer(base=16, strict=False)
        decimal = cell.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
        value = pl.when(cell.str.starts_with("0x")).then(hexadecimal).otherwise(decimal)
        ports = ports.scatter(odd, written[odd].to_frame().select(value).to_series())
    if ports.null_count() == written.null_count():
        return frame.with_columns(ports)
    named = ports.is_null() & written.str.contains(r"\w") & frame["proto"].is_in(["tcp", "udp"])
    cause = "a port is not a number; print with ra -n"
    return reject(frame.with_columns(ports), named, cause, reading.report, written)


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    proto, word = pl.col("proto"), pl.col("word")
    not_ip = proto.is_in(_NOT_IP) | pl.col("src_ip").str.contains(_MAC)
    cause = pl.when(proto == "man").then(pl.lit("management record")).when(not_ip)
    frame = ignore(frame, cause.then(pl.lit("not IP")), reading.report)
    frame = _ports(_ports(frame, "src_port", reading), "dst_port", reading)

    src_bytes, dst_bytes = pl.col("src_bytes"), pl.col("dst_bytes")
    src_packets, dst_packets = pl.col("src_packets"), pl.col("dst_packets")
    frame = frame.with_columns(
        packets=pl.coalesce("packets", src_packets + dst_packets),
        dst_bytes=pl.coalesce(dst_bytes, pl.col("bytes") - src_bytes),
        flags=mapped(frame["word"], _flags, pl.Int64),
    )
    packets = pl.col("packets")
    # CTU-13 has only the total of packets, which settles each side's in three cases.
    settled = pl.when(dst_bytes == 0).then(packets).when(src_bytes == 0).then(0)
    frame = frame.with_columns(
        src_packets=pl.coalesce(
            src_packets, packets - dst_packets, settled.when(packets == 2).then(1)
        )
    ).with_columns(dst_packets=pl.coalesce(dst_packets, packets - src_packets))

    header = judge_link_header(frame, packets, src_bytes + dst_bytes, reading)
    src_share = pl.coalesce(src_packets, (packets / 2).ceil())
    src_flags, dst_flags = pl.col("flags") // 256, pl.col("flags") % 256
    derived = state(src_flags, dst_flags, sent=src_bytes > 0, answered=dst_bytes > 0)
    refused = (proto == "tcp") & (word == "RST") & (packets <= 2) & (dst_bytes > 0)
    both = pl.col("src_port")  # ICMP's type and code share it, the type in the low byte
    return with_ports(frame, both % 256, both // 256).with_columns(
        src_bytes=without_link_header(src_bytes, src_share, header),
        dst_bytes=without_link_header(dst_bytes, packets - src_share, header),
        state=pl.when(word.is_in(STATES))
        .then(word)
        .when(refused)
        .then(pl.lit("REJ"))
        .otherwise(derived),
    )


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
