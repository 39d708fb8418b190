"""Time each reader on a million records, beside a bare Polars read of the same file.

    python benchmarks/reader_speed.py [--records N] [NAME...]

Each file is a sample from $TOCSIN_DATA repeated, with new addresses in every repeat so that
one-way records pair as they did. AWS has no sample and is made from the nfdump one. A figure is
the best of three runs, with imports done and the file in the page cache.
"""

import argparse
import gzip
import lzma
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
from common import DATA, fastest, print_header, print_row

from tocsin.flows import open_inputs, read_flows, write_flows

ZEEK = "networks/host-truth/rita-http-beacon-3days.conn.log.gz"
ADDRESS = re.compile(rb'(?<=[\t," >])\d+\.\d+(?=\.\d+\.\d+[\t," <])|^\d+\.\d+(?=\.\d+\.\d+,)', re.M)


def sample(name: str) -> bytes:
    opener = {".gz": gzip.open, ".xz": lzma.open}.get(Path(name).suffix, open)
    with opener(DATA / name, "rb") as file:
        return file.read()


def repeat(path: Path, count: int, header: bytes, records: list[bytes], between=b"", end=b""):
    with path.open("wb") as file:
        file.write(header)
        pieces = ADDRESS.split(between.join(records))
        for turn, done in enumerate(range(0, count, len(records))):
            if count - done < len(records):
                pieces = ADDRESS.split(between.join(records[: count - done]))
            network = b"%d.%d" % (11 + turn // 256 % 100, turn % 256)
            file.write((between if turn else b"") + network.join(pieces))
        file.write(end)


def lines(name: str, header_lines: int, path: Path, count: int, footer_lines: int = 0) -> None:
    text = sample(name).splitlines(keepends=True)
    records = text[header_lines : len(text) - footer_lines]
    repeat(path, count, b"".join(text[:header_lines]), [it for it in records if it[:1] != b"#"])


def nfdump_json(path: Path, count: int) -> None:
    records = re.findall(rb"\{[^}]*\}", sample("logs/nfdump-1.7.1.json"))
    repeat(path, count, b"[\n", records, b",\n", b"\n]\n")


def aws(path: Path, count: int) -> None:
    header = b"version account-id interface-id srcaddr dstaddr srcport dstport protocol "
    header += b"packets bytes start end action log-status\n"
    records = []
    for line in sample("logs/nfdump-1.7.1.csv").splitlines()[1:-3]:
        cells = line.split(b",")
        fields = b" ".join([*cells[3:7], b"6" if cells[7] == b"TCP" else b"17", *cells[11:13]])
        records.append(b"2 123456789010 eni-0a1b2c3d %b 1515771450 1515771510 ACCEPT OK\n" % fields)
    repeat(path, count, header, records)


def own(path: Path, count: int) -> None:
    log = path.with_suffix(".log")
    lines(ZEEK, 8, log, count)
    write_flows(read_flows(log), path)
    log.unlink()


def zeek_parquet(path: Path, count: int) -> None:
    table = pl.read_parquet(DATA / "networks/uwf/uwf-2025-05-23-benign.parquet")
    pl.concat([table] * (count // table.height + 1)).head(count).write_parquet(path)


def zeek_gzip(path: Path, count: int) -> None:
    lines(ZEEK, 8, path, count)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


# A bare read has only the options that it needs to get through the file.
csv = partial(pl.read_csv, ignore_errors=True)
tsv = partial(csv, separator="\t", comment_prefix="#", has_header=False, null_values="-")
CASES: dict[str, tuple[Callable, Callable]] = {
    "zeek.tsv": (partial(lines, ZEEK, 8), tsv),
    "zeek.tsv.gz": (zeek_gzip, tsv),
    "zeek-iot23.tsv": (partial(lines, "networks/iot23/malware-34-1.conn.log.labeled.gz", 8), tsv),
    "zeek.json": (
        partial(lines, "networks/host-truth/strato-nmap-scans.conn.log.gz", 0),
        pl.read_ndjson,
    ),
    "zeek.csv": (partial(lines, "networks/iot23/benign-5-1.csv.gz", 1), csv),
    "zeek.parquet": (zeek_parquet, pl.read_parquet),
    "suricata.json": (
        partial(lines, "logs/suricata-7.0.10-alexa.eve.json", 0, footer_lines=1),
        partial(pl.read_ndjson, infer_schema_length=400),
    ),
    "argus.csv": (partial(lines, "networks/ctu13/s11-capture20110818-2.binetflow.xz", 1), csv),
    "nfdump.csv": (partial(lines, "logs/nfdump-1.7.1.csv", 1, footer_lines=3), csv),
    "nfdump.json": (nfdump_json, pl.read_json),
    "aws.log": (aws, partial(csv, separator=" ")),
    "netflow.csv": (partial(lines, "logs/nf-bot-iot-v2-format-sample.csv", 1), csv),
    "cic-flows.csv": (partial(lines, "tables/cicids2018-improved/stratified_5k.csv.gz", 1), csv),
    "tocsin.csv": (own, csv),
    "tocsin.parquet": (own, pl.read_parquet),
    "cic-table.csv": (partial(lines, "tables/cicids2017/hif_random_12k.csv.gz", 1), csv),
    "nsl-kdd.csv": (
        partial(lines, "tables/nsl-kdd/KDDTrain+.txt.gz", 0),
        partial(csv, has_header=False),
    ),
    "nsl-kdd.arff": (
        partial(lines, "tables/nsl-kdd/KDDTest+.arff.gz", 44),
        partial(csv, has_header=False, comment_prefix="@"),
    ),
    "unsw.csv": (partial(lines, "logs/unsw-nb15-format-sample.csv", 1), csv),
}


def read(path: Path, count: int) -> None:
    (source,) = open_inputs(path).sources
    for _ in source.batches():
        pass
    report = source.report
    if report.records != count or report.malformed or report.failure:
        raise SystemExit(f"not read in full: {report}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--records", type=int, default=1_000_000)
    options = parser.parse_args()
    print_header("File", "MB", "Tocsin (s)", "Polars (s)", "Ratio", "Ratio of CPU time")
    for name in options.names or CASES:
        make, bare = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            make(path, options.records)
            ours = fastest(read, path, options.records, repeats=3)
            theirs = fastest(bare, path, repeats=3)
            seconds = (f"{it.wall:.2f}" for it in (ours, theirs))
            ratios = f"{ours.wall / theirs.wall:.1f}", f"{ours.cpu / theirs.cpu:.1f}"
            print_row(name, f"{path.stat().st_size / 1e6:.0f}", *seconds, *ratios)


if __name__ == "__main__":
    main()
