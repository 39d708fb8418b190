"""What raised a claim, and from that, which finding, incident and scope the claim belongs to."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from tocsin.detectors import DETECTORS, LOW
from tocsin.features.fields import OUTBOUND, SERVICE, name_keys
from tocsin.features.timeline import DAY
from tocsin.flows.names import is_within
from tocsin.kernels.arrays import Keys, Mask
from tocsin.kernels.groups import mix
from tocsin.storage.tables import slots

MODEL, NOVELTY, VERDICT = MODEL_SIGNALS = ("model", "novelty", "verdict")
SIGNALS = pl.Enum([*DETECTORS, *MODEL_SIGNALS])
AMBIENT_SIGNALS = tuple(name for name, it in DETECTORS.items() if it.ambient)
# A verdict on one flow overrules these through the model. Only one on an incident has a scope.
SOFT_SIGNALS = (*AMBIENT_SIGNALS, *MODEL_SIGNALS)
IS_SOFT = pl.col("signal").is_in(SOFT_SIGNALS)

# What a verdict covers: the findings that agree in all four. Null is for what a scope leaves open.
SCOPE = ("scope_family", "scope_source", "scope_destination", "scope_service")
APPROVAL_SCHEMA = pl.Schema({"approval": pl.Int64()} | dict.fromkeys(SCOPE, pl.String()))

_SCOPE_NAMES = {name: it.scope_name for name, it in DETECTORS.items() if it.scope_name} | {
    MODEL: "the model's findings",
    NOVELTY: "the model's findings",
    VERDICT: "lookalikes of confirmed attacks",
}
_BY_HOST = np.array([it.by_host for it in DETECTORS.values()] + [False] * len(MODEL_SIGNALS))
_ENDS = ("source", "destination", "service")


@cache
def _declared(attribute: str, end: str) -> Mask:
    """For each of the SIGNALS, whether its detector lists this end."""
    listed = [end in getattr(it, attribute) for it in DETECTORS.values()]
    return np.array(listed + [False] * len(MODEL_SIGNALS))


def _codes(claims: pl.DataFrame) -> np.ndarray:
    return claims["signal"].cast(SIGNALS).to_physical().to_numpy()


def _involves(claims: pl.DataFrame, attribute: str, end: str) -> Mask:
    """Whether an end is part of each claim's `incident` or `scope`."""
    codes = _codes(claims)
    listed = _declared(attribute, end).take(codes)
    if end == "destination":
        listed = listed | _declared(attribute, "peer").take(codes)
    by_model, grave = codes >= len(DETECTORS), claims["level"].to_numpy() > LOW
    if end == "source":
        local = (claims["direction"].to_numpy() >= OUTBOUND) & (attribute == "scope")
        # Low incidents of the model are not worth one for each host, but a verdict is about one.
        local &= by_model | _declared(attribute, "local source").take(codes)
        return listed | local | by_model & grave & ~claims["outsider"].to_numpy()
    return listed | by_model & grave if (attribute, end) == ("scope", "service") else listed


def _by_name(claims: pl.DataFrame, attribute: str) -> Mask:
    return _declared(attribute, "peer").take(_codes(claims)) & claims["vouched"].to_numpy()


def keyed(claims: pl.DataFrame) -> pl.DataFrame:
    """Add the true ends, and the keys of each claim's finding and of the incidents it can join.

    Claims have a `signal`, `family`, `level` and `time`, and a flow's ends, placed. Sites store
    these keys, which must never change.
    """
    by_model = _codes(claims) >= len(DETECTORS)
    # The replies that make up a flood are logged as if their victim had opened them.
    turned = pl.col("unsolicited") & (pl.col("family") == "flood") & ~pl.Series(by_model)
    direction = pl.col("direction")
    claims = claims.with_columns(turned=turned).with_columns(
        peer=pl.when("vouched").then("name"),
        source=pl.when("turned").then("dst_ip").otherwise("src_ip"),
        destination=pl.when("turned").then("src_ip").otherwise("dst_ip"),
        source_key=pl.when("turned").then("dst_key").otherwise("src_key"),
        destination_key=pl.when("turned").then("src_key").otherwise("dst_key"),
        true_direction=pl.when(pl.col("src_ip").is_null()).then(None)
        .when("turned").then(direction // 2 + direction % 2 * 2)
        .otherwise(direction),
    )  # fmt: skip

    def key(attribute: str, names: Keys) -> Keys:
        keys = {it: claims[f"{it}_key"].to_numpy() for it in _ENDS}
        by_name = _by_name(claims, attribute)
        keys["destination"] = np.where(by_name, claims["name_key"], keys["destination"])
        return mix(names, *(keys[it] * _involves(claims, attribute, it) for it in _ENDS))

    # Detectors of one family share an incident; the model's guesses stay apart from them.
    signals, time = name_keys(claims["signal"]), claims["time"].to_numpy()
    names = mix(name_keys(claims["family"]), signals * by_model)
    if (untimed := time < 0).any():  # with no day to go by, each input has its own incidents
        names += name_keys(claims["input"]) * untimed
    incident = key("incident", names)
    finding = mix(incident, key("scope", signals), slots(time.clip(0), DAY))
    by_host = pl.Series(_BY_HOST.take(_codes(claims)) & ~claims["outsider"].to_numpy())
    host = pl.when(by_host).then(pl.Series(mix(names, claims["source_key"])))
    return claims.with_columns(incident_key=incident, host_key=host, key=finding)


def scoped(claims: pl.DataFrame) -> pl.DataFrame:
    """Add the SCOPE columns to keyed claims."""
    signal = pl.col("signal").cast(pl.String)
    source, destination, service = (pl.Series(_involves(claims, "scope", it)) for it in _ENDS)
    return claims.with_columns(
        scope_family=pl.when(pl.col("src_ip").is_not_null()).then(
            signal.replace_strict(_SCOPE_NAMES, default=pl.col("family").cast(pl.String))
        ),
        scope_source=pl.when(source).then("source")
        .when(signal.is_in(MODEL_SIGNALS)).then(pl.lit("elsewhere")),
        scope_destination=pl.when(pl.Series(_by_name(claims, "scope"))).then("peer")
        .when(destination).then("destination"),
        scope_service=pl.when(service).then(SERVICE),
    )  # fmt: skip


def find_approvals(scoped: pl.DataFrame, approvals: pl.DataFrame) -> pl.Series:
    """For each claim or finding, the number of a verdict that covers it, or null.

    A scope may give the destination by its address, by its name or as `*.example.com`.
    """
    earliest = approvals.group_by(SCOPE).agg(pl.min("approval"))
    given = pl.col("scope_destination")
    spellings = [given]
    if len(approvals) and scoped["peer"].null_count() < len(scoped):
        spellings.append(pl.when(given.is_not_null()).then("destination"))
        domains = earliest["scope_destination"].str.extract(r"^\*\.(.*)").drop_nulls().unique()
        spellings += [
            pl.when(is_within(given, it), given == pl.col("peer"))
            .then(pl.lit(f"*.{it}"))
            .otherwise(given)
            for it in domains
        ]
    found = (
        scoped.select(*SCOPE[:2], spelling.alias(SCOPE[2]), SCOPE[3]).join(
            earliest, SCOPE, "left", nulls_equal=True, maintain_order="left"
        )["approval"]
        for spelling in spellings
    )
    return pl.select(approval=pl.min_horizontal(found)).to_series()


def describe_scope(scope: Sequence[str | None]) -> str:
    """Such as `c2 from 10.0.0.5 to 203.0.113.9 on 443/tcp`."""
    words = ("", "from ", "to ", "on ")
    return " ".join(word + field for word, field in zip(words, scope, strict=True) if field)


def subjects() -> pl.Expr:
    """What each finding adds to its incident, as text. It is null for the model's low guesses.

    Which outsider does a thing is left out, since the Internet has no end of them.
    """

    def if_news(end: str, condition: pl.Expr | bool = True) -> pl.Expr:
        quiet = [name for name, it in DETECTORS.items() if it.news and end not in it.news]
        return (
            pl.when(~pl.col("signal").is_in(quiet) & condition).then(f"scope_{end}").fill_null("")
        )

    ours = pl.col("direction") >= OUTBOUND
    ends = if_news("source", ours), if_news("destination"), if_news("service")
    return pl.when(~IS_SOFT | (pl.col("level") > LOW)).then(
        pl.concat_str("scope_family", *ends, separator="|")
    )
