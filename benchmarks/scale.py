"""Slow attacks on large networks: what is found, in how much memory, and whether a site keeps up.

    python benchmarks/scale.py [day] [huge_day] [ten_days] [site]

The network is a generated office of 6,000 hosts, with 20 more hosts that check in once an hour and
20 that try one port an hour. The huge one is six such offices, each with an Internet of its own.
The hourly Parquet files are kept for the next run in `$SCALE_FOLDER`, if that is set.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import print_header, print_row, run, run_parts

from tocsin.demo import generate_office
from tocsin.features.fields import END
from tocsin.flows import write_flows

HOSTS, SLOW = 6000, 20
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(os.environ.get("SCALE_FOLDER", SCRATCH.name))
DETECT = [sys.executable, "-m", "tocsin", "detect"]
TIMED_HOURS = range(12, 15)


def slow_attacks(office):
    """Modelled on flows of the office's own beacon and slow scan."""
    rng, midnight = np.random.default_rng(0), office["ts"].dt.truncate("1d").median()
    check_in = office.filter(label="c2").head(1)
    probe = office.filter(label="scan", state="REJ").head(1)
    attacks = []
    for number in range(1, SLOW + 1):
        for flow, src, dst in (
            (check_in, f"10.4.0.{number}", f"203.0.113.{100 + number}"),
            (probe, f"10.4.1.{number}", "10.0.0.50"),
        ):
            seconds = np.arange(23) * 3600 + rng.uniform(0, 3000) + rng.uniform(0, 300, 23)
            ports = rng.integers(32768, 61000, 23, np.int32)
            attacks.append(
                flow[[0] * 23].with_columns(
                    ts=midnight + pl.duration(microseconds=pl.Series(seconds * 1e6)),
                    src_ip=pl.lit(src),
                    dst_ip=pl.lit(dst),
                    src_port=ports,
                    dst_port=ports % 5000 + 1 if flow is probe else pl.col("dst_port"),
                )
            )
    return pl.concat(attacks)


def hours(day=0, office=0):
    """The files of one office's day."""
    paths = [FOLDER / f"day {day}" / f"{hour:02}-{office}.parquet" for hour in range(24)]
    if paths[-1].exists():
        return paths
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    if day == office == 0:
        flows = generate_office(hosts=HOSTS, seed=11)[0]
        flows = pl.concat([flows, slow_attacks(flows)]).sort(END)
        hour = ((END - flows["ts"].dt.truncate("1d").median().timestamp()) // 3600).clip(0, 23)
        for path, (_, part) in zip(paths, flows.group_by(hour, maintain_order=True), strict=True):
            write_flows(part, path)
        return paths
    for path, original in zip(paths, hours(), strict=True):
        flows = pl.read_parquet(original).with_columns(pl.col("ts") + pl.duration(days=day))
        write_flows(flows.with_columns(moved(end, office) for end in ("src_ip", "dst_ip")), path)
    return paths


def moved(end, office):
    if not office:
        return pl.col(end)
    parts = pl.col(end).str.splitn(".", 3).struct
    second = (parts.field("field_1").cast(pl.Int32) + 8 * office) % 256
    ipv4 = pl.format("{}.{}.{}", parts.field("field_0"), second, parts.field("field_2"))
    return pl.coalesce(ipv4, pl.col(end) + "").alias(end)


def measure(title, paths, offices=1):
    out = Path(SCRATCH.name, "incidents.jsonl")
    seconds, _, memory = run([*DETECT, *paths, "--format", "jsonl", "--out", out])
    incidents = [json.loads(line) for line in out.read_text().splitlines()]
    serious = [(it["family"], it["src_ip"]) for it in incidents if it["severity"] != "low"]
    found = [
        sum(
            (family, f"10.{4 + 8 * office}.{subnet}.{number}") in serious
            for office in range(offices)
            for number in range(1, SLOW + 1)
        )
        for subnet, family in enumerate(("c2", "scan"))
    ]
    flows = pl.scan_parquet(paths).select(pl.len()).collect().item()
    print_header("Input", "Flows", "Hourly beacons", "Slow scans", "Seconds", "Peak MB")
    shares = (f"{count} of {SLOW * offices}" for count in found)
    print_row(title, f"{flows:,}", *shares, f"{seconds:.0f}", f"{memory:,.0f}")


def day():
    measure("A day of 6,000 hosts", hours())


def huge_day():
    offices = [hours(office=office) for office in range(6)]
    measure("A day of 36,000 hosts", [it for hour in zip(*offices, strict=True) for it in hour], 6)


def ten_days():
    measure("Three days of 6,000 hosts", [it for day in range(3) for it in hours(day)])
    measure("Ten days of 6,000 hosts", [it for day in range(10) for it in hours(day)])


def site():
    """Each timed hour has a run of its own. Copies of the site take turns, as speed drifts."""
    folder, copies = Path(SCRATCH.name, "site"), {}
    for day in range(10):
        if day in (1, 9):
            run([*DETECT, *hours(day)[: TIMED_HOURS[0]], "--site", folder])
            copies[day] = folder if day == 9 else shutil.copytree(folder, folder.with_name("copy"))
        if day < 9:
            run([*DETECT, *hours(day)[TIMED_HOURS[0] * (day == 1) :], "--site", folder])
    os.sync()
    runs = {day: [] for day in copies}
    for hour in TIMED_HOURS:
        for day, copy in copies.items():
            runs[day].append(run([*DETECT, hours(day)[hour], "--site", copy]))
    print_header("Day", "An hour's run, seconds", "CPU seconds", "Peak MB", "Site, MB")
    for day, measured in runs.items():
        seconds, cpu, memory = map(statistics.median, zip(*measured, strict=True))
        size = (copies[day] / "site.db").stat().st_size / 1e6
        print_row(day + 1, f"{seconds:.1f}", f"{cpu:.1f}", f"{memory:,.0f}", f"{size:,.0f}")


if __name__ == "__main__":
    run_parts(day, huge_day, ten_days, site)
