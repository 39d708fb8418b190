"""Detection with default settings and no verdicts. The model never saw what it is tested on."""

import statistics

import corpus
import intrusion_corpus
import polars as pl
from common import run_parts

from tocsin.demo import generate_office
from tocsin.detection.inputs import as_records, open_for, read_batches
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.text import markdown_table

SEEDS = range(5)  # of the model
SERIOUS = pl.col("severity") != "low"


def run(model, batches):
    """The incidents, and the decision on each flow."""
    pipeline = Pipeline(Judge(model))
    pipeline.keep_scores()
    pipeline.run(batches)
    return pipeline.finish(), pl.concat(pipeline.decisions()).sort("row")


def detect(model, path):
    return run(model, read_batches(open_for(model, path).sources, model))


def captures():
    rows = []
    for path, family, host in corpus.attack_captures():
        found = detect(corpus.build({path.name}), path)[0].filter(SERIOUS)
        right = found.filter(
            pl.col("dst_ip" if family == "flood" else "src_ip") == host, family=family
        )
        rows.append((path.stem, family, "yes" if len(right) else "NO", len(found)))
    model = corpus.build({"benign captures"})
    benign = pl.concat(detect(model, path)[0] for path in corpus.benign_captures())
    rows.append(
        (f"all benign captures ({len(benign)} in all)", "", "", len(benign.filter(SERIOUS)))
    )
    print(markdown_table(("Capture", "Family", "Found", "Medium or high"), rows))

    rita = detect(Model.load(), next(corpus.DATA.glob("networks/host-truth/rita*")))[0]
    rank = rita.with_row_index("rank", 1).filter(family="c2", src_ip="73.54.23.243")["rank"]
    print(f"\nRITA: the beacon is incident {rank.to_list()} of {len(rita)}")
    model = corpus.build({"normal-4x"})
    for path in corpus.logs_of("normal-4x"):
        found = detect(model, path)[0]
        probes = found.filter(family="scan", direction="inbound")["flows"].sum()
        beacons = len(found.filter(SERIOUS, family="c2", direction="outbound"))
        print(
            f"{path.name}: {probes:,} inbound probes reported, "
            f"{len(found.filter(SERIOUS))} medium or high, {beacons} of them c2"
        )


def false_incidents(incidents, truth):
    """Those in which every sample flow is labelled benign."""
    benign = truth.filter(label="benign")["row"].implode()
    row = pl.element().struct.field("row")
    return incidents.filter(pl.col("evidence").list.eval(row.is_in(benign)).list.all())


def rates(flows, column):
    benign = pl.col(column) == "benign"
    return [flows.filter(it)["attack"].mean() for it in (~benign, benign)]


def percent(share):
    return "" if share is None else f"{share:.2%}"


def left_out(network, seed):
    """Shares of attack, benign and labelled-benign flows flagged; false incidents a host-day."""
    model, parts, false, serious, host_days = corpus.build({network}, seed), [], 0, 0, 0.0
    for path in corpus.logs_of(network):
        incidents, decided = detect(model, path)
        truth = corpus.flows_of(path)
        parts.append(decided.hstack(truth.select("label", "given")))
        wrong = false_incidents(incidents, truth)
        false, serious = false + len(wrong), serious + len(wrong.filter(SERIOUS))
        # A host-day is a UTC day on which a host opened at least 20 benign flows.
        days = truth.filter(label="benign").group_by("src_ip", pl.col("ts").dt.date()).len()
        host_days += max(len(days.filter(pl.col("len") >= 20)), 1)
    flows = pl.concat(parts)
    return *rates(flows, "label"), rates(flows, "given")[1], serious / host_days, false / host_days


def mean(values):
    known = [it for it in values if it is not None]
    return statistics.mean(known) if known else None


def networks():
    rows, false_alarms = [], []
    for network in corpus.NETWORKS:
        runs = [left_out(network, seed) for seed in SEEDS]
        found, wrongly, given, *per_day = map(mean, zip(*runs, strict=True))
        false_alarms.append(wrongly)
        shares = [run[0] for run in runs]
        spread = "" if found is None else f"{min(shares):.1%} to {max(shares):.1%}"
        cells = percent(found), spread, percent(wrongly), percent(given)
        rows.append((network, *cells, *(f"{it:.2f}" for it in per_day)))
    header = (
        "Network",
        "Attack flows flagged",
        "By seed",
        "Benign flagged",
        "Benign flagged, labels as given",
    )
    print(
        markdown_table(
            (*header, "False incidents a host-day, medium or high", "Any severity"), rows
        )
    )
    print(
        f"\nBenign flagged: median {statistics.median(false_alarms):.2%}, "
        f"worst {max(false_alarms):.2%}"
    )


def offices():
    rows = []
    for seed in (0, 1, 2):
        flows, planted = generate_office(seed=seed)
        flows = flows.with_columns(row=pl.int_range(pl.len()))
        incidents, decided = run(Model.load(), [as_records(flows, "office")])
        serious = incidents.filter(SERIOUS)
        true = [
            serious.filter(
                pl.col("top_sources").list.contains(it.source)
                if it.source
                else pl.col("dst_ip") == it.destination,
                family=it.family,
            )
            for it in planted
        ]
        false = len(serious) - pl.concat(true)["id"].n_unique()
        wrongly = rates(decided.with_columns(flows["label"]), "label")[1]
        found = f"{sum(len(it) > 0 for it in true)} of {len(planted)}"
        rows.append(
            (seed, f"{len(flows):,}", found, false, len(incidents) - len(serious), percent(wrongly))
        )
    header = (
        "Seed",
        "Flows",
        "Planted attacks found",
        "False, medium or high",
        "Low",
        "Benign flagged",
    )
    print(markdown_table(header, rows))


if __name__ == "__main__":
    publishers = [intrusion_corpus.STRATOSPHERE, intrusion_corpus.SAMPLES]
    with intrusion_corpus.using(intrusion_corpus.fit(leave_out=publishers)):
        run_parts(captures, networks, offices)
