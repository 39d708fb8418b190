"""What the office's people do during their working day."""

import numpy as np

from tocsin.demo._machines import look_up
from tocsin.demo._office import Office
from tocsin.demo._traffic import HOUR, MINUTE, Traffic


def browse(net: Traffic, office: Office) -> None:
    """Pages that open many connections at once. A third of the office goes through the proxy."""
    sites = net.public(1000 + 30 * len(office.people))
    pages, readers = office.at_work(90, office.people)
    times, page = net.bursts(pages, net.around(5, 1, pages).clip(1, 150), 1.2)
    hosts, servers = readers[page], net.popular(sites, times)
    down = 5000 + net.around(9000, 2.1, times).clip(max=2e9)
    up = 600 + net.around(1200, 1.1, times) + down / 400
    duration = net.around(5, 1.7, times).clip(max=HOUR)
    state = net.mix(times, RSTO=0.13, RSTR=0.04, S1=0.02, S3=0.01, S0=0.004)
    proxied = hosts % 3 == 1
    quic = ~proxied & (servers % 5 == 0)
    plain = servers % 17 == 3

    def fetch(rows: np.ndarray, src: np.ndarray, dst: np.ndarray, port: np.ndarray) -> None:
        net.add(
            times[rows],
            src[rows],
            dst[rows],
            port[rows],
            up=up[rows],
            down=down[rows],
            duration=duration[rows],
            state=state[rows],
            turns=4,
            tries=3,
            vary=0.01,
        )

    fetchers = np.where(proxied, office.proxy, hosts)
    fetch(~quic, fetchers, servers, np.where(plain, 80, 443))
    fetch(
        proxied & (state != "S0"),
        hosts,
        np.full_like(hosts, office.proxy),
        np.full_like(hosts, 3128),
    )
    net.add(
        times[quic],
        hosts[quic],
        servers[quic],
        443,
        proto="udp",
        service="quic",
        up=2500 + up[quic],
        down=down[quic],
        duration=duration[quic],
        turns=8,
    )
    uncached = net.rng.random(len(times)) < 0.6
    look_up(net, office, times[uncached], fetchers[uncached])


def talk(net: Traffic, office: Office) -> None:
    """Mail, chat and video calls."""
    times, hosts = office.timer(5 * MINUTE, office.some(0.6))
    net.add(
        times,
        hosts,
        office.mail,
        993,
        up=900,
        down=4200 + net.around(300, 2.5, times),
        turns=7,
        duration=0.3,
    )
    net.add(
        *office.timer(2 * MINUTE, office.some(3)),
        net.public(1, "imap.gmail.com"),
        993,
        up=1100,
        down=5900,
        turns=7,
        duration=0.9,
    )
    chat = net.public(8, "wss-primary.slack.com")
    times, hosts = office.arrivals()
    net.add(
        times,
        hosts,
        chat[hosts % 8],
        443,
        up=3e5,
        down=1.5e6,
        turns=1000,
        duration=7 * HOUR,
        vary=0.2,
    )
    times, hosts = office.timer(MINUTE, office.some(0.15), 0.02)  # clients that poll instead
    net.add(times, hosts, chat[hosts % 8], 443, up=1300, down=800, turns=3, duration=20, vary=0.05)
    net.add(
        *office.timer(28 * MINUTE, office.some(0.2)),
        net.public(1, "courier.push.apple.com"),
        5223,
        up=2200,
        down=3900,
        turns=8,
        duration=20 * MINUTE,
    )

    times, hosts = office.at_work(1.5, office.people)
    times = np.ceil(times / (30 * MINUTE)) * 30 * MINUTE + net.rng.normal(30, 40, len(times))
    relays, length = (
        net.rng.choice(net.public(30, "worldaz.tr.teams.microsoft.com"), len(times)),
        net.around(28 * MINUTE, 0.4, times),
    )
    for port, rate, packets in ((3479, 6e3, 50), (3480, 1.3e5, 130)):  # sound and picture, a second
        net.add(
            times,
            hosts,
            relays,
            port,
            proto="udp",
            up=rate * length,
            down=1.6 * rate * length,
            turns=np.rint(packets * length),
            duration=length,
            vary=0.3,
        )
    # Each call also looks for a direct path.
    times, call = net.bursts(times, net.rng.integers(2, 10, len(times)), 0.2)
    net.add(
        times,
        hosts[call],
        net.rng.choice(net.public(300), len(times)),
        net.rng.integers(50000, 50060, len(times)),
        proto="udp",
        up=100,
        state="S0",
        tries=3,
    )


def share_files(net: Traffic, office: Office) -> None:
    times, hosts = office.at_work(25, office.people)
    net.add(
        times,
        hosts,
        office.files,
        445,
        up=3000 + net.around(9000, 2.2, times),
        down=2000 + net.around(8e4, 2.2, times),
        turns=20,
        duration=40,
        vary=0.8,
        state=net.mix(times, RSTO=0.5),
    )
    times, hosts = office.at_work(40, office.people)
    net.add(
        times,
        hosts,
        net.popular(office.apps, times),
        443,
        up=2500,
        down=3e4,
        turns=4,
        duration=4,
        vary=1,
    )
    times, hosts = office.at_work(12, office.some(0.6))
    net.add(
        times,
        hosts,
        net.rng.choice(net.public(4, "content.dropboxapi.com"), len(times)),
        443,
        up=2000 + net.around(1e5, 2.2, times).clip(max=4e8),
        down=7000,
        turns=4,
        duration=12,
        vary=0.4,
    )
    times, hosts = office.at_work(2, office.people)
    printers = office.printers[hosts % len(office.printers)]
    net.add(times, hosts, printers, 9100, up=6e5, duration=8, vary=1.3)
    times, hosts = office.timer(10 * MINUTE, office.some(0.3))
    net.add(
        times,
        hosts,
        office.printers[hosts % len(office.printers)],
        161,
        proto="udp",
        up=78,
        down=81,
        vary=0,
    )


def administer(net: Traffic, office: Office) -> None:
    """Two administrators visit servers and desks all day, and a deployment runs SSH in a loop."""
    admins = office.laptops[:2]
    for port, targets, per_day in (
        (3389, office.servers, 8),
        (22, office.apps, 15),
        (3389, office.desktops[2:], 4),
        (445, office.servers, 6),
    ):
        times, hosts = office.at_work(per_day, admins)
        net.add(
            times,
            hosts,
            net.rng.choice(targets, len(times)),
            port,
            up=9e4,
            down=9e5,
            turns=300,
            duration=400,
            vary=1.2,
        )
    releases, _ = office.at_work(3, admins[:1])
    times, _ = net.bursts(releases, np.full(len(releases), 6 * len(office.apps)), 40)
    net.add(
        times,
        office.builder,
        net.rng.choice(office.apps, len(times)),
        22,
        up=3500 + net.around(4000, 1.5, times),
        down=3600,
        turns=14,
        duration=1.2,
        vary=0.3,
    )


def share_with_peers(net: Traffic, office: Office) -> None:
    """One laptop runs a peer-to-peer client, most of whose peers are gone."""
    laptop = office.laptops[2:3]
    peers = net.public(600)
    ports = np.where(
        net.rng.random(len(peers)) < 0.25, 6881, net.rng.integers(1025, 65536, len(peers))
    )
    alive = net.rng.random(len(peers)) < 0.35
    for proto, period, up, down, duration, vary in (
        ("udp", 25, 100, 300, 0.15, 0.2),
        ("tcp", 80, 2e4, 3e5, 60, 1.8),
    ):
        times, _ = office.timer(period, laptop, 0.9)
        peer = net.rng.integers(0, len(peers), len(times))
        net.add(
            times,
            laptop,
            peers[peer],
            ports[peer],
            proto=proto,
            up=up,
            down=down,
            duration=duration,
            vary=vary,
            state=np.where(alive[peer], "SF", "S0"),
            tries=3 if proto == "tcp" else 1,
            src_port=51413 if proto == "udp" else None,
        )


HABITS = (browse, talk, share_files, administer, share_with_peers)
