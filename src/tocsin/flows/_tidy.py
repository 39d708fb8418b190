"""One spelling for the records of every source, and nothing in them that is secret."""

import re
from collections.abc import Callable

import polars as pl

from tocsin.flows._values import canonical_addresses, mapped
from tocsin.flows.records import RECORD_SCHEMAS

MAX_TEXT = 1024  # characters

_UNPRINTABLE = re.compile("[^ -~]")
_AUTHORITY = r"^(?:[A-Za-z]+://)(?:[^/?#]*@)?([^/?#]*)"
_PORT = re.compile(r"^\[(.*)\].*$|^([^:]*):\d*$")
# Checked on a request's target before its query string goes, with escapes as they are sent.
_GAP = r"(?:\s|\+|%20|%09|%0a|/\*[ -~]*?\*/)+"
_QUOTE, _SLASH, _DOTS = r"(?:'|%27)", r"(?:/|\\|%2f|%5c|%252f|%c0%af)", r"(?:\.|%2e|%252e){2}"
_INJECTIONS = {
    "sql": (
        rf"union{_GAP}(?:all{_GAP})?select|{_QUOTE}{_GAP}(?:or|and){_GAP}[!-~]{{1,20}}(?:=|%3d)"
        rf"|(?:pg_sleep|and{_GAP}sleep|benchmark|extractvalue)(?:\(|%28)|information_schema"
        rf"|waitfor{_GAP}delay"
    ),
    "script": r"(?:<|%3c)script(?:>|%3e)|on(?:error|load)(?:=|%3d)alert",
    "traversal": rf"(?:{_DOTS}{_SLASH}){{3}}|etc{_SLASH}(?:passwd|shadow)|(?:win|boot)\.ini",
    "command": (
        rf"(?:\$|%24)(?:\{{|%7b)jndi|bin{_SLASH}(?:ba)?sh\b|cmd\.exe(?:\?|{_GAP}){_SLASH}c"
        rf"|(?:;|%3b|\||%7c|`|%60)(?:{_GAP})?(?:wget|curl|cat|nc|uname){_GAP}"
    ),
}
# A search's other values may be anything, a password too.
_STRUCTURAL = re.compile(
    r"objectclass|objectcategory|samaccounttype|useraccountcontrol|admincount|primarygroupid|grouptype",
    re.I,
)
_ASSERTION = re.compile(r"(?<=\()([\w.;:-]+?)([~<>:]?=)(.*?)(?=\)(?:[()]|$))")


def tidied(kind: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Give rows the schema of their kind. An HTTP request comes with its whole `target`."""
    schema = RECORD_SCHEMAS[kind]
    rows = rows.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in rows
    )
    texts = (
        it for it in rows.select(pl.col(pl.String)) if it.name not in ("src_ip", "dst_ip", "proto")
    )
    rows = rows.with_columns(map(printable, texts))
    if kind in _STEPS:
        rows = _STEPS[kind](rows)
    return rows.select(pl.col(name).cast(dtype, strict=False) for name, dtype in schema.items())


def printable(texts: pl.Series) -> pl.Series:
    """Escapes keep a look-alike letter from passing for another, and a terminal from obeying."""
    if texts.null_count() == len(texts):
        return texts
    lengths = texts.str.len_bytes()
    if not lengths.min():
        texts = texts.set(lengths == 0, None)
    if lengths.max() > MAX_TEXT and texts.name != "target":  # type: ignore[operator]
        texts = texts.str.head(MAX_TEXT)
    if texts.str.join("").str.contains(_UNPRINTABLE.pattern).item():
        texts = mapped(texts, lambda text: _UNPRINTABLE.sub(_escaped, text))
    return texts


def _escaped(character: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character[0].encode(errors="replace"))


def as_name(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.strip_suffix(".")


def with_host(requests: pl.DataFrame) -> pl.DataFrame:
    """Take the `host` from the `target` where that has one, as it does if it is `proxied`."""
    target, connect = pl.col("target"), pl.col("method").eq_missing("CONNECT")
    absolute = pl.when(~target.str.starts_with("/")).then(target)
    requests = requests.with_columns(authority=absolute.str.extract(_AUTHORITY))
    host = pl.when(connect).then(target).otherwise(pl.coalesce("authority", "host"))
    requests = requests.with_columns(host=host, proxied=connect | pl.col("authority").is_not_null())
    return requests.with_columns(mapped(requests["host"], _bare_host))


def _bare_host(authority: str) -> str:
    found = _PORT.sub(r"\1\2", authority.rpartition("@")[2])
    return found.lower().removesuffix(".")[:MAX_TEXT]


def _http(rows: pl.DataFrame) -> pl.DataFrame:
    target, rows = pl.col("target"), with_host(rows)
    local = pl.when(pl.col("method") == "CONNECT").then(None).otherwise(target)
    if rows["authority"].null_count() < len(rows):
        local = local.str.replace(_AUTHORITY, "")
    suspect = target.str.contains("(?i-u)" + "|".join(_INJECTIONS.values()))
    rows = rows.with_columns(local=local, suspect=pl.when(suspect).then(target))
    # Some servers put a session's id after a semicolon, and some clients leave out the `?`.
    size = pl.col("local").str.len_bytes()
    rows = rows.with_columns(end=pl.col("local").str.find(r"[?#;&]|=[^=/]").fill_null(size))
    return rows.with_columns(
        path=pl.col("local").str.head(pl.col("end").clip(0, MAX_TEXT)),
        query_size=size - pl.col("end"),
        injection=pl.coalesce(
            pl.when(pl.col("suspect").str.contains(f"(?i-u){pattern}")).then(pl.lit(name))
            for name, pattern in _INJECTIONS.items()
        ),
    )


def _dns(rows: pl.DataFrame) -> pl.DataFrame:
    if rows["answers"].list.join("").str.join("").str.contains(_UNPRINTABLE.pattern).item():
        plain = pl.element().str.replace_all(_UNPRINTABLE.pattern, "?")
        rows = rows.with_columns(pl.col("answers").list.eval(plain))
    return rows.with_columns(as_name(pl.col("query")))


def _tls(rows: pl.DataFrame) -> pl.DataFrame:
    return _x509(rows).with_columns(as_name(pl.col("server_name")))


def _x509(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(self_signed=pl.col("subject") == pl.col("issuer"))


def _ldap(rows: pl.DataFrame) -> pl.DataFrame:
    def masked(found: re.Match[str]) -> str:
        kept = found[3] == "*" or _STRUCTURAL.match(found[1])
        return found[0] if kept else f"{found[1]}{found[2]}?"

    # One that was cut short is closed, so that its last value is masked like the rest.
    return rows.with_columns(
        mapped(rows["filter"], lambda it: _ASSERTION.sub(masked, it.removesuffix(")") + ")"))
    )


def _kerberos(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("error").str.replace(r"^(KDC|KRB|KRB_AP)_ERR_", ""))


def _dhcp(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(canonical_addresses(rows["src_ip"])).filter(
        pl.col("src_ip") != "0.0.0.0"
    )
    return rows.with_columns(as_name(pl.col("host_name")).str.replace(r"(\\x00)+$", ""))


_STEPS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "dns": _dns,
    "http": _http,
    "tls": _tls,
    "x509": _x509,
    "ldap": _ldap,
    "kerberos": _kerberos,
    "dhcp": _dhcp,
}
