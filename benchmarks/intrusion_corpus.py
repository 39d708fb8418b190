"""The labelled channels that the channel model learns from. Run it to rebuild that model."""

import json
import os
import warnings
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import corpus
import joblib
import numpy as np
import polars as pl
from common import DATA
from scipy.optimize import minimize
from scipy.special import expit

from tocsin.demo import generate_logs
from tocsin.detection.inputs import as_records, read_batches
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.settings import Settings
from tocsin.detectors import DETECTORS, _channel, _channel_model
from tocsin.detectors._channel_features import measure
from tocsin.detectors._channel_model import ChannelModel
from tocsin.detectors._channel_signs import SIGNS, has_headers, strengths
from tocsin.features.networks import Addresses
from tocsin.flows import open_inputs
from tocsin.flows._tidy import tidied
from tocsin.flows.records import FLOWS, KINDS, Batch

STRATOSPHERE, SAMPLES, OFFICE = "Stratosphere Laboratory", "sample captures", "generated"
OFFICE_SEEDS = (100, 101)  # none that is scored
# Before any data, each sign is taken to weigh this much in its direction, and held there so firmly.
PRIOR_WEIGHT, PRIOR_STRENGTH = 1.5, 8
REMEMBERED = joblib.Memory(os.environ.get("INTRUSIONS_CACHE"), verbose=0)
FLOW_MODEL = Model.load()

warnings.simplefilter("ignore")


@cache
def items():
    lines = (DATA / "intrusions/truth.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def batches_of(path):
    return list(read_batches(open_inputs(path).sources, FLOW_MODEL))


def office_batches(**options):
    logs, planted = generate_logs(**options)
    logs[FLOWS] = logs[FLOWS].with_columns(row=pl.int_range(pl.len()))
    return [
        Batch(kind, as_records(tidy(kind, logs[kind]), "office")) for kind in KINDS if kind in logs
    ], planted


def tidy(kind, rows):
    return rows if kind == FLOWS else tidied(kind, rows)


def withheld(batches, *, services=True):
    """As a sensor that logs only connections would give them; NetFlow names no services either."""
    blanks = ["name", "name_basis", *(() if services else ["service"])]
    nulls = [pl.lit(None, pl.String).alias(it) for it in blanks]
    return [Batch(kind, rows.with_columns(nulls)) for kind, rows in batches if kind == FLOWS]


def run(batches, **settings):
    pipeline = Pipeline(Judge(FLOW_MODEL, Settings().overridden(**settings)))
    pipeline.run(batches)
    return pipeline.finish()


def channels_in(batches):
    """The features of each channel that the model would be asked about, with its ends."""
    found = []

    def measuring(timings, day):
        channels = measure(timings, day)
        ends = {it: timings[it][channels.first] for it in ("src_key", "dst_key", "port")}
        places = timings.places_in(day.channels)[channels.first]
        name = day.channels.texts("name", places) if "name" in day.channels else None
        found.append(
            channels.features.with_columns(
                **ends, name=name if name is not None else pl.lit(None, pl.String)
            )
        )
        return channels

    silent = ChannelModel(np.zeros((2, len(SIGNS))), np.full(2, -np.inf), [])
    with patch.object(_channel, "measure", measuring), using(silent):
        run(batches, detectors={it: {"enabled": False} for it in DETECTORS if it != "channel"})
    return pl.concat(found) if found else None


def among(listed, end="dst_key"):
    """Whether a channel's end, or its name, is one of some addresses and domains."""
    addresses = [it for it in listed if ":" in it or it.replace(".", "").isdigit()]
    keys = pl.Series(
        Addresses(pl.Series(addresses, dtype=pl.String)).keys() if addresses else [],
        dtype=pl.UInt64,
    )
    name = pl.col("name").fill_null("")
    by_name = (
        name.is_in(listed),
        *(name.str.ends_with(f".{it}") for it in listed if it not in addresses),
    )
    return pl.any_horizontal(
        pl.col(end).is_in(keys.implode()), *(by_name if end == "dst_key" else ())
    )


def views(batches, label, source, publisher):
    """With all that the sensor gave, with connections alone, and as NetFlow."""
    seen = {
        "full": batches,
        "flows": withheld(batches),
        "netflow": withheld(batches, services=False),
    }
    if all(kind == FLOWS for kind, _ in batches):
        del seen["full"]
    for view, own in seen.items():
        if own and (channels := channels_in(own)) is not None:
            yield channels.with_columns(
                label=label, view=pl.lit(view), source=pl.lit(source), publisher=pl.lit(publisher)
            ).drop_nulls("label")


def of_item(item):
    batches = batches_of(DATA / "intrusions" / item["path"])
    bad, unsure = among(item["bad"]), among(item["unsure"])
    # Without names, a bad peer is known by the addresses that its name had.
    if (named := channels_in(batches)) is not None:
        bad, unsure = (
            it
            | pl.col("dst_key").is_in(named.filter(it)["dst_key"].implode())
            & pl.col("name").is_null()
            for it in (bad, unsure)
        )
    label = pl.when(bad).then(True if item["kind"] in ("c2", "windows") else None)
    ordinary = item["kind"] == "benign" or (item["rest_benign"] and item["kind"] == "c2")
    label = label.when(~unsure & ordinary).then(False)
    return views(batches, label, item["path"], item["publisher"])


def of_network(path):
    """Channels whose flows are labelled alike; scans and floods are not the model's to find."""
    flows = corpus.flows_of(path).with_columns(family=corpus.as_family(pl.col("label")))
    kinds = flows.group_by("dst_key").agg(
        c2=(pl.col("family") == "c2").any(), benign=(pl.col("family").eq_missing("benign")).all()
    )
    c2, benign = (
        pl.col("dst_key").is_in(kinds.filter(it)["dst_key"].implode()) for it in ("c2", "benign")
    )
    label = pl.when(c2).then(True).when(benign).then(False)
    return views(batches_of(path), label, path.name, STRATOSPHERE)


@REMEMBERED.cache
def labelled_channels():
    parts = [it for item in items() for it in of_item(item)]
    logs = (path for name in corpus.NETWORKS if name != "uwf" for path in corpus.logs_of(name))
    parts += [it for path in logs for it in of_network(path)]
    for path in corpus.benign_captures():
        parts += views(batches_of(path), pl.lit(False), path.name, SAMPLES)
    for seed in OFFICE_SEEDS:
        batches, _ = office_batches(hosts=150, seed=seed, attacks=False)
        parts += views(batches, pl.lit(False), f"office {seed}", OFFICE)
    return pl.concat(parts)


def fit(leave_out=(), prior=PRIOR_WEIGHT):
    rows = labelled_channels().filter(~pl.col("publisher").is_in(leave_out))
    # Each source counts for about the root of its number of channels, so that none speaks for all.
    size = pl.len().over("source", "view", "label")
    weight = pl.when("label").then(2 * size**-0.7).otherwise((30 / size).sqrt().clip(0, 1))
    rows = rows.with_columns(weight=weight / pl.when(view="full").then(1).otherwise(2))
    headed = has_headers(rows)
    fitted = np.array([regression(rows.filter(it), prior) for it in (~headed, headed)])
    return ChannelModel(fitted[:, 1:], fitted[:, 0], sorted(set(rows["publisher"]) - {OFFICE}))


def regression(rows, prior):
    """The bias, and then the weights, none of which may turn against its sign's direction."""
    X = np.c_[np.ones(len(rows)), strengths(rows)]
    y, weights = rows["label"].to_numpy(), rows["weight"].to_numpy()
    against = np.array([it.telling is not None for it in SIGNS.values()])
    expected = np.r_[0, np.where(against, prior, -prior)]
    strength = np.r_[0, np.full(len(SIGNS), PRIOR_STRENGTH)]

    def loss(fitted):
        odds, pull = X @ fitted, strength * (fitted - expected)
        total = weights @ (np.logaddexp(0, odds) - y * odds) + pull @ (fitted - expected) / 2
        return total, X.T @ (weights * (expit(odds) - y)) + pull

    bounds = [(None, None), *((0, None) if it else (None, 0) for it in against)]
    return minimize(loss, expected, jac=True, method="L-BFGS-B", bounds=bounds).x


@contextmanager
def using(model):
    with patch.object(_channel_model, "built_in", lambda: model):
        yield


if __name__ == "__main__":
    fit().save(_channel_model.BUILT_IN)
