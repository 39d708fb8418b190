"""Replay the labelled logs and attack captures through `tocsin watch`, and compare with `detect`.

    TOCSIN_DATA=... python benchmarks/watch_replay.py [--seed N] [NAME...]

A log is written in its own order, in pieces that end anywhere. At random moments it is rotated in
one of three ways, and the process is killed with SIGKILL. A capture is replayed twice: as a log of
its flows, and through a pipe that is killed and begun again.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import corpus
from common import print_header, print_row

import tocsin
from tocsin.demo import write_zeek
from tocsin.features.fields import END
from tocsin.flows import Stream, decompressed
from tocsin.site import Site

WATCH = [sys.executable, "-m", "tocsin", "watch"]
PIECES, ROTATIONS, KILLS = 24, 6, 2


def start(source, folder, *options, **pipes):
    """A watch that is ready for input."""
    out = ["--site", folder / "site", "--format", "jsonl", "--out", folder / "out"]
    process = subprocess.Popen([*WATCH, source, *out, *options], stderr=subprocess.PIPE, **pipes)
    said = []
    while not (line := process.stderr.readline()).startswith(b"Watching"):
        said.append(line)
        assert line, said
    process.said = said
    return process


def unpacked(path):
    with path.open("rb") as file:
        return decompressed(Stream(file)).read()


def as_log(path, folder):
    """A text log's header and records. Other inputs become a Zeek log of their flows."""
    if path.suffix == ".parquet" or "captures" in path.parts:
        flows = tocsin.read_flows(path).sort(END)
        write_zeek(flows, path := folder / "converted.log")
    lines = unpacked(path).splitlines(keepends=True)
    above = next(n for n, line in enumerate(lines) if not line.startswith(b"#")) or 1
    return path, b"".join(lines[:above]), b"".join(lines[above:]).rstrip(b"\n") + b"\n"


def rotate(log, header, number, rng):
    way = rng.choice(["zeek", "rename", "copytruncate"])
    if way == "copytruncate":
        shutil.copy(log, log.with_name(f"conn.log.{number}"))
        os.truncate(log, 0)
        return
    moved = log.rename(log.with_name(f"conn.log.{number}"))
    log.write_bytes(header)
    if way == "zeek":
        (day := log.parent.parent / "2026-03-02").mkdir(exist_ok=True)
        (day / f"conn.{number}.log.gz").write_bytes(gzip.compress(moved.read_bytes(), 1))
        moved.unlink()


def replay_log(header, text, folder, rng):
    log = folder / "logs/current/conn.log"
    log.parent.mkdir(parents=True)
    log.write_bytes(header)
    rotations, kills = (rng.sample(range(PIECES), n) for n in (ROTATIONS, KILLS))
    cuts = [0, *sorted(rng.randrange(len(text)) for _ in range(PIECES - 1)), len(text)]
    for number in rotations:  # a sensor rotates between lines
        cuts[number + 1] = text.index(b"\n", cuts[number + 1] - 1) + 1
    process, written = start(log, folder), 0
    for number, cut in enumerate(cuts[1:]):
        with log.open("ab") as file:
            written += file.write(text[written:cut])
        time.sleep(rng.uniform(0, 0.4))
        if number in kills:
            process.kill()
            process.communicate()
        if number in rotations:
            rotate(log, header, number, rng)
        if number in kills:
            process = start(log, folder)
    process.terminate()
    process.communicate()
    assert process.returncode == 0
    start(log, folder, "--once").communicate()


def replay_pipe(capture, folder, rng):
    for data in (capture[: rng.randrange(len(capture))], capture):
        process = start("-", folder, stdin=subprocess.PIPE)
        process.stdin.write(data)
        process.stdin.flush()
        if data is not capture:
            time.sleep(rng.uniform(0, 1))
            process.kill()
        process.communicate()


def compare(path, folder):
    wanted = tocsin.detect(path)
    with Site(folder / "site") as site:
        found = site.incidents()
    lines = [json.loads(it) for it in (folder / "out").read_text().splitlines()]
    told = Counter((it["id"], it["severity"]) for it in lines)

    def same(*fields):
        return Counter(wanted.select(fields).rows()) == Counter(found.select(fields).rows())

    passing = [it["severity"] for it in lines if it["id"] not in found["id"]]
    return (
        len(wanted),
        len(found),
        "yes" if same("family", "src_ip", "dst_ip") else "NO",
        "yes" if same("family", "src_ip", "dst_ip", "severity", "flows") else "no",
        sum(it not in told for it in found.select("id", "severity").rows()),
        told.total() - len(told),
        f"{len(passing)} ({sum(it != 'low' for it in passing)})",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the files whose names hold one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder to leave the sites and logs in")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [(path, "log") for path in sorted(corpus.DATA.glob("networks/*/*"))]
    cases += [(it[0], way) for it in corpus.attack_captures() for way in ("log", "pipe")]
    header = ("Input", "As", "detect", "watch", "Same", "And severity, flows", "Unreported")
    print_header(*header, "Repeated", "Superseded (medium or high)")
    for path, way in cases:
        if options.names and not any(name in path.name for name in options.names):
            continue
        rng, name = random.Random(f"{options.seed} {path.name}"), path.name.partition(".conn")[0]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if way == "pipe":
                replay_pipe(unpacked(path), folder, rng)
            else:
                path, *log = as_log(path, folder)
                replay_log(*log, folder, rng)
            print_row(name, way, *compare(path, folder))
            if options.keep:
                shutil.copytree(folder, options.keep / f"{name}-{way}", dirs_exist_ok=True)


if __name__ == "__main__":
    main()
