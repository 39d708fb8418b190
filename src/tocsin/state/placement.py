"""Where the ends of a day's channels stand: local or not, an outsider, or a popular service."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, collapse_addresses

import numpy as np
import polars as pl

from tocsin.features import services
from tocsin.features.fields import EXTERNAL, INBOUND, INTERNAL
from tocsin.features.networks import is_ipv4
from tocsin.features.timeline import (
    CHANNEL,
    DAY,
    DESTINATION,
    PAIR,
    PEER,
    SERVER,
    SOURCE,
    Group,
    Timeline,
)
from tocsin.kernels.arrays import Keys, Mask, Numbers
from tocsin.kernels.groups import find, group_by
from tocsin.storage.tables import MOST, Table

POPULAR = 6  # with this many clients, a destination is part of how the network runs
# A sensor sees an outside host talk only to the few networks behind it, but its own to many.
FAR_NETWORKS = 20
HOSTS_OF_A_SUBNET = 2
WINDOWS_CLIENTS = 3  # nobody offers Windows' services to this many hosts across the Internet
THROWAWAY_NAMES = 12  # at one address, each used once
PROBERS = 10  # so many sources, trying so many services, show that a host faces the Internet

# `prefix` is as `Addresses.prefixes` gives it. With `whole`, it stands for its /24.
LOCAL_NETWORKS = Table(
    "local networks",
    ("prefix", "whole"),
    merges={"last": MOST},
    schema={"prefix": pl.UInt64, "whole": pl.UInt64, "last": pl.Float64},
    lifetime=30 * DAY,
)
_LOCAL_SERVICES = (*services.REMOTE_ADMINISTRATION, *services.DATABASES, *services.OFFICE_DEVICES)


def _subnets(prefixes: Keys) -> Keys:
    """The /24, or in IPv6 the /64."""
    return np.where(is_ipv4(prefixes), prefixes >> np.uint64(8) << np.uint64(8), prefixes)


def _campuses(prefixes: Keys) -> Keys:
    """The /16, or in IPv6 the /48."""
    return prefixes >> np.uint64(16)


def _providers(prefixes: Keys) -> Keys:
    """The /16, or in IPv6 the /32."""
    return np.where(is_ipv4(prefixes), _campuses(prefixes), prefixes >> np.uint64(32))


def _with_many(keys: Keys, members: Keys, least: int) -> Keys:
    """The keys that stand beside so many distinct members."""
    keys = keys.take(group_by(keys, members).first)
    groups = group_by(keys)
    return keys.take(groups.first[groups.sizes >= least])


def infer_local(channels: Timeline, now: float) -> pl.DataFrame:
    """Rows of LOCAL_NETWORKS, from conversations in which neither end is known to be local."""
    unplaced = ~(channels["from_local"] | channels["to_local"] | channels["multicast"])
    talks = channels.where(unplaced & channels["served"] & channels["asks"])
    src, dst = talks["src_prefix"], talks["dst_prefix"]
    hosts = _with_many(np.r_[src, dst], _providers(np.r_[dst, src]), FAR_NETWORKS)
    ours = find(src, hosts) >= 0
    windows = ours & talks["tcp"] & talks.uses(*services.WINDOWS)
    next_door = find(_campuses(dst), _campuses(hosts)) >= 0
    subnets = np.r_[
        _with_many(_subnets(hosts), hosts, HOSTS_OF_A_SUBNET),
        _with_many(_subnets(dst[windows]), src[windows], WINDOWS_CLIENTS),
        _subnets(dst[ours & next_door & talks.uses(*_LOCAL_SERVICES)]),
    ]
    whole = np.repeat(np.array([0, 1], np.uint64), [len(hosts), len(subnets)])
    return pl.DataFrame({"prefix": np.r_[hosts, subnets], "whole": whole}).with_columns(last=now)


def as_networks(local: pl.DataFrame) -> list[str]:
    """Rows of LOCAL_NETWORKS as a user would write them."""
    old, new = [], []
    for prefix, whole in local.select("prefix", "whole").iter_rows():
        if is_ipv4(prefix):
            old.append(IPv4Network((prefix & 0xFFFFFFFF, 24 if whole else 32)))
        else:
            new.append(IPv6Network((prefix << 64, 64)))
    networks: Iterable[object] = (*collapse_addresses(old), *collapse_addresses(new))
    return list(map(str, networks))


def place(channels: Timeline, local: pl.DataFrame) -> None:
    """Add `direction`, `outsider`, `vouched` (whether the name is believed) and `peer_key`.

    Also `popular_since`: when the peer became popular.
    """
    channels["direction"] = directions(channels, local)
    channels["outsider"] = _outsiders(channels)
    channels["popular_since"] = _popular_since(channels, DESTINATION)
    channels["vouched"] = vouched = _vouched(channels)
    channels["peer_key"] = channels["dst_key"]
    if vouched.any():
        channels["peer_key"] = np.where(vouched, channels["name_key"], channels["dst_key"])
        by_name = _popular_since(channels.where(vouched), PEER)
        channels["popular_since"][vouched] = by_name


def directions(rows: Timeline, local: pl.DataFrame) -> np.ndarray:
    from_local, to_local = rows["from_local"], rows["to_local"]
    if len(local):
        from_local = from_local | _within(rows["src_prefix"], local)
        to_local = to_local | _within(rows["dst_prefix"], local) & ~rows["proxied"]
        to_local |= from_local & rows["multicast"]
    return 2 * from_local.astype(np.uint8) + to_local


def _vouched(channels: Timeline) -> Mask:
    """Where DNS is in sight, a name that no answer bears out is only the client's word."""
    named = channels["name_key"] != 0
    if not named.any():
        return named
    if channels["resolved"].any():
        named &= channels["resolved"] | channels["proxied"]
    # A client that makes up a name for each connection is still talking to one peer.
    rows = channels.where(named & ~channels["proxied"])
    once = rows.overall(("name_key",), rows["flows"]) == 1
    named[rows.places_in(channels)] = ~once | (rows.overall(CHANNEL, once) < THROWAWAY_NAMES)
    return named


def _within(prefixes: Keys, local: pl.DataFrame) -> Mask:
    hosts, subnets = (local.filter(whole=whole)["prefix"].to_numpy() for whole in (0, 1))
    return (find(prefixes, hosts) >= 0) | (find(_subnets(prefixes), subnets) >= 0)


def _outsiders(channels: Timeline) -> Mask:
    """Which channels come from the Internet: inbound ones, and those to a host that it probes.

    The second kind covers a capture on a server whose public address is not known to be local.
    """
    outsider = channels["direction"] == INBOUND
    unplaced = channels.where(channels["direction"] == EXTERNAL)
    probes = unplaced.where(
        unplaced["failed"] & unplaced["asks"] & unplaced["tcp"] & ~unplaced["midstream"]
    )
    by_many, on_many = (
        find(unplaced["dst_key"], _with_many(probes["dst_key"], probes.keys(by), PROBERS)) >= 0
        for by in (PAIR, SERVER)
    )
    outsider[unplaced.places_in(channels)] = by_many & on_many
    return outsider


def _popular_since(channels: Timeline, by: Group) -> Numbers:
    """A time, so that a beacon that has been found stays found when more hosts are infected."""
    leaving = channels.where(
        (channels["direction"] != INTERNAL) & ~channels["outsider"] & ~channels["housekeeping"]
    ).crowded(by, POPULAR)
    pairs, destinations = leaving.groups((*by, *SOURCE)), leaving.groups(by)
    met, destination = pairs.reduced(np.minimum, leaving["time"]), destinations.of[pairs.first]
    clients = group_by(destination.astype(np.uint64))
    earliest = clients.lowest(met, depth=POPULAR)
    since = np.full(len(destinations.first), -np.inf)
    np.maximum.at(since, destination[earliest], met[earliest])
    since[np.bincount(destination, None, len(since)) < POPULAR] = np.inf
    popular_since = np.full(len(channels), np.inf)
    popular_since[leaving.places_in(channels)] = since.take(destinations.of)
    return popular_since


def is_popular(rows: Timeline) -> Mask:
    return rows["time"] >= rows["popular_since"]
