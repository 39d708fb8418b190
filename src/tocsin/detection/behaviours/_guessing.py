"""Password guessing: a run of short sessions, each with the size of a failed login."""

from dataclasses import replace
from functools import partial

import numpy as np

from tocsin.detection import wording
from tocsin.detection.behaviours._base import (
    CHANNEL,
    HIGH,
    MEDIUM,
    SERVER,
    Behaviour,
    Finding,
    Scene,
    only,
)
from tocsin.detection.behaviours._rhythm import Rhythm
from tocsin.features import services
from tocsin.features.timeline import HOUR, MINUTE, Timeline
from tocsin.features.traits import EXTERNAL, INBOUND, INTERNAL, OUTBOUND
from tocsin.kernels.arrays import Mask

ATTEMPTS = 10
REFUSAL = 1.9  # login servers wait about two seconds before they say no


def _interactive(flows: Timeline) -> Mask:
    """Sessions with a login service, on its own port or, by the shape of SSH, on any other."""
    ssh_shaped = (
        ~flows["recognised"]
        & ~flows.uses(*services.WEB, *services.MAIL, *services.MESSAGING, *services.DATABASES)
        & ~flows.uses(88, 135, 139, 389, 445, 636, 3268)
        & (np.minimum(flows["sent"], flows["received"]) >= 600)
        & (flows["duration"] >= 1)  # servers delay their refusal
        & (flows["src_packets"] >= 8)
    )
    return flows["login"] | ssh_shaped


def could_be_logins(flows: Timeline) -> Mask:
    """Sessions that got as far as a prompt and no further."""
    small = (flows["sent"] <= 6000) & (flows["received"] <= 8000) & (flows["duration"] <= 130)
    spoke = flows["tcp"] & flows["conversed"]
    fresh = ~flows["midstream"] & ~flows["continued"]
    # Applications open many connections to their own databases and shares, but get data back.
    refused = (flows["received"] <= np.where(flows.uses(445), 1500, 300)) & (flows["sent"] <= 2000)
    remote = (flows["direction"] != INTERNAL) & flows.uses(*services.DATABASES, 445)
    remote |= refused & flows.uses(*services.SQL, 445)
    mailbox = flows.uses(110, 143, 587, 993, 995)
    return small & spoke & fresh & (_interactive(flows) | remote | mailbox)


def _guessing(scene: Scene, directions: tuple[int, ...]) -> Finding:
    flows = scene.flows.where(scene.flows["attempt"])
    shared_service = flows["popular"] & (flows["direction"] == OUTBOUND)
    flows = flows.where(np.isin(flows["direction"], directions) & ~shared_service)
    needed = max(5, round(ATTEMPTS * scene.strictness))
    flows = scene.busy(flows, CHANNEL, needed)
    interactive = _interactive(flows)
    attempts = flows.total(CHANNEL, HOUR)
    rhythm, at = Rhythm(flows, HOUR), np.flatnonzero(attempts >= needed)
    gap, on_the_clock, alike, lasting = np.zeros((4, len(flows)))
    gap[at], on_the_clock[at] = rhythm.gaps(at, needed, 0.05)
    alike[at] = rhythm.typical("sent", at, needed, 0.5)[1]
    lasting[at] = rhythm.typical("duration", at, needed)[0]
    # A health check or a mail client keeps to a timer. A guesser goes again as soon as it is
    # refused, so it is fast or its pace follows the server's.
    polls = (on_the_clock >= 0.8) & (gap >= 15) & (lasting < np.minimum(gap / 10, REFUSAL))
    patience = np.select(
        [~interactive, flows["outsider"], (lasting >= REFUSAL) & flows["login"]],
        [3, 6 * MINUTE, 2 * MINUTE],
        40,
    )
    guesses = (alike >= 0.7) & (gap <= patience) & ~polls
    excess = only(guesses, attempts / np.where(interactive, needed, 3 * needed))
    if INBOUND in directions:
        return Finding(flows, CHANNEL, excess, MEDIUM, gap, reach=HOUR, linger=HOUR)
    # Sessions that end before a server would refuse them may be git or configuration management.
    level = np.where((lasting >= REFUSAL) | (attempts >= 4 * needed), HIGH, MEDIUM)
    return Finding(flows, CHANNEL, excess, level, gap, reach=HOUR, linger=10 * MINUTE)


def _shared_guessing(scene: Scene) -> Finding:
    """A botnet shares out its guesses, so that no one address makes many."""
    every = scene.flows
    flows = every.where(every["attempt"] & every["outsider"] & every["login"])
    sources = flows.distinct("src_key", SERVER, HOUR)
    excess = np.minimum(sources / 5, flows.total(SERVER, HOUR) / 30) / scene.strictness
    return Finding(flows, SERVER, excess, MEDIUM, sources, reach=HOUR, linger=HOUR)


GUESSING = Behaviour(
    "guessing",
    "brute-force",
    partial(_guessing, directions=(INTERNAL,)),
    incident=("source",),
    scope=("source", "service"),
    reason=lambda it: (
        f"{it.source} made {it.flows:,} short sessions, each the size of a failed login, to "
        f"{it.service} on {it.destination} {it.span}"
        + (f", about {wording.duration(it.amount)} apart." if it.amount >= 0.1 else ".")
    ),
)
# Approving a host's pushes to one code server must not approve its logins everywhere.
OUTBOUND_GUESSING = replace(
    GUESSING,
    name="outbound-guessing",
    test=partial(_guessing, directions=(OUTBOUND,)),
    scope=("source", "destination", "service"),
)
OUTSIDE_GUESSING = replace(
    GUESSING,
    name="outside-guessing",
    test=partial(_guessing, directions=(EXTERNAL, INBOUND)),
    incident=("destination", "service"),
    scope=("source", "destination", "service"),
)
SHARED_GUESSING = replace(
    OUTSIDE_GUESSING,
    name="shared-guessing",
    test=_shared_guessing,
    reason=lambda it: (
        f"{it.source} shared {it.flows:,} login attempts at {it.service} on {it.destination} "
        f"{it.span}, up to {it.amount:,.0f} addresses in one hour."
    ),
)
