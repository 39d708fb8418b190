"""Feed the log and table readers mutated records, and list whatever is not a clean outcome.

    python benchmarks/reader_mutations.py [RECORDS] [SEED]

A file must be read, with every record accounted for and every value in range, or be refused with
an InputError. Most files are long, with a sound start and an edit for each later record. The rest
are short and edited anywhere, so that headers, recognition and Parquet are tried too.
"""

import io
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import polars as pl

from tocsin.errors import InputError

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import flow_logs as logs

KDD = "0,tcp,http,SF,181,5450" + ",0.5" * 35 + ",normal.\n"
TEXTS = {name: text for name, (_, text) in logs.LOGS.items()} | {
    "kdd": KDD * 3,
    "arff": "@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n" + "1.5,x\n" * 3,
    "table": "size;rate;app;label\n" + "12;0,25;web;normal\n" * 3,
}
REPEATS = 700  # of a sample's three or more records, in a long file


def long_file(name: str, rng: random.Random) -> bytes:
    text = TEXTS[name].encode()
    if name == "nfdump-json":
        start, body, end = text[:-1], b"," + text[1:-1], b"]"
    elif name == "iscx":
        start, end = text.removesuffix(b"</dataroot>\n"), b"</dataroot>"
        body = start[start.index(b"<Flows>") :]
    else:
        header_lines = {"zeek-json": 0, "suricata": 0, "kdd": 0, "zeek-tsv": 3, "arff": 4}
        start, body, end = text, text.split(b"\n", header_lines.get(name, 1))[-1], b""
    mutated = (logs.mutate(body, rng, 3) for _ in range(REPEATS))
    return b"".join([start, body * 100, *mutated, end])


def main(wanted: int = 1_000_000, seed: int = 0) -> int:
    rng, outcomes = random.Random(seed), Counter()
    parquet = io.BytesIO()
    pl.DataFrame(logs.zeek_rows()).write_parquet(parquet)
    short = {name: text.encode() for name, text in TEXTS.items()} | {"parquet": parquet.getvalue()}
    records, slowest = 0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        while records < wanted:
            is_long = rng.random() < 0.1
            name = rng.choice(list(TEXTS if is_long else short))
            edits = rng.randint(1, 5)
            path.write_bytes(
                long_file(name, rng) if is_long else logs.mutate(short[name], rng, edits)
            )
            began = time.perf_counter()
            try:
                found, report = logs.read(path, prefer=rng.choice(["flows", "flows", "table"]))
                if found is not None:
                    logs.check_invariants(found, report)
                outcomes["read in part" if report.incomplete else "read"] += 1
                # Only what a reader got to counts: XML stops at its first fault.
                records += min(max(report.records - 303, 0), 3 * REPEATS) if is_long else 1
            except InputError:
                outcomes["refused"] += 1
            except (Exception, pl.exceptions.PanicException):
                outcomes["FAILED"] += 1
                print(name, traceback.format_exc(limit=-6), file=sys.stderr)
            slowest = max(slowest, time.perf_counter() - began)
    print(f"{records:,} mutated records in {outcomes.total():,} files: {dict(outcomes)}")
    print(f"slowest file: {slowest:.2f} s")
    return 1 if outcomes["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
