"""Noticing when a site's traffic stops looking like what its model and verdicts were given.

A *kind* of traffic is one service, used in one direction, by one subnet. A *use* is a minute in
which a host had traffic of some kind, so that a chatty host counts no more than a calm one.
"""

import json
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.features import services
from tocsin.features.fields import DIRECTIONS, INBOUND, OUTBOUND
from tocsin.features.networks import is_ipv4
from tocsin.features.timeline import DAY, MINUTE
from tocsin.frames import detached
from tocsin.kernels.arrays import Keys
from tocsin.kernels.groups import group_by, mix
from tocsin.site.store import Store

# A window has at least this many uses, and this many minutes with a use.
WINDOW_USES, WINDOW_MINUTES = 20, 3
# A window is strange when this share of its uses is of new kinds. A morning is partly new to a
# site that has only seen a night, so the first day asks for more.
NEW_KINDS, NEW_KINDS_AT_FIRST = 0.5, 0.7
# It is also strange when nearly all its uses are by new hosts, whatever they do.
NEW_HOSTS = 0.95
STRANGE_WINDOWS = 2  # in a row are drift
_STRAGGLING_MINUTES = 10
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
_DESCRIBED = (
    "end", "direction", "proto", "port", "service_key", "src_key", "dst_key", "src_ip", "dst_ip",
    "src_prefix", "dst_prefix",
)  # fmt: skip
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
        """Take flows with derived fields, and judge each window that they complete."""
        minute = pl.col("end") // MINUTE
        # Stragglers of a window that has been judged would be a lopsided part of the next.
        straggles = minute.is_between(self._minute - _STRAGGLING_MINUTES, self._minute)
        counted = np.flatnonzero(flows.select(_COUNTS & ~straggles).to_series().fill_null(False))
        if not len(counted):
            return []
        keys = flows.select(minute.cast(pl.UInt64) * 4 + pl.col("direction"), HOST, "service_key")
        new = _uses(flows.select(_DESCRIBED)[counted[group_by(*keys[counted]).first]])
        waiting = pl.concat([self.window, new], rechunk=True)
        first = group_by(
            waiting["minute"].cast(pl.UInt64), waiting["host"], waiting["traffic"]
        ).first
        waiting = waiting[first[np.argsort(waiting["minute"].to_numpy()[first], kind="stable")]]
        ends = np.flatnonzero(np.diff(waiting["minute"].to_numpy())) + 1  # the last minute is open
        cuts, minutes = [0], 0
        for end in ends.tolist():
            minutes += 1
            if end - cuts[-1] >= WINDOW_USES and minutes >= WINDOW_MINUTES:
                cuts, minutes = [*cuts, end], 0
        self.window = detached(waiting[cuts[-1] :])
        if len(cuts) == 1:
            return []
        uses = pl.concat([self.held, waiting[: cuts[-1]]], rechunk=True)
        return self._judge(uses, [len(self.held) + cut for cut in cuts])

    def _judge(self, uses: pl.DataFrame, cuts: list[int]) -> list[Notice]:
        """`uses` are the held ones, and then a window from each cut to the next."""
        keys = np.concatenate([*uses.select("host", "also", "traffic"), self.known["key"]])
        distinct = group_by(keys)
        hosts, also, traffic = numbers = distinct.of[: 3 * len(uses)].reshape(3, -1)
        used = np.zeros(len(distinct.first), np.intp)  # when each key last was; 0 if it is unknown
        used[distinct.of[3 * len(uses) :]] = np.arange(len(self.known)) + 1
        minutes, notices, learned = uses["minute"].to_numpy(), [], 0
        knows_any = not self.known.is_empty()

        def learn(until: int) -> None:
            nonlocal learned
            used[numbers[:, learned:until]] = len(self.known) + until
            # A leap of the clock is no time spent watching.
            self._age += MINUTE * int(np.diff(minutes[learned:until]).clip(0, 60).sum())
            learned = until

        for start, stop in pairwise(cuts):
            if not knows_any:
                learn(stop)
                knows_any = True
                continue
            new_kind = (used[traffic[start:stop]] == 0) & (used[also[start:stop]] == 0)
            new_host = used[hosts[start:stop]] == 0
            by_new_hosts = new_host.mean() >= NEW_HOSTS
            kinds_limit = NEW_KINDS if self._age >= DAY else NEW_KINDS_AT_FIRST
            if new_kind.mean() < kinds_limit and not by_new_hosts:
                learn(start)
                self._strange = 0
            elif self._strange + 1 < STRANGE_WINDOWS:
                self._strange += 1
            else:
                window = uses[start:stop]
                notices.append(
                    self._notice(window.filter(new_host if by_new_hosts else new_kind), window)
                )
                learn(stop)
                self._strange = self._age = 0
        by_use = np.argsort(used, kind="stable")
        known = by_use[used[by_use] > 0][-MAX_KNOWN:]
        self.known = pl.DataFrame({"key": keys[distinct.first[known]]})
        self.held, self._minute = detached(uses[learned:]), int(minutes[-1])
        return notices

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
    return _uses(flows.select(_DESCRIBED))["traffic"]


def _uses(flows: pl.DataFrame) -> pl.DataFrame:
    port = pl.col("port")
    named = (port < services.FIRST_UNPRIVILEGED) | port.is_in(
        [*services.OFTEN_ATTACKED, *services.WEB, *services.MESSAGING, *services.HOUSEKEEPING]
    )
    uses = flows.select(
        "direction",
        pl.col("proto").cast(pl.String),
        minute=(pl.col("end") // MINUTE).cast(pl.Int64),
        host=HOST,
        address=pl.when(_OURS).then("src_ip").otherwise("dst_ip"),
        ours=pl.when(_OURS).then("src_prefix").otherwise("dst_prefix"),
        # Either end of an external flow could be this network's, so either may make it familiar.
        other=pl.when(pl.col("direction") == INBOUND).then("dst_prefix").otherwise("src_prefix"),
        port=pl.when(named).then(port).otherwise(_HIGH_PORT),
    )
    direction, ports = (uses[it].to_numpy().astype(np.uint64) for it in ("direction", "port"))
    service = flows["service_key"].to_numpy() >> 32 << 32 | direction << 16 | ports
    traffic, also = (mix(_subnets(uses[end].to_numpy()), service) for end in ("ours", "other"))
    return uses.with_columns(traffic=traffic, also=also).select(*_USES)


def _subnets(prefixes: Keys) -> Keys:
    """An IPv6 host changes the lower half of its address daily."""
    return np.where(is_ipv4(prefixes), mix(np.zeros_like(prefixes), prefixes >> 8), prefixes)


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
