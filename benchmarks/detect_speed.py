"""Time `tocsin detect` beside a plain script of pandas and a random forest, as whole processes.

    TOCSIN_DATA=... python benchmarks/detect_speed.py [--folder DIR]

`office` is a synthetic day of a 660-host office. `real` is the labelled Zeek logs played many times
over one day with addresses rewritten, so that more than half of it is attacks. `ten days` is the
office, day after day, for Tocsin alone. The logs are kept for the next run if `--folder` is given.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import corpus
import joblib
import numpy as np
import polars as pl
from flows_speed import run
from sklearn.ensemble import RandomForestClassifier

from tocsin import read_flows
from tocsin.demo import generate_office, write_zeek
from tocsin.features.traits import END
from tocsin.text import markdown_table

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
    return [read_flows(path) for path in sorted(corpus.DATA.glob("networks/*/*labeled.gz"))]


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
    if (folder / "forest").exists():
        return
    write_zeek(replayed(), folder / "real")
    office = generate_office(hosts=660, seed=7)[0].head(FLOWS)
    write_zeek(office, folder / "office")
    (folder / "ten days").mkdir(exist_ok=True)
    for day in range(10):
        later = office.with_columns(pl.col("ts") + pl.duration(days=day))
        write_zeek(later, folder / "ten days" / f"{day}.log")
    rows = pl.concat(real_flows()).drop_nulls("label")
    forest = RandomForestClassifier(n_jobs=-1, random_state=0)
    forest.fit(rows.select(PEER_COLUMNS).fill_null(0).to_numpy(), rows["label"] != "benign")
    joblib.dump(forest, folder / "forest")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        prepare(folder)
        rows = []
        for log in ("office", "real", "ten days"):
            commands = {"tocsin detect": [*TOCSIN, "detect", folder / log]}
            if log != "ten days":
                peer = [sys.executable, "-c", PEER, folder / log, folder / "forest"]
                commands["pandas and a default forest"] = [*peer, "1"]
                commands["pandas and a forest on both cores"] = [*peer, "-1"]
            for name, command in commands.items():
                runs = 1 if log == "ten days" else options.runs
                wall, cpu, memory = min(run(command) for _ in range(runs))
                rows.append((log, name, f"{wall:.2f}", f"{cpu:.2f}", f"{memory:.0f}"))
        print(markdown_table(("Log", "Tool", "Seconds", "CPU seconds", "Peak MB"), rows))


if __name__ == "__main__":
    main()
