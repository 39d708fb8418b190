"""The MITRE ATT&CK technique that an incident shows."""

from typing import NamedTuple

from tocsin.detectors import DETECTORS
from tocsin.outputs._fields import Record


class Technique(NamedTuple):
    id: str
    name: str
    tactic_id: str
    tactic: str

    @property
    def url(self) -> str:
        return f"https://attack.mitre.org/techniques/{self.id}/"


TECHNIQUES = {
    it.id: it
    for it in (
        Technique("T1018", "Remote System Discovery", "TA0007", "Discovery"),
        Technique("T1021", "Remote Services", "TA0008", "Lateral Movement"),
        Technique("T1046", "Network Service Discovery", "TA0007", "Discovery"),
        Technique("T1048", "Exfiltration Over Alternative Protocol", "TA0010", "Exfiltration"),
        Technique("T1071", "Application Layer Protocol", "TA0011", "Command and Control"),
        Technique("T1095", "Non-Application Layer Protocol", "TA0011", "Command and Control"),
        Technique("T1110", "Brute Force", "TA0006", "Credential Access"),
        Technique("T1003", "OS Credential Dumping", "TA0006", "Credential Access"),
        Technique("T1087", "Account Discovery", "TA0007", "Discovery"),
        Technique("T1190", "Exploit Public-Facing Application", "TA0001", "Initial Access"),
        Technique("T1210", "Exploitation of Remote Services", "TA0008", "Lateral Movement"),
        Technique("T1499", "Endpoint Denial of Service", "TA0040", "Impact"),
        Technique("T1557", "Adversary-in-the-Middle", "TA0006", "Credential Access"),
        Technique("T1558", "Steal or Forge Kerberos Tickets", "TA0006", "Credential Access"),
        Technique("T1568", "Dynamic Resolution", "TA0011", "Command and Control"),
        Technique("T1498", "Network Denial of Service", "TA0040", "Impact"),
        Technique("T1595", "Active Scanning", "TA0043", "Reconnaissance"),
    )
}
# For what the model has raised: that of the family's first detector.
_BY_FAMILY = {it.family: it.technique for it in reversed(DETECTORS.values())}
# What training labels commonly call the built-in families.
_SYNONYMS = {"probe": "scan", "portscan": "scan", "dos": "flood", "ddos": "flood"}


def technique(incident: Record) -> Technique | None:
    """None for `unknown`, and for a family from labels or verdicts that is not recognised."""
    name = incident["family"].lower()
    family, icmp = _SYNONYMS.get(name, name), incident["proto"] == "icmp"
    if family == "scan" and incident["direction"] == "internal":
        return TECHNIQUES["T1018" if icmp else "T1046"]
    if family == "c2" and icmp:
        return TECHNIQUES["T1095"]
    detector = DETECTORS.get(incident["signal"])
    declared = detector.technique if detector and detector.family == family else None
    return TECHNIQUES.get(declared or _BY_FAMILY.get(family, ""))
