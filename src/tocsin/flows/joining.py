"""Completing flows and records from the records that came before them: above all, with names."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from tocsin.flows._open_connections import VIEWS, OpenConnections
from tocsin.flows._sources import Source
from tocsin.flows.names import IS_ADDRESS, IS_NAME
from tocsin.flows.records import CERTIFICATE, FLOWS, NAMING, Batch
from tocsin.flows.schema import CLAIMED, PROXIED, RESOLVED
from tocsin.frames import detached
from tocsin.kernels.arrays import Numbers
from tocsin.kernels.groups import hash_texts, mix
from tocsin.storage.lookup import Lookup, changes
from tocsin.storage.parts import Archive, Parts
from tocsin.storage.tables import DAY, HOUR, Table

_KEYED = {"key": pl.UInt64, "time": pl.Float64}
# The names that clients gave, by connection.
GIVEN = Table(
    "given names", schema=_KEYED | {"name": pl.String, "proxied": pl.Boolean}, period=HOUR
)
# The names that were looked up, by the address in the answer, and by that with the client's.
ANSWERS = Table("answers", schema=_KEYED | {"name": pl.String})
# That DNS has given an address for a name, by both.
ADDRESSES = Table("addresses", schema=_KEYED)
CERTIFICATES = Table("certificates", schema={**_KEYED, **CERTIFICATE})
LEASES = Table("leases", schema=_KEYED | {"host_name": pl.String})
TABLES = (GIVEN, ANSWERS, ADDRESSES, CERTIFICATES, LEASES, VIEWS)

_GIVING = {"tls": "server_name", "http": "host"}
_MEMORY_BYTES = 150 << 20
_LONGEST_LEASE = 30 * DAY
_ROUNDING = 1e-3  # seconds
_DNS_PORT = 53  # anyone on the link can answer the other kinds


def seconds(rows: pl.DataFrame) -> Numbers:
    return rows["ts"].dt.epoch("us").fill_null(0).to_numpy() / 1e6


class Joiner:
    """Takes batches in the order of `records.KINDS`, as far as they belong to the same moment."""

    def __init__(self, archive: Archive | None = None) -> None:
        self.parts = Parts(archive, _MEMORY_BYTES)
        self._given, self._answers, self._addresses, self._certificates, self._leases, views = (
            Lookup(self.parts, table) for table in TABLES
        )
        self._open = OpenConnections(views)

    def take(self, batch: Batch) -> Batch:
        kind, rows = batch
        if kind == FLOWS and "features" not in rows:
            rows = self._named(self._open.take(rows))
        elif kind == "dns":
            self._note_answers(rows)
        elif kind == "http":
            self._note_given(rows.with_columns(name="host"))
        elif kind == "tls":
            self._note_given(rows.with_columns(name="server_name", proxied=False))
            rows = self._with_certificates(rows)
        elif kind == "x509":
            self._certificates.add(_keyed(rows, "certificate"))
        elif kind == "dhcp":
            self._leases.add(_keyed(rows.drop_nulls("host_name"), "src_ip"))
        return Batch(kind, rows)

    def still_open(self) -> pl.DataFrame:
        """Flows for what connections that are still open have done since the last call."""
        return self._named(self._open.flush())

    def host_names(self, addresses: pl.Series, times: Numbers) -> pl.Series:
        """By the last lease before each time, or else by the first that day."""
        if not self._leases:
            return pl.repeat(None, len(addresses), dtype=pl.String, eager=True)
        keys = hash_texts(addresses)
        before = self._leases.find(keys, times - _LONGEST_LEASE, times, last=True)
        after = self._leases.find(keys, times, times // DAY * DAY + DAY - _ROUNDING, last=False)
        return before["host_name"].fill_null(after["host_name"])

    def _note_given(self, records: pl.DataFrame) -> None:
        """A capture's records have no id, and its flows come with these names."""
        rows = records.select("name", "proxied", "uid", "ts").filter(
            IS_NAME, pl.col("uid").is_not_null()
        )
        # A request to a proxy comes before the hello that it lets through, even in a tie.
        time = seconds(rows) - rows["proxied"].to_numpy() * _ROUNDING
        self._given.add(
            detached(rows.select("name", "proxied", key=hash_texts(rows["uid"]), time=time))
        )

    def _note_answers(self, records: pl.DataFrame) -> None:
        records = records.filter(pl.col("answers").is_not_null(), dst_port=_DNS_PORT)
        rows = pl.DataFrame(
            {
                "address": records["answers"],
                "client": hash_texts(records["src_ip"]),
                "asked": hash_texts(records["query"]),
                "time": seconds(records),
                "name": records["query"],
            }
        )
        rows = rows.drop_nulls("name").explode("address")
        if (rows := rows.filter(pl.col("address").str.contains(IS_ADDRESS))).is_empty():
            return
        address, asked = hash_texts(rows["address"]), rows["asked"].to_numpy()
        rows, by_client = rows.select("time", "name"), mix(rows["client"], address)
        for lookup, keys in (
            (self._answers, address),
            (self._answers, by_client),
            (self._addresses, mix(asked, address)),
        ):
            lookup.add(detached(changes(rows.with_columns(key=keys), asked, DAY)))

    def _named(self, flows: pl.DataFrame) -> pl.DataFrame:
        if flows.is_empty() or not (self._given or self._answers):
            return flows
        if self._given:
            start = seconds(flows)
            given = self._given.find(
                hash_texts(flows["uid"]), start - HOUR, start + HOUR, last=False
            )
            basis = given["proxied"].replace_strict({True: PROXIED, False: CLAIMED})
            flows = flows.with_columns(
                given["name"].fill_null(flows["name"]),
                name_basis=basis.fill_null(flows["name_basis"].cast(pl.String)),
            )
        return self.resolved(flows)

    def named_as_flows(self, kind: str, records: pl.DataFrame) -> pl.DataFrame:
        """Give records of TLS and HTTP the `name` and `name_basis` that their flows will have."""
        if kind not in _GIVING:
            return records
        proxied = pl.col("proxied") if kind == "http" else pl.lit(False)
        given = records.select(name=_GIVING[kind], proxied=proxied)
        basis = pl.when("proxied").then(pl.lit(PROXIED)).otherwise(pl.lit(CLAIMED))
        return self.resolved(
            records.hstack(given.select(name=pl.when(IS_NAME).then("name"), name_basis=basis))
        )

    def resolved(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Check each `name` against DNS, and name the other rows by the answer that led to them.

        An answer holds for the rest of its day and the next, as clients keep it beyond its TTL.
        """
        if not self._answers:
            return rows
        start, address = seconds(rows), hash_texts(rows["dst_ip"])
        end = start + (rows["duration"].fill_null(0).to_numpy() if "duration" in rows else 0)
        since, is_named = (np.floor(start / DAY) - 1) * DAY, rows["name"].is_not_null().to_numpy()
        named, others = np.flatnonzero(is_named), np.flatnonzero(~is_named)
        keys = mix(hash_texts(rows["name"][named]), address[named])
        at, _ = self._addresses.find_some(keys, since[named], end[named], last=False)
        vouched = named[at]
        # Behind a resolver, only its own queries may be in sight.
        at, anyones = self._answers.find_some(
            address[others], since[others], start[others], last=True
        )
        led = others[at]
        keys = mix(hash_texts(rows["src_ip"][led]), address[led])
        own = self._answers.find(keys, since[led], start[led], last=True)["name"]
        return rows.with_columns(
            rows["name"].clone().scatter(led, own.fill_null(anyones["name"])),
            rows["name_basis"].cast(pl.String).clone().scatter(np.r_[vouched, led], RESOLVED),
        )

    def _with_certificates(self, records: pl.DataFrame) -> pl.DataFrame:
        """Zeek logs a certificate apart from its handshakes, and only once a day."""
        if not self._certificates:
            return records
        time = seconds(records)
        keys = hash_texts(records["certificate"])
        found = self._certificates.find(keys, time - 2 * DAY, time + HOUR, last=True)
        return records.with_columns(records[it].fill_null(found[it]) for it in CERTIFICATE)


def _keyed(records: pl.DataFrame, by: str) -> pl.DataFrame:
    records = records.drop_nulls(by)
    return detached(records.with_columns(key=hash_texts(records[by]), time=seconds(records)))


def in_order(sources: Iterable[Source]) -> list[Source]:
    """Those that may complete the others come first."""
    return sorted(sources, key=lambda source: source.precedence)


def needed_for(kind: str) -> Collection[str]:
    return {FLOWS: NAMING, "tls": ("tls", "x509")}.get(kind, (kind,))


def read_joined(
    sources: Iterable[Source], kind: str = FLOWS, *, statistics: bool = False
) -> Iterator[pl.DataFrame]:
    """The records of one kind, completed from the others, each with its `input`."""
    joiner = Joiner()
    kinds = needed_for(kind)
    for source in in_order(sources):
        name = pl.lit(source.name, pl.Categorical)
        for found, rows in source.read(kinds, statistics=statistics):
            if source.kind == "flows" and len(kinds) > 1:
                rows = joiner.take(Batch(found, rows.with_columns(input=name))).rows
            if found == kind and len(rows):
                yield rows.with_columns(input=name)
    if len(rows := joiner.still_open()):
        yield rows
