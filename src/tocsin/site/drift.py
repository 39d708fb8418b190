"""Noticing when a site's traffic stops looking like what its model and verdicts were given.

A *kind* of traffic is one service, used in one direction, by one subnet. A *use* is a minute in
which a host had traffic of some kind, so that a chatty host counts no more than a calm one.
"""

import json
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any

import numpy as np
import polars as pl

from tocsin.detection import wording
from tocsin.detection.frames import detached
from tocsin.detection.history import LATENESS
from tocsin.features import services
from tocsin.features.networks import Addresses
from tocsin.features.timeline import DAY, MINUTE
from tocsin.features.traits import DIRECTIONS, INBOUND, OUTBOUND
from tocsin.kernels.groups import mix
from tocsin.site.store import Store

# A window has at least this many uses, and this many minutes with a use.
WINDOW_USES, WINDOW_MINUTES = 20, 3
# A window is strange when this share of its uses is of new kinds. A morning is partly new to a
# site that has only seen a night, so the first day asks for more.
NEW_KINDS, NEW_KINDS_AT_FIRST = 0.5, 0.7
# It is also strange when nearly all its uses are by new hosts, whatever they do.
NEW_HOSTS = 0.95
STRANGE_WINDOWS = 2  # in a row are drift
MAX_KNOWN = 100_000
MAX_QUEUED = 50

_HIGH_PORT = 65535
_OURS = pl.col("direction") >= OUTBOUND
HOST = pl.when(_OURS).then("src_key").otherwise("dst_key")  # the local end, or else the server

# Scans and floods are incidents, not drift, so what gets no answer is mostly left out.
_COUNTS = pl.col("end").is_not_null() & (
    pl.col("served") & pl.col("asks") & ~pl.col("unsolicited") & ~pl.col("midstream")
    | pl.col("housekeeping") & (pl.col("direction") != INBOUND)
)
_USES = {
    "minute": pl.Int64, "host": pl.UInt64, "traffic": pl.UInt64, "also": pl.UInt64,
    "address": pl.String, "direction": pl.UInt8, "proto": pl.String, "port": pl.Int32,
}  # fmt: skip
_TABLES: dict[str, dict[str, Any]] = {
    "known": {"key": pl.UInt64},  # kinds and hosts, the least recently used first
    "window": _USES,  # still being filled
    "held": _USES,  # judged but not yet known, in case a change began in the middle of it
    "queued": {"traffic": pl.UInt64, "host": pl.UInt64, "words": pl.String},  # to be asked about
}


@dataclass(frozen=True)
class Notice:
    share: float
    traffic: list[str]  # the commonest new kinds, in words

    def __str__(self) -> str:
        return (
            f"{self.share:.0%} of recent traffic is unlike what this site has seen, above all "
            f"{wording.listed(self.traffic)}. `tocsin review` asks about it first."
        )


class Drift:
    """Compares each window with what came before it. It teaches the model nothing."""

    def __init__(self, store: Store | None = None) -> None:
        self.known = _table(store, "known")
        self.window = _table(store, "window")
        self.held = _table(store, "held")
        self.queued = _table(store, "queued")
        self._stored = {name: getattr(self, name) for name in _TABLES}
        counts = store and store.get("drift counts")
        # The last minute judged, seconds of traffic since a notice, and strange windows in a row.
        self._minute, self._age, self._strange = json.loads(counts or "[0, 0, 0]")

    def keep(self, store: Store) -> None:
        for name in _TABLES:
            if (frame := getattr(self, name)) is not self._stored[name]:
                store.put_frame(f"drift {name}", frame)
                self._stored[name] = frame
        store.put("drift counts", json.dumps([self._minute, self._age, self._strange]).encode())

    def add(self, flows: pl.DataFrame) -> list[Notice]:
        """Take prepared flows, and judge each window that they complete."""
        uses = _described(flows.lazy().filter(_COUNTS)).filter(
            # Stragglers of a window that has been judged would be a lopsided part of the next.
            ~pl.col("minute").is_between(self._minute - LATENESS // MINUTE, self._minute)
        )
        new = uses.unique(
            ["minute", "host", "direction", "protocol", "port"], keep="first"
        ).collect()
        if new.is_empty():
            return []
        new = new.with_columns(traffic=_kinds(new, "address"), also=_kinds(new, "other"))
        waiting = pl.concat([self.window, new.select(*_USES)])
        waiting = waiting.unique(["minute", "host", "traffic"], keep="first").sort("minute")
        ends = np.flatnonzero(np.diff(waiting["minute"].to_numpy())) + 1  # the last minute is open
        notices, start, minutes = [], 0, 0
        for end in ends.tolist():
            minutes += 1
            if end - start >= WINDOW_USES and minutes >= WINDOW_MINUTES:
                notices += self._judge(detached(waiting[start:end]))
                start, minutes = end, 0
        self.window = detached(waiting[start:])
        return notices

    def _judge(self, window: pl.DataFrame) -> list[Notice]:
        self._minute = window["minute"][-1]
        if self.known.is_empty():
            self._learn(window)
            return []
        known = self.known["key"].implode()
        new_kind = ~(pl.col("traffic").is_in(known) | pl.col("also").is_in(known))
        new_host = ~pl.col("host").is_in(known)
        kinds, hosts = window.select(kinds=new_kind.mean(), hosts=new_host.mean()).row(0)
        kinds_limit = NEW_KINDS if self._age >= DAY else NEW_KINDS_AT_FIRST
        if kinds < kinds_limit and hosts < NEW_HOSTS:
            self._learn(self.held)
            self.held, self._strange = window, 0
            return []
        self.held, self._strange = pl.concat([self.held, window]), self._strange + 1
        if self._strange < STRANGE_WINDOWS:
            return []
        notice = self._notice(window.filter(new_host if hosts >= NEW_HOSTS else new_kind), window)
        self._learn(self.held)
        self.held, self._strange, self._age = window.clear(), 0, 0
        return [notice]

    def _learn(self, uses: pl.DataFrame) -> None:
        keys = (uses.select(key=name) for name in ("host", "also", "traffic"))
        known = pl.concat([self.known, *keys]).unique(keep="last", maintain_order=True)
        self.known = known.tail(MAX_KNOWN)
        minutes = uses["minute"].to_numpy()
        # A leap of the clock is no time spent watching.
        self._age += MINUTE * int(np.diff(minutes, prepend=minutes[:1] - 1).clip(0, 60).sum())

    def _notice(self, new: pl.DataFrame, window: pl.DataFrame) -> Notice:
        kinds = new.sort("host").group_by("traffic")
        found = kinds.agg(pl.all().first(), uses=pl.len(), hosts=pl.n_unique("host"))
        found = found.sort("uses", "traffic", descending=True).head(MAX_QUEUED)
        words = [_words(kind) for kind in found.to_dicts()]
        queued = pl.concat([found.select("traffic", "host", words=pl.Series(words)), self.queued])
        self.queued = queued.unique("traffic", keep="first", maintain_order=True).head(MAX_QUEUED)
        return Notice(len(new) / len(window), words[:3])


def queued_drift(store: Store) -> pl.DataFrame:
    """The drifted kinds of `traffic`, each with a `host` that shows it and its name in `words`."""
    return _table(store, "queued")


def _table(store: Store | None, name: str) -> pl.DataFrame:
    schema = pl.Schema(_TABLES[name])
    return store.table(f"drift {name}", schema) if store else schema.to_frame()


def traffic_kinds(flows: pl.DataFrame) -> pl.Series:
    return _kinds(_described(flows.lazy()).collect(), "address")


def _described(flows: pl.LazyFrame) -> pl.LazyFrame:
    port = pl.col("port")
    named = (port < services.FIRST_UNPRIVILEGED) | port.is_in(
        [*services.OFTEN_ATTACKED, *services.WEB, *services.MESSAGING, *services.HOUSEKEEPING]
    )
    return flows.select(
        "direction",
        pl.col("proto").cast(pl.String),
        minute=(pl.col("end") // MINUTE).cast(pl.Int64),
        host=HOST,
        address=pl.when(_OURS).then("src_ip").otherwise("dst_ip"),
        # Either end of an external flow could be this network's, so either may make it familiar.
        other=pl.when(pl.col("direction") == INBOUND).then("dst_ip").otherwise("src_ip"),
        port=pl.when(named).then(port).otherwise(_HIGH_PORT),
        protocol=pl.col("service_key") // 2**32,
    )


def _kinds(described: pl.DataFrame, end: str) -> pl.Series:
    hosts = Addresses(described[end])
    # An IPv6 host changes the lower half of its address daily.
    subnet = np.where(hosts.high == 0, hosts.neighbourhoods(), hosts.high)
    wide = described.select(pl.col("direction", "protocol", "port").cast(pl.UInt64).fill_null(0))
    direction, protocol, port = (it.to_numpy() for it in wide)
    return pl.Series("traffic", mix(subnet, protocol << 32 | direction << 16 | port))


def _words(kind: dict[str, Any]) -> str:
    """Such as `outbound 443/tcp from 10.0.2.0/24`."""
    hosts = kind["address"]
    if kind["hosts"] > 1:
        hosts = ip_network((hosts, 24 if ip_address(hosts).version == 4 else 64), strict=False)
    service = {0: kind["proto"], _HIGH_PORT: f"{kind['proto']} on high ports"}.get(
        kind["port"], f"{kind['port']}/{kind['proto']}"
    )
    side = "from" if kind["direction"] >= OUTBOUND else "to"
    return f"{DIRECTIONS[kind['direction']]} {service} {side} {hosts}"
