"""Explicit tests for scans, floods, guessing, beacons and what follows a compromise.

They need no training data. Each is declared in its module, and nothing else knows it by name.
"""

from pkgutil import resolve_name

from tocsin.detectors._base import HIGH, LOW, MEDIUM, Detector, Evidence, Summary
from tocsin.detectors._records import MEASURE, RecordDetector

__all__ = [
    "DETECTORS",
    "HIGH",
    "LOW",
    "MEASURE",
    "MEDIUM",
    "Detector",
    "Evidence",
    "RecordDetector",
    "Summary",
]

# Where two claim the same flows, the earlier one is taken to explain them.
_LISTED = (
    "_connection_flood:ConnectionFlood",
    "_source_flood:SourceFlood",
    "_amplification:Amplification",
    "_packet_flood:PacketFlood",
    "_new_peers:NewPeers",
    "_guessing:Guessing",
    "_guessing:OutboundGuessing",
    "_guessing:OutsideGuessing",
    "_guessing:SharedGuessing",
    "_request_flood:RequestFlood",
    "_request_flood:CrowdFlood",
    "_web:SlowFlood",
    "_spam:Spam",
    "_port_scan:PortScan",
    "_sweep:Sweep",
    "_scattered_scan:ScatteredScan",
    "_upload:Upload",
    "_beacon:Beacon",
    "_beacon:PeerBeacon",
    "_beacon:InboundBeacon",
    "_calling:Calling",
    "_channel:Channel",
    "_icmp_tunnel:IcmpTunnel",
    "_background:Background",
    "_dns:DnsTunnel",
    "_dns:DnsPolling",
    "_dns:GeneratedNames",
    "_windows:RemoteExecution",
    "_windows:SecretTheft",
    "_windows:WindowsExploit",
    "_windows:Enumeration",
    "_logins:FailedLogins",
    "_logins:Kerberoasting",
    "_web:WebAttack",
    "_arp:ArpSweep",
    "_arp:ArpSpoofing",
    "_alerts:Alerts",
)
DETECTORS: dict[str, type[Detector]] = {
    detector.name: detector for detector in (resolve_name(f"{__name__}.{it}") for it in _LISTED)
}
