"""Collects made-up connections and gives them the packets, bytes and order of a Zeek log."""

from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tocsin.flows.schema import BENIGN, FLOW_SCHEMA

MINUTE, HOUR, DAY = 60, 3600, 86400
START = datetime(2025, 3, 4, tzinfo=UTC)  # a Tuesday; the office keeps UTC

_SEGMENT = 1400
_DATAGRAM_HEADERS = 28
_ECHO_REQUEST = 8
_SERVICES = {
    22: "ssh", 25: "smtp", 53: "dns", 67: "dhcp", 80: "http", 88: "krb_tcp", 123: "ntp",
    135: "dce_rpc", 137: "dns", 161: "snmp", 389: "ldap_tcp", 443: "ssl", 445: "smb",
    514: "syslog", 993: "ssl", 3128: "http", 3389: "rdp", 5223: "ssl", 5353: "dns", 5355: "dns",
    5985: "http", 8883: "ssl",
}  # fmt: skip
# First octets with no private, shared, loopback or documentation block in them.
_PUBLIC_OCTETS = (13, 18, 20, 23, 31, 34, 35, 40, 45, 52, 54, 64, 77, 89, 104, 142, 151, 185, 212)
_BASE62 = np.frombuffer(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", np.uint8)


class Traffic:
    """Connections under construction. Times are seconds from START; a host is an integer."""

    def __init__(self, days: int, seed: int) -> None:
        self.days = days
        self.span = days * DAY
        self.rng = np.random.default_rng(seed)
        self.addresses: list[str] = []
        self.names: dict[str, str] = {}  # by address, where a host has a name of its own
        self._parts: list[pl.DataFrame] = []

    def hosts(self, addresses: Iterable[str]) -> np.ndarray:
        first = len(self.addresses)
        self.addresses.extend(addresses)
        return np.arange(first, len(self.addresses))

    def host(self, address: str) -> int:
        return int(self.hosts([address])[0])

    def public(self, count: int, name: str | None = None) -> np.ndarray:
        """Hosts on the Internet. With a name, they are the servers of one service."""
        firsts = self.rng.choice(_PUBLIC_OCTETS, count).tolist()
        rests = self.rng.integers(1, 255, (count, 3)).tolist()
        addresses = [f"{a}.{b}.{c}.{d}" for a, (b, c, d) in zip(firsts, rests, strict=True)]
        self.names |= dict.fromkeys(addresses, name) if name else {}
        return self.hosts(addresses)

    def around(self, median: ArrayLike, spread: float, like: np.ndarray) -> np.ndarray:
        """A log-normal value for each item of `like`."""
        return np.asarray(median) * self.rng.lognormal(0, spread, len(like))

    def popular(self, choices: np.ndarray, like: np.ndarray) -> np.ndarray:
        """A choice for each item of `like`, by Zipf's law."""
        weights = 1 / np.arange(1, len(choices) + 1)
        return self.rng.choice(choices, len(like), p=weights / weights.sum())

    def mix(self, like: np.ndarray, **shares: float) -> np.ndarray:
        """A state for each item of `like`: SF, but for the given shares."""
        return self.rng.choice(
            [*shares, "SF"], len(like), p=[*shares.values(), 1 - sum(shares.values())]
        )

    def every(
        self, period: float, hosts: ArrayLike, jitter: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Times and hosts of a timer on each host, whose waits vary by `jitter` either way."""
        hosts = np.atleast_1d(hosts)
        shape = len(hosts), int(self.span / period / (1 - jitter)) + 1
        waits = period * self.rng.uniform(1 - jitter, 1 + jitter, shape)
        waits[:, 0] = self.rng.uniform(0, period, len(hosts))
        times = (waits.cumsum(axis=1) + self.rng.exponential(0.02, shape)).ravel()
        return times[times < self.span], np.repeat(hosts, shape[1])[times < self.span]

    def nightly(self, hour: float, hosts: ArrayLike, over: float) -> tuple[np.ndarray, np.ndarray]:
        """Times and hosts of a job that reaches each host once, within `over` seconds."""
        hosts = np.atleast_1d(hosts)
        starts = np.repeat(np.arange(self.days) * DAY + hour * HOUR, len(hosts))
        return starts + self.rng.uniform(0, over, len(starts)), np.tile(hosts, self.days)

    def scattered(self, per_day: float) -> np.ndarray:
        return self.rng.uniform(0, self.span, int(per_day * self.days))

    def bursts(
        self, times: np.ndarray, sizes: ArrayLike, gap: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Several times shortly after each of `times`, and the position of the one they follow."""
        parent = np.repeat(np.arange(len(times)), np.asarray(sizes).astype(int))
        return times[parent] + self.rng.exponential(gap, len(parent)), parent

    def add(
        self,
        times: np.ndarray,
        src: ArrayLike,
        dst: ArrayLike,
        port: ArrayLike,
        *,
        up: ArrayLike = 0,
        down: ArrayLike = 0,
        duration: ArrayLike = 0.002,
        vary: float = 0.1,
        proto: str = "tcp",
        state: ArrayLike = "SF",
        tries: ArrayLike = 1,
        turns: ArrayLike = 1,
        src_port: ArrayLike | None = None,
        service: str | None = None,
        label: str | None = BENIGN,
    ) -> None:
        """Add a connection at each time. Any array may be one value for all of them.

        `up` and `down` are median payload bytes, spread log-normally by `vary`. `turns` counts
        the exchanges of a conversation, and `tries` the packets of an unanswered one. With ICMP,
        S0 means no reply. The state "half-open" is a SYN scanner's RSTO.
        """
        count, rng = len(times), self.rng
        state, tries = np.broadcast_to(np.asarray(state), count), np.broadcast_to(tries, count)
        silent = state == "S0"
        failed = np.isin(state, ["S0", "REJ", "half-open"]) | (state == "S1") & np.equal(up, 0)
        up = np.rint(self.around(up, vary, times))
        down = np.where(failed, 0, np.rint(self.around(down, vary, times)))
        duration = self.around(duration, max(vary, 0.2), times)
        if proto == "tcp":
            sizes = _tcp_sizes(up, down, turns, tries, state, failed, np.asarray(src) % 3 == 0)
            duration = np.where(failed, self.around(0.0004, 0.5, times), duration)
            state = np.where(state == "half-open", "RSTO", state)
        else:
            sizes = _datagram_sizes(up, down, turns, np.where(silent, tries, 1))
            if proto == "icmp":
                state, src_port = np.full(count, "OTH"), _ECHO_REQUEST
        retrying = (2.0 ** (tries - 1) - 1) * rng.uniform(1, 1.02, count)  # each wait doubles
        duration = np.where(silent, retrying, duration)
        if src_port is None:
            src_port = rng.integers(49152, 65536, count)
        numbers = {"src": src, "dst": dst, "src_port": src_port, "dst_port": port, **sizes}
        part = pl.DataFrame(
            {
                name: np.broadcast_to(value, count).astype(np.int64)
                for name, value in numbers.items()
            }
        )
        self._parts.append(
            part.with_columns(
                start=times,
                duration=duration.round(6),
                state=pl.Series(state, dtype=pl.String),
                uid=self._uids(count),
                proto=pl.lit(proto),
                service=pl.lit(service, pl.String),
                label=pl.lit(label, pl.String),
            )
        )

    def _uids(self, count: int) -> pl.Series:
        """Ids like Zeek's."""
        letters = _BASE62[self.rng.integers(0, 62, (count, 18), dtype=np.uint8)]
        letters[:, 0] = ord("C")
        return pl.Series(letters.view("S18").ravel(), dtype=pl.Binary).cast(pl.String)

    def flows(self) -> pl.DataFrame:
        """Everything added, in the order in which Zeek would have written it."""
        addresses = pl.Series(self.addresses)
        local = addresses.str.contains(r"^(10\.|fe80:)")
        start, duration, state, proto = map(pl.col, ("start", "duration", "state", "proto"))
        cut_off = (start + duration > self.span) & (proto == "tcp") & (pl.col("src_payload") > 0)
        by_port = pl.col("dst_port").replace_strict(_SERVICES, default=None)
        # Zeek writes a connection once it has been closed or idle for long enough.
        linger = (
            pl.when(proto == "tcp")
            .then(pl.when(state.is_in(["S1", "OTH"])).then(300).otherwise(5))
            .otherwise(pl.when(pl.col("service") == "dns").then(10).otherwise(60))
        )
        flows = (
            pl.concat(self._parts, rechunk=True)
            .filter(start.is_between(0, self.span, closed="left"), pl.col("src") != pl.col("dst"))
            .with_columns(
                state=pl.when(cut_off).then(pl.lit("S1")).otherwise(state),
                duration=pl.min_horizontal(duration, (self.span - start).round(6)),
                service=pl.when(pl.col("src_payload") > 0).then(pl.coalesce("service", by_port)),
            )
            .sort(start + duration + linger, maintain_order=True)
        )
        return flows.with_columns(
            ts=START + pl.duration(microseconds=(start * 1e6).cast(pl.Int64)),
            src_ip=addresses.gather(flows["src"]),
            dst_ip=addresses.gather(flows["dst"]),
            src_local=local.gather(flows["src"]),
            dst_local=local.gather(flows["dst"]),
            sensor=pl.lit("zeek"),
            name=None,
            name_basis=None,
        ).select(pl.col(name).cast(dtype) for name, dtype in FLOW_SCHEMA.items())


def _data_packets(payload: np.ndarray, turns: ArrayLike) -> np.ndarray:
    return np.maximum(np.ceil(payload / _SEGMENT), turns) * (payload > 0)


def _datagram_sizes(
    up: np.ndarray, down: np.ndarray, turns: ArrayLike, repeats: np.ndarray
) -> dict[str, np.ndarray]:
    sent, received = _data_packets(up, turns) * repeats, _data_packets(down, turns)
    return {
        "src_packets": sent,
        "dst_packets": received,
        "src_bytes": up * repeats + _DATAGRAM_HEADERS * sent,
        "dst_bytes": down + _DATAGRAM_HEADERS * received,
        "src_payload": up * repeats,
        "dst_payload": down,
    }


def _tcp_sizes(
    up: np.ndarray,
    down: np.ndarray,
    turns: ArrayLike,
    tries: np.ndarray,
    state: np.ndarray,
    failed: np.ndarray,
    from_linux: np.ndarray,
) -> dict[str, np.ndarray]:
    """A handshake, the data with an ACK for every second packet, and a close."""
    silent = state == "S0"
    sent, received = _data_packets(up, turns), _data_packets(down, turns)
    up = np.where(failed, 0, up)
    closing = np.where(state == "SF", 2, 1)
    src_packets = np.select(
        [silent, failed], [tries, 1 + (state == "half-open")], 2 + closing + sent + received // 2
    )
    dst_packets = np.where(failed, ~silent, 1 + closing + received + sent // 2)
    # Linux puts a timestamp in each header; the SYN and its answer carry more options.
    header, syn_options = np.where(from_linux, 52, 40), 8
    answer = np.where(state == "REJ", 40, 44)
    return {
        "src_packets": src_packets,
        "dst_packets": dst_packets,
        "src_bytes": up + src_packets * header + syn_options * np.where(silent, tries, 1),
        "dst_bytes": np.where(
            failed, dst_packets * answer, down + dst_packets * header + syn_options
        ),
        "src_payload": up,
        "dst_payload": down,
    }
