"""Time `tocsin detect --cluster` with one worker and with two, and kill one in mid-run.

    python benchmarks/cluster_speed.py [--folder DIR] [--input PATH]

The input is the `ten days` of detect_speed.py, 20 million flows, which is made in `--folder` if it
is not there. Each worker is a process with one thread, held to one core, under a real scheduler.
Times are those of the whole command on a running cluster, and the workers' imports count. The exit
status is 1 if any run's incidents or notes differ from those of a single process.
"""

import argparse
import logging
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from distributed import Client, LocalCluster, WorkerPlugin

from tocsin.text import markdown_table


@contextmanager
def cluster_of(workers):
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            memory_limit=0,  # so that Dask cannot hide memory by spilling it
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        processes = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        for index, process in enumerate(processes):
            if hasattr(process, "cpu_affinity"):
                cores = psutil.Process().cpu_affinity()
                for thread in process.threads():
                    psutil.Process(thread.id).cpu_affinity([cores[index % len(cores)]])
        client.register_plugin(StageClock())
        yield client, processes


def detect(arguments, workers=(), scratch=None, kill_after=None):
    """What the command said, its seconds, and the peak MB of itself, a worker and the scratch."""
    command = [sys.executable, "-m", "tocsin", "detect", "--format=jsonl", *map(str, arguments)]
    started, peaks, done = time.perf_counter(), Counter(), threading.Event()
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def watch():
        while not done.wait(0.1):
            for name, watched in (("client", process), *(("worker", it) for it in workers)):
                with suppress(psutil.Error):
                    peaks[name] = max(peaks[name], watched.memory_info().rss / 1e6)
            with suppress(OSError):
                stored = sum(it.stat().st_size for it in scratch.glob("*/*")) if scratch else 0
                peaks["scratch"] = max(peaks["scratch"], stored / 1e6)
            if kill_after and time.perf_counter() - started > kill_after and not peaks["killed"]:
                workers[0].kill()
                peaks["killed"] = 1

    watcher = threading.Thread(target=watch)
    watcher.start()
    incidents, said = process.communicate()
    seconds = time.perf_counter() - started
    done.set()
    watcher.join()
    if process.returncode or (kill_after and not peaks["killed"]):
        sys.exit(said if process.returncode else "The run ended before the worker was killed.")
    notes = [line for line in said.splitlines() if not line.endswith((" s)", "wait for this."))]
    return (incidents, notes), seconds, peaks


class StageClock(WorkerPlugin):
    """Adds up a single-threaded worker's CPU seconds by the kind of task."""

    name = "stage clock"

    def setup(self, worker):
        self.seconds = Counter()

    def transition(self, key, start, finish, **_):
        if finish == "executing":
            self.started = time.process_time()
        elif start == "executing":
            self.seconds[key.partition("-")[0]] += time.process_time() - self.started


def seconds_by_stage(client):
    (seconds,) = client.run(lambda dask_worker: dask_worker.plugins["stage clock"].seconds).values()
    return seconds


def records_read(notes):
    counts = re.findall(r"inputs: read ([\d,]+)", notes) or re.findall(r"\): read ([\d,]+)", notes)
    return sum(int(it.replace(",", "")) for it in counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--input", type=Path, help="in place of the ten days")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, scratch = options.folder or Path(temporary), Path(temporary, "scratch")
        scratch.mkdir()
        logs = options.input or folder / "ten days"
        if not logs.exists():
            from detect_speed import prepare

            prepare(folder)
        expected, seconds, peaks = detect([logs])
        flows = records_read("\n".join(expected[1]))
        rows = [("One process, no cluster", f"{seconds:.1f}", "", f"{peaks['client']:.0f}", "")]
        runs = [("One worker", 1), ("Two workers", 2), ("Two workers, one killed", 2)]
        times, stored = [], []
        for name, count in runs:
            with cluster_of(count) as (client, workers):
                arguments = [logs, "--cluster", client.scheduler.address, "--scratch", scratch]
                kill_after = times[1] / 2 if "killed" in name else None
                said, seconds, peaks = detect(arguments, workers, scratch, kill_after)
                if count == 1:
                    stages = seconds_by_stage(client)
            ours, theirs = ({*it[0].splitlines(), *it[1]} for it in (said, expected))
            for line in ours - theirs:
                print(f"{name}: unlike a single process, it said {line}", file=sys.stderr)
            times.append(seconds)
            stored.append(peaks["scratch"])
            memory = (f"{peaks[it]:.0f}" for it in ("worker", "client"))
            rows.append((name, f"{seconds:.1f}", *memory, "yes" if said == expected else "NO"))
    print(f"{flows:,} flows, {len(expected[0].splitlines())} incidents")
    header = ("Run", "Seconds", "A worker's peak MB", "The client's peak MB", "Same result")
    print(markdown_table(header, rows))
    print(f"Two workers are {times[0] / times[1]:.2f} times as fast as one.")
    costs = ", ".join(f"{name} {it * 1e6 / flows:.2f}" for name, it in stages.items())
    print(f"CPU seconds for a million flows on one worker: {costs}.")
    print(f"Scratch space: up to {stored[1] * 1e6 / flows:.0f} bytes a flow.")
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
