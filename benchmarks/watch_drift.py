"""Drift notices on steady replays, and on switching from each network's log to each other's.

TOCSIN_DATA=... python benchmarks/watch_drift.py
"""

import copy
import itertools

import corpus
import polars as pl

from tocsin.demo import generate_office
from tocsin.detection.inputs import as_records
from tocsin.features.fields import derive
from tocsin.flows import open_inputs, read_joined
from tocsin.site.drift import Drift
from tocsin.text import markdown_table

BATCH = 5000


def logs():
    for path in sorted(corpus.DATA.glob("networks/*/*")):
        yield path.name.partition(".")[0], pl.concat(read_joined(open_inputs(path).sources))
    # Seed 0 of the office was in view when the rule was set, and these were not.
    for hosts, days, seed in ((30, 7, 11), (200, 2, 12)):
        flows = generate_office(hosts, days, seed)[0].with_columns(row=0)
        yield f"office, {hosts} hosts, {days} days", as_records(flows, "office")


def main():
    flows = {name: derive(records).sort("end") for name, records in logs()}
    trained, steady = {name: Drift() for name in flows}, {}
    for name, drift in trained.items():
        steady[name] = sum(len(drift.add(it)) for it in flows[name].iter_slices(BATCH))
    rows, noticed, tried = [], 0, 0
    usable = [name for name, drift in trained.items() if len(drift.known)]
    for first in flows:
        others = [it for it in usable if it != first and not it[:6] == first[:6] == "office"]
        missed = []
        for second in others if first in usable else ():
            drift = copy.copy(trained[first])
            if not any(map(drift.add, itertools.islice(flows[second].iter_slices(BATCH), 20))):
                missed.append(second)
        switches = "too short to fill a window"
        if first in usable:
            switches = f"{len(others) - len(missed)} of {len(others)}"
            noticed, tried = noticed + len(others) - len(missed), tried + len(others)
        rows.append((first, f"{len(flows[first]):,}", steady[first], switches, ", ".join(missed)))
    header = ("Log", "Flows", "Notices when steady", "Switches from it noticed", "Missed")
    print(markdown_table(header, rows))
    print(f"\nSteady: {sum(steady.values())} notices. Switches noticed: {noticed} of {tried}.")


if __name__ == "__main__":
    main()
