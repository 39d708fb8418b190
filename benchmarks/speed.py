"""Time every feature beside its peer, and print the tables of docs/speed.md and the pages it links.

    TOCSIN_DATA=... python benchmarks/speed.py [--folder DIR] [PART...]

All parts take about 25 minutes. They need the `bench` extra, Debian's nfdump and weka, a Unix,
and 20 GB of disk; with `--folder` the large inputs are kept for the next run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import DATA, run
from detect_speed import TOCSIN

from tocsin.text import markdown_table

# Each part's script, and whether it takes a folder for its inputs.
PARTS = {
    "flows": ("flows_speed.py", True),
    "detect": ("detect_speed.py", True),
    "readers": ("reader_speed.py", False),
    "detector": ("detector_speed.py", False),
    "estimators": ("estimator_speed.py", False),
    "weka": ("classifiers_weka.py", False),
    "transfer": ("transfer_speed.py", False),
    "web": ("web_pages.py", False),
    "watch": ("watch_speed.py", True),
    "cluster": ("cluster_speed.py", True),
}


def commands(folder):
    capture = DATA / "captures/benign/nfstream-zoom.pcap"
    log = DATA / "logs/zeek-tsv-zat.conn.log"
    table = DATA / "tables/nsl-kdd/KDDTrain+_20Percent.txt.gz"
    office, site, model, sheet = (folder / it for it in ("office", "site", "model", "sheet.csv"))
    rows = []
    for name, arguments in (("a log", ["detect", log]), ("a capture", ["detect", capture])):
        os.environ["NUMBA_CACHE_DIR"] = str(folder / name)
        wall, _, memory = run([*TOCSIN, *arguments])
        rows.append((f"The very first `detect`, on {name}", f"{wall:.2f}", f"{memory:.0f}"))
    run([*TOCSIN, "demo", "--save", office])
    for name, arguments in {
        "`--help`": ["--help"],
        "`detect`, 360 Zeek flows": ["detect", log],
        "`detect`, 700 packets": ["detect", capture],
        "`flows`, 700 packets": ["flows", capture, "--out", folder / "flows.csv"],
        "`demo`": ["demo"],
        "`detect`, 100,000 flows": ["detect", office],
        "`detect --report --scores`, the same": [
            *("detect", office, "--report", folder / "page.html", "--scores", folder / "s.parquet")
        ],
        "`detect --site`, the same again": ["detect", office, "--site", site],
        "`incidents`": ["incidents", "--site", site],
        "`review --export`": ["review", "--site", site, "--export", sheet],
        "`train`, 25,000 NSL-KDD rows": ["train", table, "--out", model],
        "`detect --model`, the same rows": ["detect", table, "--model", model],
        "`evaluate`, the same rows, 3 seeds": ["evaluate", table],
        "`datasets`": ["datasets"],
    }.items():
        wall, _, memory = min(run([*TOCSIN, *arguments]) for _ in range(3))
        rows.append((name, f"{wall:.2f}", f"{memory:.0f}"))
    del os.environ["NUMBA_CACHE_DIR"]
    print(markdown_table(("Command", "Seconds", "Peak MB"), rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"commands, {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    for part in options.parts or ["commands", *PARTS]:
        print(f"\n## {part}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            if part == "commands":
                commands(Path(scratch))
                continue
            script, takes_folder = PARTS[part]
            folder = ["--folder", options.folder or scratch] if takes_folder else []
            subprocess.run([sys.executable, Path(__file__).with_name(script), *folder], check=True)


if __name__ == "__main__":
    main()
