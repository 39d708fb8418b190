"""The attacks of the office's last working day. Outside attackers use RFC 5737 addresses."""

from dataclasses import dataclass

import numpy as np

from tocsin.demo._office import Office
from tocsin.demo._traffic import HOUR, MINUTE, Traffic


@dataclass(frozen=True)
class PlantedAttack:
    """What a detector should report. An end is None where there are many."""

    name: str
    family: str
    source: str | None
    destination: str | None


def plant_attacks(net: Traffic, office: Office) -> list[PlantedAttack]:
    rng, midnight = net.rng, office.last_working_day
    planted = []
    infected, leaker, pivot, lurker = office.desktops[:4]
    scanner, sweeper, guesser = office.laptops[3:6]

    def paced(hour: float, count: int, gap: float, jitter: float = 0.5) -> np.ndarray:
        waits = gap * rng.uniform(1 - jitter, 1 + jitter, count)
        return midnight + hour * HOUR + rng.uniform(0, 20 * MINUTE) + waits.cumsum()

    def note(name: str, family: str, source: int | None, destination: int | None) -> str:
        ends = (None if end is None else net.addresses[end] for end in (source, destination))
        planted.append(PlantedAttack(name, family, *ends))
        return family

    ports = rng.permutation(1024) + 1
    net.add(
        paced(10.5, len(ports), 0.01),
        scanner,
        office.files,
        ports,
        src_port=41873,
        state=np.where(np.isin(ports, [135, 139, 445]), "half-open", "REJ"),
        label=note("port scan", "scan", scanner, office.files),
    )

    names = [f"10.1.0.{number}" for number in range(1, 255)]
    known = {address: host for host, address in enumerate(net.addresses[: len(office.everyone)])}
    targets = np.array([known[name] if name in known else net.host(name) for name in names])
    targets = targets[targets != sweeper]
    times = paced(11.5, len(targets), 0.08)
    exists = targets < len(office.everyone)
    net.add(
        times,
        sweeper,
        targets,
        22,
        tries=2,
        state=np.where(exists, office.answers(times, targets * exists, "REJ"), "S0"),
        label=note("host sweep", "scan", sweeper, None),
    )

    ports = rng.choice(np.arange(1, 5000), 200, replace=False)
    net.add(
        paced(6, len(ports), 3 * MINUTE),
        lurker,
        office.database,
        ports,
        state="REJ",
        label=note("slow port scan", "scan", lurker, office.database),
    )

    outsider = net.host("203.0.113.66")
    net.add(
        paced(4, 400, 4),
        outsider,
        office.bastion,
        22,
        up=1250,
        down=1750,
        turns=8,
        duration=3.5,
        vary=0.02,
        label=note("SSH guessing from outside", "brute-force", outsider, office.bastion),
    )

    net.add(
        paced(13.5, 60, 3),
        guesser,
        office.builder,
        2222,
        service="ssh",
        up=1400,
        down=1900,
        turns=8,
        duration=2.4,
        vary=0.02,
        label=note("SSH guessing inside, on port 2222", "brute-force", guesser, office.builder),
    )

    controller = net.host("198.51.100.23")
    net.add(
        paced(9, 550, 90, jitter=0.2),
        infected,
        controller,
        443,
        up=870,
        down=2300,
        turns=3,
        duration=0.35,
        vary=0.03,
        label=note("HTTPS beacon", "c2", infected, controller),
    )

    times = paced(15.5, int(np.clip(60 * len(office.everyone), 5000, 30_000)), 0.002)
    net.add(
        times,
        net.public(len(times)),
        office.web,
        443,
        src_port=rng.integers(1024, 65536, len(times)),
        state=np.where(rng.random(len(times)) < 0.1, "S1", "S0"),  # answered until the queue fills
        label=note("SYN flood from spoofed sources", "flood", None, office.web),
    )

    drop = net.host("192.0.2.144")
    net.add(
        paced(19, 12, 3 * MINUTE),
        leaker,
        drop,
        443,
        up=4e8,
        down=9000,
        duration=150,
        vary=0.2,
        label=note("exfiltration", "exfiltration", leaker, drop),
    )

    victims = np.concatenate(
        [office.desktops[office.desktops != pivot], office.apps, office.servers[2:10]]
    )
    victims = rng.permutation(victims)[:20]
    times, victim = net.bursts(paced(16.5, len(victims), 25), np.full(len(victims), 3), 5)
    net.add(
        times,
        pivot,
        victims[victim],
        rng.choice([445, 445, 3389, 5985], len(times)),
        up=4e4,
        down=1.2e4,
        turns=25,
        duration=9,
        vary=0.9,
        label=note("lateral movement", "lateral", pivot, None),
    )
    return planted
