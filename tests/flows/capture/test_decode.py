import itertools
import random
from ipaddress import IPv6Address

import pytest
from packets import CLIENT, SERVER, ethernet, fragments, ip, pcap, tcp, udp, vxlan, wrappings

from tocsin.flows import FLOW_SCHEMA

ENDS = {4: (CLIENT, SERVER), 6: ("2001:db8::1", "2001:db8:0:1::")}
KEY = "src_ip", "src_port", "dst_ip", "dst_port", "proto"
SIZES = "src_packets", "src_bytes", "src_payload"


def raw(*packets):
    return pcap([(0, packet) for packet in packets], link=101)


@pytest.mark.parametrize("version", ENDS)
def test_every_link_and_tunnel_gives_the_inner_flow_alone(metered, version):
    src, dst = ENDS[version]
    packet = ip(src, dst, *udp(4000, 5000, b"hello"))
    expected = [(src, 4000, dst, 5000, "udp", 1, len(packet), 5)]
    for name, (link, frame) in wrappings(packet).items():
        flows, _ = metered(pcap([(0, frame)], link=link))
        assert flows.select(*KEY, *SIZES).rows() == expected, name
        assert flows.schema == FLOW_SCHEMA


def test_ipv6_addresses_are_canonical(metered):
    choose = random.Random(0).choice
    addresses = [
        IPv6Address(":".join(choose(["1", "a0", "b00", "fedc"]) if on else "0" for on in groups))
        for groups in itertools.product([False, True], repeat=8)
    ]
    flows, _ = metered(raw(*(ip(address, "fe80::9", *udp(1, 2)) for address in addresses)))
    assert flows["src_ip"].to_list() == [str(address) for address in addresses]


def test_ipv4_addresses(metered):
    addresses = [f"{n}.{255 - n}.{n // 2}.{n}" for n in range(256)]
    flows, _ = metered(raw(*(ip(CLIENT, address, *udp(1, 2)) for address in addresses)))
    assert flows["dst_ip"].to_list() == addresses


def test_options_and_extension_headers_are_skipped(metered):
    _, datagram = udp(4000, 5000, b"hello")
    chain = (
        b"\x2b\0" + bytes(6) + b"\x33\1" + bytes(14) + b"\x3c\1" + bytes(10) + b"\x11" + bytes(7)
    )
    with_options = b"\x46" + ip(CLIENT, SERVER, 17, bytes(4) + datagram)[1:]
    flows, _ = metered(raw(ip(*ENDS[6], 0, chain + datagram), with_options))
    assert flows.select("dst_port", "proto", "src_payload").rows() == [(5000, "udp", 5)] * 2


def test_segmentation_offload_takes_the_length_on_the_wire(metered):
    packet = ip(CLIENT, SERVER, *tcp(4000, 80, "A", bytes(3000)))
    flows, _ = metered(pcap([(0, ethernet(packet[:2] + bytes(2) + packet[4:]))], snap=96))
    assert flows.select(SIZES).rows() == [(1, 3040, 3000)]


def test_a_short_snap_length_is_not_malformed(metered):
    frames = [(0, ethernet(ip(CLIENT, SERVER, *tcp(4000, 80, "S", bytes(100)))))]
    for snap, port, state in [(54, 80, "S0"), (38, 80, "OTH"), (34, None, "OTH")]:
        flows, report = metered(pcap(frames, snap=snap))
        assert flows.select("dst_port", "state", "src_bytes").rows() == [(port, state, 140)]
        assert not report.malformed
    flows, report = metered(pcap(frames, snap=30))
    assert (len(flows), report.ignored.total(), report.incomplete) == (0, 1, False)
    assert "snap length" in report.warnings[0]


@pytest.mark.parametrize("payload", [b"", b"\xff" * 40], ids=["missing", "bogus"])
def test_every_ip_protocol_gives_a_flow(metered, payload):
    flows, report = metered(raw(*(ip(CLIENT, SERVER, number, payload) for number in range(256))))
    assert len(flows) == 256
    assert {"icmp", "tcp", "udp", "gre", "esp", "253"} <= set(flows["proto"])
    assert flows["dst_port"].count() == (4 if payload else 0)
    assert not report.malformed


def test_frames_without_a_flow_are_counted_by_cause(metered):
    packet = ip(CLIENT, SERVER, *udp(1, 2))
    frames = [
        ethernet(bytes(28), 0x0806),
        ethernet(ip(CLIENT, SERVER, *vxlan(ethernet(bytes(28), 0x0806)))),
        ethernet(bytes(46), 0x88CC),
        ethernet(packet[:12]),
        b"short",
        ethernet(b"\x43" + packet[1:]),
        ethernet(packet[:2] + b"\0\5" + packet[4:]),
    ]
    flows, report = metered(pcap([(0, frame) for frame in frames]))
    assert flows.is_empty()
    assert report.ignored == {"ARP": 2, "not IP": 1}
    assert report.malformed == {"frame shorter than its headers": 2, "invalid IP header": 2}


def test_tunnel_depth_is_limited(metered):
    nested = [ip(CLIENT, SERVER, *udp(1, 2))]
    for _ in range(9):
        nested.append(ip("172.16.0.1", "172.16.0.2", 4, nested[-1], fragment=(1, 0, True)))
    flows, report = metered(raw(*[nested[8]] * 3000, nested[9]))
    assert flows.select("src_ip", "src_packets").rows() == [(CLIENT, 3000)]
    assert report.malformed == {"more than 8 nested tunnels": 1}


def test_other_traffic_on_a_tunnel_port_is_a_flow(metered):
    flows, _ = metered(
        raw(*(ip(CLIENT, SERVER, *udp(9, 4789, byte * 16)) for byte in [b"a", b"x"]))
    )
    assert flows.select("dst_port", "src_packets").rows() == [(4789, 2)]


@pytest.mark.parametrize("version", ENDS)
def test_fragments_join_their_flow_in_any_order(metered, version):
    pieces = fragments(*ENDS[version], *udp(4000, 5000, bytes(3000)), size=1200)
    for order in itertools.permutations(pieces):
        flows, _ = metered(raw(*order))
        assert flows.select("dst_port", *SIZES).rows() == [(5000, 3, sum(map(len, pieces)), 3000)]


def test_orphan_fragments_are_traffic_to_their_destination(metered):
    pieces = fragments(SERVER, CLIENT, *udp(53, 5000, bytes(3000)), size=1200)[1:]
    flows, _ = metered(raw(*pieces))
    expected = SERVER, None, CLIENT, None, "udp", 2, sum(map(len, pieces)), 1808
    assert flows.select(*KEY, *SIZES).rows() == [expected]


def test_a_fragmented_tunnel_packet_counts_once(metered):
    inner = ip(CLIENT, SERVER, *udp(4000, 5000, bytes(3000)))
    pieces = fragments("172.16.0.1", "172.16.0.2", *vxlan(ethernet(inner)), size=1200)
    for order in itertools.permutations(pieces):
        flows, report = metered(raw(*order))
        assert flows.select("src_ip", *SIZES).rows() == [(CLIENT, 1, len(inner), 3000)]
        assert report.ignored.total() == 2


def test_a_syn_split_into_tiny_fragments_is_still_a_syn(metered):
    probe = fragments(CLIENT, SERVER, *tcp(53, 5000, "S", seq=77), size=8)
    flows, _ = metered(raw(*probe, ip(SERVER, CLIENT, *tcp(5000, 53, "RA", ack=78))))
    assert flows.select("dst_port", "state", "src_payload").rows() == [(5000, "REJ", 0)]
