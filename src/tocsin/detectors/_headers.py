"""What a channel's TLS and HTTP headers add up to in a day."""

import numpy as np
import polars as pl

from tocsin.features.timeline import DAY, MINUTE
from tocsin.flows.names import IS_ADDRESS
from tocsin.kernels.arrays import Keys
from tocsin.kernels.groups import hash_texts, mix
from tocsin.state.events import SPAN, Events, one_bit
from tocsin.storage.tables import ANY_BIT, MOST, SUM, Table, slots

_col = pl.col
_ASKED = _col("method").is_not_null() & (_col("method") != "CONNECT")
_STATIC = r"(?i)\.(css|js|ico|svg|woff2?|crl|crt|cer|cab|xml|txt|json|deb|gz|xz|m3u8|ts|mp4)$"
_COUNTS = {
    "tls": {
        "hellos": pl.lit(True),
        "nameless": _col("server_name").is_null() | _col("server_name").str.contains(IS_ADDRESS),
        "certified": _col("self_signed").is_not_null(),
        "self_signed": _col("self_signed"),
        "outdated": _col("version").is_in(["SSL 3.0", "TLS 1.0", "TLS 1.1"]),
        "multiplexed": _col("alpn").is_in(["h2", "h3"]),
    },
    "http": {
        "exchanges": _col("method").ne_missing("CONNECT"),
        "requests": _ASKED,
        "posts": _col("method").is_in(["POST", "PUT"]),
        "agentless": _ASKED & _col("agent").is_null(),
        "as_browser": _ASKED & _col("agent").str.starts_with("Mozilla/"),
        "referred": _col("referred"),
        "by_address": _ASKED & (_col("host").is_null() | _col("host").str.contains(IS_ADDRESS)),
        "to_scripts": _col("path").str.contains(r"(?i)\.(php|aspx?|jsp|cgi)$|^/$"),
        "to_files": _col("path").str.contains(_STATIC),
        "programs": _col("body_type") == "program",
    },
}
COUNTS = [name for counts in _COUNTS.values() for name in counts]
_SETS = ("minutes", "paths")


def header_keys(src_keys: Keys, dst_keys: Keys, ports: np.ndarray, name_keys: Keys) -> Keys:
    """Not by protocol, which Zeek's log of TLS and QUIC does not give."""
    return mix(src_keys, dst_keys ^ name_keys, ports.astype(np.uint64))


def _rows(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    ends = (records[it].to_numpy() for it in ("src_key", "dst_key", "port", "name_key"))
    counts = {name: _COUNTS[kind].get(name, pl.lit(False)) for name in COUNTS}
    none = np.zeros(len(records), np.uint64)
    is_http = kind == "http"
    return records.select(
        *SPAN,
        **{
            name: it.fill_null(False).cast(pl.UInt32) * _col("flows") for name, it in counts.items()
        },
        key=header_keys(*ends),
        minutes=one_bit(slots(records["time"].to_numpy(), MINUTE)) if is_http else none,
        paths=one_bit(hash_texts(records["path"]) >> np.uint64(20)) if is_http else none,
        # What the client is, by its agent or its fingerprint.
        agent=hash_texts(records["agent"]) if is_http else none,
        ja4=none if is_http else hash_texts(records["ja4"]),
    )


_MERGES = SPAN | dict.fromkeys(COUNTS, SUM) | dict.fromkeys(_SETS, ANY_BIT)
HEADERS = Events(
    Table("headers", ("key",), DAY, _MERGES | {"agent": MOST, "ja4": MOST}), ("tls", "http"), _rows
)
