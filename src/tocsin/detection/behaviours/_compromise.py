"""What follows a compromise: a host departing from its own past."""

import numpy as np

from tocsin.detection import wording
from tocsin.detection.behaviours._base import (
    DESTINATION,
    HIGH,
    LOW,
    MEDIUM,
    SOURCE,
    Behaviour,
    Finding,
    Scene,
    only,
)
from tocsin.detection.behaviours._beacons import POPULAR
from tocsin.features.baselines import administers
from tocsin.features.timeline import DAY, HOUR, MINUTE

HOURS_OF_HISTORY = 3
LEAST_UPLOAD = 50e6
BURST = 30 * MINUTE
ROUTE = ("dst_net_key", "src_key")  # storage services answer from many neighbouring addresses


def _level(hours: np.ndarray) -> np.ndarray:
    # Until a host has been watched for a day, what is new may be its nightly job.
    return np.where(hours >= 24, HIGH, MEDIUM)


def _exfiltration(scene: Scene) -> Finding:
    flows = scene.flows.where(scene.flows["upload"])
    sent = flows.total(ROUTE, HOUR, flows["sent"])
    large = np.flatnonzero((sent >= LEAST_UPLOAD * scene.strictness) & flows["open"])
    hours, busiest = np.zeros((2, len(flows)))
    before = np.minimum(flows["start"], flows["end"] - HOUR)
    hosts, networks = flows["src_key"][large], flows["dst_net_key"][large]
    hours[large] = scene.baselines.hours_before(hosts, before[large])
    busiest[large] = scene.baselines.usual_upload(hosts, networks, before[large])
    needed = np.maximum(LEAST_UPLOAD, 10 * busiest) * scene.strictness
    excess = only(hours >= HOURS_OF_HISTORY, sent / needed)
    # Where many hosts keep their files, an upload is more likely to be work.
    level = np.where(flows["popular"], LOW, _level(hours))
    return Finding(flows, ROUTE, excess, level, sent, busiest, reach=HOUR, linger=HOUR)


def _lateral(scene: Scene) -> Finding:
    sessions = scene.flows.where(administers(scene.flows))
    met = scene.baselines.first_met(sessions["src_key"], sessions["dst_key"])
    # Sooner or later every host meets the file servers and domain controllers.
    sessions["shared"] = sessions.distinct("src_key", DESTINATION, DAY) >= POPULAR
    flows = sessions.where(sessions["end"] - met <= BURST)
    new_peers = flows.distinct("dst_key", SOURCE, BURST, ~flows["shared"])
    needed = 6 * scene.strictness
    many = np.flatnonzero((new_peers >= needed) & flows["open"])
    hosts, before = flows["src_key"][many], flows["end"][many] - BURST
    hours, known = np.zeros((2, len(flows)))
    hours[many] = scene.baselines.hours_before(hosts, before)
    known[many] = scene.baselines.peers_before(hosts, before)
    # A host that manages many machines meets new ones all the time.
    # Of one that has only just appeared, far more is asked.
    excess = new_peers / np.maximum(needed * np.where(hours >= HOURS_OF_HISTORY - 1, 1, 8), known)
    return Finding(
        flows, SOURCE, excess, _level(hours), new_peers, known, reach=BURST, linger=BURST
    )


EXFILTRATION = Behaviour(
    "upload",
    "exfiltration",
    _exfiltration,
    incident=("source",),
    scope=("source", "destination", "service"),
    reason=lambda it: (
        f"{it.source} sent {wording.size(it.sent)} to {it.destination} on {it.service} {it.span}. "
        + (
            f"Its usual uploads come to at most {wording.size(it.detail)} an hour."
            if it.detail
            else "It has no habit of uploading."
        )
    ),
)
LATERAL = Behaviour(
    "new-peers",
    "lateral",
    _lateral,
    incident=("source",),
    scope=("source", "service"),
    reason=lambda it: (
        f"{it.source} opened remote sessions on {it.service} with {it.destination} that it had "
        f"not been seen to use, {it.span}. "
        f"Until then it had {wording.counted(it.detail, 'such peer')}."
    ),
)
