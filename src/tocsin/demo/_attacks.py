"""The attacks of the office's last working day. Outside attackers use RFC 5737 addresses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tocsin.demo._office import Office
from tocsin.demo._traffic import HOUR, MINUTE, Traffic
from tocsin.demo._windows import CALL, SERVICES_PORT


@dataclass(frozen=True)
class PlantedAttack:
    """What a detector should report. An end is None where there are many."""

    name: str
    family: str
    source: str | None
    destination: str | None


def plant_attacks(net: Traffic, office: Office) -> list[PlantedAttack]:
    plot = _Plot(net, office)
    plot.scan_ports()
    plot.sweep_hosts()
    plot.scan_slowly()
    plot.guess_passwords()
    plot.beacon()
    plot.flood()
    plot.exfiltrate()
    plot.move_laterally()
    return plot.planted


def plant_quiet_attacks(net: Traffic, office: Office) -> list[PlantedAttack]:
    """Those that only headers show."""
    plot = _Plot(net, office)
    plot.tunnel()
    plot.execute_remotely()
    return plot.planted


class _Plot:
    """Each inside attacker is a machine of its own, so that no two attacks merge."""

    def __init__(self, net: Traffic, office: Office) -> None:
        self.net, self.office, self.rng = net, office, net.rng
        self.planted: list[PlantedAttack] = []
        self.infected, self.leaker, self.pivot, self.lurker = office.desktops[:4]
        self.scanner, self.sweeper, self.guesser = office.laptops[3:6]

    def _paced(self, hour: float, count: int, gap: float, jitter: float = 0.5) -> np.ndarray:
        """Times about `gap` apart, from shortly after an hour of the last working day."""
        waits = gap * self.rng.uniform(1 - jitter, 1 + jitter, count)
        start = self.office.last_working_day + hour * HOUR + self.rng.uniform(0, 20 * MINUTE)
        return start + waits.cumsum()

    def _add(
        self,
        name: str,
        family: str,
        times: np.ndarray,
        src: ArrayLike,
        dst: ArrayLike,
        port: ArrayLike,
        **shape: Any,
    ) -> None:
        """Add an attack's connections, as `Traffic.add` does, and list it."""
        self.net.add(times, src, dst, port, label=family, **shape)
        ends = (None if np.ndim(end) else self.net.addresses[np.asarray(end)] for end in (src, dst))
        self.planted.append(PlantedAttack(name, family, *ends))

    def scan_ports(self) -> None:
        ports = self.rng.permutation(1024) + 1
        times = self._paced(10.5, len(ports), 0.01)
        state = np.where(np.isin(ports, [135, 139, 445]), "half-open", "REJ")
        ends = self.scanner, self.office.files, ports
        self._add("port scan", "scan", times, *ends, src_port=41873, state=state)

    def sweep_hosts(self) -> None:
        net, size = self.net, len(self.office.everyone)
        names = [f"10.1.0.{number}" for number in range(1, 255)]
        known = {address: host for host, address in enumerate(net.addresses[:size])}
        targets = np.array([known[name] if name in known else net.host(name) for name in names])
        targets = targets[targets != self.sweeper]
        times = self._paced(11.5, len(targets), 0.08)
        exists = targets < size
        state = np.where(exists, self.office.answers(times, targets * exists, "REJ"), "S0")
        self._add("host sweep", "scan", times, self.sweeper, targets, 22, tries=2, state=state)

    def scan_slowly(self) -> None:
        ports = self.rng.choice(np.arange(1, 5000), 200, replace=False)
        times = self._paced(6, len(ports), 3 * MINUTE)
        ends = self.lurker, self.office.database, ports
        self._add("slow port scan", "scan", times, *ends, state="REJ")

    def guess_passwords(self) -> None:
        attempt = {"turns": 8, "vary": 0.02}
        times = self._paced(4, 400, 4)
        ends = self.net.host("203.0.113.66"), self.office.bastion, 22
        shape: dict[str, Any] = {"up": 1250, "down": 1750, "duration": 3.5, **attempt}
        self._add("SSH guessing from outside", "brute-force", times, *ends, **shape)

        times = self._paced(13.5, 60, 3)
        ends = self.guesser, self.office.builder, 2222
        shape = {"service": "ssh", "up": 1400, "down": 1900, "duration": 2.4, **attempt}
        self._add("SSH guessing inside, on port 2222", "brute-force", times, *ends, **shape)

    def beacon(self) -> None:
        times = self._paced(9, 550, 90, jitter=0.2)
        ends = self.infected, self.net.host("198.51.100.23"), 443
        shape = {"up": 870, "down": 2300, "turns": 3, "duration": 0.35, "vary": 0.03}
        self.net.names["198.51.100.23"] = "cdn.metrics-sync.example"
        self._add("HTTPS beacon", "c2", times, *ends, **shape)

    def flood(self) -> None:
        count = int(np.clip(60 * len(self.office.everyone), 5000, 30_000))
        times = self._paced(15.5, count, 0.002)
        ends = self.net.public(count), self.office.web, 443
        ports = self.rng.integers(1024, 65536, count)
        state = np.where(self.rng.random(count) < 0.1, "S1", "S0")  # answered until the queue fills
        name = "SYN flood from spoofed sources"
        self._add(name, "flood", times, *ends, src_port=ports, state=state)

    def exfiltrate(self) -> None:
        times = self._paced(19, 12, 3 * MINUTE)
        ends = self.leaker, self.net.host("192.0.2.144"), 443
        shape = {"up": 4e8, "down": 9000, "duration": 150, "vary": 0.2}
        self._add("exfiltration", "exfiltration", times, *ends, **shape)

    def move_laterally(self) -> None:
        office = self.office
        desktops = office.desktops[office.desktops != self.pivot]
        victims = np.concatenate([desktops, office.apps, office.servers[2:10]])
        victims = self.rng.permutation(victims)[:20]
        visits = self._paced(16.5, len(victims), 25)
        times, victim = self.net.bursts(visits, np.full(len(victims), 3), 5)
        ends = self.pivot, victims[victim], self.rng.choice([445, 445, 3389, 5985], len(times))
        shape = {"up": 4e4, "down": 1.2e4, "turns": 25, "duration": 9, "vary": 0.9}
        self._add("lateral movement", "lateral", times, *ends, **shape)

    def tunnel(self) -> None:
        ends = self.office.desktops[4], self.office.resolver, 53
        shape: dict[str, Any] = {"proto": "udp", "up": 90, "down": 130}
        self._add("DNS tunnel", "c2", self._paced(12, 300, 8), *ends, **shape)

    def execute_remotely(self) -> None:
        ends = self.office.laptops[2], self.office.database, SERVICES_PORT
        self._add("remote execution", "lateral", self._paced(14, 2, 40), *ends, **CALL)
