"""Addresses, protocols and other values, in the one spelling that the flow schema uses."""

import ipaddress
import re
import socket
from collections.abc import Callable
from typing import Any

import polars as pl

from tocsin.flows._layouts.base import MISSING

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"^(?:{_OCTET}\.){{3}}{_OCTET}$"
_PADDED_IPV4 = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})")
_IPV4_MAPPED = bytes(10) + b"\xff\xff"

PROTOCOL_NAMES = {
    1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 41: "ipv6", 46: "rsvp", 47: "gre", 50: "esp",
    51: "ah", 58: "icmp", 88: "eigrp", 89: "ospfigp", 103: "pim", 112: "vrrp", 115: "l2tp",
    132: "sctp",
}  # fmt: skip
_PROTOCOL_SPELLINGS = {
    **dict.fromkeys(["icmp6", "icmpv6", "ipv6-icmp", "ipv6_icmp"], "icmp"),
    **dict.fromkeys(["rtp", "rtcp", "udt"], "udp"),  # Argus names these in place of UDP
    "ospf": "ospfigp",
}


def mapped(values: pl.Series, function: Callable[[Any], Any], dtype: Any = pl.String) -> pl.Series:
    """Apply a Python function to a column that has few distinct values. Nulls stay null."""
    if values.null_count() == len(values):
        return pl.Series(values.name, dtype=dtype).extend_constant(None, len(values))
    old = values.unique().drop_nulls()
    new = pl.Series([function(value) for value in old], dtype=dtype)
    if old.dtype == new.dtype and old.equals(new):
        return values
    if values.dtype == pl.String:  # several times quicker than replacing
        return new.gather(values.cast(pl.Enum(old)).to_physical()).alias(values.name)
    return values.replace_strict(old, new, default=None, return_dtype=dtype)


def canonical_address(text: str) -> str | None:
    """An IP address as RFC 5952 writes it, or None if the text is not one."""
    text = text.strip()
    if padded := _PADDED_IPV4.fullmatch(text):
        octets = [int(octet) for octet in padded.groups()]
        return ".".join(map(str, octets)) if max(octets) < 256 else None
    try:
        packed = socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
    except (OSError, ValueError):
        return None
    if packed.startswith(_IPV4_MAPPED):  # how a dual-stack socket writes an IPv4 peer
        return socket.inet_ntoa(packed[12:])
    text = socket.inet_ntop(socket.AF_INET6, packed)
    # Systems differ on which addresses they end in dotted form.
    return ipaddress.IPv6Address(packed).compressed if "." in text else text


def canonical_addresses(values: pl.Series) -> pl.Series:
    """A column of addresses in canonical form, null where the text is no address."""
    distinct = values.unique().drop_nulls()
    others = distinct.filter(~distinct.str.contains(_IPV4))
    changes = {text: new for text in others if (new := canonical_address(text)) != text}
    if not changes:
        return values
    return values.replace(list(changes), pl.Series(list(changes.values()), dtype=pl.String))


def protocol_name(value: str | float) -> str | None:
    """The schema's name for an IP protocol given by number or by any sensor's keyword."""
    text = str(value).strip().lower().removesuffix(".0").rstrip(".")
    if text.isascii() and text.isdigit():
        number = int(text[:9])
        return PROTOCOL_NAMES.get(number, str(number)) if number < 256 else None
    if text in (*MISSING, "nan") or not re.fullmatch(r"[a-z0-9][a-z0-9_.+/ -]{0,23}", text):
        return None
    return _PROTOCOL_SPELLINGS.get(text, text)


def truths(values: pl.Series) -> pl.Series:
    """A column of yes and no in any spelling. Zeek's is tried first, as comparing is quickest."""
    if values.dtype == pl.String:
        yes = values == "T"
        if (yes | (values == "F")).all():
            return yes
    return values if values.dtype == pl.Boolean else mapped(values, _truth, pl.Boolean)


def _truth(value: str | float | bool) -> bool | None:
    text = str(value).strip().lower()
    if text in ("t", "true", "1", "1.0", "yes"):
        return True
    return False if text in ("f", "false", "0", "0.0", "no") else None
