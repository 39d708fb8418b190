"""The columns that a flow model sees. None of them names a host or a time."""

import polars as pl

from tocsin.features import services
from tocsin.features.context import CONTEXT_COLUMNS

# These describe one network and carry over badly to the next, so only verdicts learn from them.
SITE_COLUMNS = (*CONTEXT_COLUMNS, "service_port", "from_outside", "to_outside")

# All that the features of a flow are made of, but for its context.
FLOW_INPUTS = (
    "proto", "tcp", "udp", "icmp", "state", "port", "duration", "src_packets", "dst_packets",
    "src_bytes", "dst_bytes", "sent", "received", "from_local", "to_local",
)  # fmt: skip

_PORT_KINDS = {
    port: kind
    for kind, ports in {
        "web": services.WEB,
        "mail": services.MAIL,
        "database": services.DATABASES,
        "housekeeping": services.HOUSEKEEPING,
        "messaging": services.MESSAGING,
        "login": (*services.LOGINS, *services.REMOTE_ADMINISTRATION),
    }.items()
    for port in ports
}
_OUTCOMES = {
    "S0": "silent", "SH": "silent", "RSTOS0": "silent", "REJ": "refused", "RSTRH": "refused",
    "SF": "complete", "RSTO": "reset", "RSTR": "reset", "S1": "open", "S2": "open", "S3": "open",
    "SHR": "partial", "OTH": "partial",
}  # fmt: skip


def flow_features(flows: pl.DataFrame, *, for_site: bool = True) -> pl.DataFrame:
    """Select the features of flows that carry their derived fields."""
    port = pl.col("port")
    other_port = (
        pl.when(port == 0)
        .then(pl.lit("none"))
        .when(port < services.FIRST_UNPRIVILEGED)
        .then(pl.lit("well-known"))
        .otherwise(pl.lit("high"))
    )
    features = {
        "protocol": pl.when(pl.col("tcp") | pl.col("udp") | pl.col("icmp"))
        .then(pl.col("proto").cast(pl.String))
        .otherwise(pl.lit("other")),
        "outcome": pl.col("state").cast(pl.String).replace_strict(_OUTCOMES, default=None),
        "port_kind": port.replace_strict(_PORT_KINDS, default=other_port),
        "seconds": pl.col("duration").fill_null(0),
        "packets_sent": pl.col("src_packets"),
        "packets_received": pl.col("dst_packets"),
        "payload_sent": pl.col("sent"),
        "payload_received": pl.col("received"),
        "packet_size_sent": pl.col("src_bytes") / pl.col("src_packets").clip(1),
        "packet_size_received": pl.col("dst_bytes") / pl.col("dst_packets").clip(1),
        "share_sent": (pl.col("sent") + 1) / (pl.col("sent") + pl.col("received") + 2),
    }
    if for_site:
        # Detection judges flows in any order, so it has no context to give.
        blank = pl.lit(0, pl.Float32)
        features |= {name: pl.col(name) if name in flows else blank for name in CONTEXT_COLUMNS}
        features |= {
            "service_port": port,
            "from_outside": (pl.col("to_local") & ~pl.col("from_local")).cast(pl.Float32),
            "to_outside": (pl.col("from_local") & ~pl.col("to_local")).cast(pl.Float32),
        }
    return flows.select(**features)
