"""The allow-list, applied to flows that a site had counted before the list named them."""

from collections.abc import Iterator, Sequence

import polars as pl

from tocsin.detection.ledger import Ledger
from tocsin.detection.members import DESTINATIONS, SERVICES, SOURCES
from tocsin.detection.settings import Allowance

_MEMBER = pl.col("value").cast(pl.String)
_AS_COLUMN = {
    SOURCES: _MEMBER.alias("src_ip"),
    DESTINATIONS: _MEMBER.alias("dst_ip"),
    # A service is such as `22/tcp`, or `icmp`.
    SERVICES: _MEMBER.str.extract(r"^(\d+)/").cast(pl.Int32).fill_null(0).alias("port"),
}


def without_allowed(ledger: Ledger, allow: Sequence[Allowance]) -> Ledger:
    """A view that lacks each piece whose flows all match one entry. The ledger loses nothing."""
    if not (ledger and allow):
        return ledger
    allowed = pl.concat(_pieces_within(entry, ledger) for entry in allow)
    return ledger.only(ledger["pieces"].join(allowed, "piece", "anti")) if len(allowed) else ledger


def _pieces_within(entry: Allowance, ledger: Ledger) -> pl.DataFrame:
    # The few sample flows rule out nearly every piece, which spares looking at its members.
    samples = ledger["evidence"]
    matches = samples.select("piece", covered=entry.covers(samples))
    likely = matches.filter(pl.all("covered").over("piece")).select("piece").unique()
    if likely.is_empty():
        return likely
    members = ledger.only(likely)["members"]
    for kind, condition in _conditions(entry):
        values = members.filter(kind=kind).select("piece", _AS_COLUMN[kind])
        if len(values):
            likely = likely.join(values.filter(~condition.covers(values)), "piece", "anti")
    return likely


def _conditions(entry: Allowance) -> Iterator[tuple[int, Allowance]]:
    """What an entry asks of each kind of member."""
    if entry.source is not None:
        yield SOURCES, Allowance(source=entry.source)
    if entry.destination is not None:
        yield DESTINATIONS, Allowance(destination=entry.destination)
    if entry.port is not None:
        yield SERVICES, Allowance(port=entry.port)
