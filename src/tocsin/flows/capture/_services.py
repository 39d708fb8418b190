"""What ports and the first bytes of a payload say about a flow."""

from functools import cache

import numpy as np

from tocsin.flows.capture._layout import TCP, UDP

# The ports that Zeek's base scripts take for servers when they did not see who spoke first.
_TCP_SERVERS = (
    21, 22, 25, 53, 80, 81, 88, 135, 139, 143, 389, 443, 445, 502, 563, 585, 587, 614, 631, 636,
    989, 990, 992, 993, 995, 1080, 1434, 1883, 2811, 3128, 3268, 3306, 3389, 5222, 5223, 5269,
    5432, 6379, 6666, 6667, 6668, 6669, 8000, 8080, 8888, 20000,
)  # fmt: skip
_UDP_SERVERS = (
    53, 67, 88, 123, 137, 161, 162, 389, 443, 514, 1812, 2123, 2152, 3389, 3544, 4789, 5060, 5072,
    5353, 5355, 6081, 20000,
)  # fmt: skip
_INTERACTIVE = (21, 22, 23, 513)  # FTP, SSH, Telnet and rlogin may idle for an hour

SERVER, INTERACTIVE = 1, 2

# A "220" greeting is FTP or SMTP; off their usual ports the client's first word tells which.
SERVICES = (
    None, None, "ssh", "ftp", "ssl", "http", "smtp", "rdp", "smb", "rfb", "dns", "ntp", "dhcp",
    "quic", "dtls", "snmp", "sip", "syslog", "imap", "pop3", "mysql", "mqtt", "modbus",
)  # fmt: skip
UNKNOWN, GREETED, SSH, FTP = range(4)

RULE = np.dtype(
    [
        ("protocol", "u1"),
        ("mask", "i8"),
        ("value", "i8"),
        ("port", "u2"),  # either end's; 0 for any
        ("payload", "u1"),  # the least length
        ("after", "u1"),  # GREETED, if only then
        ("service", "u1"),
    ],
    align=True,
)


def _rule(
    service: str | int,
    value: bytes,
    mask: bytes = b"",
    *,
    port: int = 0,
    payload: int = 0,
    after: int = UNKNOWN,
) -> tuple[int, ...]:
    """A payload that starts with `value`, in the bits that are set in `mask` (by default all)."""
    mask_bits, value_bits = (
        int.from_bytes(bits.ljust(8, b"\0"), "big", signed=True)
        for bits in (mask or b"\xff" * len(value), value)
    )
    code = service if isinstance(service, int) else SERVICES.index(service)
    return mask_bits, value_bits, port, payload or len(value), after, code


@cache
def rules() -> np.ndarray:
    """The signatures of services; the first that matches counts."""
    x = bytes.fromhex
    http = b"GET ", b"POST ", b"HTTP/1.", b"HEAD ", b"PUT ", b"CONNECT ", b"DELETE ", b"OPTIONS "
    by_protocol = {
        TCP: [
            _rule("ssl", x("160300000000"), x("fffffc0000fc")),  # a client's or server's hello
            *(_rule("http", word) for word in http),
            _rule("ssh", b"SSH-"),
            _rule("ftp", b"220", port=21),
            *(_rule("smtp", b"220", port=port) for port in (25, 587)),
            _rule(GREETED, b"220"),
            *(_rule("smtp", word, x("dfdfdfdfff"), after=GREETED) for word in (b"EHLO ", b"HELO ")),
            *(_rule("ftp", word, after=GREETED) for word in (b"USER ", b"AUTH ", b"FEAT", b"OPTS")),
            _rule("smb", x("00000000fe") + b"SMB", x("ff000000feffffff")),
            _rule("rdp", x("0300000000e0"), x("ffff000000ff"), port=3389),
            _rule("rfb", b"RFB 00"),
            _rule("dns", x("0000000000000001"), x("000000007000ffff"), port=53, payload=14),
            _rule("imap", b"* OK"),
            _rule("pop3", b"+OK", port=110),
            _rule("mysql", x("000000000a"), x("0000ffffff"), port=3306),
            _rule("mqtt", x("10000004") + b"MQTT", x("ff00ffffffffffff")),
            _rule("modbus", bytes(5), x("0000ffffff"), port=502, payload=8),
        ],
        UDP: [
            # Fewer than 256 questions and answers. Zeek logs NetBIOS names, mDNS and LLMNR as DNS.
            *(
                _rule("dns", bytes(7), x("00000000ff00ff"), port=port, payload=12)
                for port in (53, 5353, 5355, 137)
            ),
            *(_rule("quic", x(start), x("c0ffffffff")) for start in ("c000000001", "c06b3343cf")),
            *(_rule("ntp", x(version), x("38"), port=123, payload=8) for version in ("20", "08")),
            _rule("ntp", x("10"), x("30"), port=123, payload=8),  # versions 2 and 3
            _rule("dhcp", x("000106"), x("fcffff"), port=67, payload=240),
            _rule("dtls", x("16fefd0000"), x("fffffdffff")),
            *(_rule("snmp", x("30"), port=port, payload=20) for port in (161, 162)),
            *(_rule("sip", word) for word in (b"SIP/2.0 ", b"INVITE s", b"REGISTER", b"OPTIONS ")),
            _rule("syslog", b"<", port=514),
        ],
    }
    return np.array([(of, *rule) for of, group in by_protocol.items() for rule in group], RULE)


@cache
def port_traits() -> np.ndarray:
    """SERVER and INTERACTIVE bits for each port of UDP (row 0) and TCP (row 1)."""
    traits = np.zeros((2, 1 << 16), np.uint8)
    traits[0, _UDP_SERVERS] = SERVER
    traits[1, _TCP_SERVERS] = SERVER
    traits[1, _INTERACTIVE] |= INTERACTIVE
    return traits
