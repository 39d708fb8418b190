"""Addresses as numbers, and which of them belong to a network."""

import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.kernels.addresses import parse_addresses
from tocsin.kernels.arrays import Keys, Mask
from tocsin.kernels.groups import mix

PRIVATE = (
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16",
    "127.0.0.0/8", "0.0.0.0/32", "fc00::/7", "fe80::/10", "::/127",
)  # fmt: skip
MULTICAST = ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")

_WORD = (1 << 64) - 1


@lru_cache(maxsize=4096)
def parse_network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise InputError(f"{text!r} is not an address or a network such as 10.0.0.0/8") from None


def is_ipv4(prefixes: Any) -> Any:
    """Of what `Addresses.prefixes` gives."""
    return prefixes >> 32 == 0xFFFF


class Addresses:
    """A column of addresses, each as the two halves of its IPv6 form."""

    def __init__(self, column: pl.Series) -> None:
        text = (column.fill_null("::").str.join("\n").item() + "\n").encode()
        words = np.zeros((2, len(column)), np.uint64)
        parse_addresses(np.frombuffer(text, np.uint8), words)
        self.high, self.low = words
        self.is_ipv4 = (self.high == 0) & (self.low >> np.uint64(32) == 0xFFFF)

    def keys(self) -> Keys:
        return mix(self.high, self.low)

    def within(self, networks: Iterable[str]) -> Mask:
        inside = np.zeros(len(self.low), np.bool_)
        ipv4, others = self.low.astype(np.uint32), np.flatnonzero(~self.is_ipv4)
        for network in map(parse_network, networks):
            base, mask = int(network.network_address), int(network.netmask)
            if network.version == 4:
                inside |= self.is_ipv4 & (ipv4 & mask == base)
            else:
                inside[others] |= (self.high[others] & mask >> 64 == base >> 64) & (
                    self.low[others] & (mask & _WORD) == base & _WORD
                )
        return inside

    def prefixes(self) -> Keys:
        """An IPv4 address in its mapped form, or an IPv6 address's /64, as a number."""
        return np.where(self.is_ipv4, self.low, self.high)

    def neighbourhoods(self) -> Keys:
        """A key for each address's /24, or its /120 in IPv6."""
        return mix(self.high, self.low >> np.uint64(8))
