"""Generated records of what intruders do, and traces of them for `traces.py`."""

import string

import numpy as np
from traffic import HOUR, flows, headers, inside, outside

HOST, SERVER, RESOLVER, STRANGER = "10.0.0.7", "10.0.0.80", "10.0.0.53", "203.0.113.9"
DOMAIN = "harbourlamp.example"


def spread(n, seconds, start=1.0):
    return start + np.arange(n) * seconds / n


def gibberish(n, letters, seed=0):
    consonants = [it for it in string.ascii_lowercase if it not in "aeiouy"]
    return ["".join(it) for it in np.random.default_rng(seed).choice(consonants, (n, letters))]


def look_ups(times, names, src=HOST, dst=RESOLVER, address="192.0.2.1", **fields):
    usual = {"proto": "udp", "type": "A", "code": "NOERROR"}
    usual |= {"answers": [[address]] * len(times)} if address else {}
    return headers("dns", times, src, dst, 53, query=names, **usual | fields)


def tunnel(n, letters=50, seconds=60, **fields):
    return look_ups(
        spread(n, seconds), [f"{it}.{DOMAIN}" for it in gibberish(n, letters)], **fields
    )


def dead_ends(names):
    n = len(names)
    return look_ups(spread(n, 200), names, address=None, code="NXDOMAIN")


def calls(times, interface, operation, src=HOST, dst=SERVER):
    return headers("rpc", times, src, dst, 49667, interface=interface, operation=operation)


def installs(times, **ends):
    return calls(times, "svcctl", "CreateServiceW", **ends)


def replicates(times, **ends):
    return calls(times, "drsuapi", "DRSGetNCChanges", **ends)


def logins(accounts, *, success=False, port=445, times=None):
    times = spread(len(accounts), 200) if times is None else times
    fields = {"method": "ntlm", "account": accounts, "success": success}
    return headers("auth", times, HOST, SERVER, port, **fields)


def tickets(n, cipher):
    services = [f"mssqlsvc/db{it}" for it in range(n)]
    fields = {"request": "TGS", "client": "ann", "cipher": cipher, "success": True}
    return headers("kerberos", spread(n, 20), HOST, SERVER, 88, service=services, **fields)


def requests(times, target, dst=SERVER, **fields):
    usual = {"method": "GET", "status": 200, "referred": False, "agent": "Mozilla/5.0"}
    return headers("http", times, HOST, dst, 80, target=target, **usual | fields)


def arp(times, src, dst, operation, mac):
    return headers("arp", times, src, dst, None, proto="arp", operation=operation, mac=mac)


def spoofing(n):
    gateway, true, false = "10.0.0.1", "02:00:00:00:00:01", "02:00:00:00:00:07"
    return [
        arp([1, 2], [gateway, HOST], SERVER, "request", [true, false]),
        arp(spread(n, 20, 10), gateway, SERVER, "reply", false),
    ]


def alerts(n):
    fields = {"category": "A Network Trojan was detected", "severity": 1}
    signatures = [f"Rule {it}" for it in range(n)]
    return headers("alert", spread(n, 60), HOST, STRANGER, 443, signature=signatures, **fields)


def implant(times, **fields):
    """Requests to an address that was never looked up, on a network whose DNS is in sight."""
    site = "192.0.2.1"
    return [
        look_ups([0], ["www.wikipedia.org"]),
        requests(times, "/gate.php", STRANGER, host=STRANGER, **fields),
        flows([0.5], HOST, site, 443),
        flows(times, HOST, STRANGER, 80, service="http"),
    ]


def slow_requests(n):
    fields = {"duration": 100.0, "src_payload": 300, "dst_payload": 0}
    return flows(spread(n, 5), STRANGER, SERVER, 80, **fields)


def uneven_pings(n):
    sizes = {"src_payload": 900 * (n - 20), "dst_payload": 40 * 20}
    fields = {"src_packets": n - 20, "dst_packets": 20, "state": "OTH", **sizes}
    return flows([1], HOST, STRANGER, 0, proto="icmp", src_port=8, **fields)


def managing(n):
    return installs(np.r_[spread(n, 60), spread(n, 60, 3 * HOUR)], dst=inside(n) * 2)


def odd_port(jitter):
    """Too few for a beacon. The channel model's odds grow with their steadiness."""
    return flows(np.cumsum([1, 60, 60, 60, 60 + jitter, 60 + 2 * jitter, 20]), HOST, STRANGER, 4444)


def https_to_an_obscure_name(n):
    times, name = np.arange(n) * 60.0 + 5, "www.harbourlamp.com"
    return [
        look_ups([1], [name], address=STRANGER),
        headers("tls", times, HOST, STRANGER, 443, server_name=name),
        flows(times, HOST, STRANGER, 443, service="ssl", src_payload=600),
    ]


def words(n):
    parts = ("garden", "paper", "stone", "river")
    return [f"{a}{b}{c}.com" for a in parts for b in parts for c in parts][:n]


TRACES = {
    "slow-flood.connections": (slow_requests, 100, 99),
    "spam.servers": (lambda n: flows(spread(n, 600), HOST, outside(n), 25), 20, 19),
    "channel.odds": (odd_port, 10, 20),
    "channel.weak_share": (https_to_an_obscure_name, 19, 5),
    "icmp-tunnel.packets": (uneven_pings, 50, 49),
    "dns-tunnel.letters": (tunnel, 30, 29),
    "dns-tunnel.data_names": (lambda n: tunnel(n, 4, type="TXT"), 15, 14),
    "dns-polling.letters": (lambda n: tunnel(60, n, 2 * HOUR), 6, 5),
    "dns-polling.queries": (lambda n: tunnel(n, 20, HOUR), 30, 29),
    "generated-names.random_domains": (
        lambda n: dead_ends([f"{it}.com" for it in gibberish(n, 14)]),
        *(8, 7),
    ),
    "generated-names.any_domains": (lambda n: dead_ends(words(n)), 40, 39),
    "remote-execution.managed_hosts": (managing, 9, 10),
    "secret-theft.syncing_hours": (lambda n: replicates(spread(n, n * HOUR)), 7, 8),
    "windows-exploit.logins": (
        lambda n: calls(spread(n, 20), "netlogon", "NetrServerAuthenticate3"),
        *(30, 29),
    ),
    "windows-exploit.pieces": (
        lambda n: headers("smb", spread(n, 20), HOST, SERVER, 445, action="continue", version=1),
        *(8, 7),
    ),
    "enumeration.hosts": (
        lambda n: calls(spread(n, 60), "srvsvc", "NetrShareEnum", dst=inside(n)),
        *(5, 4),
    ),
    "enumeration.calls": (lambda n: calls(spread(n, 60), "samr", "SamrOpenUser"), 100, 99),
    "failed-logins.accounts": (lambda n: logins([f"user{it}" for it in range(n)]), 6, 5),
    "failed-logins.failures": (lambda n: logins(["ann"] * n), 50, 49),
    "kerberoasting.weak_tickets": (lambda n: tickets(n, "rc4-hmac"), 3, 2),
    "kerberoasting.tickets": (lambda n: tickets(n, "aes256-cts-hmac-sha1-96"), 20, 19),
    "web-attack.injections": (lambda n: requests(spread(n, 60), "/?id=1+union+select+2"), 2, 1),
    "web-attack.missing_paths": (
        lambda n: requests(spread(n, 60), [f"/{it}" for it in range(n)], status=404),
        *(20, 19),
    ),
    "web-attack.logins": (lambda n: requests(spread(n, 100), "/login", method="POST"), 60, 59),
    "arp-sweep.addresses": (
        lambda n: arp(spread(n, 20), HOST, inside(n), "request", "02:00:00:00:00:07"),
        *(60, 59),
    ),
    "arp-spoofing.claims": (spoofing, 2, 1),
    "alerts.signatures": (alerts, 2, 1),
}
