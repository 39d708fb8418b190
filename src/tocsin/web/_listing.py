"""Which incidents an analyst has asked to see, in what order, and a page at a time."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple, Self

import polars as pl

from tocsin.errors import InputError
from tocsin.outputs import title

PAGE = 50
MOST_WORDS = 12

STATUSES = {
    "": ("open", "confirmed"),
    "open": ("open",),
    "confirmed": ("confirmed",),
    "closed": ("closed",),
    "all": ("open", "confirmed", "closed"),
}
# A site keeps its incidents most urgent first.
ORDERS = {"": None, "latest": "last_seen", "largest": "flows"}

# An incident keeps only its busiest few hosts, and those of its sample flows.
HOSTS = pl.concat_list(
    pl.col("top_sources", "top_destinations").fill_null([]),
    *(
        pl.col("evidence").list.eval(pl.element().struct.field(end)).fill_null([])
        for end in ("src_ip", "dst_ip")
    ),
)


@dataclass(frozen=True)
class Filters:
    """As they stand in the address. An empty one lets everything through."""

    q: str = ""
    severity: str = ""
    status: str = ""
    family: str = ""
    direction: str = ""
    since: str = ""
    until: str = ""
    order: str = ""

    @classmethod
    def read(cls, arguments: Mapping[str, str]) -> Self:
        filters = cls(**{it.name: arguments.get(it.name, "") for it in fields(cls)})
        for name, choices in (("status", STATUSES), ("order", ORDERS)):
            if getattr(filters, name) not in choices:
                raise InputError(f"{name}: must be one of {', '.join(filter(None, choices))}")
        if len(filters.q.split()) > MOST_WORDS:
            raise InputError(f"A search may have {MOST_WORDS} words at most")
        return filters

    def arguments(self, **changes: str) -> dict[str, Any]:
        return {name: value for name, value in (asdict(self) | changes).items() if value}

    @property
    def period(self) -> list[datetime | None]:
        return [_moment(it) if it else None for it in (self.since, self.until)]

    def ordered(self, incidents: pl.DataFrame) -> pl.DataFrame:
        if column := ORDERS[self.order]:
            return incidents.sort(column, descending=True, nulls_last=True, maintain_order=True)
        return incidents

    def matching(self, incidents: pl.DataFrame) -> pl.DataFrame:
        return incidents.filter(*self._conditions(incidents))

    def _conditions(self, incidents: pl.DataFrame) -> Iterator[pl.Expr]:
        yield pl.col("status").is_in(STATUSES[self.status])
        for name in ("severity", "family", "direction"):
            if wanted := getattr(self, name):
                yield pl.col(name) == wanted
        since, until = self.period
        if since:
            yield pl.col("last_seen") >= since
        if until:
            yield pl.col("first_seen") <= until
        for word in self.q.lower().split():
            yield _mentions(incidents, word)


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{text}: not a time such as 2026-03-02T14:00") from None


def _mentions(incidents: pl.DataFrame, word: str) -> pl.Expr:
    """An address, network or port must match whole: 10.0.0.1 does not find 10.0.0.17."""
    if word.isdecimal() and len(word) <= 5:
        return pl.col("top_ports").list.contains(int(word))
    if (hosts := _hosts_named(incidents, word)) is not None:
        return HOSTS.list.eval(pl.element().is_in(hosts)).list.any()
    titles = {family: title({"family": family}) for family in incidents["family"].unique()}
    text = pl.concat_str(
        "id", "family", "signal", "severity", "direction",
        pl.col("family").replace(titles),
        pl.format("{}/{}", "dst_port", "proto").fill_null(pl.col("proto")),
        pl.col("reasons").list.join(" "),
        HOSTS.list.join(" "),
        pl.col("names").list.join(" "),
        separator=" ",
        ignore_nulls=True,
    )  # fmt: skip
    return text.str.to_lowercase().str.contains(word, literal=True)


def _hosts_named(incidents: pl.DataFrame, word: str) -> list[str] | None:
    try:
        network = ip_network(word, strict=False)
    except ValueError:
        return None
    if network.num_addresses == 1:
        return [word, str(network.network_address)]
    hosts = []
    for host in incidents.select(HOSTS.explode().drop_nulls().unique()).to_series():
        with suppress(ValueError):  # some sensors log MAC addresses too
            hosts += [host] if ip_address(host) in network else []
    return hosts


def involving(incidents: pl.DataFrame, *hosts: str | None) -> pl.DataFrame:
    """The incidents of which one of these hosts is the sole source or destination."""
    named = [host for host in hosts if host]
    return incidents.filter(pl.col("src_ip").is_in(named) | pl.col("dst_ip").is_in(named))


class Page(NamedTuple):
    rows: pl.DataFrame
    number: int
    last: int
    start: int  # rows before this page
    total: int


def page_of(rows: pl.DataFrame, number: int) -> Page:
    """The nearest page that exists, since a list may have shrunk while it was being read."""
    last = max(math.ceil(len(rows) / PAGE), 1)
    number = min(max(number, 1), last)
    start = (number - 1) * PAGE
    return Page(rows.slice(start, PAGE), number, last, start, len(rows))
