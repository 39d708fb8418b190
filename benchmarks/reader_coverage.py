"""Check the readers against the real data under $TOCSIN_DATA.

    python benchmarks/reader_coverage.py

First compares four sensors' views of one capture. Then reads every file, and holds its number of
records against the one that `sources.tsv` states, or else against a count of its lines.
"""

import csv
import gzip
import re
from collections import Counter
from pathlib import Path

import polars as pl
from common import DATA, print_header, print_row

from tocsin.errors import InputError
from tocsin.flows import open_inputs, read_flows


def compare_sensors() -> None:
    measures = ("Flows", "Distinct 5-tuples", "IP bytes")
    print_header("Source", *(heading for it in measures for heading in (it, "Difference")))
    reference = None
    for path in [*DATA.glob("captures/benign/*alexa*"), *sorted(DATA.glob("logs/*alexa*"))]:
        flows = read_flows(path)
        figures = (
            flows.height,
            flows.n_unique(["src_ip", "src_port", "dst_ip", "dst_port", "proto"]),
            flows.select((pl.col("src_bytes") + pl.col("dst_bytes")).sum()).item(),
        )
        reference = reference or figures
        cells = [flows["sensor"][0]]
        for figure, of_capture in zip(figures, reference, strict=True):
            cells += [f"{figure:,}", f"{figure / of_capture - 1:+.2%}"]
        print_row(*cells)


def expected_records(path: Path, note: str) -> int | None:
    if stated := re.match(r"([\d,]+) (rows|packets)", note):
        return int(stated[1].replace(",", ""))
    data = path.read_bytes()
    data = gzip.decompress(data) if path.suffix == ".gz" else data
    if b"\0" in data or data.startswith(b"<"):
        return None
    lines = [line for line in data.splitlines() if line.strip() and line[:1] not in b"#@"]
    return len(lines) - (path.suffix == ".csv")


def read_everything() -> None:
    with (DATA / "sources.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        notes = {row["file"]: row["note"] for row in rows}
    outcomes: Counter[str] = Counter()
    for path in sorted(DATA.glob("*/**/*")):
        name = path.relative_to(DATA).as_posix()
        if path.is_dir() or name.startswith("schemas/"):
            continue
        try:
            inputs = open_inputs(path)
            for _ in inputs.sources[0].batches():
                pass
            inputs.require_records()
        except InputError as error:
            outcomes["refused"] += 1
            print("refused:", str(error).replace(str(path), name))
            continue
        report, expected = inputs.sources[0].report, expected_records(path, notes.get(name, ""))
        if report.malformed or report.failure:
            print(f"damaged: {name}: {dict(report.malformed)} {report.failure or ''}")
        if expected is None:
            outcomes["read, with no count to check"] += 1
        elif expected == report.records:
            outcomes["read, and the count matches"] += 1
        else:
            outcomes["read, but the count differs"] += 1
            print(f"differs: {name}: {report.records:,} records, not {expected:,}")
    print(*(f"{count} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")


if __name__ == "__main__":
    compare_sensors()
    print()
    read_everything()
