"""The tables that records of protocol headers are added to. Detectors declare them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from tocsin.features.fields import add_keys
from tocsin.flows.records import ENDS
from tocsin.flows.schema import FLOW_SCHEMA
from tocsin.frames import detached
from tocsin.kernels.groups import hash_texts, mix
from tocsin.storage.tables import LEAST, MOST, SUM, Table

# What tells a record from the others of its connection at about the same time.
_CONTENT = {
    "dns": ("query", "type"),
    "http": ("path",),
    "smb": ("action", "share", "file"),
    "rpc": ("operation",),
    "kerberos": ("client", "service", "error"),
    "auth": ("account",),
    "ldap": ("filter",),
    "arp": ("operation", "mac"),
    "alert": ("signature",),
}
SPAN = {"time": LEAST, "last": MOST, "flows": SUM}
_KEPT = (
    *ENDS, "input", "src_key", "dst_key", "service_key", "port", "src_prefix", "dst_prefix",
    "from_local", "to_local",
)  # fmt: skip


@dataclass(frozen=True)
class Events:
    """`select` takes a kind and its keyed records, and gives rows of the table, or None."""

    table: Table
    kinds: tuple[str, ...]
    select: Callable[[str, pl.DataFrame], pl.DataFrame | None]


def keyed_records(kind: str, records: pl.DataFrame, local: tuple[str, ...]) -> pl.DataFrame:
    """Give records the keys that flows have. Their `connection` takes in what they say."""
    blanks = {it: pl.lit(None, FLOW_SCHEMA[it]) for it in ("duration", "src_local", "dst_local")}
    blanks |= {it: pl.lit(None, pl.String) for it in ("name", "name_basis") if it not in records}
    own = records.select(pl.col("^(service|proxied)$"))
    records = add_keys(records.with_columns(**blanks), local).with_columns(own)
    texts = (hash_texts(records[it]) for it in _CONTENT.get(kind, ()))
    of_kind = records["connection"].to_numpy() + np.uint64(zlib.crc32(kind.encode()))
    return records.with_columns(connection=mix(of_kind, *texts), time="end", last="end")


def subjects_by(
    name: str,
    slot: float,
    select: Callable[[str, pl.DataFrame], pl.DataFrame],
    *kinds: str,
) -> Events:
    """Records that `select` has chosen and given a `subject` and a `detail`, as text.

    Those with the same two, between the same ends, are one row in each slot of so many seconds.
    """

    def rows(kind: str, records: pl.DataFrame) -> pl.DataFrame | None:
        if (chosen := select(kind, records)).is_empty():
            return None
        texts = chosen.select(pl.col("subject", "detail").cast(pl.String))
        key = mix(chosen["channel"], *map(hash_texts, texts))
        kept = chosen.select(*_KEPT, *SPAN).with_columns(pl.col("proto", "input").cast(pl.String))
        return detached(kept.hstack(texts).with_columns(key=key))

    table = Table(f"{name} records", ("key",), slot, SPAN, earliest_by=("time", "src_port"))
    return Events(table, kinds, rows)


def one_bit(values: np.ndarray) -> np.ndarray:
    """Sets of values that are merged by ANY_BIT count up to about a hundred distinct ones."""
    return np.uint64(1) << (values.astype(np.uint64) & np.uint64(63))
