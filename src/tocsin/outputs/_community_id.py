"""Community ID v1, the flow hash that Zeek, Suricata, Arkime and Wireshark share."""

import struct
from base64 import b64encode
from hashlib import sha1

from tocsin.outputs._fields import PORT_PROTOCOLS, Record, address, protocol_number

# By IP version, the ICMP types that answer one another.
_ICMP_PAIRS = {
    4: ((8, 0), (10, 9), (13, 14), (15, 16), (17, 18)),
    6: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
_COUNTERPARTS = {
    version: dict(pairs) | {reply: request for request, reply in pairs}
    for version, pairs in _ICMP_PAIRS.items()
}


def community_id(flow: Record) -> str | None:
    """The hash of a flow's ends and protocol with seed 0, or None if one of them is unknown."""
    src, dst = address(flow["src_ip"]), address(flow["dst_ip"])
    if src is None or dst is None or src.version != dst.version:
        return None
    number = protocol_number(flow["proto"], src.version)
    ports, two_way = [], True
    if flow["proto"] in PORT_PROTOCOLS:
        ports = [flow["src_port"], flow["dst_port"]]
    elif flow["proto"] == "icmp":
        kind, counterparts = flow["src_port"], _COUNTERPARTS[src.version]
        ports, two_way = [kind, counterparts.get(kind, flow["dst_port"])], kind in counterparts
    if number is None or not all(port is not None and 0 <= port <= 0xFFFF for port in ports):
        return None
    if two_way and (src.packed, ports) > (dst.packed, ports[::-1]):
        src, dst, ports = dst, src, ports[::-1]
    key = b"\0\0" + src.packed + dst.packed + struct.pack(f"!Bx{len(ports)}H", number, *ports)
    return "1:" + b64encode(sha1(key, usedforsecurity=False).digest()).decode()


def community_ids(incident: Record) -> list[str]:
    """The distinct hashes of an incident's sample flows, in their order."""
    return list(dict.fromkeys(filter(None, map(community_id, incident["evidence"]))))
