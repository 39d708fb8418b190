"""Derived fields: what can be said of one flow without looking at any other."""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from tocsin.features import services
from tocsin.features.networks import MULTICAST, PRIVATE, Addresses
from tocsin.flows.schema import PROXIED, RESOLVED
from tocsin.kernels.arrays import Keys, Mask
from tocsin.kernels.groups import hash_texts, mix

DIRECTIONS = ("external", "inbound", "outbound", "internal")
EXTERNAL, INBOUND, OUTBOUND, INTERNAL = range(4)

_START = pl.col("ts").dt.epoch("us") / 1e6
END = _START + pl.col("duration").fill_null(0).clip(0)
_PORT = pl.when(pl.col("proto").is_in(["tcp", "udp", "sctp"])).then("dst_port").fill_null(0)

# Inside the pipeline these few-valued columns are codes, a quarter of the size of text.
AS_CODES = pl.col("^(proto|service|state|sensor|label|input|name_basis)$").cast(pl.Categorical)
AS_TEXT = pl.selectors.categorical().cast(pl.String)

# Such as `22/tcp`, or `icmp`.
_PROTOCOL = pl.col("proto").cast(pl.String)
SERVICE = (
    pl.when(pl.col("port") > 0).then(pl.format("{}/{}", "port", _PROTOCOL)).otherwise(_PROTOCOL)
)

# The yes-or-no fields that state keeps, and so that a detector may read.
FLAGS = (
    "from_local", "to_local", "multicast", "tcp", "udp", "icmp", "failed", "empty", "answered",
    "served", "unsolicited", "asks", "midstream", "unfinished", "housekeeping", "login",
    "encrypted", "resolved", "proxied",
)  # fmt: skip

_UNOPENED = ("S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR")
_MIDSTREAM = ("OTH", "RSTRH", "SHR")
_UNFINISHED = ("S1", "S2", "S3", "OTH")
_ICMP_QUESTIONS = (8, 13, 15, 17, 128)  # echo, timestamp, information, mask, echo in IPv6


def derive(flows: pl.DataFrame, local: Sequence[str] = ()) -> pl.DataFrame:
    """Add each flow's keys, direction and outcome.

    `local` lists the local networks. Without it they are the private ranges and whatever the
    sensor marks as local.
    """
    return _add_outcome(add_keys(flows, local))


def add_keys(flows: pl.DataFrame, local: Sequence[str]) -> pl.DataFrame:
    flows = flows.rechunk().with_columns(AS_CODES).with_columns(end=END, port=_PORT)
    source, destination = Addresses(flows["src_ip"]), Addresses(flows["dst_ip"])
    from_local, to_local = source.within(local or PRIVATE), destination.within(local or PRIVATE)
    if not local:
        from_local |= flows["src_local"].fill_null(False).to_numpy()
        to_local |= flows["dst_local"].fill_null(False).to_numpy()
    multicast = destination.within(MULTICAST)
    to_local = to_local & ~multicast | from_local & multicast

    name_key, resolved, proxied = _name_fields(flows)
    # What a host asks of a local proxy goes out.
    relayed = proxied & to_local
    to_local = to_local & ~relayed

    src_key, dst_key, protocol = source.keys(), destination.keys(), name_keys(flows["proto"])
    service_key = service_keys(protocol, flows["port"])
    channel = mix(src_key, dst_key, service_key)
    client, server = (
        mix(key, _numbers(flows[port]))
        for key, port in ((src_key, "src_port"), (dst_key, "dst_port"))
    )
    connection = mix(client + server, protocol) ^ channel
    return flows.with_columns(
        from_local=from_local,
        to_local=to_local,
        direction=2 * from_local.astype(np.uint8) + to_local,
        multicast=multicast,
        ipv6=~source.is_ipv4,
        src_key=src_key,
        dst_key=dst_key,
        src_prefix=source.prefixes(),
        dst_prefix=destination.prefixes(),
        dst_net_key=np.where(relayed, name_key, destination.neighbourhoods()),
        name_key=name_key,  # 0 with no name
        resolved=resolved,
        proxied=relayed,
        service_key=service_key,
        channel=channel,  # one source's use of one service on one destination
        connection=connection,  # and from one port
        fingerprint=mix(connection, _moments(flows)),
    )


def _name_fields(flows: pl.DataFrame) -> tuple[Keys, Mask, Mask]:
    if flows["name"].null_count() == len(flows):
        none = np.zeros(len(flows), np.bool_)
        return np.zeros(len(flows), np.uint64), none, none
    named, basis = flows["name"].is_not_null(), flows["name_basis"]
    resolved, proxied = ((named & basis.eq_missing(it)).to_numpy() for it in (RESOLVED, PROXIED))
    return hash_texts(flows["name"]), resolved, proxied


def service_keys(protocols: Keys, ports: pl.Series) -> Keys:
    return protocols << np.uint64(32) | _numbers(ports)


def _moments(flows: pl.DataFrame) -> Keys:
    """What tells a connection from others between the same ports: its time, if that is exact.

    A flood can reuse its ports within a second, so whole seconds need the sensor's id besides.
    """
    moments = _numbers(flows["ts"].dt.epoch("us"))
    coarse = np.flatnonzero(moments % np.uint64(1_000_000) == 0)
    if len(coarse):
        moments[coarse] ^= hash_texts(flows["uid"][coarse])
    return moments


def _add_outcome(flows: pl.DataFrame) -> pl.DataFrame:
    services_met = flows["service"].unique().drop_nulls().cast(pl.String)
    encrypting = services_met.filter(services_met.str.contains("ssl|tls|quic")).to_list()
    encrypted = pl.col("service").is_in(encrypting).fill_null(False) | (pl.col("port") == 443)
    flows = flows.with_columns(**_basics(), encrypted=encrypted)
    return flows.with_columns(**_outcomes()).drop("ipv6")


def _numbers(column: pl.Series) -> Keys:
    return column.fill_null(0).to_numpy().astype(np.uint64)


def name_keys(names: pl.Series) -> Keys:
    # Polars' own hash may change between its releases, and sites keep these keys.
    if names.dtype != pl.Categorical:
        names = names.cast(pl.Enum(names.unique().drop_nulls().cast(pl.String)))
    distinct = names.unique().drop_nulls()
    codes = distinct.to_physical().to_numpy()
    keys = np.zeros(int(codes.max(initial=0)) + 2, np.uint64)  # the last is for null
    keys[codes] = [zlib.crc32(name.encode()) for name in distinct]
    return keys.take(names.to_physical().fill_null(len(keys) - 1).to_numpy().astype(np.intp))


@cache
def _basics() -> dict[str, pl.Expr]:
    return {
        "start": _START,
        **{name: pl.col("proto").eq_missing(name) for name in ("tcp", "udp", "icmp")},
        "sent": _payload("src"),
        "received": _payload("dst"),
    }


def _payload(side: str) -> pl.Expr:
    """Bytes of payload, estimated from the headers' usual size where the sensor gives none."""
    total, packets = pl.col(f"{side}_bytes"), pl.col(f"{side}_packets").fill_null(2)
    header = pl.when(pl.col("proto") == "tcp").then(52).otherwise(28)
    header += 20 * pl.col("ipv6")
    estimate = total - packets * header
    # TCP options make the headers of a bare handshake up to 12 bytes longer.
    estimate = (
        pl.when((pl.col("proto") == "tcp") & (estimate <= 12 * packets)).then(0).otherwise(estimate)
    )
    # Zeek counts payload by sequence numbers, which a stray reset can inflate.
    measured = pl.col(f"{side}_payload").clip(upper_bound=total)
    return pl.coalesce(measured, estimate, 0).clip(0).cast(pl.Float64)


@cache
def _outcomes() -> dict[str, pl.Expr]:
    tcp, udp, icmp, port, state = map(pl.col, ("tcp", "udp", "icmp", "port", "state"))
    replied = pl.coalesce(pl.col("dst_packets") > 0, pl.col("dst_bytes") > 0, state != "S0")
    empty = (pl.col("sent") == 0) & (pl.col("received") == 0)
    # Bare ACK, FIN and null probes open nothing, so sensors file them as mid-stream traffic.
    brief = pl.coalesce(pl.col("src_packets"), 1) <= 4
    only_reset = (state == "RSTR") & (pl.col("dst_packets") == 1)
    unplaced = (state.fill_null("OTH") == "OTH") | only_reset
    failed_tcp = empty & (state.is_in(_UNOPENED) | unplaced & brief)
    failed = pl.when(tcp).then(failed_tcp).otherwise(~replied)
    # A sensor that missed the request shows the reply as a flow from a service to a client's port.
    from_service = pl.col("src_port").is_between(1, services.FIRST_UNPRIVILEGED - 1)
    stray_reply = from_service & (port >= services.FIRST_UNPRIVILEGED) & (udp | (state != "S0"))
    outcomes = {
        "failed": failed,
        "empty": empty,
        "answered": replied,
        # A few typed lines are lost in the error of an estimated payload, but not their packets.
        "conversed": (pl.col("sent") > 0) & (pl.col("received") > 0)
        | pl.col("src_payload").is_null() & (pl.min_horizontal("src_packets", "dst_packets") >= 6),
        "served": replied & (pl.col("received") > 0),
        # Only the responder was heard: a reply to a packet that was forged, or that went unseen.
        "unsolicited": (pl.col("src_packets") == 0) & replied,
        # Neither an error message nor an answer, so it could be looking for something.
        "asks": pl.when(icmp)
        .then(pl.col("src_port").fill_null(8).is_in(_ICMP_QUESTIONS))
        .otherwise(~stray_reply.fill_null(False))
        & ~pl.col("multicast"),
        "midstream": tcp & state.is_in(_MIDSTREAM),
        "unfinished": ~tcp | state.is_in(_UNFINISHED),
        "housekeeping": port.is_in(services.HOUSEKEEPING) & (udp | port.is_in([53, 853]))
        | pl.col("service").is_in(services.HOUSEKEEPING_NAMES),
        "login": tcp
        & (port.is_in(list(services.LOGINS)) | pl.col("service").is_in(services.LOGIN_NAMES)),
        "recognised": pl.col("service").is_not_null(),
    }
    return {name: outcome.fill_null(False) for name, outcome in outcomes.items()}
