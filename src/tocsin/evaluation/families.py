"""Each data set's attack names, grouped into families."""

import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import label_text

#: In place of a scheme: every attack is one family.
BINARY = "binary"

_KDD = {
    family: "|".join(sorted({family, *(it for it in kdd.FAMILIES if kdd.FAMILIES[it] == family)}))
    for family in kdd.CLASSES
}
_DARPA_ONLY = {
    "normal": "benign",
    "probe": "port-scan",
    "dos": "syslog",
    "u2r": "eject|ffb|format|load|perlmagic",
    "r2l": "dict|ftp-write|guess|guest|rcp|rlogin|rsh|warez",
}

#: A scheme maps each family, the benign one first, to a pattern of lower-case names. The first
#: family to match is taken.
SCHEMES: dict[str, dict[str, str]] = {
    "kdd": _KDD,
    # The lists add variants to a name, as in perl_clear and eject-fail.
    "darpa": {it: f"({_KDD[it]}|{_DARPA_ONLY[it]})([-_].*)?" for it in kdd.CLASSES},
    "cic": {
        # The corrected editions' authors count attempts that carried no attack as benign.
        "benign": "benign|.* - attempted",
        "scan": ".*port ?scan|scan",
        "ddos": "ddos.*",
        "dos": "dos.*",
        "web": "web.*|brute force -(web|xss)|sql injection",
        "brute-force": ".*-patator|.*brute-?force",
        "botnet": "bot.*",
        "infiltration": "infilt.*",
        "heartbleed": "heartbleed",
    },
    "unsw": {
        "normal": "normal|benign",
        "probe": "probe|reconnaissance|analysis",
        "backdoor": "backdoors?",
        **{it: it for it in ("dos", "exploits", "fuzzers", "generic", "shellcode", "worms")},
    },
    "iot23": {
        "benign": "benign",
        "scan": ".*scan.*",
        "flood": "ddos|flood",
        "c2": "c&c.*|c2|filedownload|okiru.*|torii|mirai",
        "attack": "attack",
    },
    "ctu13": {
        "benign": "benign",
        "c2": ".*-cc[0-9]+.*|.*-irc.*|c2",
        "spam": ".*spam.*",
        "flood": ".*-icmp.*|flood",
        "botnet": "from-botnet.*|botnet",
    },
    "iscx": {"benign": "benign|normal", "attack": "attack"},
}


def to_families(
    labels: pl.Series, scheme: str | Mapping[str, str], *, strict: bool = True
) -> pl.Series:
    """Each label's family, by one of `SCHEMES` or a mapping of your own from label to family.

    A label that a mapping lacks stays as it is. One that a scheme lacks is refused, if `strict`.
    """
    if not isinstance(scheme, str):
        return labels.replace({label_text(name): label_text(to) for name, to in scheme.items()})
    if scheme not in SCHEMES:
        raise InputError(f"{scheme}: not a scheme of families; choose from {', '.join(SCHEMES)}")
    families = {name: _family(name, scheme) for name in labels.drop_nulls().unique().sort()}
    if strict and (strangers := [name for name, family in families.items() if family is None]):
        raise InputError(f"{strangers[0]}: not an attack name that the {scheme} families know")
    return labels.replace({name: family or name for name, family in families.items()})


def benign_of(scheme: str) -> str:
    return next(iter(SCHEMES[scheme]))


def read_families(path: str | Path) -> dict[str, str]:
    """A mapping from a CSV file with the columns label and family."""
    try:
        table = pl.read_csv(Path(path).read_bytes(), infer_schema=False)
        return dict(table.select(pl.col("label", "family").str.strip_chars()).drop_nulls().rows())
    except pl.exceptions.PolarsError:
        raise InputError(f"{path}: not a CSV file with the columns label and family") from None


def _family(label: str, scheme: str) -> str | None:
    name = label.lower().rstrip(".")
    return next((it for it, names in SCHEMES[scheme].items() if re.fullmatch(names, name)), None)
