"""Tunnels, slow command and control, and generated names in DNS."""

from typing import Annotated

import polars as pl

from tocsin import wording
from tocsin.detectors._base import HIGH, MEDIUM, Summary, parameter, threshold
from tocsin.detectors._records import RecordDetector, claimed, most_within, some
from tocsin.features import domains
from tocsin.features.timeline import HOUR, MINUTE
from tocsin.flows._values import mapped
from tocsin.flows.names import has_public_suffix, registrable_domain
from tocsin.state.day import Day
from tocsin.state.events import subjects_by

_NOT_DNS = (5353, 5355)  # the link's own naming
_FOR_ADDRESSES = ("A", "AAAA", "HTTPS", "SVCB", "SRV", "PTR", "SOA", "NS", "DS", "DNSKEY", "NAPTR")
_FAILED, _ANSWERED, _DATA = "failed", "answered", "data"
_RANDOM = 5.3  # bits a letter; see `domains.randomness`
_LONG_NAME = 60  # a local name is not this long
_MADE_UP_DOMAIN = 20  # letters at most
_SLOW_HOURS = 0.5


def _unfamiliar(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    """Nobody but its owner answers for a well-known domain, so nothing can be smuggled there."""
    query = pl.col("query")
    names = records.select(query.unique()).filter(
        ~domains.under_popular(query),
        ~query.str.contains(rf"{domains.LOCAL_NAME}|(^|\.)_")
        | (query.str.len_bytes() > _LONG_NAME),
        ~query.str.ends_with(".arpa"),
    )
    rows = records.filter(query.is_in(names["query"].implode()), ~pl.col("port").is_in(_NOT_DNS))
    detail = (
        pl.when(~pl.col("type").is_in(_FOR_ADDRESSES)).then(pl.lit(_DATA))
        .when(pl.col("code").is_in(["NXDOMAIN", "SERVFAIL", "REFUSED"])).then(pl.lit(_FAILED))
        .when(pl.col("answers").is_not_null()).then(pl.lit(_ANSWERED))
    )  # fmt: skip
    return rows.with_columns(subject=query, detail=detail)


QUERIES = subjects_by("dns", HOUR, _unfamiliar, "dns")


def _by_clients(rows: pl.DataFrame) -> pl.DataFrame:
    """With each query's domain as its `name`, but not where a resolver only passes it on."""

    def domain(query: str) -> str | None:
        # A tunnel that goes straight to its server may make up an ending, or have none.
        name = registrable_domain(query)
        return name if has_public_suffix(query) or len(name) <= _MADE_UP_DOMAIN else None

    rows = rows.with_columns(name=mapped(rows["subject"], domain))
    asked = rows.select("name", src_key="dst_key").unique()
    return rows.join(asked, ["name", "src_key"], "anti", nulls_equal=True, maintain_order="left")


def _below_domain() -> pl.Expr:
    return pl.col("subject").str.strip_suffix(pl.col("name").fill_null("")).str.strip_suffix(".")


class _UnderOneDomain(RecordDetector, frozen=True):
    family = "c2"
    technique = "T1071"
    incident = ("peer",)
    scope = ("source", "peer")
    by_host = True
    events = (QUERIES,)


class DnsTunnel(_UnderOneDomain, frozen=True):
    """Many names under one unfamiliar domain that spell out data, or that ask for it."""

    name = "dns-tunnel"

    letters: Annotated[float, threshold("Random-looking letters in its distinct names.")] = 1500
    data_names: Annotated[
        float, threshold("Distinct names that are asked for text or the like, not for addresses.")
    ] = 15

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        by = ("src_key", "name")
        rows = _by_clients(rows).filter(pl.len().over(by) >= min(self.data_names, 10))
        rows = rows.with_columns(
            own=_below_domain(), first=pl.col("subject").is_first_distinct().over(by)
        )
        joined = rows["own"].str.replace_all(r"[.\-]", "")
        rows = rows.with_columns(random=domains.randomness(joined) >= _RANDOM)
        # A content network's names lead to connections, and a tunnel's lead nowhere.
        unused = ~pl.col("subject").is_in(day.names_in_use().implode())
        letters = (
            (pl.col("own").str.len_bytes() * (pl.col("first") & unused & pl.col("random")))
            .sum()
            .over(by)
        )
        data = (
            pl.col("subject")
            .filter(pl.col("detail") == _DATA, pl.col("own") != "")
            .n_unique()
            .over(by)
        )
        excess = pl.max_horizontal(letters / self.letters, data / self.data_names)
        level = pl.when(excess >= 10).then(HIGH).otherwise(MEDIUM)
        return claimed(rows, excess, level, names=pl.sum("first").over(by), letters=letters)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} looked up {it.measures['names']:,.0f} different names under "
            f"{it.destination} {it.span}, as a tunnel does; "
            f"{wording.size(it.measures['letters'])} of them look like data."
        )


class DnsPolling(_UnderOneDomain, frozen=True):
    """An implant that only waits: it asks under one unfamiliar domain, and never connects."""

    name = "dns-polling"

    letters: Annotated[float, parameter("Random-looking letters that the name must have.")] = 6
    queries: Annotated[float, threshold("Queries, over half an hour or more.")] = 30

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        by = ("src_key", "name")
        rows = _by_clients(rows).drop_nulls("name").filter(pl.col("detail") != _FAILED)
        rows = rows.filter(pl.sum("flows").over(by) >= self.queries).with_columns(
            own=_below_domain()
        )
        label = rows["own"].str.extract(r"^([^.]*)")
        random = pl.Series(domains.randomness(label) >= _RANDOM) & (
            label.str.len_bytes() >= self.letters
        )
        in_use = mapped(day.names_in_use(), registrable_domain)
        idle = ~pl.col("name").is_in(in_use.implode())
        if in_use.is_empty():  # nothing shows that an address went unused, so the rest must tell
            idle = ~domains.is_known(rows["name"]) & (pl.col("flows") == 1)
        rows = rows.filter((pl.col("detail") == _DATA) & (pl.col("own") != "") | idle & random)
        lasting = (pl.max("last") - pl.min("time")).over(by) >= _SLOW_HOURS * HOUR
        return claimed(rows, lasting * pl.sum("flows").over(by) / self.queries, MEDIUM)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} asked DNS about names under {it.destination} {it.flows:,} times "
            f"{it.span}, for data or for addresses that it never used."
        )


class GeneratedNames(RecordDetector, frozen=True):
    """Look-ups of many domains that do not exist, as malware makes to find its controller."""

    name = "generated-names"
    family = "c2"
    technique = "T1568"
    by_host = True
    events = (QUERIES,)

    random_domains: Annotated[float, threshold("Random-looking ones in an hour.")] = 8
    any_domains: Annotated[
        float, threshold("Any in ten minutes, if most of its look-ups fail.")
    ] = 40

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        rows = _by_clients(rows).with_columns(failed=pl.col("detail").ne_missing(_ANSWERED))
        endings = [it for it in rows["name"].drop_nulls().unique() if has_public_suffix(it)]
        rows = rows.filter(pl.col("name").is_in(endings))
        share = most_within(10 * MINUTE, pl.mean("failed"), "src_key")
        rows = rows.with_columns(mostly=share > 0.5).filter(pl.col("detail").eq_missing(_FAILED))
        label = rows["name"].str.extract(r"^([^.]+)")
        rows = rows.with_columns(
            random=pl.Series(domains.randomness(label) >= _RANDOM) & (label.str.len_bytes() >= 6)
        )
        name = pl.col("name")
        random = (
            most_within(HOUR, name.filter("random").n_unique(), "src_key") / self.random_domains
        )
        others = most_within(10 * MINUTE, name.n_unique(), "src_key") / self.any_domains
        excess = pl.max_horizontal(random * pl.col("random"), others * pl.col("mostly"))
        rows = rows.filter(excess >= 1)
        return claimed(
            rows,
            1,
            MEDIUM,
            domains=name.n_unique().over("src_key"),
            examples=some("name", "src_key"),
        )

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} looked up {it.measures['domains']:,.0f} domains that do not exist "
            f"{it.span}, such as {it.measures['examples']}."
        )
