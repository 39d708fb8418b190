"""How soon `tocsin watch` reports a scan, how many flows it takes, and in how much memory.

    TOCSIN_DATA=... python benchmarks/watch_speed.py [--folder DIR] [delay|load|backlog]...

The logs are those of detect_speed.py, and are kept for the next run if `--folder` is given. The
figures come from the process's own metrics, and its memory from Linux's /proc.
"""

import argparse
import random
import re
import statistics
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

from common import print_header, print_row
from detect_speed import FLOWS, prepare
from watch_replay import start

RATE = 100_000
SCANS = 10


class Watch:
    def __init__(self, source, folder):
        self.process, self.out = start(source, folder, "--metrics", "0"), folder / "out"
        self._url = re.search(r"http://\S+", b"".join(self.process.said).decode())[0]
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.began = self.metrics()

    def metrics(self):
        lines = self._opener.open(self._url).read().decode().splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return {
            "time": time.monotonic(),
            "flows": float(values["tocsin_flows_total"]),
            "cpu": float(values["process_cpu_seconds_total"]),
            "resident": float(values["process_resident_memory_bytes"]) / 2**20,
            "peak": int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024,
        }

    def reach(self, flows):
        while (now := self.metrics())["flows"] < flows:
            time.sleep(0.2)
        return now

    def rates(self, now):
        flows, wall, cpu = (now[it] - self.began[it] for it in ("flows", "time", "cpu"))
        return f"{flows / wall:,.0f} flows/s, {flows / cpu:,.0f} a CPU second"

    def await_report(self, source):
        while f'"src_ip":"{source}"' not in self.out.read_text().rpartition("\n")[0]:
            time.sleep(0.05)

    def stop(self):
        self.process.terminate()
        self.process.communicate()


def split(path):
    lines = path.read_bytes().splitlines(keepends=True)[:-1]
    above = next(n for n, line in enumerate(lines) if not line.startswith(b"#"))
    return b"".join(lines[:above]), lines[above:]


def scan(source, after):
    """100 unanswered probes, at the time of a line of the log."""
    seconds, rest = after.partition(b"\t")[0].decode(), "tcp - - - - S0 T T 0 S 1 44 0 0 -"
    probes = (f"{seconds} C{n} {source} 40000 10.99.0.1 {n + 1} {rest}\n" for n in range(100))
    return "".join(probes).replace(" ", "\t").encode()


def summary(delays):
    return f"median {statistics.median(delays):.1f} s, worst {max(delays):.1f} s of {len(delays)}"


def delay(logs, folder):
    """Scans among 20 flows a second, once half a day of the office has filled the memory."""
    header, lines = split(logs / "office")
    (log := folder / "conn.log").write_bytes(header + b"".join(lines[: FLOWS // 2]))
    watch, delays, rng, at = Watch(log, folder), [], random.Random(0), FLOWS // 2
    watch.reach(at)
    with log.open("ab", buffering=0) as file:
        for number in range(SCANS):
            for _ in range(rng.randrange(10, 30)):
                file.write(b"".join(lines[at : (at := at + 2)]))
                time.sleep(0.1)
            file.write(scan(source := f"10.98.0.{number + 1}", lines[at]))
            written = time.monotonic()
            watch.await_report(source)
            delays.append(time.monotonic() - written)
    watch.stop()
    yield "Delay of a scan's report, at 20 flows/s", summary(delays)


def load(logs, folder):
    """Scans among flows that are written at RATE, for 40 seconds."""
    header, lines = split(logs / "ten days/0.log")
    lines += split(logs / "ten days/1.log")[1]
    (log := folder / "conn.log").write_bytes(header)
    watch, delays, waiters, step = Watch(log, folder), [], [], RATE // 10

    def wait(source, written):
        watch.await_report(source)
        delays.append(time.monotonic() - written)

    with log.open("ab", buffering=0) as file:
        for number, at in enumerate(range(0, len(lines), step), 1):
            file.write(b"".join(lines[at : at + step]))
            if number % 37 == 0:
                file.write(scan(source := f"10.98.0.{number // 37}", lines[at + step - 1]))
                waiters.append(threading.Thread(target=wait, args=(source, time.monotonic())))
                waiters[-1].start()
            time.sleep(max(watch.began["time"] + number / 10 - time.monotonic(), 0))
    written = time.monotonic()
    behind = watch.reach(len(lines))["time"] - written
    for waiter in waiters:
        waiter.join()
    watch.stop()
    yield f"Delay of a scan's report, at {RATE:,} flows/s", summary(delays)
    yield "Behind, after 40 s at that rate", f"{behind:.1f} s"


def backlog(logs, folder):
    """As fast as it can: ten days of the office, and then the real logs' mix."""
    (office := folder / "office").mkdir()
    watch = Watch(logs / "ten days", office)
    early, late = watch.reach(FLOWS), watch.reach(10 * FLOWS)
    watch.stop()
    yield "Rate on the office", watch.rates(late)
    for kind in ("peak", "resident"):
        change = (
            f"{early[kind]:,.0f} and {late[kind]:,.0f} MB ({late[kind] / early[kind] - 1:+.0%})"
        )
        yield f"{kind.title()} memory after 2 and 20 million flows", change
    yield (
        "The site after 20 million flows",
        f"{(office / 'site/site.db').stat().st_size / 1e6:.0f} MB",
    )

    watch = Watch(logs / "real", folder)
    yield "Rate on the real logs, over half of them attacks", watch.rates(watch.reach(FLOWS))
    watch.stop()


def main():
    parts = {part.__name__: part for part in (delay, load, backlog)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(logs := options.folder or Path(scratch))
        print_header("What", "Measured")
        for name in options.parts:
            with tempfile.TemporaryDirectory() as folder:
                for row in parts[name](logs, Path(folder)):
                    print_row(*row)


if __name__ == "__main__":
    main()
