"""What the office's machines do unattended. Much of it looks like scanning, beacons or theft."""

import numpy as np

from tocsin.demo._office import Office
from tocsin.demo._traffic import HOUR, MINUTE, Traffic

_PROGRAMS = (
    "wdcp.microsoft.com", "v10.events.data.microsoft.com", "ocsp.digicert.com",
    "update.googleapis.com", "www.msftconnecttest.com", "armmf.adobe.com", "quotes.tickerpane.com",
    "marketplace.visualstudio.com", "licence.draftwright.net", "feed.skyglance.org",
    "supplies.hp.com", "github.com",
)  # fmt: skip


def look_up(net: Traffic, office: Office, times: np.ndarray, hosts: np.ndarray) -> None:
    """A DNS question just before each of `times`."""
    net.add(times - 0.03, hosts, office.resolver, 53, proto="udp", up=40, down=130, vary=0.3)


def resolve_names(net: Traffic, office: Office) -> None:
    """The resolver asks thousands of name servers, some of which never answer."""
    times = np.concatenate(
        [office.at_work(120, office.people)[0], net.scattered(8 * len(office.people))]
    )
    servers = net.public(200 + 8 * len(office.people))
    asked = net.popular(servers, times)
    lame = np.isin(asked, servers[10::25]) | (net.rng.random(len(times)) < 0.005)
    net.add(
        times,
        office.resolver,
        asked,
        53,
        proto="udp",
        up=52,
        down=310,
        duration=0.03,
        vary=0.4,
        state=np.where(lame, "S0", "SF"),
        src_port=net.rng.integers(1024, 65536, len(times)),
    )
    net.add(times[::60] + 0.05, office.resolver, asked[::60], 53, up=54, down=1700, duration=0.09)
    look_up(net, office, *office.timer(10 * MINUTE, office.everyone, 0.5))


def keep_time(net: Traffic, office: Office) -> None:
    def ask(period: int, hosts: np.ndarray, server: int, delay: float) -> None:
        net.add(
            *office.timer(period, hosts),
            server,
            123,
            proto="udp",
            up=48,
            down=48,
            duration=delay,
            vary=0,
            src_port=123,
        )

    ask(1024, office.everyone[2:], office.controllers[0], 0.0005)
    for server in net.public(4, "pool.ntp.org"):
        ask(256, office.controllers, server, 0.02)
    ask(64, office.printers[:1], net.public(1)[0], 0.03)


def monitor(net: Traffic, office: Office) -> None:
    """Polls of every host, on or off, and log-ins by SSH that all look alike."""
    times, hosts = net.every(5 * MINUTE, office.everyone[office.everyone != office.monitor])
    net.add(
        times,
        office.monitor,
        hosts,
        0,
        proto="icmp",
        up=168,
        down=168,
        turns=3,
        duration=2,
        vary=0,
        state=office.answers(times, hosts),
    )
    times, hosts = net.every(15 * MINUTE, office.people)
    agent = np.where(hosts % 11 == 0, "REJ", "SF")  # not installed everywhere
    net.add(
        times,
        office.monitor,
        hosts,
        10050,
        up=31,
        down=24,
        tries=3,
        state=np.where(office.is_on(times, hosts), agent, "S0"),
    )
    servers = office.servers[office.servers != office.monitor]
    times, hosts = net.every(5 * MINUTE, np.concatenate([servers, office.printers]))
    net.add(
        times, office.monitor, hosts, 161, proto="udp", up=900, down=2600, turns=12, duration=0.2
    )
    for port in (22, 80, 443):
        times, hosts = net.every(2 * MINUTE, office.apps)
        net.add(times, office.monitor, hosts, port)
    times, hosts = net.every(5 * MINUTE, np.append(office.apps, [office.web, office.database]))
    net.add(times, office.monitor, hosts, 22, up=2900, down=3300, turns=11, duration=0.4, vary=0.02)
    times, _ = net.every(MINUTE, office.monitor)
    net.add(
        times, office.monitor, office.bastion, 22, up=1900, down=2500, turns=8, duration=0.2, vary=0
    )
    net.add(
        times + 1,
        office.monitor,
        net.public(1),
        0,
        proto="icmp",
        up=56,
        down=56,
        duration=0.01,
        vary=0,
    )
    net.add(
        *net.every(4 * MINUTE, servers, 0.7),
        office.monitor,
        514,
        proto="udp",
        up=180,
        vary=0.5,
        state="S0",
    )


def back_up(net: Traffic, office: Office) -> None:
    sources = np.concatenate([office.controllers, office.apps, [office.files, office.database]])
    times, hosts = net.nightly(1, sources, 2 * HOUR)
    net.add(times, hosts, office.backup, 9103, up=3e9, down=4000, duration=900, vary=0.8)
    times, hosts = net.nightly(22, office.desktops, 20 * MINUTE)
    net.add(times, office.backup, hosts, 445, up=4e5, down=2e8, duration=200, vary=0.9)
    times, _ = net.nightly(3.5, np.repeat(office.backup, 24), HOUR)
    net.add(
        times,
        office.backup,
        net.rng.choice(net.public(3, "s3.eu-west-1.amazonaws.com"), len(times)),
        443,
        up=4e6 * len(office.everyone),
        down=6e4,
        duration=600,
        vary=0.3,
    )


def manage(net: Traffic, office: Office) -> None:
    """Domain traffic, and a patch server that visits every machine twice a day."""
    times, hosts = office.arrivals()
    times, parent = net.bursts(times, net.rng.integers(8, 25, len(times)), 6)
    net.add(times, hosts[parent], office.controllers[hosts[parent] % 2], 88, up=1600, down=1700)
    times, hosts = office.timer(90 * MINUTE, np.append(office.people, office.apps), 0.3)
    for port, up, down in (
        (88, 1700, 1700),
        (135, 330, 280),
        (389, 2900, 9000),
        (445, 7000, 5000),
        (49667, 2600, 1300),
    ):
        net.add(
            times + net.rng.random(len(times)),
            hosts,
            office.controllers[hosts % 2],
            port,
            up=up,
            down=down,
            turns=4,
            duration=8 if port == 445 else 0.1,
            vary=0.3,
            state=net.mix(times, RSTO=0.4),
        )
    times, hosts = net.every(5 * MINUTE, office.controllers)
    net.add(
        times,
        hosts,
        office.controllers[1 - hosts],
        49667,
        up=5000,
        down=3000,
        turns=6,
        duration=30,
        vary=0.5,
    )
    for hour in (2.5, 12.5):
        times, hosts = net.nightly(hour, office.people, 25 * MINUTE)
        for delay, port in enumerate((445, 5985)):
            net.add(
                times + delay,
                office.patcher,
                hosts,
                port,
                up=6e4,
                down=9000,
                turns=14,
                duration=5,
                vary=0.6,
                tries=3,
                state=office.answers(times, hosts),
            )
    net.add(
        *office.timer(4 * HOUR, office.people, 0.02),
        office.controllers[0],
        67,
        proto="udp",
        up=300,
        down=300,
        vary=0,
        src_port=68,
    )


def call_home(net: Traffic, office: Office) -> None:
    """Updaters, agents and telemetry: beacons in all but intent."""
    programs = (  # hosts, period, jitter, port, servers, bytes up, bytes down; named in _PROGRAMS
        (office.everyone, 5 * MINUTE, 0.1, 443, 6, 2400, 4900),  # endpoint protection
        (office.people, 30 * MINUTE, 0, 443, 3, 5200, 4400),  # system telemetry
        (office.people, HOUR, 0.25, 80, 12, 290, 340),  # certificate lists
        (office.some(0.7), 5 * HOUR, 0.05, 443, 2, 1900, 6100),  # browser updates
        (office.some(0.3), 10 * MINUTE, 0, 80, 1, 150, 190),  # connectivity check
        (office.some(0.1), 15 * MINUTE, 0.2, 443, 1, 1100, 5300),  # PDF reader
        (office.some(3), 2 * MINUTE, 0, 443, 1, 950, 4300),  # stock ticker
        (office.some(3), 20 * MINUTE, 0.15, 443, 1, 1400, 3900),  # editor plug-in
        (office.some(2), 10 * MINUTE, 0.05, 443, 1, 820, 5600),  # licence check
        (office.some(2), 30 * MINUTE, 0, 80, 1, 240, 1800),  # weather widget
        (office.printers, HOUR, 0, 443, 1, 3100, 4100),  # toner reports
        (np.array([office.builder]), MINUTE, 0, 22, 2, 3400, 5200),  # git polling
    )
    for name, program in zip(_PROGRAMS, programs, strict=True):
        hosts, period, jitter, port, servers, up, down = program
        times, hosts = office.timer(period, hosts, jitter)
        look_up(net, office, times[::3], hosts[::3])
        net.add(
            times,
            hosts,
            net.rng.choice(net.public(servers, name), len(times)),
            port,
            up=up,
            down=down,
            turns=1 if port == 80 else 3,
            duration=0.4,
            vary=0.05,
            state=net.mix(times, RSTO=0.05, S0=0.002),
        )
    times, hosts = office.timer(20 * HOUR, office.everyone, 0.2)
    net.add(
        times,
        hosts,
        net.popular(net.public(10, "download.windowsupdate.com"), times),
        80,
        up=3000,
        down=4e7,
        duration=30,
        vary=1.3,
    )


def discover(net: Traffic, office: Office) -> None:
    """Multicast and broadcast, which nothing answers, and update sharing between neighbours."""
    for group, port, src_port, share, period, size in (
        ("224.0.0.251", 5353, 5353, 0.5, 15 * MINUTE, 90),
        ("224.0.0.252", 5355, None, 0.4, 30 * MINUTE, 26),
        ("239.255.255.250", 1900, None, 0.4, 10 * MINUTE, 174),
        ("10.1.255.255", 137, 137, 0.6, 12 * MINUTE, 50),
        ("255.255.255.255", 17500, 17500, 0.03, 2 * MINUTE, 140),
    ):
        net.add(
            *office.timer(period, office.some(share), 0.1),
            net.host(group),
            port,
            proto="udp",
            up=size,
            state="S0",
            tries=3,
            vary=0,
            src_port=src_port,
        )
    times, hosts = office.timer(HOUR, office.people, 0.8)
    link_local = net.hosts(f"fe80::1c2a:{host + 1:x}" for host in office.everyone)
    net.add(
        times,
        link_local[hosts],
        net.host("ff02::fb"),
        5353,
        proto="udp",
        up=110,
        state="S0",
        src_port=5353,
    )
    times, hosts = office.timer(5 * HOUR, office.some(0.5), 0.5)
    times, parent = net.bursts(times, net.rng.integers(2, 9, len(times)), 20)
    peers = net.rng.choice(office.people, len(times))
    others = peers != hosts[parent]
    times, hosts, peers = times[others], hosts[parent][others], peers[others]
    net.add(
        times,
        hosts,
        peers,
        7680,
        up=400,
        down=9000,
        duration=3,
        vary=2,
        tries=3,
        state=office.answers(times, peers),
    )


def retry_the_dead(net: Traffic, office: Office) -> None:
    """A retired file server, a stopped service and a vendor that has gone away."""
    times, hosts = office.timer(5 * MINUTE, office.some(0.4), 0.05)
    for delay, port in enumerate((445, 139)):
        net.add(times + delay, hosts, office.retired, port, state="S0", tries=3)
    net.add(*net.every(10, office.apps[0]), office.database, 6379, state="REJ")
    net.add(
        *office.timer(MINUTE, office.some(2)),
        net.public(1, "mqtt.sensorbay.io"),
        8883,
        state="S0",
        tries=3,
    )


ROUTINES = (resolve_names, keep_time, monitor, back_up, manage, call_home, discover, retry_the_dead)
