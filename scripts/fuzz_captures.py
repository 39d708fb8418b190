"""Feed mutated packets and capture files to the meter and its parsers, with bounds checks on.

    python scripts/fuzz_captures.py [--packets 1000000] [--seed 0]

Fails on an exception, a read or write out of bounds, or a packet that goes unaccounted for.
"""

import argparse
import os
import random
import sys
import tempfile
from ipaddress import ip_address
from pathlib import Path

# Numba reads these on import, and its usual cache holds code without the checks.
CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=CACHE.name)
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import messages  # noqa: E402
import packets  # noqa: E402
import polars as pl  # noqa: E402

from tocsin.flows import ReadReport  # noqa: E402
from tocsin.flows.capture import Meter  # noqa: E402
from tocsin.flows.records import FLOWS, KINDS  # noqa: E402

PACKETS_A_FILE = 20
PACKETS_A_ROUND = 5000
HEADERS = 42  # of Ethernet, IP and UDP; of TCP's, the ports and sequence number
TELLING_BYTES = 0, 1, 4, 6, 8, 17, 41, 43, 44, 47, 51, 60, 0x45, 0x4F, 0x60, 0x7F, 0x80, 0xFF


def sound_frames() -> list[tuple[int, bytes]]:
    found = []
    for ends in (packets.CLIENT, packets.SERVER), ("fd00::1", "fd00::2"):
        transports = [
            *(packets.tcp(40000, 80, flags, b"GET / ") for flags in ("S", "A", "FA", "R")),
            packets.tcp(80, 40000, "SA"),
            packets.udp(40000, 53, bytes(20)),
            packets.icmp(8),
            (0, b"\x2b" + bytes(7) + b"\x11" + bytes(15)),  # IPv6 extension headers
        ]
        inner = [packets.ip(*way, *sent) for sent in transports for way in (ends, ends[::-1])]
        inner += packets.fragments(*ends, *transports[0], size=8)
        inner += packets.fragments(*ends, *packets.vxlan(packets.ethernet(inner[-2])), size=64)
        found += [frame for packet in inner for frame in packets.wrappings(packet).values()]
    return found


def mutate(sound: bytes, chance: random.Random) -> bytes:
    data = bytearray(sound)
    for _ in range(chance.randint(1, 4)):
        at, action = chance.randrange(len(data) + 1), chance.random()
        if action < 0.35:
            data[at : at + 1] = chance.randbytes(1)
        elif action < 0.7:
            data[at : at + 1] = [chance.choice(TELLING_BYTES)]
        elif action < 0.85:
            del data[at:]
        elif action < 0.92:
            del data[at : at + chance.randint(1, 8)]
        else:
            data[at:at] = data[max(at - chance.randint(1, 40), 0) : at]
    return bytes(data)


def run_round(frames: list[tuple[int, bytes]], chance: random.Random) -> None:
    meter = Meter(statistics=chance.random() < 0.5, max_open_flows=chance.choice([1, 20, 1000]))
    reports = [ReadReport(str(number)) for number in range(2 * PACKETS_A_ROUND // PACKETS_A_FILE)]
    time = 0.0
    for report in reports[::2]:
        link, _ = chance.choice(frames)
        meter.begin(report)
        meter.feed(packets.pcap([], link=link))
        for _, frame in chance.choices([one for one in frames if one[0] == link], k=PACKETS_A_FILE):
            time += chance.choice([0, 0.1, 2]) if chance.random() < 0.99 else chance.gauss(0, 2000)
            # Fed alone, a frame ends where the buffer does, so a read past it is out of bounds.
            meter.feed(packets.pcap([(time, mutate(frame, chance))])[24:])
        assert report.records == PACKETS_A_FILE, report
    for report in reports[1::2]:
        write = chance.choice([packets.pcap, packets.pcapng])
        sound = write(
            [(time, frame) for _, frame in chance.sample(frames, 3)], order="<>"[time < 0]
        )
        capture = mutate(sound, chance)
        cut = chance.randrange(len(capture) + 1)
        meter.begin(report)
        meter.feed(capture[:cut])
        meter.feed(capture[cut:])
    meter.end()
    meter.flush()
    check(meter.take(), reports)


def run_sessions(sessions: list[list[tuple[float, bytes]]], chance: random.Random) -> None:
    """Sessions of every protocol, with payloads mutated and packets lost, cut and swapped."""
    meter = Meter(max_open_flows=chance.choice([20, 1000]), kinds=KINDS)
    meter.begin(ReadReport("sessions"))
    meter.feed(packets.pcap([]))
    count = time = 0
    while count < PACKETS_A_ROUND:
        frames = [frame for _, frame in chance.choice(sessions) if chance.random() < 0.97]
        frames.sort(key=lambda it, own=frames[:]: own.index(it) + 2 * (chance.random() < 0.05))
        for frame in frames:
            if len(frame) > HEADERS and chance.random() < 0.5:
                count += 1
                mutated = frame[:HEADERS] + mutate(frame[HEADERS:], chance)
                frame = (
                    mutated if chance.random() < 0.2 else mutated.ljust(len(frame))[: len(frame)]
                )
            meter.feed(packets.pcap([(time, frame)])[24:])
        time += chance.choice([1, 400])
    meter.flush()
    for _, (kind, rows) in meter.take_batches():
        texts = rows.select(pl.col(pl.String).str.contains("[^ -~]").any())
        assert kind == FLOWS or not any(texts.row(0)), rows


def check(flows: pl.DataFrame, reports: list[ReadReport]) -> None:
    used = sum(one.records - one.ignored.total() - one.malformed.total() for one in reports)
    assert flows["src_packets"].sum() + flows["dst_packets"].sum() == used
    assert flows["duration"].ge(0).all()
    for side in ("src", "dst"):
        assert flows[f"{side}_payload"].is_between(0, flows[f"{side}_bytes"]).all()
        for address in flows[f"{side}_ip"].unique():
            assert str(ip_address(address)) == address


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packets", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    frames, chance = sound_frames(), random.Random(options.seed)
    rounds = -(-options.packets // PACKETS_A_ROUND)
    sessions = [it for size in (1400, 60) for it in messages.sessions(size).values()]
    for _ in range(rounds):
        run_round(frames, chance)
        run_sessions(sessions, chance)
    count = rounds * PACKETS_A_ROUND
    print(
        f"No fault in {count:,} mutated packets, as many mutated payloads, "
        f"and {count // PACKETS_A_FILE:,} mutated files"
    )


if __name__ == "__main__":
    with CACHE:
        main()
