"""What public lists say of names and addresses, and how random a name looks.

The lists are MISP's warning lists, as their package ships them. Nothing is downloaded.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from tocsin.features.networks import is_ipv4, parse_network
from tocsin.flows._values import mapped
from tocsin.flows.names import registrable_domain
from tocsin.kernels.arrays import Keys, Mask, Numbers

_POPULAR = ("tranco10k", "majestic_million", "cisco_top20k", "microsoft", "google")
# Networks in which nobody can rent an address of their own.
_EDGES = ("akamai", "apple", "cloudflare", "fastly", "microsoft-office365-ip")
# Names that stay inside a network, by convention or by RFC 6761, 6762 and 8375.
LOCAL_NAME = r"^[^.]*$|\.(local|localdomain|lan|home|corp|internal|intranet|domain|localhost|arpa)$"

_LETTERS = b".abcdefghijklmnopqrstuvwxyz0123456789-"
_CODES = np.full(256, len(_LETTERS), np.intp)
_CODES[list(_LETTERS)] = range(len(_LETTERS))
_KINDS = len(_LETTERS) + 1


class _List(msgspec.Struct):
    list: list[str]


@cache
def _listed(*names: str) -> pl.Series:
    # Importing the package would load all of its lists.
    package = Path(find_spec("pymispwarninglists").origin).parent  # type: ignore[union-attr, arg-type]
    paths = (package / "data/misp-warninglists/lists" / name / "list.json" for name in names)
    lists = (msgspec.json.decode(path.read_bytes(), type=_List).list for path in paths)
    return pl.concat(pl.Series(it, dtype=pl.String) for it in lists).str.strip_prefix(".")


def ending(names: pl.Expr, labels: int) -> pl.Expr:
    return names.str.extract(rf"((?:[^.]+\.){{0,{labels - 1}}}[^.]+)$")


@cache
def _popular() -> pl.Series:
    """Some lists have whole names, of which those under the commonest endings are cut short."""
    names = _listed(*_POPULAR)
    short = names.str.extract(r"([^.]+\.(?:com|net|org|io))$").fill_null(names)
    return short.filter(~short.is_in(_listed("dynamic-dns").implode())).unique()


def under_popular(names: pl.Expr) -> pl.Expr:
    """Whether each name is under a well-known domain, though perhaps as a tenant's."""
    return pl.any_horizontal(ending(names, it).is_in(_popular().implode()) for it in (2, 3))


def describe(names: pl.Series) -> pl.DataFrame:
    """Each name's `domain`, and whether that is `popular`, `hosted` by such a one, or `dynamic`."""
    name, dynamic = pl.col("name"), _listed("dynamic-dns").implode()
    frame = pl.DataFrame({"name": names, "domain": mapped(names, registrable_domain)})
    popular = pl.col("domain").is_in(_popular().implode())
    return frame.select(
        "domain",
        popular=popular,
        hosted=under_popular(name) & ~popular,
        dynamic=pl.any_horizontal(ending(name, it).is_in(dynamic) for it in (2, 3)) & ~popular,
    ).with_columns(pl.col(pl.Boolean).fill_null(False))


def is_known(domains: pl.Series) -> pl.Series:
    """Whether each is among the top million."""
    if domains.null_count() == len(domains):
        return domains.is_not_null()
    million = _listed("tranco")
    found = million.filter(million.is_in(domains.drop_nulls().unique().implode()))
    return domains.is_in(found.implode()).fill_null(False)


@cache
def _edges() -> tuple[Keys, Keys]:
    networks = (parse_network(it) for it in _listed(*_EDGES) if ":" not in it)
    spans = sorted((int(it.network_address), int(it.broadcast_address)) for it in networks)
    first, last = np.array([(0, 0), *spans], np.uint64).T
    return first, np.maximum.accumulate(last)


def at_an_edge(prefixes: Keys) -> Mask:
    """Of what `Addresses.prefixes` gives: whether it is a content network's or a large vendor's."""
    (first, last), addresses = _edges(), prefixes & np.uint64(0xFFFFFFFF)
    return is_ipv4(prefixes) & (addresses <= last[np.searchsorted(first, addresses, "right") - 1])


def _triples(texts: pl.Series) -> np.ndarray:
    """Of the letters in a row, with a dot before each text and after the last."""
    codes = _CODES[np.frombuffer(f"..{texts.str.join('.').item()}".encode(), np.uint8)]
    return (codes[:-2] * (codes[1:-1] > 0) * _KINDS + codes[1:-1]) * _KINDS + codes[2:]


@cache
def _surprises() -> Numbers:
    """The bits that a letter takes after two others, in popular names."""
    labels = _listed("tranco10k", "majestic_million").str.extract(r"^([^.]+)").unique().sort()
    counts = np.bincount(_triples(labels), minlength=_KINDS**3).reshape(_KINDS, _KINDS, _KINDS)
    pairs = counts.sum(axis=0) + 0.2
    smoothed = counts + 5 * pairs / pairs.sum(axis=1, keepdims=True)
    return -np.log2(smoothed / smoothed.sum(axis=2, keepdims=True)).ravel()


def randomness(labels: pl.Series) -> Numbers:
    """Bits a letter: about 3.5 for words, and over 6 for random letters."""
    if labels.is_empty():
        return np.zeros(0)
    labels = labels.fill_null("")
    sizes = labels.str.len_bytes().to_numpy().astype(np.intp)
    totals, ends = np.r_[0, _surprises()[_triples(labels)].cumsum()], (sizes + 1).cumsum() - 1
    return (totals[ends] - totals[ends - sizes]) / np.maximum(sizes, 1)
