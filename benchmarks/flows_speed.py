"""Time `tocsin flows` beside nfpcapd and NFStream, as whole processes, on large captures.

    TOCSIN_DATA=... python benchmarks/flows_speed.py [--folder DIR] [--mix benign|all|flood]

The captures are the real ones played over and over, many at once, with addresses rewritten. They
take 3.7 GB (all) and 10 GB (benign), and are kept for the next run if `--folder` is given.
The flood is made up: UDP packets from a new source each, a million a second, for Tocsin alone.
Needs Debian's nfdump, the `bench` extra, and a Unix.
"""

import argparse
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, print_header, print_row, run

from tocsin.flows import ReadReport
from tocsin.flows.capture._container import Container

MIXES = {"benign": ("benign",), "all": ("attack", "benign"), "flood": ()}
ROUND = 60  # seconds in which each capture is played, squeezed if it is longer
PACKETS_A_ROUND = 500_000
START = 1_700_000_000
ETHERNET = 1
FILE_HEADER = struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 262144, ETHERNET)
# Where the last two bytes of the source and destination address are, by EtherType.
ADDRESS_ENDS = {b"\x08\x00": (28, 32), b"\x86\xdd": (36, 52)}
NFSTREAM = """
import sys
from nfstream import NFStreamer
NFStreamer(source=sys.argv[1]).to_csv(sys.argv[2])
"""


def read_frames(path: Path) -> list[tuple[float, int, bytes]]:
    """Each Ethernet frame's time since the first, its length on the wire, and its bytes."""
    container, found = Container(ReadReport(path.name)), []
    with path.open("rb") as file:
        while size := file.readinto(container.space()):
            for frames in container.frames(size):
                found += [
                    (moment / 1e6, length, container.data[start : start + captured].tobytes())
                    for moment, start, captured, length, link, _ in frames.tolist()
                    if link == ETHERNET
                ]
    first, last = min(found)[0], max(found)[0]
    squeeze = min(1, ROUND / (last - first))
    return [((moment - first) * squeeze, length, data) for moment, length, data in found]


def write_flood(path: Path, packets: int) -> None:
    frame = bytes(12) + bytes.fromhex("0800 4500001c 00000000 40110000 00000000 c0000207 9c401388")
    record = np.frombuffer(struct.pack("<4I", 0, 0, 60, 60) + frame.ljust(60, b"\0"), np.uint8)
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        for done in range(0, packets, 10**6):
            numbers = np.arange(min(10**6, packets - done))
            block = np.tile(record, (len(numbers), 1))
            block[:, 0:4].view("<u4")[:, 0] = START + done // 10**6
            block[:, 4:8].view("<u4")[:, 0] = numbers
            block[:, 42:46].view(">u4")[:, 0] = (done + numbers) * 2654435761 % 2**32
            file.write(block)


def write_capture(path: Path, mix: str, packets: int) -> None:
    if mix == "flood":
        write_flood(path, packets)
        return
    root = DATA / "captures"
    captures = [
        read_frames(file) for kind in MIXES[mix] for file in sorted((root / kind).iterdir())
    ]
    copies = PACKETS_A_ROUND // sum(map(len, captures))
    random = np.random.default_rng(0)
    played = []
    for copy in range(copies):
        for frames in captures:
            delay = random.uniform(0, ROUND - max(frames)[0] + 1e-6)
            played += [(moment + delay, copy, length, data) for moment, length, data in frames]
    played.sort(key=lambda frame: frame[0])

    block, starts, addresses, owners = bytearray(), [], [], []
    for moment, copy, length, data in played:
        starts.append(len(block))
        for end in ADDRESS_ENDS.get(data[12:14], ()):
            if end + 2 <= len(data):
                addresses.append(len(block) + 16 + end)
                owners.append(copy)
        block += struct.pack("<4I", *divmod(int(moment * 1e6), 10**6), len(data), length) + data
    template = np.frombuffer(block, np.uint8)
    seconds_at, addresses_at = np.add.outer(starts, range(4)), np.add.outer(addresses, range(2))

    with path.open("wb") as file:
        file.write(FILE_HEADER)
        for turn, done in enumerate(range(0, packets, len(played))):
            data = template.copy()
            seconds = template[seconds_at].view("<u4") + (START + turn * ROUND)
            data[seconds_at] = seconds.astype("<u4").view(np.uint8)
            data[addresses_at] ^= random.integers(0, 256, (copies, 2), np.uint8)[owners]
            file.write(data[: starts[packets - done]] if packets - done < len(played) else data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--mix", choices=MIXES, nargs="+", default=list(MIXES))
    parser.add_argument("--packets", type=int, default=20_000_000)
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    tocsin = [shutil.which("tocsin"), "flows"]
    print_header("Mix", "Tool", "Packets", "Seconds", "CPU seconds", "M packets/s", "Peak MB")
    for mix in options.mix:
        with tempfile.TemporaryDirectory() as scratch:
            out, folder = Path(scratch), options.folder or Path(scratch)
            large, small = options.packets, options.packets // 10
            files = {size: folder / f"{mix}-{size}.pcap" for size in (large, small)}
            for size, path in files.items():
                if not path.exists():
                    write_capture(path, mix, size)
            parquet = ["--out", out / "flows.parquet"]
            run([*tocsin, files[small], *parquet])  # compiles, if need be
            # NFStream is slow enough to get the small capture only, once.
            for name, size, runs, command in (
                ("tocsin flows", large, options.runs, [*tocsin, files[large], *parquet]),
                ("nfpcapd", large, options.runs, ["nfpcapd", "-r", files[large], "-w", out]),
                ("tocsin flows", small, options.runs, [*tocsin, files[small], *parquet]),
                ("NFStream", small, 1, [sys.executable, "-c", NFSTREAM, files[small], out / "csv"]),
            ):
                if mix == "flood" and name != "tocsin flows":
                    continue
                with files[size].open("rb") as file:  # so that no tool waits for the disk
                    while file.read(1 << 20):
                        pass
                wall, cpu, memory = min(run(command) for _ in range(runs))
                figures = (f"{it:.2f}" for it in (wall, cpu, size / wall / 1e6))
                print_row(mix, name, f"{size:,}", *figures, f"{memory:.0f}")


if __name__ == "__main__":
    main()
