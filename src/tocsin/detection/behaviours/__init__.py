"""Explicit tests for scans, floods, guessing, beacons and what follows a compromise.

They need no training data. Each looks only backwards from a flow, and once it fires it marks the
earlier flows that led up to it.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from tocsin.detection.behaviours import _beacons, _compromise, _floods, _guessing, _scans
from tocsin.detection.behaviours._base import HIGH, LOW, MEDIUM, Behaviour, Finding, Scene, Summary
from tocsin.detection.behaviours._beacons import CHECK_INS, LONGEST_INTERVAL
from tocsin.features.baselines import uploads
from tocsin.features.context import find_continued

__all__ = [
    "BACKGROUND",
    "BEHAVIOURS",
    "CHECK_INS",
    "HIGH",
    "LONGEST_INTERVAL",
    "LOW",
    "MARKS",
    "MEDIUM",
    "ROLES",
    "Behaviour",
    "Scene",
    "Summary",
    "mark",
]

# A flow that fits several takes the first.
BEHAVIOURS = {
    behaviour.name: behaviour
    for behaviour in (
        _floods.CONNECTION_FLOOD,
        _floods.SOURCE_FLOOD,
        _floods.AMPLIFICATION,
        _floods.PACKET_FLOOD,
        _compromise.LATERAL,
        _guessing.GUESSING,
        _guessing.OUTBOUND_GUESSING,
        _guessing.OUTSIDE_GUESSING,
        _guessing.SHARED_GUESSING,
        _floods.REQUEST_FLOOD,
        _floods.CROWD_FLOOD,
        _scans.PORT_SCAN,
        _scans.SWEEP,
        _scans.SCATTERED_SCAN,
        _compromise.EXFILTRATION,
        _beacons.BEACON,
        _beacons.PEER_BEACON,
        _beacons.INBOUND_BEACON,
        _beacons.CALLING,
        _scans.BACKGROUND,
    )
}

BACKGROUND = list(BEHAVIOURS).index("background") + 1

# What a flow could be part of, decided once when it arrives. Later ones build on earlier ones.
ROLES = {
    "continued": find_continued,
    "outsider": _scans.find_outsiders,
    "popular": _beacons.find_popular,
    "attempt": _guessing.could_be_logins,
    "check_in": _beacons.could_be_check_ins,
    "upload": uploads,
}

MARKS = {
    "mark": np.uint8,  # 0, or the behaviour's place in BEHAVIOURS counted from 1
    "fired": np.bool_,  # the test fired on this very flow
    "level": np.uint8,
    "excess": np.float32,
    "amount": np.float64,
    "detail": np.float64,
}
_MEASURES = ("level", "excess", "amount", "detail")


def mark(scene: Scene) -> None:
    """Update the MARKS columns of the scene's flows."""
    flows = scene.flows
    for name, find in ROLES.items():
        flows[name] = flows["open"] & find(flows) | ~flows["open"] & flows[name]
    marks = {name: flows[name].copy() for name in MARKS}
    # The tests do not depend on each other, but their findings must be applied in order.
    with ThreadPoolExecutor(2) as pool:
        scenes = (replace(scene, mark=rank) for rank in range(1, len(BEHAVIOURS) + 1))
        findings = pool.map(lambda it, own: it.test(own), BEHAVIOURS.values(), scenes)
        for rank, finding in enumerate(findings, 1):
            _apply(finding, rank, flows.places(finding.flows), marks)
    for name, values in marks.items():
        flows[name] = values


def _apply(finding: Finding, rank: int, rows: np.ndarray, marks: dict[str, np.ndarray]) -> None:
    current = marks["mark"].take(rows)
    free = (current == 0) | (current >= rank)
    triggers = marks["fired"].take(rows) & (current == rank)
    fires = np.flatnonzero((finding.excess >= 1) & finding.flows["open"] & free)
    triggers[fires] = True
    if not triggers.any():
        return
    fired = rows.take(fires)
    for name in _MEASURES:
        marks[name][fired] = np.broadcast_to(getattr(finding, name), len(rows))[fires]
    marks["mark"][fired], marks["fired"][fired] = rank, True

    unmarked = free & (current != rank) & ~triggers
    end = finding.flows["end"]
    for find_nearest, seconds in (
        (finding.flows.previous, finding.linger),
        (finding.flows.following, finding.reach),
    ):
        nearest = find_nearest(finding.group, triggers)
        covered = np.flatnonzero(unmarked & (nearest >= 0))
        trigger = nearest[covered]
        limit = seconds * marks["detail"][rows[trigger]] if finding.paced else seconds
        near = np.abs(end[trigger] - end[covered]) <= limit
        if finding.runs is not None:
            near &= finding.runs[trigger] == finding.runs[covered]
        covered = covered[near]
        marked, source = rows[covered], rows[trigger[near]]
        for name in ("mark", *_MEASURES):
            marks[name][marked] = marks[name][source]
        marks["fired"][marked] = False
        unmarked[covered] = False
