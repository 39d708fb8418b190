"""What follows a compromise: a host departing from its own past."""

import numpy as np

from tocsin.detection import wording
from tocsin.detection.behaviours._base import (
    DESTINATION,
    HIGH,
    LOW,
    MEDIUM,
    PAIR,
    SOURCE,
    Behaviour,
    Finding,
    Scene,
    only,
)
from tocsin.detection.behaviours._beacons import POPULAR
from tocsin.features.baselines import administers, uploads
from tocsin.features.timeline import DAY, HOUR, MINUTE, Timeline
from tocsin.kernels.windows import Mask

HOURS_OF_HISTORY = 3
LEAST_UPLOAD = 50e6
BURST = 30 * MINUTE


def could_be_uploads(flows: Timeline) -> Mask:
    return uploads(flows) & (flows["sent"] >= 50_000)


def _level(hours: np.ndarray) -> np.ndarray:
    # Until a host has been watched for a day, what is new may be its nightly job.
    return np.where(hours >= 24, HIGH, MEDIUM)


def _exfiltration(scene: Scene) -> Finding:
    flows = scene.flows.where(scene.flows["upload"])
    sent = flows.total(PAIR, HOUR, flows["sent"])
    large = np.flatnonzero((sent >= LEAST_UPLOAD * scene.strictness) & flows["open"])
    hours, busiest = np.zeros((2, len(flows)))
    before = np.minimum(flows["start"], flows["end"] - HOUR)
    hours[large], busiest[large] = scene.baselines.past(flows["src_key"][large], before[large])
    needed = np.maximum(LEAST_UPLOAD, 10 * busiest) * scene.strictness
    excess = only(hours >= HOURS_OF_HISTORY, sent / needed)
    # Where many hosts keep their files, an upload is more likely to be work.
    level = np.where(flows["popular"], LOW, _level(hours))
    return Finding(flows, PAIR, excess, level, sent, busiest, reach=HOUR, linger=HOUR)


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
    hours[many] = scene.baselines.past(hosts, before)[0]
    known[many] = scene.baselines.peers_before(hosts, before)
    # A host that manages many machines meets new ones all the time.
    excess = only(hours >= HOURS_OF_HISTORY - 1, new_peers / np.maximum(needed, known))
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
        f"{it.source} sent {wording.size(it.amount)} to {it.destination} on {it.service} within "
        f"an hour. In its busiest hour before that it uploaded {wording.size(it.detail)} in all."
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
        f"never used, {it.span}. Until then it had {wording.counted(it.detail, 'such peer')}."
    ),
)
