"""Explicit tests for scans, floods, guessing, beacons and what follows a compromise.

They need no training data. Each is declared in its module, and nothing else knows it by name.
"""

from tocsin.detectors import (
    _amplification,
    _background,
    _beacon,
    _calling,
    _connection_flood,
    _guessing,
    _new_peers,
    _packet_flood,
    _port_scan,
    _request_flood,
    _scattered_scan,
    _source_flood,
    _sweep,
    _upload,
)
from tocsin.detectors._base import HIGH, LOW, MEDIUM, Detector, Evidence, Summary

__all__ = ["DETECTORS", "HIGH", "LOW", "MEDIUM", "Detector", "Evidence", "Summary"]

# Where two claim the same flows, the earlier one is taken to explain them.
_LISTED: tuple[type[Detector], ...] = (
    _connection_flood.ConnectionFlood,
    _source_flood.SourceFlood,
    _amplification.Amplification,
    _packet_flood.PacketFlood,
    _new_peers.NewPeers,
    _guessing.Guessing,
    _guessing.OutboundGuessing,
    _guessing.OutsideGuessing,
    _guessing.SharedGuessing,
    _request_flood.RequestFlood,
    _request_flood.CrowdFlood,
    _port_scan.PortScan,
    _sweep.Sweep,
    _scattered_scan.ScatteredScan,
    _upload.Upload,
    _beacon.Beacon,
    _beacon.PeerBeacon,
    _beacon.InboundBeacon,
    _calling.Calling,
    _background.Background,
)
DETECTORS = {detector.name: detector for detector in _LISTED}
