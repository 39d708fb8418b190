import struct
from datetime import UTC, datetime, timedelta

import pytest
from packets import CLIENT, SERVER, START, block, ethernet, ip, pcap, pcapng, udp

from tocsin.flows import is_capture

PACKET = ip(CLIENT, SERVER, *udp(4000, 5000, b"hello"))
FRAMES = [(0.25, ethernet(PACKET)), (1.75, ethernet(PACKET))]
FILES = {
    "pcap": pcap(FRAMES),
    "big-endian pcap": pcap(FRAMES, order=">"),
    "nanosecond pcap": pcap(FRAMES, nanoseconds=True),
    "big-endian nanosecond pcap": pcap(FRAMES, order=">", nanoseconds=True),
    "pcapng": pcapng(FRAMES),
    "big-endian pcapng": pcapng(FRAMES, order=">"),
    "nanosecond pcapng": pcapng(FRAMES, resolution=9),
    "binary-fraction pcapng": pcapng(FRAMES, resolution=128 + 10),
    "offset pcapng": pcapng(FRAMES, offset=START - 5),
    "two-interface pcapng": pcapng([FRAMES[0], (1.75, PACKET, 1)], links=(1, 101)),
    "two-section pcapng": pcapng(FRAMES[:1]) + pcapng([(1.75, PACKET)], links=[101], order=">"),
    "annotated pcapng": pcapng(FRAMES) + block(10, bytes(2_000_000)) + block(5, bytes(12)),
}


@pytest.mark.parametrize("name", FILES)
def test_every_variant_gives_the_same_flow(metered, name):
    flows, report = metered(FILES[name])
    first = datetime.fromtimestamp(START, UTC) + timedelta(seconds=0.25)
    assert flows.select("ts", "duration", "src_packets").rows() == [(first, 1.5, 2)]
    assert is_capture(FILES[name][:4])
    assert (report.format, report.unit) == (name.split()[-1], "packets")
    assert (report.records, report.flows, report.warnings, report.failure) == (2, 1, [], None)


def test_simple_and_obsolete_packet_blocks(metered):
    frame = ethernet(PACKET)
    ticks = divmod((START + 3) * 10**6, 2**32)
    obsolete = block(2, struct.pack("<HH4I", 0, 9, *ticks, len(frame), len(frame)) + frame)
    flows, _ = metered(pcapng([(0, frame)]) + obsolete + block(3, struct.pack("<I", 47) + frame))
    assert flows.select("duration", "src_packets").rows() == [(3, 3)]


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_cut_anywhere_in_the_last_packet_is_a_warning(metered, write):
    for length in range(len(write(FRAMES[:1])) + 1, len(write(FRAMES)), 7):
        flows, report = metered(write(FRAMES)[:length])
        assert flows["src_packets"].to_list() == [1]
        assert report.warnings == ["the capture is cut off after 1 packet"]
        assert not report.incomplete


@pytest.mark.parametrize(
    ("capture", "cause"),
    [
        (b"", "ends inside its file header"),
        (pcap([])[:20], "ends inside its file header"),
        (b"ts,uid,id.orig_h\n", "not a pcap or pcapng capture"),
        (pcap(FRAMES, link=127), "link type 127 is not supported"),
        (pcapng(FRAMES, links=[1] * 4097), "more interfaces than the limit"),
        (pcapng([], resolution=30), "clock is out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_with_its_cause(metered, capture, cause):
    flows, report = metered(capture)
    assert flows.is_empty()
    assert cause in report.failure


@pytest.mark.parametrize(
    ("capture", "cause"),
    [
        (pcap(FRAMES) + struct.pack("<4I", START, 0, 2**20 + 1, 60), "longer than the limit"),
        (pcapng(FRAMES) + struct.pack("<3I", 6, 2**22, 0), "longer than the limit"),
        (pcapng(FRAMES) + struct.pack("<3I", 10, 2**30, 0), "over the limit"),
        (pcapng(FRAMES) + bytes(12), "length is wrong"),
        (pcapng(FRAMES) + block(5, bytes(12))[:-1] + b"\1", "length is wrong"),
        (pcapng([*FRAMES, (2, PACKET, 3)]), "interface that the file does not describe"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_keeps_the_flows_before_it(metered, capture, cause):
    flows, report = metered(capture)
    assert flows["src_packets"].to_list() == [2]
    assert cause in report.failure
    assert report.failure.startswith("damaged after 2 packets: ")


def test_an_unsupported_interface_does_not_hide_the_others(metered):
    flows, report = metered(pcapng([*FRAMES, (2, PACKET, 1)], links=(1, 127)))
    assert len(flows) == 1
    assert report.malformed == {"unsupported link type": 1}


def test_a_packet_with_an_impossible_time_is_kept(metered):
    flows, report = metered(pcapng([FRAMES[0], (2**33, ethernet(PACKET))]))
    assert flows.select("duration", "src_packets").rows() == [(0, 2)]
    assert "impossible time" in report.warnings[0]
