"""Host names and their registrable domains."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import polars as pl

from tocsin.errors import InputError

IS_ADDRESS = r"^\d+\.\d+\.\d+\.\d+$|^[0-9a-f]*:[0-9a-f.]*:[0-9a-f:.]*$"
# Of rows with a `name`. To a proxy an address is as good as one, since the flow does not show it.
IS_NAME = (pl.col("name") != "") & (pl.col("proxied") | ~pl.col("name").str.contains(IS_ADDRESS))
_UNLISTED_ENDINGS = ("example", "test", "bit")


@cache
def _suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@lru_cache(maxsize=1 << 16)
def registrable_domain(name: str) -> str:
    """By the Public Suffix List, such as `example.co.uk`. A name that has none is its own."""
    return _suffix_list().privatesuffix(name) or name


def is_public_suffix(name: str) -> bool:
    return _suffix_list().privatesuffix(name) is None


def has_public_suffix(name: str) -> bool:
    """False for what is no name on the Internet. Reserved and peer-to-peer endings count."""
    return _is_ending(name.rpartition(".")[2])


@lru_cache(maxsize=4096)
def _is_ending(label: str) -> bool:
    return label in _UNLISTED_ENDINGS or bool(
        _suffix_list().publicsuffix(f"a.{label}", accept_unknown=False)
    )


def is_within(names: pl.Expr, domain: str) -> pl.Expr:
    """Whether each name is the domain, or is below it."""
    return ((names == domain) | names.str.ends_with(f".{domain}")).fill_null(False)


def parse_domain(text: str) -> str:
    """As names stand in records. `*.example.com` is the same as `example.com`."""
    name = text.strip().removeprefix("*").strip(".")
    with suppress(UnicodeError):
        name = name.encode("idna").decode().lower()
        if re.fullmatch(r"([\w-]+\.)+[a-z][\w-]+", name, re.ASCII):
            return name
    raise InputError(f"{text!r} is not a domain such as example.com")
