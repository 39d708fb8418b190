"""Command and control: a host that keeps checking in with an address that few others use."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tocsin.detection import wording
from tocsin.detection.behaviours._base import (
    CHANNEL,
    DESTINATION,
    HIGH,
    LOW,
    MEDIUM,
    Behaviour,
    Finding,
    Scene,
    Summary,
    only,
)
from tocsin.detection.behaviours._rhythm import Rhythm
from tocsin.features import services
from tocsin.features.timeline import HOUR, MINUTE, Timeline
from tocsin.features.traits import INTERNAL, OUTBOUND
from tocsin.kernels.arrays import Mask

CHECK_INS = 20
LONGEST_INTERVAL = 6 * HOUR
POPULAR = 6  # with this many local clients, a destination is part of how the network runs


def find_popular(flows: Timeline) -> Mask:
    """Which flows go to an outside address that many hosts have used lately."""
    leaving = (flows["direction"] != INTERNAL) & ~flows["outsider"] & ~flows["housekeeping"]
    popular = np.zeros(len(flows), np.bool_)
    clients = flows.where(leaving).distinct("src_key", DESTINATION, LONGEST_INTERVAL)
    popular[leaving] = clients >= POPULAR
    return popular


def could_be_check_ins(flows: Timeline) -> Mask:
    return (
        (flows["direction"] != INTERNAL)
        & (flows["tcp"] | flows["udp"])
        & flows["asks"]
        & ~(flows["housekeeping"] | flows["midstream"] | flows["continued"] | flows["popular"])
        & ~(flows["outsider"] & (flows["failed"] | flows["login"] | (flows["sent"] == 0)))
    )


def _to_peer(flows: Timeline) -> Mask:
    return ~flows["outsider"] & flows["udp"] & (flows["port"] >= services.FIRST_UNPRIVILEGED)


def _to_server(flows: Timeline) -> Mask:
    return ~flows["outsider"] & ~_to_peer(flows)


def _from_outside(flows: Timeline) -> Mask:
    return flows["outsider"]


def _usual_port(flows: Timeline) -> Mask:
    return flows.uses(*services.WEB, *services.MAIL, *services.MESSAGING)


def _beacon(scene: Scene, kind: Callable[[Timeline], Mask]) -> Finding:
    flows = scene.flows.where(scene.flows["check_in"] & kind(scene.flows))
    needed = max(12, round(CHECK_INS * scene.strictness))
    flows = scene.busy(flows, CHANNEL, needed)
    rhythm = Rhythm(flows, LONGEST_INTERVAL)
    runs = np.where(rhythm.begins, np.arange(len(flows)), flows.previous(CHANNEL, rhythm.begins))
    count = flows.total(CHANNEL, np.inf)
    count -= count.take(runs) - 1
    # A long channel is tested on a quarter of its flows, whose marks reach all the others.
    due = flows["open"] & ((count <= 2 * needed) | (flows["fingerprint"] & np.uint64(3) == 0))
    interval, steady, lasting, traffic, punctual = np.zeros((5, len(flows)))
    # More jitter takes more check-ins to tell from chance.
    for length, tolerance, share in ((needed, 0.35, 0.73), (2 * needed, 0.6, 0.85)):
        at = np.flatnonzero((count >= length) & (steady == 0) & due)
        gaps = rhythm.gaps(at, length, tolerance, 4, 0.04)
        # Bursts with long pauses between them are a program at work, not one that is waiting.
        gap, regular, unbroken, _ = gaps
        fits = (regular >= share) & (gap >= 0.9) & (unbroken == 1)
        at, gaps = at[fits], gaps[:, fits]
        sent, alike = rhythm.typical("sent", at, length, 0.5)
        fits = (alike >= 0.6) & (sent <= 20_000)
        at = at[fits]
        interval[at], steady[at], _, punctual[at] = gaps[:, fits]
        lasting[at] = rhythm.typical("duration", at, length)[0]
        traffic[at] = sent[fits] + rhythm.typical("received", at, length)[0]

    # An implant asks for work and hangs up. Applications hold a connection open for reuse, and
    # a long transfer that is exported in slices is never closed at all.
    brief = lasting <= np.maximum(15, interval / 50)
    excess = only(brief, steady * np.minimum(count, 2 * needed))
    usual = _usual_port(flows)
    slow = interval >= np.where(flows["encrypted"] | flows["outsider"], 4, 30) * MINUTE
    routine = (
        flows.uses(*services.MAIL, *services.MESSAGING)
        | usual & slow & (punctual >= 0.8)  # a scheduler: implants are faster, or add jitter
        | usual & (traffic > 16_000)  # a page or a feed: an idle check-in carries next to nothing
        | usual & flows["udp"]  # QUIC, which browsers speak
        | flows["failed"] & (usual | flows["udp"])
    )
    odd_and_ours = ~usual & (flows["direction"] == OUTBOUND) & flows["tcp"] & ~flows["login"]
    level = np.select([routine, odd_and_ours], [LOW, HIGH], MEDIUM)
    return Finding(
        flows,
        CHANNEL,
        excess,
        level,
        steady,
        interval,
        2 * needed,
        linger=20,
        paced=True,
        runs=runs,
    )


def _calling(scene: Scene) -> Finding:
    """Malware goes on calling a controller that has gone, at whatever pace its loop allows."""
    every = scene.flows
    flows = every.where(every["check_in"] & ~every["outsider"] & every["tcp"] & ~_usual_port(every))
    needed = 30 * scene.strictness
    flows = scene.busy(flows, CHANNEL, needed, flows["failed"])
    failed = flows.total(CHANNEL, HOUR, flows["failed"])
    # Spread over time, not one burst of retries.
    lately = flows.total(CHANNEL, MINUTE, flows["failed"])
    excess = only(flows["failed"] & (failed > lately), failed / needed)
    return Finding(flows, CHANNEL, excess, MEDIUM, failed, reach=HOUR, linger=HOUR)


def _beacon_reason(it: Summary) -> str:
    return (
        f"{it.source} checked in {it.flows:,} times with {it.destination} on {it.service} "
        f"{it.span}, about every {wording.duration(it.detail)}, with {it.amount:.0%} of the gaps "
        f"close to that and {wording.size(it.bytes / it.flows)} a time."
    )


BEACON = Behaviour(
    "beacon",
    "c2",
    partial(_beacon, kind=_to_server),
    incident=("destination",),
    scope=("source", "destination", "service"),
    reason=_beacon_reason,
)
# A peer-to-peer bot keeps time with dozens of peers: one incident, on the host.
PEER_BEACON = replace(
    BEACON, name="peer-beacon", test=partial(_beacon, kind=_to_peer), incident=("source",)
)
INBOUND_BEACON = replace(
    BEACON,
    name="inbound-beacon",
    test=partial(_beacon, kind=_from_outside),
    incident=("source", "destination"),
)
CALLING = replace(
    BEACON,
    name="calling",
    test=_calling,
    reason=lambda it: (
        f"{it.source} kept calling {it.destination} on the unusual port {it.service} though it "
        f"refused or did not answer: {it.flows:,} times {it.span}."
    ),
)
