"""Floods: more connections, sources or packets than a service is meant to bear."""

from dataclasses import replace

import numpy as np

from tocsin.detection import wording
from tocsin.detection.behaviours._base import (
    CHANNEL,
    DESTINATION,
    HIGH,
    MEDIUM,
    SERVER,
    Behaviour,
    Finding,
    Scene,
    only,
)
from tocsin.features import services
from tocsin.features.timeline import MINUTE, Timeline
from tocsin.features.traits import INTERNAL
from tocsin.kernels.arrays import Mask

BURST = 10.0
VICTIM_KEY = ("victim",)


def _connections(scene: Scene) -> Finding:
    every = scene.flows
    asked = scene.recent(MINUTE) & ~every["multicast"] & ~every["unsolicited"]
    flows = scene.busy(every.where(asked & every["failed"]), SERVER, 1000 * scene.strictness)
    failed = flows.total(SERVER, MINUTE)
    # Inside a network, a dead server's own clients come to thousands of retries a minute.
    needed = np.where(flows["direction"] == INTERNAL, 6000, 1000) * scene.strictness
    needed[flows["housekeeping"]] *= 3
    excess = failed / needed
    if (excess >= 1).any():
        tried = every.where(asked)
        excess = only(failed >= tried.total(SERVER, MINUTE)[tried.places(flows)] / 2, excess)
    return Finding(flows, SERVER, excess, HIGH, failed, reach=MINUTE, linger=MINUTE)


def _share(flows: Timeline, seconds: float) -> np.ndarray:
    """How much of each flow fits in a window."""
    return 1 / np.maximum(flows["duration"] / seconds, 1)


def _unanswered(scene: Scene, seconds: float) -> Timeline:
    """Traffic from outside that went one way only, with its true sender and victim.

    Sensors take the receiver of a lone reply for the one who opened the connection.
    """
    every = scene.flows
    one_way = every["failed"] | every["unsolicited"] | ~every["answered"]
    outside = (every["direction"] != INTERNAL) & ~every["multicast"]
    turned = every["unsolicited"]
    every["sender"] = np.where(turned, every["dst_key"], every["src_key"])
    every["victim"] = np.where(turned, every["src_key"], every["dst_key"])
    return every.where(scene.recent(seconds) & one_way & outside)


def _sources(scene: Scene) -> Finding:
    flows = scene.busy(_unanswered(scene, BURST), VICTIM_KEY, 20 * scene.strictness)
    # A sensor that sees one direction only shows a busy server's clients as unanswered too.
    bare = ~flows["tcp"] | (flows["sent"] + flows["received"] == 0)
    sources = flows.distinct("sender", VICTIM_KEY, BURST, bare)
    # Fewer sources are a flood too if they send enough. So is one that sprays data at many ports.
    packets = flows["src_packets"] + flows["dst_packets"]
    volume = flows.total(VICTIM_KEY, BURST, np.round(packets * _share(flows, BURST)) * bare) / 2000
    sprayed = flows.total(VICTIM_KEY, BURST, flows["udp"] & (flows["sent"] >= 300)) / 1000
    excess = np.maximum(np.maximum(sources / 300, sprayed), np.minimum(sources / 20, volume))
    excess /= scene.strictness
    return Finding(flows, VICTIM_KEY, excess, HIGH, reach=BURST, linger=BURST)


def _amplified(flows: Timeline) -> Mask:
    """Large UDP replies from a service that answers with much more than it is asked."""
    replies = flows.where(flows["udp"])
    port = np.where(replies["unsolicited"], replies["port"], replies["src_port"])
    packets = np.maximum(replies["src_packets"] + replies["dst_packets"], 1)
    oversized = replies["src_bytes"] + replies["dst_bytes"] >= 400 * packets
    amplified = flows["udp"].copy()
    # The later fragments of an oversized reply have no ports.
    amplified[amplified] = np.isin(port, (0, *services.AMPLIFIERS)) & oversized
    return amplified


def _amplification(scene: Scene) -> Finding:
    flows = _unanswered(scene, MINUTE)
    flows["amplified"] = _amplified(flows)
    flows = scene.busy(flows, VICTIM_KEY, 10 * scene.strictness, flows["amplified"])
    volume = (flows["src_bytes"] + flows["dst_bytes"]) * flows["amplified"]
    reflectors = flows.distinct("sender", VICTIM_KEY, MINUTE, flows["amplified"])
    received = flows.total(VICTIM_KEY, MINUTE, volume)
    excess = np.minimum(reflectors / 10, received / 200_000) / scene.strictness
    return Finding(flows, VICTIM_KEY, excess, HIGH, reflectors, reach=MINUTE, linger=MINUTE)


def _packets(scene: Scene) -> Finding:
    every = scene.flows
    heavy = scene.recent(MINUTE) & (every["src_packets"] >= 50) & ~every["multicast"]
    one_sided = every["src_packets"] >= 20 * every["dst_packets"]
    flows = every.where(heavy & (every["icmp"] | one_sided & (every["udp"] | (every["sent"] == 0))))
    packets = np.round(flows["src_packets"] * _share(flows, MINUTE))
    total = flows.total(DESTINATION, MINUTE, packets)
    # Video, syslog and flow exports are fast one-way UDP too, and so is any transfer of which the
    # sensor sees only the acknowledgements.
    usual = flows["udp"] | flows["midstream"] | (flows["tcp"] & (flows["duration"] < 1))
    needed = np.where(usual, np.where(flows["direction"] == INTERNAL, 3e6, 5e5), 2e4)
    # A capture of a flood may hold only a moment of it, at a rate that no real sender keeps up.
    unheard = ~flows["answered"] & (flows["direction"] != INTERNAL) & ~flows["midstream"]
    unheard &= (flows["port"] != 443) | flows["tcp"]
    burst = flows.total(
        DESTINATION, 0.2, np.round(flows["src_packets"] * _share(flows, 0.2)) * unheard
    )
    excess = np.maximum(total / needed, burst / 2000) / scene.strictness
    return Finding(flows, DESTINATION, excess, HIGH, reach=MINUTE, linger=MINUTE)


def _requests(scene: Scene) -> Finding:
    every = scene.flows
    flows = every.where(
        scene.recent(MINUTE)
        & (every["direction"] != INTERNAL)
        & ~every["housekeeping"]
        & ~every["multicast"]
    )
    requests = flows.total(CHANNEL, MINUTE)
    excess = requests / (2000 * scene.strictness)
    return Finding(flows, CHANNEL, excess, MEDIUM, requests, reach=MINUTE, linger=MINUTE)


def _crowd(scene: Scene) -> Finding:
    """Bots that each stay modest, but all come back far more often than visitors do."""
    every = scene.flows
    flows = every.where(scene.recent(MINUTE) & every["outsider"] & every["tcp"] & every["served"])
    requests = flows.total(SERVER, MINUTE)
    insistent = requests >= 30 * flows.distinct("src_key", SERVER, MINUTE)
    excess = only(insistent, requests / (10_000 * scene.strictness))
    return Finding(flows, SERVER, excess, MEDIUM, requests, reach=MINUTE, linger=MINUTE)


VICTIM = ("destination",)

AMPLIFICATION = Behaviour(
    "amplification",
    "flood",
    _amplification,
    incident=VICTIM,
    scope=VICTIM,
    reason=lambda it: (
        f"{it.destination} received {wording.size(it.bytes)} that it never asked for from "
        f"{it.source} {it.span}, with oversized UDP replies from {it.amount:,.0f} servers in a "
        "minute, as when requests are forged in its name."
    ),
)
CONNECTION_FLOOD = Behaviour(
    "connection-flood",
    "flood",
    _connections,
    incident=VICTIM,
    scope=("destination", "service"),
    reason=lambda it: (
        f"{it.destination} received {it.flows:,} attempts on {it.service} from {it.source} "
        f"{it.span} that came to nothing, up to {it.amount:,.0f} within a minute."
    ),
)
SOURCE_FLOOD = Behaviour(
    "source-flood",
    "flood",
    _sources,
    incident=VICTIM,
    scope=VICTIM,
    reason=lambda it: (
        f"{it.destination} received {wording.size(it.bytes)} of one-way traffic from "
        f"{it.source} {it.span}, in {it.packets:,} packets."
    ),
)
PACKET_FLOOD = Behaviour(
    "packet-flood",
    "flood",
    _packets,
    incident=VICTIM,
    scope=("source", "destination"),
    reason=lambda it: (
        f"{it.source} sent {it.destination} {it.packets:,} packets ({wording.size(it.bytes)}) "
        f"{it.span}, with no real exchange."
    ),
)
REQUEST_FLOOD = Behaviour(
    "request-flood",
    "flood",
    _requests,
    incident=VICTIM,
    scope=("source", "destination", "service"),
    reason=lambda it: (
        f"{it.source} opened {it.flows:,} connections to {it.service} on {it.destination} "
        f"{it.span}, up to {it.amount:,.0f} a minute."
    ),
)
CROWD_FLOOD = replace(
    REQUEST_FLOOD, name="crowd-flood", test=_crowd, scope=("destination", "service")
)
