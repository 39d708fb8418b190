"""CICFlowMeter's CSVs: a table in any edition's spelling, and flows where there are addresses."""

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, TableFormat, either, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._states import ACK, FIN, RST, SYN, state_by_packets
from tocsin.flows._tally import warn

_WORDS = {
    "tot": "total", "totlen": "total_length", "len": "length", "pkt": "packet", "pkts": "packets",
    "byts": "bytes", "cnt": "count", "var": "variance", "seg": "segment", "blk": "bulk",
    "b": "bulk", "backward": "bwd", "forward": "fwd", "average": "avg", "source": "src",
    "destination": "dst", "cwe": "cwr", "of": "",
}  # fmt: skip
_EACH_WAY = {
    "total_{}_packet": "total_{}_packets",
    "total_length_{}_packet": "total_length_{}_packets",
    "{}_packets_length_total": "total_length_{}_packets",
    "avg_{}_segment_size": "{}_segment_size_avg",
    "{}_avg_bytes_bulk": "{}_bytes_bulk_avg",
    "{}_avg_packets_bulk": "{}_packets_bulk_avg",
    "{}_packet_bulk_avg": "{}_packets_bulk_avg",
    "{}_avg_bulk_rate": "{}_bulk_rate_avg",
    "init_win_bytes_{}": "{}_init_win_bytes",
    "init_{}_win_bytes": "{}_init_win_bytes",
    "act_data_packet_{}": "{}_act_data_packets",
    "min_segment_size_{}": "{}_segment_size_min",
}
_NAMES = {
    "min_packet_length": "packet_length_min",
    "max_packet_length": "packet_length_max",
    "avg_packet_size": "packet_size_avg",
    **{
        old.format(way): new.format(way) for old, new in _EACH_WAY.items() for way in ("fwd", "bwd")
    },
}


def _rename(name: str) -> str:
    name = "_".join(filter(None, (_WORDS.get(word, word) for word in name.split("_"))))
    return _NAMES.get(name, name)


CIC_TABLE = TableFormat(
    name="CICFlowMeter",
    marks=("flow_duration", "flow_iat_mean"),
    rename=_rename,
    identifiers=frozenset({"fwd_header_length_1", "simillarhttp"}),  # a repeat, and a URL
)


def _ip_bytes(side: str) -> pl.Expr:
    """Payload and transport headers are counted; each packet's IP header is taken as the least."""
    packets, headers = pl.col(f"{side}_packets"), pl.col(f"{side}_headers")
    ip_header = pl.when(pl.col("src_ip").str.contains(":", literal=True)).then(40).otherwise(20)
    # The header sum overflows in the first editions, and for UDP holds TCP's last value.
    transport = (
        pl.when(pl.col("proto") != "tcp")
        .then(8 * packets)
        .when(headers.is_between(20 * packets, 60 * packets))
        .then(headers)
        .otherwise(20 * packets)
    )
    return pl.col(f"{side}_payload") + transport + ip_header * packets


def _state() -> pl.Expr:
    """From counts of flags, which only the corrected editions keep for the whole of a flow.

    The others lack the resets each way, so the state of their TCP flows is null.
    """

    def bit(present: pl.Expr, flag: int) -> pl.Expr:
        return present.cast(pl.Int64) * flag

    syn, fin, answered = pl.col("syn"), pl.col("fin"), pl.col("dst_packets") > 0
    accepted = answered & (syn >= 2) & (pl.col("dst_packets") > pl.col("dst_resets"))
    src = bit(syn >= 1, SYN) + bit(fin >= 1, FIN) + bit(pl.col("src_resets") >= 1, RST)
    dst = bit(accepted, SYN) + bit(fin >= 2, FIN) + bit(pl.col("dst_resets") >= 1, RST)
    return state_by_packets(src, pl.when(answered).then(dst + ACK).otherwise(0))


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    written = frame["written_ts"].head(1).cast(pl.String)
    if written.str.contains(r"^ *\d\d?/.*\d *$").any() and not (frame["ts"].dt.hour() > 12).any():
        warn(
            reading.report, "the times may be on a 12-hour clock with no AM or PM; read as written"
        )
    return with_ports(frame, pl.col("icmp_type"), pl.col("icmp_code")).with_columns(
        duration=pl.col("duration").clip(0) / 1e6,  # misordered packets give -1
        src_bytes=_ip_bytes("src"),
        dst_bytes=_ip_bytes("dst"),
        state=_state(),
    )


CIC_FLOWS = FlowFormat(
    name="CICFlowMeter",
    sensor="cicflowmeter",
    columns={
        "ts": either("Timestamp"),
        "duration": number("Flow Duration"),
        "src_ip": text("Src IP", "Source IP"),
        "src_port": number("Src Port", "Source Port"),
        "dst_ip": text("Dst IP", "Destination IP"),
        "dst_port": number("Dst Port", "Destination Port"),
        "proto": text("Protocol"),
        "src_packets": number("Total Fwd Packet", "Total Fwd Packets", "Tot Fwd Pkts"),
        "dst_packets": number("Total Bwd packets", "Total Backward Packets", "Tot Bwd Pkts"),
        "src_payload": number(
            "Total Length of Fwd Packet", "Total Length of Fwd Packets", "TotLen Fwd Pkts"
        ),
        "dst_payload": number(
            "Total Length of Bwd Packet", "Total Length of Bwd Packets", "TotLen Bwd Pkts"
        ),
        "src_headers": number("Fwd Header Length", "Fwd Header Len"),
        "dst_headers": number("Bwd Header Length", "Bwd Header Len"),
        "syn": number("SYN Flag Count", "SYN Flag Cnt"),
        "fin": number("FIN Flag Count", "FIN Flag Cnt"),
        "src_resets": number("Fwd RST Flags"),
        "dst_resets": number("Bwd RST Flags"),
        "icmp_type": number("ICMP Type"),
        "icmp_code": number("ICMP Code"),
        "uid": text("Flow ID"),
    },
    marks=("src_ip", "dst_ip", "duration", "src_packets"),
    required=("ts", "src_port", "dst_port", "proto"),
    convert=_convert,
    day_first=True,
    writes_dates=True,
    also_table=True,
)
