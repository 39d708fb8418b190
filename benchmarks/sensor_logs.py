"""Pass captures through Argus, nfpcapd and Suricata, and compare the flows that each gives.

    python benchmarks/sensor_logs.py OUT [CAPTURE...]

Leaves OUT/<sensor>/<capture>.<suffix>, ready for `tocsin detect`. The captures default to the
attacks under $TOCSIN_DATA. Each sensor only reads a file; nothing is sent or sniffed. Debian's
packages are argus-server, argus-client, nfdump and suricata; a missing sensor is skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import DATA, print_header, print_row

from tocsin.errors import InputError
from tocsin.flows import read_flows

ARGUS_FIELDS = "stime dur proto saddr sport dir daddr dport state pkts bytes sbytes spkts"
SURICATA_CONFIG = """\
%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [flow]}
unix-command: {enabled: no}
"""


def run(*command: object) -> bytes:
    environment = {**os.environ, "TZ": "UTC"}  # Argus and nfdump print local times
    done = subprocess.run(list(map(str, command)), capture_output=True, env=environment, check=True)
    return done.stdout


def argus(capture: Path, work: Path) -> bytes:
    run("argus", "-X", "-S", 60, "-r", capture, "-w", work / "flows")
    time_format = work / "rarc"
    time_format.write_text('RA_TIME_FORMAT="%Y/%m/%d %T.%f"\nRA_PRINT_LABELS=0\n')
    options = ["-F", time_format, "-n", "-c", ",", "-Z", "b", "-r", work / "flows"]
    return run("ra", *options, "-s", *ARGUS_FIELDS.split())


def nfpcapd(capture: Path, work: Path) -> bytes:
    run("nfpcapd", "-r", capture, "-w", work)
    return run("nfdump", "-R", work, "-o", "csv")


def suricata(capture: Path, work: Path) -> bytes:
    config = work / "suricata.yaml"
    config.write_text(SURICATA_CONFIG)
    options = ["--runmode", "single", "-k", "none", "--disable-detection"]
    run("suricata", "-c", config, "-r", capture, "-l", work, *options)
    return (work / "eve.json").read_bytes()


SENSORS = {argus: "binetflow", nfpcapd: "csv", suricata: "eve.json"}


def summary(path: Path) -> str:
    try:
        flows = read_flows(path)
    except InputError:
        return "no flows"
    return f"{flows.height:,} / {flows['src_bytes'].sum() + flows['dst_bytes'].sum():,}"


def main(out: Path, captures: list[Path]) -> None:
    sensors = [sensor for sensor in SENSORS if shutil.which(sensor.__name__)]
    names = [sensor.__name__ for sensor in sensors]
    print_header("Flows / IP bytes", "Capture", *names)
    for capture in captures:
        cells = [capture.stem, summary(capture)]
        for sensor in sensors:
            log = out / sensor.__name__ / f"{capture.stem}.{SENSORS[sensor]}"
            log.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as work:
                log.write_bytes(sensor(capture, Path(work)))
            cells.append(summary(log))
        print_row(*cells)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    given = [Path(name) for name in sys.argv[2:]]
    main(Path(sys.argv[1]), given or sorted(DATA.glob("captures/attack/*")))
