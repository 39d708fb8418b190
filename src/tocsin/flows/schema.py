"""The flow record that every reader produces. What a sensor did not measure is null, never 0."""

import polars as pl

# Zeek's conn_state values.
STATES = (
    "S0", "S1", "SF", "REJ", "S2", "S3", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH",
)  # fmt: skip

FLOW_SCHEMA = pl.Schema(
    {
        "ts": pl.Datetime("us", "UTC"),  # first packet
        "duration": pl.Float64(),  # seconds from the first packet to the last
        "src_ip": pl.String(),  # the end that opened the flow, in canonical form (RFC 5952)
        "src_port": pl.Int32(),  # for ICMP the type, as in Zeek
        "dst_ip": pl.String(),
        "dst_port": pl.Int32(),  # for ICMP the code, or the reply's type, as in Zeek
        "proto": pl.String(),  # tcp, udp, icmp (v4 and v6), else IANA's keyword or the number
        "service": pl.String(),  # the application protocol, where the sensor recognised one
        "state": pl.String(),  # one of STATES
        "src_packets": pl.Int64(),
        "dst_packets": pl.Int64(),
        "src_bytes": pl.Int64(),  # IP-level: with the IP header, without the link's
        "dst_bytes": pl.Int64(),
        "src_payload": pl.Int64(),  # bytes above the transport header
        "dst_payload": pl.Int64(),
        "src_local": pl.Boolean(),  # the sensor's own word on whether the address is local
        "dst_local": pl.Boolean(),
        "uid": pl.String(),  # the sensor's own id
        "sensor": pl.String(),  # the kind of sensor: capture, zeek, suricata, argus, ...
        "label": pl.String(),  # BENIGN, an attack's name, or null where unlabelled
        "name": pl.String(),  # what the client called the server, in lower case
        "name_basis": pl.String(),  # one of NAME_BASES
    }
)

BENIGN = "benign"
HEADER_SENSOR = "headers"  # of a sample that stands for records of headers, not for a flow
OPEN_SENSOR = "zeek-open"  # the sensor of a view of a connection that has not ended

# Why to believe a name: DNS gave this address for it, the client asked a proxy for it, or the
# client only says so.
RESOLVED, PROXIED, CLAIMED = NAME_BASES = ("dns", "proxy", "claim")
