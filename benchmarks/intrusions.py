"""Real intrusions, with default settings. No model saw the publisher of the item that it judges."""

import statistics
from collections import Counter
from datetime import timedelta

import intrusion_corpus as corpus
import numpy as np
import polars as pl
from common import DATA, run_parts

from tocsin.detectors import DETECTORS
from tocsin.flows.records import KINDS as KINDS_IN_ORDER
from tocsin.flows.records import Batch
from tocsin.text import markdown_table

KINDS = {"c2": "c2", "dns": "tunnels", "icmp": "tunnels", "windows": "windows", "other": "other"}
COLUMNS = ("C2", "Tunnels", "Windows", "Other", "False", "Median incidents", "Most")
HOSTS_IN_AN_OFFICE, HOSTS_AROUND = 500, 200
SERIOUS = pl.col("severity") != "low"


@corpus.REMEMBERED.cache
def model_without(publisher):
    return corpus.fit([publisher])


@corpus.REMEMBERED.cache
def batches_of(path):
    return corpus.batches_of(DATA / "intrusions" / path)


def mentions(incident, listed):
    ends = {incident["src_ip"], incident["dst_ip"], *incident["top_sources"]}
    names = [f".{it}" for it in incident["names"] or ()]
    return bool({*ends, *incident["top_destinations"]} & set(listed)) or any(
        name.endswith(f".{it}") for name in names for it in listed
    )


def judged(item, batches, **settings):
    """The item's true incidents, and its false ones."""
    with corpus.using(model_without(item["publisher"])):
        incidents = corpus.run(batches, **settings).filter(SERIOUS).to_dicts()
    culprits = (
        item["bad"] if item["kind"] in ("c2", "dns", "icmp") else item["hosts"] or item["bad"]
    )
    true = [it for it in incidents if mentions(it, culprits)]
    # What else an infected host does is unknown, but an innocent peer is not to be accused.
    false = [
        it
        for it in incidents
        if item["rest_benign"]
        and not mentions(it, culprits + item["bad"] + item["unsure"])
        and (it["family"] in ("c2", "exfiltration") or not mentions(it, item["hosts"]))
    ]
    return true, false


def scored(view=lambda it: it, *, verbose=False, **settings):
    found, visible, false_count, sizes = Counter(), Counter(), 0, []
    for item in corpus.items():
        true, false = judged(item, view(batches_of(item["path"])), **settings)
        false_count += len(false)
        sizes += [len(true)] if true else []
        if item["visible"]:
            kind = KINDS.get(item["kind"], "other")
            visible[kind] += 1
            found[kind] += bool(true)
            if verbose and not true:
                print("missed", item["path"], "-", item["evidence"])
        if verbose and len(true) > 6:
            print("many  ", item["path"], "-", len(true), "incidents")
        for incident in false if verbose else ():
            print("false ", item["path"], "-", incident["reasons"][0])
    shares = (f"{found[it]} of {visible[it]}" for it in dict.fromkeys(KINDS.values()))
    return (*shares, false_count, statistics.median(sizes), max(sizes))


def defaults():
    print(markdown_table(COLUMNS, [scored(verbose=True)]))


def curve():
    default = DETECTORS["channel"]().odds
    rows = [
        (odds, *scored(detectors={"channel": {"odds": odds}}))
        for odds in (default / 3, default, default * 3, default * 10)
    ]
    print(markdown_table(("Odds", *COLUMNS), rows))


def withheld():
    print(markdown_table(COLUMNS, [scored(corpus.withheld, verbose=True)]))


def as_of(batches, start, hosts, spare):
    """An infection's records, from a given time and with the infected hosts at spare addresses."""
    shift = start - min(rows["ts"].min() for _, rows in batches if rows["ts"].count())
    ends = pl.col("src_ip", "dst_ip").replace(hosts, spare[: len(hosts)])
    return [Batch(kind, rows.with_columns(pl.col("ts") + shift, ends)) for kind, rows in batches]


def mixed():
    """Each infection in a generated office's day. Its rank is that of its first incident."""
    office, _ = corpus.office_batches(hosts=HOSTS_AROUND, seed=3, attacks=False)
    start = office[-1].rows["ts"].min() + timedelta(hours=9)
    spare = [f"10.1.9.{it}" for it in range(1, 250)]
    infections = [it for it in corpus.items() if it["kind"] == "c2" and it["visible"]]
    ranks = []
    for item in infections:
        own = as_of(batches_of(item["path"]), start, item["hosts"], spare)
        batches = sorted(office + own, key=lambda it: KINDS_IN_ORDER.index(it.kind))
        with corpus.using(model_without(item["publisher"])):
            incidents = corpus.run(batches).filter(SERIOUS).to_dicts()
        if any(mentions(it, item["bad"]) for it in incidents):
            hosts = list(dict.fromkeys(it["top_sources"][0] for it in incidents))
            ranks.append(min((hosts.index(it) for it in hosts if it in spare), default=np.inf))
    first = sum(it < 3 for it in ranks)
    print(f"{len(ranks)} of {len(infections)} found, {first} with the host among the first three")


def offices():
    rows = []
    for seed in range(3):
        batches, planted = corpus.office_batches(hosts=HOSTS_IN_AN_OFFICE, seed=seed)
        incidents = corpus.run(batches)
        serious = incidents.filter(SERIOUS).to_dicts()
        true = [
            {
                it["id"]
                for it in serious
                if it["family"] == attack.family
                and mentions(it, [attack.source or attack.destination])
            }
            for attack in planted
        ]
        false = [it for it in serious if it["id"] not in set().union(*true)]
        for incident in false:
            print("false ", seed, "-", incident["reasons"][0])
        found = f"{sum(map(bool, true))} of {len(planted)}"
        rows.append((seed, found, len(false), len(incidents) - len(serious)))
    print(markdown_table(("Seed", "Planted attacks found", "False, medium or high", "Low"), rows))


if __name__ == "__main__":
    run_parts(defaults, curve, withheld, offices, mixed)
