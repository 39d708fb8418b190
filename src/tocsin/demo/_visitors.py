"""What reaches the office's public servers from the Internet."""

import numpy as np

from tocsin.demo._office import Office
from tocsin.demo._traffic import HOUR, MINUTE, Traffic


def serve_the_public(net: Traffic, office: Office) -> None:
    size = len(office.everyone)
    visits = np.concatenate([net.scattered(2 * size), office.at_work(5, office.people)[0]])
    visitors = net.rng.choice(net.public(4 * size), len(visits))
    # A newsletter goes out at ten, and its readers all come at once.
    rush = 10 * HOUR + net.rng.exponential(4 * MINUTE, 2 * size)
    visits, visitors = np.append(visits, rush), np.append(visitors, net.public(len(rush)))
    times, parent = net.bursts(visits, net.rng.geometric(0.3, len(visits)), 2)
    net.add(
        times,
        visitors[parent],
        office.web,
        443,
        up=1900,
        down=5e4,
        turns=3,
        duration=6,
        vary=1.1,
        state=net.mix(times, RSTO=0.12, RSTR=0.03, S1=0.02),
    )
    net.add(visits[::4], visitors[::4], office.web, 80, up=420, down=380, duration=0.3)
    net.add(
        times[::2] + 0.1,
        office.web,
        office.database,
        5432,
        up=900,
        down=5000,
        turns=5,
        duration=0.02,
        vary=0.6,
    )
    net.add(
        *net.every(5 * MINUTE, net.public(3)),
        office.web,
        443,
        up=780,
        down=9100,
        turns=3,
        duration=0.5,
        vary=0.01,
    )
    crawl = 4 * HOUR + net.rng.exponential(1.5, size).cumsum()
    net.add(
        crawl, net.public(1), office.web, 443, up=900, down=3e4, turns=3, duration=0.6, vary=0.6
    )

    exchangers = net.public(50 + size)
    times = net.scattered(8 * size)
    net.add(
        times,
        net.popular(exchangers, times),
        office.mail,
        25,
        up=3e4,
        down=4600,
        turns=7,
        duration=1.5,
        vary=1.2,
    )
    times, _ = office.at_work(5, office.people)
    net.add(
        times,
        office.mail,
        net.popular(exchangers, times),
        25,
        up=5e4,
        down=5000,
        turns=7,
        duration=2,
        vary=1.4,
        tries=3,
        state=net.mix(times, S0=0.03, REJ=0.01),
    )
    times, hosts = office.at_work(3, office.some(4))
    net.add(
        times,
        net.public(size)[hosts],
        office.bastion,
        22,
        up=6e4,
        down=4e5,
        turns=600,
        duration=900,
        vary=1,
    )


def probe_from_the_internet(net: Traffic, office: Office) -> None:
    """The background that any public address gets. Left unlabelled: it is hostile, but no news."""
    exposed = [office.web, office.mail, office.bastion]
    probers = net.public(4 * len(office.everyone))
    ports = np.concatenate(
        [
            [23, 22, 3389, 445, 8080, 5555, 1433, 2323, 81, 8443, 6379, 5900],
            net.rng.integers(1024, 65536, 3000),
        ]
    )
    times = net.scattered(16 * len(office.everyone))
    net.add(
        times,
        net.popular(probers, times),
        net.rng.choice(exposed, len(times)),
        net.popular(ports, times),
        state=np.where(net.rng.random(len(times)) < 0.8, "S0", "REJ"),
        label=None,
    )
    times = net.scattered(len(office.everyone))
    for proto, port in (
        ("udp", net.rng.choice([53, 123, 161, 1900, 5060], len(times))),
        ("icmp", 0),
    ):
        net.add(
            net.rng.permutation(times) + net.rng.uniform(0, MINUTE, len(times)),
            net.rng.choice(probers, len(times)),
            net.rng.choice(exposed, len(times)),
            port,
            proto=proto,
            up=60,
            vary=0.6,
            state="S0",
            label=None,
        )


VISITS = (serve_the_public, probe_from_the_internet)
