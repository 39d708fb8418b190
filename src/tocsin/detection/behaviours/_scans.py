"""Scans: one source trying many ports or hosts, and the Internet's background of such probes."""

from dataclasses import replace

import numpy as np

from tocsin.detection.behaviours._base import (
    CHANNEL,
    CLIENT,
    DESTINATION,
    HIGH,
    LOW,
    MEDIUM,
    PAIR,
    SERVER,
    SOURCE,
    Behaviour,
    Finding,
    Scene,
    only,
)
from tocsin.features import services
from tocsin.features.timeline import DAY, HOUR, MINUTE, Timeline
from tocsin.features.traits import EXTERNAL, INBOUND, INTERNAL, OUTBOUND
from tocsin.kernels.arrays import Mask

TRACEROUTE = range(33434, 33535)

# With more outside scanners than this in a day, one more is background unless it is thorough.
CROWD = 5
THOROUGH_PORTS = 500


def find_outsiders(flows: Timeline) -> Mask:
    """Which flows come from the Internet: inbound ones, and those to a host that it is probing.

    The second kind covers a capture on a server whose public address nobody declared local.
    """
    outsider = flows["direction"] == INBOUND
    unplaced = flows["direction"] == EXTERNAL
    part = flows.where(unplaced)
    probe = part["failed"] & part["asks"] & part["tcp"] & ~part["midstream"]
    outsider[unplaced] = (part.distinct("src_key", DESTINATION, DAY, probe) >= 10) & (
        part.distinct("service_key", DESTINATION, DAY, probe) >= 10
    )
    return outsider


def _probes(flows: Timeline) -> Mask:
    """Failed attempts, and the brief contacts with which a scanner finds an open port."""
    brief = (flows["sent"] == 0) & (flows["src_packets"] <= 4) & flows["tcp"]
    return flows["asks"] & (flows["failed"] | brief | flows["icmp"])


def _level(flows: Timeline) -> np.ndarray:
    return np.where(flows["direction"] >= OUTBOUND, HIGH, MEDIUM)


def _stands_out(flows: Timeline, excess: np.ndarray) -> Mask:
    scanners = flows.distinct("src_key", (), DAY, flows["outsider"] & (excess >= 1))
    return ~flows["outsider"] | (scanners <= CROWD)


def _ports(scene: Scene) -> Finding:
    flows = scene.flows.where(_probes(scene.flows))
    flows = scene.busy(flows, PAIR, 15 * scene.strictness, flows["failed"])
    port = flows["port"]
    failed = flows["failed"] & ~(flows["udp"] & flows.uses(*TRACEROUTE))
    # Passive FTP, RPC, calls and NAT traversal all try a few dozen high ports in good faith.
    highest = np.where(flows["udp"], services.FIRST_UNPRIVILEGED, services.FIRST_EPHEMERAL)
    telling = failed & (port < highest)
    tried = flows.distinct("service_key", PAIR, DAY, failed)
    excess = np.maximum(flows.distinct("service_key", PAIR, DAY, telling) / 15, tried / 300)
    # Every public address is scanned slowly all day, so an outsider has to be quick to stand out.
    quickly = flows.distinct("service_key", PAIR, 5 * MINUTE, failed & flows["outsider"])
    excess = np.where(flows["outsider"], np.minimum(excess, quickly / 20), excess)
    excess /= scene.strictness
    excess = only(_stands_out(flows, excess) | (quickly >= THOROUGH_PORTS), excess)
    return Finding(flows, PAIR, excess, _level(flows), reach=DAY, linger=HOUR)


def _hosts(scene: Scene) -> Finding:
    every = scene.flows
    # Only services on which some source has missed many hosts need the closer look. On its own
    # segment a ping sweep misses none, because absent hosts never answer ARP.
    local_ping = every["icmp"] & (every["direction"] == INTERNAL)
    suspects = every.where(
        (every["failed"] | local_ping)
        & every["asks"]
        & ~every["unsolicited"]
        & ~every.uses(*services.LOCAL_PEERS)
    )
    enough = suspects.distinct("dst_key", CLIENT, DAY) >= 15 * scene.strictness

    flows = every.where(every.among("src_key", suspects["src_key"][enough]) & every["asks"])
    flows = flows.where(flows.among("service_key", suspects["service_key"][enough]))
    # A server that answered lately and has now gone quiet is down, not being searched for.
    peers = every.where(every.among("dst_key", flows["dst_key"][flows["failed"]]) & every["asks"])
    peers["unknown"] = peers.total(SERVER, DAY, peers["served"]) == 0
    # Monitoring polls the same hosts again and again, whether or not they are switched on.
    previous = flows.previous(CHANNEL)
    pause = np.where(previous < 0, np.inf, flows["end"] - flows["end"][previous])
    first_ping = flows["icmp"] & (flows["direction"] == INTERNAL) & (pause > DAY)
    blind = flows["failed"] & ~flows["unsolicited"] & flows["unknown"] & (pause > HOUR) | first_ping
    everyday = flows.uses(*services.WEB, *services.HOUSEKEEPING, *services.MESSAGING)
    needed = _hosts_needed(flows, everyday, blind)
    excess = np.zeros(len(flows))
    for seconds, factor in ((10 * MINUTE, 1), (DAY, 2)):
        found = flows.distinct("dst_key", CLIENT, seconds, blind)
        mostly = found >= flows.distinct("dst_key", CLIENT, seconds) / 2
        nearby = flows.distinct("dst_key", (*CLIENT, "dst_net_key"), seconds, blind)
        evidence = np.maximum(nearby / 15, found / needed) / factor
        counts = mostly & (~everyday | (flows["direction"] == INTERNAL) | (seconds < HOUR))
        excess = np.maximum(excess, only(counts, evidence) / scene.strictness)
    excess = only(blind & _stands_out(flows, excess), excess)
    kept = _probes(flows)
    level = _level(flows)[kept]
    return Finding(flows.where(kept), CLIENT, excess[kept], level, reach=DAY, linger=MINUTE)


def _hosts_needed(flows: Timeline, everyday: Mask, blind: Mask) -> np.ndarray:
    """How many silent hosts, scattered over the address space, make a sweep."""
    attacked = (flows["port"] < services.FIRST_UNPRIVILEGED) | flows.uses(*services.OFTEN_ATTACKED)
    # A worm tries several services, and its sweep of a well-known one gives away the rest.
    telling = blind & attacked & ~everyday & flows["tcp"] & (flows["direction"] != INTERNAL)
    worm = flows["tcp"] & (flows.total(SOURCE, HOUR, telling) >= 100)
    return np.select(
        [flows["direction"] == INTERNAL, worm, everyday | flows["icmp"], attacked],
        [15, 30, 250, 30],
        # A peer-to-peer client tries hundreds of peers that have left.
        default=1500,
    )


def _scattered(scene: Scene) -> Finding:
    """Sources that try many services on many hosts, too few of either for the other two tests."""
    every = scene.flows
    flows = every.where(_probes(every) & every["tcp"] & (every["direction"] == INTERNAL))
    flows = scene.busy(flows, SOURCE, 40 * scene.strictness, flows["failed"])
    telling = flows["failed"] & ~flows["midstream"] & (flows["port"] < services.FIRST_EPHEMERAL)
    targets = flows.distinct("channel", SOURCE, HOUR, telling)
    varied = flows.distinct("service_key", SOURCE, HOUR, telling) >= 4
    excess = only(varied, targets / (40 * scene.strictness))
    return Finding(flows, SOURCE, excess, HIGH, reach=HOUR, linger=MINUTE)


def _background(scene: Scene) -> Finding:
    every = scene.flows
    unplaced = every["direction"] == EXTERNAL
    flows = every.where((every["outsider"] | unplaced) & _probes(every) & ~every["unsolicited"])
    # Where no end is local, one probed host says nothing of the others.
    flows["place"] = np.where(flows["direction"] == EXTERNAL, flows["dst_key"], np.uint64(0))
    sources = flows.distinct("src_key", ("place",), HOUR, flows["outsider"] & flows["failed"])
    excess = only(flows["outsider"], sources / (3 * scene.strictness))
    return Finding(flows, ("place",), excess, LOW, reach=DAY, linger=HOUR)


PORT_SCAN = Behaviour(
    "port-scan",
    "scan",
    _ports,
    incident=("source",),
    scope=("source",),
    reason=lambda it: (
        f"{it.source} {'pinged' if it.service == 'icmp' else f'probed {it.service} on'} "
        f"{it.destination} {it.span}; "
        f"{it.failed:,} of its {it.flows:,} probes were refused or went unanswered."
    ),
)
SWEEP = replace(PORT_SCAN, name="sweep", test=_hosts, scope=("source", "service"))
SCATTERED_SCAN = replace(PORT_SCAN, name="scattered-scan", test=_scattered)
BACKGROUND = Behaviour(
    "background",
    "scan",
    _background,
    incident=(),
    scope=(),
    reason=lambda it: (
        f"{it.source} on the Internet sent {it.flows:,} probes to {it.service} on "
        f"{it.destination} {it.span}. Every public address gets these."
    ),
)
