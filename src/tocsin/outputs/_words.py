"""An incident's fields as short phrases."""

from tocsin.outputs._fields import PORT_PROTOCOLS, Record, port
from tocsin.wording import counted

_LONGEST_NAME = 45
_TITLES = {
    "scan": "Scan",
    "flood": "Flood",
    "brute-force": "Password guessing",
    "c2": "Command and control",
    "exfiltration": "Exfiltration",
    "lateral": "Lateral movement",
    "credential-access": "Credential theft",
    "discovery": "Enumeration",
    "web-attack": "Web attack",
    "spoofing": "Spoofing",
    "indicator": "Listed indicator",
    "unknown": "Unfamiliar traffic",
}


def title(incident: Record) -> str:
    return _TITLES.get(incident["family"]) or incident["family"]


def source(incident: Record) -> str:
    return _named(incident["src_name"], incident["src_ip"] or _many(incident["sources"], "source"))


def destination(incident: Record) -> str:
    return _named(
        incident["dst_name"], incident["dst_ip"] or _many(incident["destinations"], "host")
    )


def _named(name: str | None, addresses: str) -> str:
    return f"{shortened(name)} ({addresses})" if name and name != addresses else addresses


def shortened(name: str) -> str:
    """A long name keeps its end, which says whose it is."""
    return name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]


def service(incident: Record) -> str:
    """Such as `22/tcp`, `1,024 tcp ports` or `icmp`."""
    proto, number = incident["proto"] or "", port(incident, "dst")
    if number is not None:
        return f"{number}/{proto}" if proto else f"port {number}"
    if incident["top_ports"] and proto in (*PORT_PROTOCOLS, ""):
        return counted(incident["ports"], f"{proto} port".strip())
    return proto


def headline(incident: Record) -> str:
    """Such as `Scan from 10.0.0.5 to 253 hosts (22/tcp)`."""
    parts = {"from {}": source(incident), "to {}": destination(incident), "({})": service(incident)}
    phrases = [form.format(part) for form, part in parts.items() if part]
    return " ".join([title(incident), *(phrases or [f"in {counted(incident['flows'], 'row')}"])])


def _many(count: int | None, noun: str) -> str:
    return counted(count, noun) if count else ""
