"""Time `tocsin detect` beside a plain script of pandas and a random forest, as whole processes.

    TOCSIN_DATA=... python benchmarks/detect_speed.py [--folder DIR]

`office` is a synthetic day of a 660-host office. `real` is the labelled Zeek logs played many times
over one day with addresses rewritten, so that more than half of it is attacks. Both are nearly in
the order of their flows' ends, as sensors write them; `shuffled` is the office in no order at all.
`ten days` is the office, day after day, for Tocsin alone, and `folder` is the office with its DNS,
TLS and HTTP logs. The logs are kept for the next run if
`--folder` is given.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import polars as pl
from common import DATA, print_header, print_row, run
from sklearn.ensemble import RandomForestClassifier

from tocsin import read_flows
from tocsin.demo import generate_office, write_office, write_zeek
from tocsin.features.fields import END

FLOWS = 2_000_000
TOCSIN = [sys.executable, "-m", "tocsin"]
PEER = """
import sys, joblib, pandas
with open(sys.argv[1]) as log:
    names = next(line.split()[1:] for line in log if line.startswith("#fields"))
flows = pandas.read_csv(sys.argv[1], sep="\\t", names=names, comment="#", na_values="-")
columns = ["id.resp_p", "duration", "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"]
forest = joblib.load(sys.argv[2]).set_params(n_jobs=int(sys.argv[3]))
print(forest.predict(flows[columns].fillna(0).to_numpy()).sum())
"""
PEER_COLUMNS = ("dst_port", "duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes")


def real_flows():
    return [read_flows(path) for path in sorted(DATA.glob("networks/*/*labeled.gz"))]


def replayed():
    logs, rng, copies = real_flows(), np.random.default_rng(0), []
    while sum(map(len, copies)) < FLOWS:
        for log in logs:
            seconds = (pl.col("ts") - pl.min("ts")).dt.total_microseconds() + rng.integers(86400e6)
            ts = (seconds % 86_400_000_000 + 1_700_006_400_000_000).cast(log.schema["ts"])
            third_octet = f"${{1}}.{len(copies) % 256}.${{2}}"
            addresses = pl.col("src_ip", "dst_ip").str.replace(
                r"^(\d+\.\d+)\.\d+\.(\d+)$", third_octet
            )
            copies.append(log.with_columns(addresses, ts=ts))
    return pl.concat(copies).sort(END).head(FLOWS)


def prepare(folder):
    if not (folder / "folder").exists():
        (folder / "folder").mkdir()
        write_office(folder / "folder", hosts=660, seed=7)
    if (folder / "forest").exists():
        return
    write_zeek(replayed(), folder / "real")
    office = generate_office(hosts=660, seed=7)[0].head(FLOWS)
    write_zeek(office, folder / "office")
    write_zeek(office.sample(fraction=1, shuffle=True, seed=0), folder / "shuffled")
    (folder / "ten days").mkdir(exist_ok=True)
    for day in range(10):
        later = office.with_columns(pl.col("ts") + pl.duration(days=day))
        write_zeek(later, folder / "ten days" / f"{day}.log")
    rows = pl.concat(real_flows()).drop_nulls("label")
    forest = RandomForestClassifier(n_jobs=-1, random_state=0)
    forest.fit(rows.select(PEER_COLUMNS).fill_null(0).to_numpy(), rows["label"] != "benign")
    joblib.dump(forest, folder / "forest")


def commands(log, folder, scratch):
    detect = [*TOCSIN, "detect", folder / log]
    peer = [sys.executable, "-c", PEER, folder / log, folder / "forest"]
    found = {"tocsin detect": detect}
    if log == "folder":
        return found | {"tocsin detect on its conn.log": [*detect[:-1], folder / log / "conn.log"]}
    if log != "ten days":
        found["pandas and a default forest"] = [*peer, "1"]
        found["pandas and a forest on both cores"] = [*peer, "-1"]
    if log in ("office", "real"):
        found["tocsin detect --scores"] = [*detect, "--scores", scratch / "scores.parquet"]
        found["tocsin detect --site"] = [*detect, "--site", scratch / "site"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--runs", type=int, default=5, help="taken in turns; the median counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = options.folder or scratch
        prepare(folder)
        print_header("Log", "Tool", "Seconds", "CPU seconds", "Peak MB")
        for log in ("office", "real", "shuffled", "folder", "ten days"):
            tools = commands(log, folder, scratch)
            runs = {tool: [] for tool in tools}
            for _ in range(1 if log == "ten days" else options.runs):
                for tool, command in tools.items():
                    runs[tool].append(run(command))
                shutil.rmtree(scratch / "site", ignore_errors=True)
            for tool, measured in runs.items():
                wall, cpu, memory = np.median(measured, axis=0)
                print_row(log, tool, f"{wall:.2f}", f"{cpu:.2f}", f"{memory:.0f}")


if __name__ == "__main__":
    main()
