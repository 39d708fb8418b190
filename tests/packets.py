"""Builds packets and capture files for tests. Checksums are left at zero.

pcap([(0.5, ethernet(ip("10.0.0.1", "10.0.0.2", *udp(4000, 53, b"question"))))])
"""

import struct
from ipaddress import ip_address

CLIENT, SERVER = "10.0.0.1", "192.0.2.7"
START = 1_700_000_000  # packets' times count from here
FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16, "U": 32}


# Each of these gives a protocol number and its bytes, as the last two arguments of `ip`.
def tcp(src_port, dst_port, flags="S", payload=b"", *, seq=0, ack=0):
    bits = sum(FLAGS[flag] for flag in flags)
    header = struct.pack(">HHIIBBH4x", src_port, dst_port, seq % 2**32, ack % 2**32, 0x50, bits, 1)
    return 6, header + payload


def udp(src_port, dst_port, payload=b""):
    return 17, struct.pack(">HHH2x", src_port, dst_port, 8 + len(payload)) + payload


def icmp(kind, code=0, payload=b"", *, version=4):
    return (1 if version == 4 else 58), struct.pack(">BB6x", kind, code) + payload


def gre(kind, inner, *, flags=0):
    return 47, struct.pack(">HH", flags, kind) + bytes(4 * flags.bit_count()) + inner


def vxlan(frame):
    return udp(50000, 4789, b"\x08" + bytes(7) + frame)


def geneve(frame, options=b""):
    return udp(50000, 6081, struct.pack(">BxH4x", len(options) // 4, 0x6558) + options + frame)


def ip(src, dst, protocol, payload, *, fragment=None):
    """IPv4 or IPv6, as the addresses are. `fragment` is (id, offset in bytes, more to come)."""
    addresses = ip_address(src).packed + ip_address(dst).packed
    number, offset, more = fragment or (0, 0, False)
    if len(addresses) == 8:
        fields = 0x45, 20 + len(payload), number, offset // 8 | more << 13, 64, protocol
        return struct.pack(">BxHHHBB2x", *fields) + addresses + payload
    if fragment:
        protocol, payload = 44, struct.pack(">BxHI", protocol, offset | more, number) + payload
    return struct.pack(">IHBB", 6 << 28, len(payload), protocol, 64) + addresses + payload


def fragments(src, dst, protocol, payload, size, number=7):
    pieces = [(at, payload[at : at + size]) for at in range(0, len(payload), size)]
    return [
        ip(src, dst, protocol, piece, fragment=(number, at, at + size < len(payload)))
        for at, piece in pieces
    ]


def ether_type(packet):
    return b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"


def ethernet(payload, kind=None):
    """A frame around an IP packet, or around anything else if `kind` is its EtherType."""
    return b"\x02" * 12 + (ether_type(payload) if kind is None else kind.to_bytes(2)) + payload


def conversation(script, *, client=CLIENT, server=SERVER, ports=(40000, 80), start=0.0, seq=1000):
    """Timed frames of one TCP connection, 0.1 s apart, with true sequence numbers.

    Steps are like ">S" (the client's SYN), "<SA", or (">PA", payload); a number is a pause.
    """
    ends = {">": (client, server, *ports), "<": (server, client, *reversed(ports))}
    next_seq, frames = {">": seq, "<": seq + 5000}, []
    for step in script.split() if isinstance(script, str) else script:
        if isinstance(step, int | float):
            start += step
            continue
        (way, *flags), payload = (step, b"") if isinstance(step, str) else step
        src, dst, *both_ports = ends[way]
        ack = next_seq["<" if way == ">" else ">"]
        segment = tcp(*both_ports, flags, payload, seq=next_seq[way], ack=ack)
        frames.append((start, ethernet(ip(src, dst, *segment))))
        next_seq[way] += len(payload) + ("S" in flags) + ("F" in flags)
        start += 0.1
    return frames


def pcap(frames, *, link=1, order="<", nanoseconds=False, snap=262144):
    """A file of (seconds after START, frame) pairs."""
    magic, units = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(order + "IHH8xII", magic, 2, 4, snap, link)]
    for time, frame in frames:
        seconds, fraction = divmod(START * units + round(time * units), units)
        header = struct.pack(order + "4I", seconds, fraction, len(frame[:snap]), len(frame))
        parts.append(header + frame[:snap])
    return b"".join(parts)


def block(kind, body, order="<"):
    """A pcapng block."""
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng(frames, *, links=(1,), order="<", resolution=6, offset=0):
    """One section. A third item after a frame is the number of its interface."""
    units = 2 ** (resolution - 128) if resolution > 128 else 10**resolution
    options = struct.pack(order + "HHB3xHHq4x", 9, 1, resolution, 14, 8, offset)
    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    parts += [block(1, struct.pack(order + "H6x", link) + options, order) for link in links]
    for time, frame, *interface in frames:
        ticks = divmod((START - offset) * units + round(time * units), 2**32)
        header = struct.pack(order + "5I", *(interface or [0]), *ticks, len(frame), len(frame))
        parts.append(block(6, header + frame, order))
    return b"".join(parts)


def wrappings(packet):
    """An IP packet in each supported link type and tunnel: name -> (link type, frame)."""
    kind, frame = ether_type(packet), ethernet(packet)
    is_v4 = kind == b"\x08\x00"
    ppp = (b"\x00\x21" if is_v4 else b"\x00\x57") + packet
    pppoe = struct.pack(">HHH", 0x1100, 1, len(ppp)) + ppp
    label, last_label = b"\x00\x01\x00\x40", b"\x00\x02\x01\x40"

    def tunnel(protocol, payload, ends=("172.16.0.1", "172.16.0.2")):
        return 1, ethernet(ip(*ends, protocol, payload))

    return {
        "ethernet": (1, frame),
        "padded": (1, frame + bytes(12)),
        "vlan": (1, ethernet(b"\0\1" + kind + packet, 0x8100)),
        "qinq": (1, ethernet(b"\0\1\x81\0\0\2" + kind + packet, 0x88A8)),
        "snap": (1, ethernet(b"\xaa\xaa\x03\0\0\0" + kind + packet, 8 + len(packet))),
        "mpls": (1, ethernet(label + last_label + packet, 0x8847)),
        "pseudowire": (1, ethernet(last_label + bytes(4) + frame, 0x8847)),
        "pppoe": (1, ethernet(pppoe, 0x8864)),
        "ppp": (9, b"\xff\x03" + ppp),
        "compressed ppp": (9, ppp[1:]),
        "cisco hdlc": (104, b"\x0f\0" + kind + packet),
        "sll": (113, bytes(14) + kind + packet),
        "sll2": (276, kind + bytes(18) + packet),
        "raw": (101, packet),
        "loopback": (0, struct.pack("<I", 2 if is_v4 else 30) + packet),
        "ip in ipv4": tunnel(4 if is_v4 else 41, packet),
        "ip in ipv6": tunnel(4 if is_v4 else 41, packet, ("fd00::1", "fd00::2")),
        "gre": tunnel(*gre(int.from_bytes(kind), packet)),
        "gre with options": tunnel(*gre(0x6558, frame, flags=0xB000)),
        "erspan 1": tunnel(*gre(0x88BE, frame)),
        "erspan 2": tunnel(*gre(0x88BE, b"\x10" + bytes(7) + frame, flags=0x1000)),
        "erspan 3": tunnel(*gre(0x22EB, b"\x20" + bytes(10) + b"\1" + bytes(8) + frame)),
        "vxlan": tunnel(*vxlan(frame)),
        "geneve": tunnel(*geneve(frame, bytes(8))),
        "vxlan in gre": tunnel(*gre(0x0800, ip("172.17.0.1", "172.17.0.2", *vxlan(frame)))),
    }
