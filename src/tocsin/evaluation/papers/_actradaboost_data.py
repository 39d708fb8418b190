"""The source and target domains of the ACTrAdaBoost paper's three data sets."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from tocsin.evaluation import datasets
from tocsin.evaluation.families import to_families
from tocsin.evaluation.papers._exhibits import CLASS_NAMES
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import NORMAL, Rows
from tocsin.flows import Paths, open_inputs, read_flows
from tocsin.flows.schema import BENIGN
from tocsin.flows.truth import read_truth

KDD_CLASSES = {it: CLASS_NAMES[it] for it in (NORMAL, "dos", "probe", "r2l", "u2r")}
ISCX_CLASSES = {
    NORMAL: "Normal",
    "brute-force": "BFSSH",
    "infiltration": "Infiltration",
    "http-dos": "HttpDoS",
    "ddos": "DDoS",
}
# ISCX2012's files say only Attack or Normal, but each attack had its own day of June 2010.
_ISCX_DAYS = {13: "infiltration", 14: "http-dos", 15: "ddos", 17: "brute-force"}
_FLOW_COLUMNS = (
    "duration", "proto", "service", "state", "src_packets", "dst_packets", "src_bytes", "dst_bytes",
)  # fmt: skip

#: The fewest distinct target rows with which a class is run: some to learn from, some to score.
FEWEST_ROWS = 6


@dataclass(frozen=True)
class Domains:
    """Distinct rows, none of which is on both sides."""

    source: Rows
    target: Rows
    is_sample: bool = False

    def classes(self, wanted: dict[str, str]) -> list[str]:
        return [it for it in wanted if self.target.count(it) >= FEWEST_ROWS]


def load_kdd99(lab: Lab) -> Domains:
    train, test = lab.load_kdd("kdd99")
    return Domains(train.without(test).distinct(), test.distinct())


def load_darpa1998(lab: Lab) -> Domains | None:
    is_sample = lab.presence("darpa1998") != "full"
    files = partial(datasets.files, "darpa1998", data=lab.data)
    list_in = {path.parent: path for path in [*files("lists"), *files("sample-list")]}
    captures = files("captures") or files("sample-capture")
    days = []
    for capture in [it for it in captures if it.parent in list_in]:
        lab.tell(f"reading DARPA 1998, {capture.parent.name}")
        flows = read_truth(list_in[capture.parent]).label(_read(capture)).drop_nulls("label")
        days.append(flows.select(*_FLOW_COLUMNS, label=to_families(flows["label"], "darpa")))
    return _divided(pl.concat(days), is_sample) if days else None


def load_iscx2012(lab: Lab) -> Domains | None:
    paths = datasets.files("iscx2012", "full", data=lab.data)
    if not paths:
        return None
    lab.tell("reading ISCX2012")
    attack = pl.col("ts").dt.day().replace_strict(_ISCX_DAYS, default=None)
    label = pl.when(pl.col("label") == BENIGN).then(pl.lit(NORMAL)).otherwise(attack)
    flows = _read(paths).drop_nulls("label").select(*_FLOW_COLUMNS, label=label)
    return _divided(flows.drop_nulls("label"), lab.presence("iscx2012") != "full")


def _divided(flows: pl.DataFrame, is_sample: bool) -> Domains | None:
    if flows.is_empty():
        return None
    rows = Rows.of(flows.drop("label"), flows["label"]).distinct()
    return Domains(*rows.split(0.4, 0), is_sample)


def _read(paths: Paths) -> pl.DataFrame:
    inputs = open_inputs(paths)
    flows = read_flows(inputs)
    datasets.warn_if_incomplete(inputs)
    return flows
