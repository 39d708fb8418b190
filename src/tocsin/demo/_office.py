"""Who is on the office's network, and when."""

from datetime import timedelta

import numpy as np

from tocsin.demo._traffic import DAY, HOUR, START, Traffic

FEWEST_HOSTS = 30


class Office:
    """Servers in 10.0.0.0/24 and 10.0.1.0/24, printers in 10.2.0.0/16, people in 10.1.0.0/16."""

    def __init__(self, traffic: Traffic, hosts: int) -> None:
        self.traffic = traffic
        rng = traffic.rng
        self.controllers = traffic.hosts(["10.0.0.10", "10.0.0.11"])
        self.resolver = traffic.host("10.0.0.53")
        self.files = traffic.host("10.0.0.20")
        self.backup = traffic.host("10.0.0.21")
        self.monitor = traffic.host("10.0.0.30")
        self.patcher = traffic.host("10.0.0.31")
        self.proxy = traffic.host("10.0.0.40")
        self.database = traffic.host("10.0.0.50")
        self.builder = traffic.host("10.0.0.60")
        self.web = traffic.host("10.0.1.80")
        self.mail = traffic.host("10.0.1.25")
        self.bastion = traffic.host("10.0.1.22")
        self.apps = traffic.hosts(_numbered("10.3", max(1, hosts // 25)))
        self.servers = np.arange(len(traffic.addresses))
        self.printers = traffic.hosts(_numbered("10.2", max(1, hosts // 40)))
        self.people = traffic.hosts(_numbered("10.1", hosts - len(traffic.addresses)))
        self.everyone = np.arange(hosts)
        self.retired = traffic.host("10.0.0.99")

        # Desktops stay on at night; laptops come and go with their owners.
        self.desktops = self.people[: len(self.people) * 2 // 5]
        self.laptops = self.people[len(self.desktops) :]
        shape = hosts, traffic.days
        weekday = np.array([(START + timedelta(day)).weekday() < 5 for day in range(traffic.days)])
        self._present = rng.random(shape) < np.where(weekday, 0.93, 0.04)
        self._present[self.laptops[:6]] = weekday  # those with a part to play
        self.last_working_day = int(np.flatnonzero(weekday)[-1]) * DAY
        self._arrives = rng.normal(8.6, 0.7, shape).clip(6, 10) * HOUR
        self._leaves = self._arrives + rng.normal(8.7, 0.8, shape).clip(7, 12) * HOUR
        self._zeal = rng.lognormal(-0.18, 0.6, hosts)

    def some(self, count: float) -> np.ndarray:
        """A few people's machines: this many, or this share of them."""
        size = int(count) if count >= 1 else max(1, int(count * len(self.people)))
        return self.traffic.rng.choice(self.people, size, replace=False)

    def is_on(self, times: np.ndarray, hosts: np.ndarray) -> np.ndarray:
        day, clock = np.divmod(times, DAY)
        at = hosts, day.astype(int).clip(0, self.traffic.days - 1)
        in_office = self._present[at] & (self._arrives[at] <= clock) & (clock < self._leaves[at])
        return in_office | (hosts < self.laptops[0])  # laptops are numbered last

    def answers(self, times: np.ndarray, hosts: np.ndarray, state: str = "SF") -> np.ndarray:
        """The state of a connection to each host: `state`, unless the host is off."""
        return np.where(self.is_on(times, hosts), state, "S0")

    def timer(
        self, period: float, hosts: np.ndarray, jitter: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Times and hosts of a timer that runs while its host is on."""
        times, hosts = self.traffic.every(period, hosts, jitter)
        running = self.is_on(times, hosts)
        return times[running], hosts[running]

    def arrivals(self) -> tuple[np.ndarray, np.ndarray]:
        person, day = np.nonzero(self._present[self.people])
        return day * DAY + self._arrives[self.people[person], day], self.people[person]

    def at_work(self, per_day: float, hosts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times and hosts of something that people do, some far more often than others."""
        rng = self.traffic.rng
        counts = rng.poisson(per_day * self._zeal[hosts, None] * self._present[hosts])
        person, day = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        at = hosts[person], day
        # A morning hump and an afternoon hump, with lunch between.
        progress = (rng.integers(0, 2, len(day)) + rng.beta(1.6, 1.6, len(day))) / 2
        arrives, leaves = self._arrives[at], self._leaves[at]
        return day * DAY + arrives + progress * (leaves - arrives), hosts[person]


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}.{number // 200}.{number % 200 + 20}" for number in range(count)]
