"""Suricata's EVE JSON. Its `flow` events are the flows; the others are counted."""

import polars as pl

from tocsin.flows._formats.base import ELAPSED, FlowFormat, Reading, number, text
from tocsin.flows._formats.icmp import with_ports
from tocsin.flows._formats.link_header import to_ip_sizes
from tocsin.flows._states import state_by_packets
from tocsin.flows._tally import ignore
from tocsin.flows._values import mapped

_AS_IN_ZEEK = {
    "tls": "ssl",
    "krb5": "krb",
    "dcerpc": "dce_rpc",
    "http2": "http",
    "failed": None,
    "unknown": None,
}


def _convert(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    frame = frame.with_columns(mapped(frame["event"], lambda name: name.strip().lower() or None))
    event = pl.col("event")
    frame = ignore(frame, pl.when(event != "flow").then(event + " event"), reading.report)
    frame = to_ip_sizes(frame, reading)
    src_flags, dst_flags = (
        pl.col(side).str.to_integer(base=16, strict=False) for side in ("src_flags", "dst_flags")
    )
    return with_ports(frame, pl.col("icmp_type"), pl.col("icmp_code")).with_columns(
        mapped(frame["service"], lambda name: _AS_IN_ZEEK.get(name, name)),
        duration=ELAPSED,
        state=state_by_packets(src_flags, dst_flags),
    )


SURICATA = FlowFormat(
    name="Suricata EVE",
    sensor="suricata",
    columns={
        "event": text("event_type"),
        "ts": text("flow.start"),  # `timestamp` is when the event was written
        "end": text("flow.end"),
        "uid": text("flow_id"),
        "uptime": number("stats.uptime"),  # all there is in the log of an idle sensor
        "src_ip": text("src_ip"),
        "src_port": number("src_port"),
        "dst_ip": text("dest_ip"),
        "dst_port": number("dest_port"),
        "proto": text("proto"),
        "service": text("app_proto"),
        "icmp_type": number("icmp_type"),
        "icmp_code": number("icmp_code"),
        "src_packets": number("flow.pkts_toserver"),
        "dst_packets": number("flow.pkts_toclient"),
        "src_bytes": number("flow.bytes_toserver"),
        "dst_bytes": number("flow.bytes_toclient"),
        "src_flags": text("tcp.tcp_flags_ts"),
        "dst_flags": text("tcp.tcp_flags_tc"),
    },
    marks=("event", "dst_ip|uid|uptime"),
    required=(),  # the first flow event may come long after the file's start
    convert=_convert,
    nested=True,
)
