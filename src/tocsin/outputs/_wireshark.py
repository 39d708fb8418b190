"""A Wireshark display filter for an incident. No text from a log goes into it unparsed."""

import re
from collections.abc import Iterable

from tocsin.outputs._fields import (
    PORT_PROTOCOLS,
    Address,
    Record,
    busiest,
    ip_version,
    protocol_number,
)

# Zeek's duration leaves out the acknowledgements and resets that trail a connection.
_TRAILING_SECONDS = 5
_NAME_FIELDS = ("tls.handshake.extensions_server_name", "http.host", "dns.qry.name")


def wireshark_filter(incident: Record) -> str | None:
    """A filter for the incident's hosts, service and time, or None if it has no addresses.

    An end with more addresses than the record lists is left open. Where both are like that, the
    filter covers the busiest sources only.
    """
    sources, destinations = busiest(incident, "src"), busiest(incident, "dst")
    ends = [
        addresses
        for addresses, count in ((sources, "sources"), (destinations, "destinations"))
        if addresses and len(addresses) >= (incident[count] or 1)
    ] or [sources or destinations]
    if not ends[0]:
        return None
    terms = [*map(_any_address, ends), _service(incident)]
    if names := _names(incident):  # so that it also shows the look-ups, and any further address
        terms = [
            _any_address(ends[0]),
            f"(({' && '.join(filter(None, terms[1:])) or 'ip'}) || {names})",
        ]
    if first := incident["first_seen"]:
        terms.append(f"frame.time_epoch >= {max(0, int(first.timestamp()))}")
    if last := incident["last_seen"]:
        terms.append(f"frame.time_epoch <= {max(0, int(last.timestamp())) + 1 + _TRAILING_SECONDS}")
    return " && ".join(filter(None, terms))


def _names(incident: Record) -> str | None:
    names = [f'"{it}"' for it in incident["names"] or () if re.fullmatch(r"[a-z0-9._-]+", it)]
    if not (names and incident["dst_name"] and incident["src_ip"]):
        return None
    return " || ".join(_any_of(field, names) for field in _NAME_FIELDS)


def _any_address(addresses: list[Address]) -> str:
    tests = [
        _any_of(field, chosen)
        for version, field in ((4, "ip.addr"), (6, "ipv6.addr"))
        if (chosen := [ip for ip in addresses if ip.version == version])
    ]
    return tests[0] if len(tests) == 1 else f"({' || '.join(tests)})"


def _service(incident: Record) -> str | None:
    proto, version = incident["proto"], ip_version(incident)
    ports = incident["top_ports"] if incident["dst_port"] is None else [incident["dst_port"]]
    if proto in PORT_PROTOCOLS and ports and len(ports) >= (incident["ports"] or 1):
        return _any_of(f"{proto}.port", ports)
    number = protocol_number(proto, version)
    if number is not None and version == 4:
        return f"ip.proto == {number}"  # unlike the protocol's name, this matches every fragment
    if proto == "icmp":
        return "(icmp || icmpv6)"
    return proto if proto in PORT_PROTOCOLS else None


def _any_of(field: str, values: Iterable[Address | int | str]) -> str:
    texts = list(map(str, values))
    return f"{field} == {texts[0]}" if len(texts) == 1 else f"{field} in {{{', '.join(texts)}}}"
