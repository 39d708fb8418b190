"""Tiny stand-ins for the papers' data sets, in their files' own layouts."""

from datetime import UTC, datetime

import numpy as np
import packets

KDD_TYPES = {
    "normal": 60,
    **dict.fromkeys(["neptune", "smurf", "satan", "ipsweep", "warezclient", "rootkit"], 15),
}
CIC_LABELS = {"BENIGN": 300, "DDoS": 100, "PortScan": 100, "Web Attack - XSS": 40}


def _cells(kind, width, random):
    """Noise, but for one column of each kind's own."""
    values = random.integers(0, 20, width)
    values[kind] += 500
    return [str(value) for value in values]


def _write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def write_kdd(path, seed, *, disguised=()):
    """Attack types in `disguised` look like normal rows."""
    random = np.random.default_rng(seed)
    lines = [
        ",".join(["0,tcp,http,SF", *_cells(0 if name in disguised else kind, 37, random), name])
        for kind, (name, count) in enumerate(KDD_TYPES.items())
        for _ in range(count)
    ]
    _write(path, random.permutation(lines))


def write_kdd99(folder, **how):
    write_kdd(folder / "tables/kdd99/kddcup.data_10_percent", 0)
    write_kdd(folder / "tables/kdd99/corrected", 1, **how)


def write_nsl_kdd(folder):
    write_kdd(folder / "tables/nsl-kdd/KDDTrain+.txt", 2)
    write_kdd(folder / "tables/nsl-kdd/KDDTest+.txt", 3)


def write_cicids2017(folder):
    random = np.random.default_rng(4)
    header = "Flow Duration,Total Fwd Packets,Total Backward Packets,Flow IAT Mean,Idle Max,Label"
    lines = [
        ",".join([*_cells(kind, 5, random), name])
        for kind, (name, count) in enumerate(CIC_LABELS.items())
        for _ in range(count)
    ]
    _write(folder / "tables/cicids2017/some.csv", [header, *lines])


def write_iscx2012(folder):
    """Normal flows, and attacks on the days of the DDoS and of no named attack."""
    lines = ["<dataroot>"]
    kinds = [(15, "Normal", 1000), (15, "Attack", 90_000), (16, "Attack", 50_000)]
    for day, tag, size in kinds:
        for number in range(30):
            time = f"2010-06-{day}T10:00:{number:02}"
            fields = {
                "appName": "HTTPWeb", "totalSourceBytes": size + number,
                "totalDestinationBytes": 400, "totalDestinationPackets": 3,
                "totalSourcePackets": 5, "sourceTCPFlagsDescription": "F,S,A",
                "destinationTCPFlagsDescription": "F,S,A", "source": "192.0.2.1",
                "protocolName": "tcp_ip", "sourcePort": 2000 + number, "destination": "192.0.2.2",
                "destinationPort": 80, "startDateTime": time, "stopDateTime": time, "Tag": tag,
            }  # fmt: skip
            cells = (f"<{name}>{value}</{name}>" for name, value in fields.items())
            lines += ["<TestbedFlows>", *cells, "</TestbedFlows>"]
    _write(folder / "tables/iscx2012/TestbedTueJun15Flows.xml", [*lines, "</dataroot>"])


def write_darpa_day(folder):
    """A capture and its list: 20 ordinary connections and 20 password guesses."""
    frames, lines = [], []
    for number in range(40):
        script = [">S", "<SA", ">A", (">PA", bytes(10 + number)), ">FA", "<FA", ">A"]
        frames += packets.conversation(script, ports=(2000 + number, 23), start=5.0 * number)
        time = datetime.fromtimestamp(packets.START + 5 * number, UTC)
        lines.append(
            f"{number + 1} {time:%m/%d/%Y %H:%M:%S} 00:00:01 telnet {2000 + number} 23 "
            f"{packets.CLIENT} {packets.SERVER} {'1 guess' if number >= 20 else '0 -'}"
        )
    day = folder / "tables/darpa1998/week1/monday"
    _write(day / "tcpdump.list", lines)
    (day / "outside.tcpdump").write_bytes(packets.pcap(frames))
