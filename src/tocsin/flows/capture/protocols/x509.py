"""The few fields that are kept of a certificate."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

from tocsin.flows.records import CERTIFICATE

X509 = pl.Struct(CERTIFICATE)

_ATTRIBUTES = {
    "common_name": "CN", "country_name": "C", "locality_name": "L", "organization_name": "O",
    "state_or_province_name": "ST", "organizational_unit_name": "OU", "domain_component": "DC",
    "email_address": "emailAddress", "serial_number": "serialNumber", "postal_code": "postalCode",
    "business_category": "businessCategory", "street_address": "street",
}  # fmt: skip


@lru_cache(maxsize=4096)
def read_certificate(der: bytes, size: int) -> dict[str, Any]:
    """As much as is there of one of `size` bytes."""
    from asn1crypto.x509 import Certificate

    fields: dict[str, Any] = dict.fromkeys(CERTIFICATE)
    if len(der) == size:
        fields["certificate"] = hashlib.sha256(der).hexdigest()
    # The library raises errors of many kinds at what it cannot parse.
    with suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError):
        signed = Certificate.load(der.ljust(size, b"\0"))["tbs_certificate"]
        fields["issuer"] = _distinguished(signed["issuer"])
        fields["subject"] = _distinguished(signed["subject"])
        for name in ("not_before", "not_after"):
            if (moment := signed["validity"][name].native).year >= 1900 and moment.tzinfo:
                fields[name] = moment
    return fields


def _distinguished(name: Any) -> str:
    """The last part first, as in RFC 4514."""
    parts = [(it["type"].native, it["value"].native) for group in name.chosen for it in group]
    text = ",".join(f"{_ATTRIBUTES.get(kind, kind)}={value}" for kind, value in reversed(parts))
    return text.encode(errors="replace").decode()
