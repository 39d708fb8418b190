"""The MITRE ATT&CK technique that an incident shows."""

from typing import NamedTuple

from tocsin.outputs._fields import Record


class Technique(NamedTuple):
    id: str
    name: str
    tactic_id: str
    tactic: str

    @property
    def url(self) -> str:
        return f"https://attack.mitre.org/techniques/{self.id}/"


_BY_FAMILY = {
    "scan": Technique("T1595", "Active Scanning", "TA0043", "Reconnaissance"),
    "flood": Technique("T1498", "Network Denial of Service", "TA0040", "Impact"),
    "brute-force": Technique("T1110", "Brute Force", "TA0006", "Credential Access"),
    "c2": Technique("T1071", "Application Layer Protocol", "TA0011", "Command and Control"),
    "exfiltration": Technique(
        "T1048", "Exfiltration Over Alternative Protocol", "TA0010", "Exfiltration"
    ),
    "lateral": Technique("T1021", "Remote Services", "TA0008", "Lateral Movement"),
}
_SERVICE_DISCOVERY = Technique("T1046", "Network Service Discovery", "TA0007", "Discovery")
_HOST_DISCOVERY = Technique("T1018", "Remote System Discovery", "TA0007", "Discovery")
_ICMP_CHANNEL = Technique(
    "T1095", "Non-Application Layer Protocol", "TA0011", "Command and Control"
)
# What training labels commonly call the built-in families.
_SYNONYMS = {"probe": "scan", "portscan": "scan", "dos": "flood", "ddos": "flood"}


def technique(incident: Record) -> Technique | None:
    """None for `unknown`, and for a family from labels or verdicts that is not recognised."""
    name = incident["family"].lower()
    family, icmp = _SYNONYMS.get(name, name), incident["proto"] == "icmp"
    if family == "scan" and incident["direction"] == "internal":
        return _HOST_DISCOVERY if icmp else _SERVICE_DISCOVERY
    return _ICMP_CHANNEL if family == "c2" and icmp else _BY_FAMILY.get(family)
