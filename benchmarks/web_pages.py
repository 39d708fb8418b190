"""Time the review page on the demo's traffic with 3,000 more scanners, each an incident.

Usage: python benchmarks/web_pages.py
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import polars as pl
from common import print_header, print_row

import tocsin
from tocsin.demo import generate_office
from tocsin.flows import write_flows

SCANNERS, PORTS, REPEATS = 3000, 40, 5

fetch = build_opener(ProxyHandler({})).open


def crowded_office() -> pl.DataFrame:
    office, _ = generate_office(hosts=30)
    probe = office.filter(pl.col("src_local"), pl.col("dst_local"), state="S0", proto="tcp").head(1)
    scanner, port = pl.int_range(pl.len()) // PORTS, pl.int_range(pl.len()) % PORTS
    scans = probe.sample(SCANNERS * PORTS, with_replacement=True).with_columns(
        ts=office["ts"].min() + pl.duration(seconds=25 * scanner, milliseconds=10 * port),
        src_ip=pl.format("10.50.{}.{}", scanner // 250, scanner % 250 + 1),
        dst_ip=pl.format("10.60.{}.{}", scanner // 250, scanner % 250 + 1),
        dst_port=port + 1,
    )
    return pl.concat([office, scans.cast(office.schema)]).sort("ts")


def time_pages(url: str, incident: str) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}

    def visit(label: str, path: str, form: str | None = None) -> str:
        started = time.perf_counter()
        address = url.replace("/?", path + ("&" if "?" in path else "?"))
        page = fetch(address, form.encode() if form else None).read().decode()
        times.setdefault(label, []).append(time.perf_counter() - started)
        return page

    def field(page: str, name: str) -> str:
        return name + "=" + re.findall(f'name="{name}" value="([^"]*)"', page)[0]

    page = visit("First question, from start-up", "/questions")
    for number in range(1, 10 * REPEATS + 1):
        label = "An answer" if number % 10 else "A batch's last answer: retraining and next batch"
        guess = re.findall(r'guess<dd><span class="verdict (\w+)', page)[0]
        page = visit(label, "/questions", f"{field(page, 'question')}&verdict={guess}")
    for number in range(REPEATS):
        visit("List of incidents", "/")
        visit("Search by words", "/?q=scan+ports")
        visit("Search by network", "/?q=10.50.3.0/24")
        visit("List of verdicts", "/verdicts")
        page = visit("One incident", f"/incidents/{incident}")
        form = f"{field(page, 'scope')}&verdict={('benign', 'attack')[number % 2]}"
        visit("A verdict on an incident, with retraining", f"/incidents/{incident}", form)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, site, flows = Path(folder, "log.parquet"), Path(folder, "site"), crowded_office()
        write_flows(flows, log)
        incidents = tocsin.detect(log, site=site)
        command = [sys.executable, "-m", "tocsin", "review", "--web", "--site", str(site)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                times = time_pages(server.stdout.readline().split()[-1], incidents["id"][0])
            finally:
                server.terminate()
    print(f"{len(flows):,} flows, {len(incidents):,} incidents\n")
    print_header("Request", "Median (ms)", "Slowest (ms)")
    for label, seconds in times.items():
        print_row(label, *(f"{1000 * of(seconds):,.0f}" for of in (statistics.median, max)))


if __name__ == "__main__":
    main()
