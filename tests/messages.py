"""Builds the messages of application protocols for tests. Wherever a secret can go, SECRET does."""

import hmac
import struct
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from ipaddress import ip_address
from uuid import UUID

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding
from packets import CLIENT, SERVER, conversation, ethernet, icmp, ip, udp

SECRET = b"hunter2hunter2"
SVCCTL = "367abb81-9844-35f1-ad32-98f038001003"


def sized(size, data):
    return len(data).to_bytes(size) + data


def dns(name, answers=None, *, id=7, kind=1, code=0):
    """A query or, with `answers` (addresses, names, or bytes for TXT), a reply."""

    def labels(text):
        return b"".join(sized(1, it.encode()) for it in text.split(".")) + b"\0"

    def answer(it):
        if isinstance(it, bytes):
            kind, data = 16, sized(1, it)
        elif it[-1].isalpha() and ":" not in it:
            kind, data = 5, labels(it)
        else:
            kind, data = 28 if ":" in it else 1, ip_address(it).packed
        return struct.pack(">HHHI", 0xC00C, kind, 1, 60) + sized(2, data)

    flags = 0x0100 if answers is None else 0x8180 | code
    header = struct.pack(">HHHH4x", id, flags, 1, len(answers or ()))
    return (
        header + labels(name) + struct.pack(">HH", kind, 1) + b"".join(map(answer, answers or ()))
    )


def record(handshake):
    return b"\x16\3\1" + sized(2, handshake)


def client_hello(name="example.com", *, padding=0):
    extensions = [
        (0x1A1A, b""),
        (43, sized(1, b"\x2a\x2a\3\4\3\3")),
        (21, bytes(padding)),
        *([(0, sized(2, b"\0" + sized(2, name.encode())))] if name else []),
        (16, sized(2, b"\2h2\x08http/1.1")),
        (13, sized(2, b"\x08\4\4\3")),
    ]
    listed = b"".join(kind.to_bytes(2) + sized(2, data) for kind, data in extensions)
    ciphers = sized(2, b"\x0a\x0a\x13\2\x13\1")
    body = b"\3\3" + bytes(32) + sized(1, SECRET) + ciphers + b"\1\0" + sized(2, listed)
    return b"\1" + sized(3, body)


def server_hello(version=b"\3\3"):
    extensions = b"\0\x2b\0\2\3\4" if version == b"\3\4" else b""
    return b"\2" + sized(3, b"\3\3" + bytes(32) + b"\0\x13\1\0" + sized(2, extensions))


@cache
def certificate(subject="CN=example.com,O=Example", issuer=None):
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    names = (x509.Name.from_rfc4514_string(it) for it in (issuer or subject, subject))
    dates = datetime(2023, 1, 1, tzinfo=UTC), datetime(2033, 1, 1, tzinfo=UTC)
    made = x509.CertificateBuilder(*names, key.public_key(), 1, *dates).sign(key, None)
    return b"\x0b" + sized(3, sized(3, sized(3, made.public_bytes(Encoding.DER))))


def quic_initial(pieces, number=0, connection=b"12345678"):
    """A client's packet with CRYPTO frames of (offset, bytes)."""

    def expand(secret, label, size):
        about = size.to_bytes(2) + sized(1, b"tls13 " + label) + b"\0\1"
        return hmac.digest(secret, about, "sha256")[:size]

    salt = bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a")
    secret = expand(hmac.digest(salt, connection, "sha256"), b"client in", 32)
    frames = b"".join(
        struct.pack(">BHH", 6, 0x4000 | at, 0x4000 | len(it)) + it for at, it in pieces
    )
    frames = frames.ljust(1200, b"\0")
    header = b"\0\0\0\1" + sized(1, connection) + struct.pack(">xxH", 0x4000 | len(frames) + 17)
    nonce = (int.from_bytes(expand(secret, b"quic iv", 12)) ^ number).to_bytes(12)
    cipher = AESGCM(expand(secret, b"quic key", 16))
    sealed = cipher.encrypt(nonce, frames, b"\xc0" + header + bytes([number]))
    masking = Cipher(algorithms.AES(expand(secret, b"quic hp", 16)), modes.ECB())
    mask = masking.encryptor().update(sealed[3:19])
    return bytes([0xC0 ^ mask[0] & 15]) + header + bytes([number ^ mask[1]]) + sealed


def request(target="/a/b.php?key=", host="example.com", method="GET", body=b"", agent="curl/8"):
    secret = SECRET.decode()
    target += secret if target.endswith("=") else ""
    lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", f"User-Agent: {agent}"]
    lines += [f"Cookie: id={secret}", f"Authorization: Bearer {secret}"]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode() + body


def response(body=b"MZ" + SECRET, status=200, size=None):
    size = len(body) if size is None else size
    head = b"HTTP/1.1 %d OK\r\nSet-Cookie: %s\r\nContent-Length: %d\r\n\r\n" % (
        status,
        SECRET,
        size,
    )
    return head + body


def der(tag, *members):
    data = b"".join(members)
    return bytes([tag]) + (sized(1, data) if len(data) < 128 else b"\x82" + sized(2, data))


def tagged(**fields):
    """A sequence of explicitly tagged members, given as `_0=...`."""
    return der(0x30, *(der(0xA0 + int(tag[1:]), value) for tag, value in fields.items()))


def integer(value):
    return der(2, bytes([value]))


def principal(name):
    return tagged(_0=integer(1), _1=der(0x30, *(der(0x1B, it.encode()) for it in name.split("/"))))


def kerberos_request(client="alice", service="krbtgt/CORP", kind=10):
    body = tagged(_1=principal(client), _2=der(0x1B, b"CORP"), _3=principal(service))
    padata = der(0x30, tagged(_1=integer(2), _2=der(4, SECRET * 20)))
    return der(0x60 + kind, tagged(_1=integer(5), _2=integer(kind), _3=padata, _4=body))


def kerberos_reply(client="alice", service="krbtgt/CORP", kind=11, cipher=18):
    sealed = tagged(_0=integer(cipher), _2=der(4, SECRET * 20))
    ticket = der(
        0x61, tagged(_0=integer(5), _1=der(0x1B, b"CORP"), _2=principal(service), _3=sealed)
    )
    fields = tagged(_0=integer(5), _1=integer(kind), _4=principal(client), _5=ticket, _6=sealed)
    return der(0x60 + kind, fields)


def kerberos_error(code):
    return der(0x7E, tagged(_0=integer(5), _1=integer(30), _6=integer(code)))


def ldap(operation, id=1):
    return der(0x30, integer(id), operation)


def ldap_search():
    equal = (
        der(0xA3, der(4, a), der(4, b)) for a, b in [(b"objectClass", b"user"), (b"pw", SECRET)]
    )
    options = der(10, b"\2"), der(10, b"\0"), integer(0), integer(0), der(1, b"\0")
    condition = der(0xA0, *equal, der(0x87, b"adminCount"))
    return ldap(der(0x63, der(4, b"DC=corp"), *options, condition, der(0x30)), 2)


def ntlm(account="alice"):
    name = account.encode("utf-16-le")
    fields = struct.pack("<8xHHI8xHHI16xI", 14, 14, 64, len(name), len(name), 78, 1)
    return b"NTLMSSP\0\3\0\0\0" + fields + SECRET + name


def rpc(kind, body):
    return struct.pack("<BxBBIH2xI", 5, kind, 3, 0x10, 16 + len(body), 1) + body


def rpc_bind(interface=SVCCTL):
    return rpc(11, struct.pack("<8xIHH", 1, 0, 1) + UUID(interface).bytes_le + bytes(24))


def rpc_call(number):
    return rpc(0, struct.pack("<4xHH", 0, number) + SECRET)


def smb(command, id, body, *, reply=False, status=0):
    header = struct.pack("<4s4xIH2xI4xQ4xI24x", b"\xfeSMB", status, command, reply, id, 9)
    return sized(4, header + body)


def smb_session(share=r"\\server\ADMIN$", file="tool.exe"):
    """A login, a file that is written, and a service that is made through a pipe."""

    def opening(id, name):
        body = struct.pack("<44xHH8x", 120, 2 * len(name)) + name.encode("utf-16-le")
        return smb(5, id, body), smb(5, id, bytes(64) + bytes([id]) * 16, reply=True)

    def writing(id, handle, data):
        body = struct.pack("<2xHI8x16s16x", 112, len(data), bytes([handle]) * 16) + data
        return smb(9, id, body), smb(9, id, bytes(16), reply=True)

    tree = struct.pack("<4xHH", 72, 2 * len(share)) + share.encode("utf-16-le")
    return [
        *(smb(1, 1, bytes(24) + ntlm()), smb(1, 1, bytes(8), reply=True)),
        *(smb(3, 2, tree), smb(3, 2, bytes(16), reply=True)),
        *opening(3, file),
        *writing(4, 3, b"MZ" + SECRET * 400),
        *opening(5, "svcctl"),
        *writing(6, 5, rpc_bind()),
        *writing(7, 5, rpc_call(12)),
    ]


def old_smb_session():
    def message(command, id, words=b"", data=b"", reply=False):
        header = struct.pack("<4sB4xB14xH4xH", b"\xffSMB", command, 0x80 * reply, 9, id)
        body = bytes([len(words) // 2]) + words + struct.pack("<H", len(data)) + data
        return sized(4, header + body)

    def through_pipe(id, data):
        return message(0x25, id, struct.pack("<24xH2xHH", 67, 0x26, 4), data)

    passwords = struct.pack("<B13xHH8x", 0xFF, len(SECRET), 0)
    tree = message(0x75, 2, struct.pack("<B5xH", 0xFF, 1), b"\0\\\\server\\IPC$\0")
    return [
        *(message(0x73, 1, passwords, SECRET + b"alice\0"), message(0x73, 1, reply=True)),
        *(tree, message(0x75, 2, reply=True)),
        message(0xA2, 3, b"\xff" + bytes(47), b"\\svcctl\0"),
        message(0xA2, 3, b"\xff\0\0\0\0\4\0\0", reply=True),
        *(through_pipe(4, rpc_bind()), message(0x25, 4, reply=True)),
        through_pipe(5, rpc_call(12)),
    ]


def dhcp_request(address=CLIENT, name="Laptop-7", mac=b"\2\0\0\0\0\7"):
    options = b"\x35\1\3\x32\4" + ip_address(address).packed + b"\x0c" + sized(1, name.encode())
    return b"\1\1\6" + bytes(25) + mac + bytes(202) + b"\x63\x82\x53\x63" + options + b"\xff"


def arp(sender=CLIENT, target="10.0.0.2", operation=1, mac=b"\2\0\0\0\0\7"):
    addresses = mac + ip_address(sender).packed + bytes(6) + ip_address(target).packed
    return ethernet(struct.pack(">HHBBH", 1, 0x0800, 6, 4, operation) + addresses, 0x0806)


def talk(port, *turns, segment=1400, server_first=False, client_port=40000, **options):
    """Frames of a TCP connection whose ends take turns."""
    steps = [
        ("><"[(number + server_first) % 2] + "PA", turn[at : at + segment])
        for number, turn in enumerate(turns)
        for at in range(0, len(turn), segment)
    ]
    script = [">S", "<SA", ">A", *steps, ">FA", "<FA", ">A"]
    return conversation(script, ports=(client_port, port), **options)


def exchange(port, *turns, client_port=40000, start=0.0, client=CLIENT, server=SERVER):
    """Frames of a UDP flow whose ends take turns. An empty turn is passed."""
    ways = (client, server, client_port, port), (server, client, port, client_port)
    return [
        (start + at / 100, ethernet(ip(*ways[at % 2][:2], *udp(*ways[at % 2][2:], turn))))
        for at, turn in enumerate(turns)
        if turn
    ]


def sessions(segment=1400):
    """For each protocol, the frames of a short session."""

    def lines(*texts):
        return [it.replace(b"*", SECRET) + b"\r\n" for it in texts]

    hello = client_hello(padding=1500)
    bind = ldap(der(0x60, integer(3), der(4, b"cn=alice"), der(0x80, SECRET)))
    plain = b"AUTH PLAIN " + b64encode(b"\0alice\0" + SECRET)
    streams = {
        "dns": (53, sized(2, dns("example.com")), sized(2, dns("example.com", [SERVER, SECRET]))),
        "tls": (8443, record(hello), record(server_hello()) + record(certificate())),
        "http": (
            81,
            request(method="POST", body=SECRET * 200),
            response(),
            request("/2"),
            response(b"", 404),
        ),
        "proxy": (
            *(3128, request("user:hunter2hunter2@example.com:443", method="CONNECT")),
            *(b"HTTP/1.1 200 OK\r\n\r\n", record(hello), record(server_hello(b"\3\4"))),
        ),
        "smb": (445, *smb_session()),
        "old smb": (445, *old_smb_session()),
        "rpc": (49667, rpc_bind(), rpc(12, bytes(40)), rpc(16, bytes(12) + ntlm()) + rpc_call(12)),
        "kerberos": (88, sized(4, kerberos_request()), sized(4, kerberos_reply())),
        "ldap": (389, bind, ldap(der(0x61, der(10, b"\x31"), der(4), der(4))), ldap_search()),
    }
    greeted = {
        "ftp": (21, *lines(b"220 hi", b"USER alice", b"331 go on", b"PASS *", b"530 no")),
        "smtp": (587, *lines(b"220 hi", b"EHLO a", b"250-a\r\n250 b", plain, b"235 yes")),
        "pop3": (110, *lines(b"+OK", b"USER alice", b"+OK", b"PASS *", b"-ERR no")),
        "imap": (143, b"* OK\r\n", *lines(b'a1 LOGIN "alice" *', b"a1 OK done")),
    }
    halves = (quic_initial([(at, hello[at : at + 900])], at // 900) for at in (900, 0))
    echoes = (ip(CLIENT, SERVER, *icmp(8, 0, SECRET)), ip(SERVER, CLIENT, *icmp(0, 0, SECRET * 2)))
    return {
        **{name: talk(*it, segment=segment) for name, it in streams.items()},
        **{name: talk(*it, segment=segment, server_first=True) for name, it in greeted.items()},
        "udp dns": exchange(
            53, dns("Example.COM"), dns("Example.COM", ["cdn.example.net", "2001:db8::1"])
        ),
        "udp kerberos": exchange(88, kerberos_request(), kerberos_error(24)),
        "quic": exchange(443, next(halves), b"", next(halves)),
        "dhcp": exchange(67, dhcp_request(), client_port=68),
        "icmp": list(enumerate(map(ethernet, echoes))),
        "arp": [(0, arp())],
    }
