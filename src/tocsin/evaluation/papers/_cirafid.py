"""CIRAFID: a forest over immune antibodies, on NSL-KDD and CICIDS2017."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import Confusion
from tocsin.evaluation.papers._cirafid_tables import (
    CIC_CLASSES,
    KDD_CLASSES,
    PROPOSED,
    Runs,
    anomaly_table,
    confusion_table,
    detection_table,
    mean_rates,
    per_class_table,
    printed_confusion,
)
from tocsin.evaluation.papers._claims import CLEAR_GAIN, TOLERANCE, Gain, printed, reaches
from tocsin.evaluation.papers._exhibits import ON_A_SAMPLE, marked, row_counts
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import Rows
from tocsin.evaluation.papers._trials import estimator, normal_as_positive, rates, trial
from tocsin.evaluation.papers.findings import (
    AS_PRINTED,
    DEFAULT_DETECTOR,
    LEAKY,
    OURS,
    PRINTED,
    Claim,
    Exhibit,
    Findings,
    Plot,
    Verdict,
)

METHODS = {
    "CIRAFID": "cirafid",
    "RAFID": "rafid",
    "Random forest": "forest",
    DEFAULT_DETECTOR: "adaptive",
}
PEEKED, CROSSED = f"{LEAKY}: radius picked on the test file", f"{LEAKY}: half the test file learnt"
QUICK_SETTINGS = {"n_trees": 30, "n_antibodies": 500}
CIC_COLUMNS = 52
# A class with fewer test rows than this says too little to count towards a verdict.
ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Study:
    """What the paper states of its run on one data set."""

    title: str
    n_bits: int
    radii: range  # those that it sweeps
    figure: int  # the number of that sweep's plot

    @property
    def radius(self) -> int:
        return printed("cirafid")["radius"][self.title][0]

    def model(self, method: str, steps: str, seed: int, quick: bool) -> Any:
        model = estimator(METHODS[method], seed)
        if quick and method in PROPOSED:
            model.set_params(**QUICK_SETTINGS)
        if steps == AS_PRINTED:
            model.set_params(n_bits=self.n_bits, radius=self.radius, max_samples=0.2)
            model.set_params(coding="minmax", reduce=True)
        return model


NSL_KDD = Study("NSL-KDD", 92, range(30, 51, 2), 3)
CICIDS = Study("CICIDS2017", 119, range(40, 91, 2), 4)


def run(lab: Lab) -> Findings:
    seeds = lab.seeds(3)
    findings = Findings(
        "cirafid",
        "CIRAFID: immune antibodies and a random forest",
        "Intrusion detection model based on coordinative immune and random antibody forest.",
        [
            f"Means of {len(seeds)} seeds, where the paper has 10; confusion matrices and sweeps "
            "have one. The printed steps are its 92 or 119 bits, its radius of 40 or 58, a fifth "
            "of the antibodies for each tree, rough-set reduction, and values scaled to 0-100 "
            "and written in base 2. Our defaults replace them all. RAFID is CIRAFID without "
            "vaccination."
        ],
    )
    _on_nsl_kdd(lab, seeds, findings)
    _on_cicids(lab, seeds, findings)
    return findings


def _runs(lab: Lab, study: Study, splits: Sequence[tuple[Rows, Rows]]) -> Runs:
    runs = {}
    for method in METHODS:
        for steps in (OURS, AS_PRINTED) if method in PROPOSED else (OURS,):
            lab.tell(f"{study.title}, {method}")
            runs[method, steps] = [
                trial(study.model(method, steps, seed, lab.quick), *split).confusion
                for seed, split in enumerate(splits)
            ]
    return runs


def _sweep(lab: Lab, study: Study, train: Rows, test: Rows) -> dict[int, Confusion]:
    found = {}
    # The paper's radii are too small to turn antibodies away, so go on past them.
    beyond = [round(share * study.n_bits) for share in (0.8, 0.9, 0.97)]
    for radius in lab.size([*study.radii, *beyond], [study.radii[0], study.radius, beyond[1]]):
        lab.tell(f"{study.title}, radius {radius}")
        model = study.model("CIRAFID", AS_PRINTED, 0, lab.quick).set_params(radius=radius)
        found[radius] = trial(model, train, test).confusion
    return found


def _sweep_plot(study: Study, sweep: dict[int, Confusion], runs: Runs) -> Exhibit:
    measures = {
        "DR: normal rows passed": "detection_rate",
        "FAR: attacks passed": "false_alarm_rate",
    }
    radius, *given = printed("cirafid")["radius"][study.title]
    lines = {
        f"CIRAFID, {AS_PRINTED}": sweep,
        DEFAULT_DETECTOR: dict.fromkeys(sweep, runs[DEFAULT_DETECTOR, OURS][0]),
    }
    rows = [[it, PRINTED, radius, value] for it, value in zip(measures, given, strict=True)]
    rows += [
        [measure, method, at, normal_as_positive(confusion)[figure]]
        for measure, figure in measures.items()
        for method, line in lines.items()
        for at, confusion in line.items()
    ]
    return Exhibit(
        f"figure-{study.figure}",
        f"Figure {study.figure}. The matching radius on {study.title}",
        ["Measure", "Method", "Radius, bits", "%"],
        rows,
        "The printed curves are lost; the text gives one point of each. Two random strings "
        f"already agree in {study.n_bits // 2} of their {study.n_bits} bits, so a radius below "
        f"that turns almost no antibody away. The paper stops at {study.radii[-1]}.",
        plot=Plot("line", "Radius, bits", "%", panel="Measure"),
    )


def _on_nsl_kdd(lab: Lab, seeds: range, findings: Findings) -> None:
    whole, test = lab.load_kdd("nsl-kdd", kdd.CIRAFID_FAMILIES)
    train = whole.thinned(lab.size(None, 15_000))
    runs = _runs(lab, NSL_KDD, [(train, test)] * len(seeds))
    sweep = _sweep(lab, NSL_KDD, train, test)
    runs["CIRAFID", PEEKED] = [max(sweep.values(), key=lambda it: it.accuracy)]
    runs["CIRAFID", CROSSED] = [_crossed(lab, train, test)]

    findings.protocol.append(
        f"NSL-KDD: {len(train):,} rows of KDDTrain+ and all of KDDTest+, with httptunnel as R2L. "
        "The paper picks its radius by cross experiments on all the training and test data. We "
        "run two leaky readings of that: the radius alone is picked on the test file; or each "
        "half of the test file is scored by a model that learnt the other half."
    )
    findings.claims += [_accurate(runs), _vaccination_helps(runs)]
    files = {"KDDTrain+": whole, "KDDTest+": test}
    findings.exhibits += [
        detection_table(runs),
        row_counts(1, "NSL-KDD's rows", KDD_CLASSES, printed("cirafid")["table-1"], files),
        _sweep_plot(NSL_KDD, sweep, runs),
        confusion_table(4, NSL_KDD.title, KDD_CLASSES, runs),
        anomaly_table(runs),
        per_class_table(8, NSL_KDD.title, KDD_CLASSES, runs),
    ]


def _crossed(lab: Lab, train: Rows, test: Rows) -> Confusion:
    """Each half of the test file, scored by a model that also learnt the other half."""
    lab.tell("NSL-KDD, half the test file learnt")
    first, second = test.split(0.5, 0)
    halves = [
        trial(NSL_KDD.model("CIRAFID", OURS, 0, lab.quick), train + seen, unseen).confusion
        for seen, unseen in ((first, second), (second, first))
    ]
    return halves[0] + halves[1]


def _on_cicids(lab: Lab, seeds: range, findings: Findings) -> None:
    *_, claimed_f1 = printed("cirafid")["table-9"]["CIRAFID"]["Mean"]
    text = f"On CICIDS2017 its mean F1 over the 13 classes is {claimed_f1}%."
    whole, is_sample = (
        (None, True) if lab.presence("cicids2017") == "absent" else lab.load_cicids2017()
    )
    if whole is None or not whole.has_both_sides():
        findings.claims.append(Claim(text, Verdict.NOT_RUN, lab.lacks("cicids2017")))
        findings.exhibits += marked(_cic_tables({}, None), Verdict.NOT_RUN)
        return
    whole = Rows.of(whole.X, pl.Series(whole.y).str.replace("^web attack.*", "web attack"))
    rows = whole.thinned(lab.size(None, 12_000))
    splits = []
    for seed in seeds:
        train, test = rows.split(0.4, seed)
        columns = train.ranked_columns()[:CIC_COLUMNS]
        splits.append((train.select(columns), test.select(columns)))
    runs = _runs(lab, CICIDS, splits)
    exhibits = list(_cic_tables(runs, whole))
    exhibits.insert(1, _sweep_plot(CICIDS, _sweep(lab, CICIDS, *splits[0]), runs))
    findings.exhibits += marked(exhibits, ON_A_SAMPLE if is_sample else "")
    findings.protocol.append(
        f"CICIDS2017: {len(rows):,} rows{' of a sample' if is_sample else ''}, split 60/40 with "
        f"the copies of a row on one side. The paper does not list its {CIC_COLUMNS} attributes; "
        "we take the top of AttributeWeighter on the training rows. It uses the destination "
        "port, which we leave out as an identifier."
    )
    findings.claims.append(_cic_claim(text, runs, is_sample))


def _cic_tables(runs: Runs, whole: Rows | None) -> Iterator[Exhibit]:
    counts = [
        [name, printed("cirafid")["table-2"][name][0], whole and whole.count(it)]
        for it, name in CIC_CLASSES.items()
    ]
    yield Exhibit("table-2", "Table 2. CICIDS2017's rows", ["Class", "Printed", "Ours"], counts)
    yield confusion_table(5, CICIDS.title, CIC_CLASSES, runs)
    yield per_class_table(9, CICIDS.title, CIC_CLASSES, runs)


def _accurate(runs: Runs) -> Claim:
    claimed = 100 * printed_confusion(4, KDD_CLASSES).accuracy
    ours, as_printed, peeked, crossed = (
        100 * np.mean([it.accuracy for it in runs["CIRAFID", steps]])
        for steps in (OURS, AS_PRINTED, PEEKED, CROSSED)
    )
    return Claim(
        f"CIRAFID classifies KDDTest+ into five classes with {claimed:.2f}% accuracy (table 4).",
        Verdict.of(reaches(max(ours, as_printed), claimed), reaches(max(peeked, crossed), claimed)),
        f"It scores {as_printed:.1f}% with the printed steps and {ours:.1f}% with our defaults. "
        f"Picking the radius on the test file gives {peeked:.1f}%, and learning half of the test "
        f"file gives {crossed:.1f}% on the other half.",
        f"Either comes within {TOLERANCE:g} points of that.",
    )


def _vaccination_helps(runs: Runs) -> Claim:
    def rare(method: str, steps: str) -> list[float]:
        return [rates(it, "detection_rate", ["u2r", "r2l"]).mean() for it in runs[method, steps]]

    ours, as_printed = (
        Gain.of(rare("CIRAFID", it), rare("RAFID", it)) for it in (OURS, AS_PRINTED)
    )
    return Claim(
        "Vaccination raises the detection of the rare classes, U2R and R2L.",
        Verdict.of(ours.is_clear or as_printed.is_clear),
        f"CIRAFID's mean detection of the two less RAFID's: {as_printed} with the printed steps, "
        f"and {ours} with our defaults.",
        CLEAR_GAIN,
    )


def _cic_claim(text: str, runs: Runs, is_sample: bool) -> Claim:
    sizes = dict(runs["CIRAFID", OURS][0].per_class().select("class", "rows").rows())
    judged = [it for it in CIC_CLASSES if sizes.get(it, 0) >= (ENOUGH_ROWS if is_sample else 1)]
    if len(judged) < 2:
        return Claim(text, Verdict.NOT_RUN, "The sample has too few attacks to judge by.")
    given = printed("cirafid")["table-9"]["CIRAFID"]
    claimed = np.mean([given[CIC_CLASSES[it]][2] for it in judged])
    ours, as_printed = (
        mean_rates(runs["CIRAFID", steps], "f1", judged).mean() for steps in (OURS, AS_PRINTED)
    )
    which = f" of which the sample has {ENOUGH_ROWS} test rows" if is_sample else ""
    return Claim(
        text,
        Verdict.of(reaches(max(ours, as_printed), claimed)),
        f"Over the {len(judged)} classes{which}, it is {as_printed:.1f}% with the printed steps "
        f"and {ours:.1f}% with our defaults; the paper's, over the same, is {claimed:.1f}%.",
        f"Either comes within {TOLERANCE:g} points of the paper's.",
    )
