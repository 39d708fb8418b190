"""ACTrAdaBoost: transfer from a source of which only a few rows are ever labelled."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation.datasets import IncompleteWarning
from tocsin.evaluation.papers import _actradaboost_data as data
from tocsin.evaluation.papers._actradaboost_bench import (
    BASELINES,
    BOOSTED_RUNS,
    PROPOSED,
    RATES,
    RESUBSTITUTED,
    RUNS,
    TUNED,
    UNAIDED,
    Task,
    compare,
    convergence,
    unaided,
)
from tocsin.evaluation.papers._claims import CLEAR_GAIN, TOLERANCE, Gain, printed, reaches
from tocsin.evaluation.papers._exhibits import ON_A_SAMPLE, lost_figure
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import NORMAL
from tocsin.evaluation.papers._trials import means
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

RATE_NAMES = dict(zip(RATES, ("Detection rate", "False positives", "False negatives"), strict=True))
METHODS = [PROPOSED, *BASELINES, TUNED, DEFAULT_DETECTOR]
REMARKS = {
    4: "The default detector is one model, whose time is shared among the classes.",
    5: "The text puts all three baselines under 70% on U2R and under 35% on R2L.",
    6: "The text puts the baselines at 8.5% on U2R and 18.5% on R2L.",
}
SETTLED = 0.5  # points of error from the last round's


@dataclass
class Study:
    """One data set's outcomes, as `compare` gives them. There are none if it was not run."""

    name: str
    title: str
    classes: dict[str, str]
    outcomes: pl.DataFrame | None = None
    status: str = Verdict.NOT_RUN
    note: str = ""

    def of(self, method: str, steps: str = OURS) -> pl.DataFrame:
        assert self.outcomes is not None
        return self.outcomes.filter(method=method, steps=steps)

    def by_seed(self, figure: str, method: str, steps: str = OURS) -> np.ndarray:
        """The mean over the classes."""
        return means(self.of(method, steps), figure, "seed")

    def by_class(self, figure: str, method: str, steps: str = OURS) -> dict[str, float]:
        return dict(self.of(method, steps).group_by("class").agg(pl.mean(figure)).rows())

    def runs(self, method: str) -> list[str]:
        if self.outcomes is None:
            return []
        return self.outcomes.filter(method=method)["steps"].unique(maintain_order=True).to_list()


def run(lab: Lab) -> Findings:
    seeds, domains = lab.seeds(5), data.load_kdd99(lab)
    tasks = [Task.draw(lab, domains, seed) for seed in seeds]
    classes = domains.classes(data.KDD_CLASSES)
    outcomes = [compare(lab, "KDD Cup 99", tasks, classes), unaided(lab, tasks, classes)]
    kdd = Study("kdd99", "KDD Cup 99", data.KDD_CLASSES, status="")
    kdd.outcomes = pl.concat(outcomes, how="vertical_relaxed")
    curves = convergence(lab, tasks[: len(lab.seeds(3))])
    darpa, iscx = (
        Study("darpa1998", "DARPA 1998", data.KDD_CLASSES),
        Study("iscx2012", "ISCX2012", data.ISCX_CLASSES),
    )
    _run_on_flows(lab, darpa, data.load_darpa1998, seeds)
    _run_on_flows(lab, iscx, data.load_iscx2012, seeds)
    source, labelled, test, _ = tasks[0]
    return Findings(
        "actradaboost",
        "ACTrAdaBoost: active transfer learning",
        "An intrusion detection method based on active transfer learning.",
        [
            "The paper does not say what its target domain is. On KDD Cup 99 we take "
            f"{len(source):,} distinct rows of the training file as the source, {len(labelled)} "
            f"labelled rows of the test file as the target, and {len(test):,} other rows of the "
            "test file for scoring; each sample spares the rare classes. Its definitions allow "
            "that, but the figures cannot be set beside those of methods that see no test label, "
            f"so table 8 also has a run without any. {len(seeds)} seeds; the paper has 10.",
            "There is a detector for each class against the rest. The paper does not define its "
            "baselines: we read SVM as the target alone and SVMt as both sides pooled, each with "
            "LIBSVM's defaults, and add a target-only SVM tuned as ACTrAdaBoost's own is. The "
            "default detector learns the source and is taught the target's labels.",
            "The printed steps are the zero-one loss, a source that starts with the target's "
            "weight, and min-max scaling. A detection rate and a false negative rate add up to "
            "100% by the paper's own formulas; the printed ones do not.",
        ],
        [_beats_baselines(kdd), _printed_rates(kdd), _trains_faster(kdd), _converges(curves)],
        [
            _table(kdd, "table-8a", "Table 8", METHODS),
            _table(darpa, "table-8b", "Table 8", [PROPOSED, DEFAULT_DETECTOR]),
            _table(iscx, "table-9", "Table 9", [PROPOSED, DEFAULT_DETECTOR]),
            _times([kdd, darpa, iscx]),
            _table(darpa, "table-11", "Table 11", METHODS),
            _table(iscx, "table-12", "Table 12", METHODS),
            *_plots(kdd, curves),
        ],
    )


def _run_on_flows(
    lab: Lab, study: Study, load: Callable[[Lab], data.Domains | None], seeds: range
) -> None:
    try:
        domains = load(lab)
    except InputError as error:  # which must not cost the results on the other data sets
        study.note = f"{study.title} was not run: {error}"
        warnings.warn(study.note, IncompleteWarning, stacklevel=1)
        return
    classes = domains.classes(study.classes) if domains else []
    if domains is None or NORMAL not in classes or len(classes) < 2:
        study.note = lab.lacks(study.name)
        return
    tasks = [Task.draw(lab, domains, seed) for seed in seeds]
    study.outcomes = compare(lab, study.title, tasks, classes)
    study.status = ON_A_SAMPLE if domains.is_sample else ""
    study.note = (
        f"The distinct flows are split 60/40 into a source of {len(domains.source):,} and a target "
        f"of {len(domains.target):,}, with their duration, protocol, service, state, packets and "
        f"bytes. A class with fewer than {data.FEWEST_ROWS} rows in the target is not run."
    )


def _table(study: Study, name: str, number: str, methods: list[str]) -> Exhibit:
    given = printed("actradaboost")[name]
    labels = [it for it in study.classes if it in given[PROPOSED]]
    rows: list[list[Any]] = []
    for method in methods:
        if method in given:
            figures = [given[method][it][at] for at in range(len(RATES)) for it in labels]
            rows.append([method, PRINTED, *figures])
        for steps in study.runs(method):
            by_rate = [study.by_class(rate, method, steps) for rate in RATES]
            rows.append([method, steps, *(found.get(it) for found in by_rate for it in labels)])
    columns = [f"{rate}, %: {study.classes[it]}" for rate in RATE_NAMES.values() for it in labels]
    title = f"{number}. {study.title}"
    return Exhibit(name, title, ["Method", "Figures", *columns], rows, study.note, study.status)


def _times(studies: list[Study]) -> Exhibit:
    rows: list[list[Any]] = []
    for study in studies:
        if given := printed("actradaboost")["table-10"].get(study.name):
            rows.append([study.title, PRINTED, *given])
        if study.outcomes is None:
            rows.append([study.title, study.status])
        else:
            seconds = [sum(study.by_class("seconds", it).values()) for it in METHODS]
            asked = study.by_seed("asked", PROPOSED).mean()
            source = f"{OURS}, {study.status}" if study.status else OURS
            rows.append([study.title, source, *seconds, round(asked)])
    return Exhibit(
        "table-10",
        "Table 10. Training time",
        ["Data", "Figures", *(f"Time: {it}" for it in METHODS), "Source labels asked for"],
        rows,
        "Ours are CPU seconds for all the classes' detectors, and the labels that one of "
        "ACTrAdaBoost's asks for; the paper gives no unit.",
    )


def _named() -> pl.Expr:
    """A run's name in a plot, such as "ACTrAdaBoost, printed steps"."""
    steps = pl.col("steps").str.strip_prefix(OURS)
    return pl.concat_str("method", steps).alias("Method")


def _plots(kdd: Study, curves: pl.DataFrame) -> Iterator[Exhibit]:
    shown = pl.concat(kdd.of(*it) for it in [*RUNS, (DEFAULT_DETECTOR, OURS)])
    which = {"Class": pl.col("class").replace(kdd.classes), "Seed": pl.col("seed")}
    measures = {"seconds": "Training time, CPU seconds"}
    measures |= {rate: f"{name}, %" for rate, name in RATE_NAMES.items()}
    for number, (figure, heading) in enumerate(measures.items(), 4):
        frame = shown.select(_named(), **which, **{heading: pl.col(figure)})
        title, plot = f"{heading.partition(',')[0]} on {kdd.title}", Plot("bar", "Class", heading)
        yield lost_figure(number, title, frame, plot, REMARKS.get(number, ""))
    error = "Error, attack or normal, %"
    frame = curves.select(_named(), Seed="seed", Round="round", **{error: pl.col("error")})
    yield lost_figure(8, f"Convergence on {kdd.title}", frame, Plot("line", "Round", error))


def _beats_baselines(kdd: Study) -> Claim:
    def detection(method: str, steps: str = OURS) -> np.ndarray:
        return kdd.by_seed("detection_rate", method, steps)

    rival = max(BASELINES, key=lambda it: detection(it).mean())
    ours, as_printed = (
        Gain.of(detection(PROPOSED, it), detection(rival)) for it in (OURS, AS_PRINTED)
    )
    asked = kdd.by_seed("asked", PROPOSED).mean()
    listed = ", ".join(f"{it} {detection(it).mean():.1f}%" for it in [PROPOSED, *BASELINES])
    return Claim(
        "ACTrAdaBoost detects more than TrAdaBoost, SVMt and SVM.",
        Verdict.of(ours.is_clear or as_printed.is_clear),
        f"Mean detection over KDD Cup 99's classes: {listed}. Against {rival} that is {ours}, or "
        f"{as_printed} with the printed steps. It asks for {asked:.0f} source labels, where "
        f"TrAdaBoost and SVMt are given them all. A tuned SVM on the target alone detects "
        f"{detection(TUNED).mean():.1f}%.",
        CLEAR_GAIN,
    )


def _printed_rates(kdd: Study) -> Claim:
    given = printed("actradaboost")["table-8a"][PROPOSED]
    rare = {it: given[it][0] for it in ("r2l", "u2r")}
    found = {
        steps: [kdd.by_class("detection_rate", PROPOSED, steps).get(it, np.nan) for it in rare]
        for steps in kdd.runs(PROPOSED)
    }
    passes = {steps: all(map(reaches, its, rare.values())) for steps, its in found.items()}
    said = {steps: "{:.1f}% and {:.1f}%".format(*its) for steps, its in found.items()}
    return Claim(
        "It detects {}% of KDD Cup 99's R2L attacks and {}% of its U2R.".format(*rare.values()),
        Verdict.of(
            any(passed for steps, passed in passes.items() if not steps.startswith(LEAKY)),
            passes[RESUBSTITUTED],
        ),
        f"With labelled rows of the test file as its target it detects {said[OURS]}, or "
        f"{said[AS_PRINTED]} with the printed steps; with none, {said[UNAIDED]}. Scored on the "
        f"target rows that it learnt from, {said[RESUBSTITUTED]}.",
        f"One run comes within {TOLERANCE:g} points of both.",
    )


def _trains_faster(kdd: Study) -> Claim:
    seconds = {it: kdd.by_seed("seconds", it).mean() for it in [PROPOSED, *BASELINES]}
    listed = ", ".join(f"{name} {value:.2f}" for name, value in seconds.items())
    return Claim(
        "It trains faster than all three.",
        Verdict.of(min(seconds, key=seconds.__getitem__) == PROPOSED),
        f"CPU seconds for one detector: {listed}. Our SVM sees only the small target; the "
        "paper's may have seen more.",
    )


def _converges(curves: pl.DataFrame) -> Claim:
    def settles(method: str, steps: str) -> int:
        errors = means(curves.filter(method=method, steps=steps), "error", "round")
        unsettled_rounds = 1 + np.flatnonzero(np.abs(errors - errors[-1]) > SETTLED)
        return int(unsettled_rounds.max(initial=0)) + 1

    ours, as_printed, rival = (settles(*it) for it in BOOSTED_RUNS)
    return Claim(
        "It converges in fewer rounds than TrAdaBoost.",
        Verdict.of(min(ours, as_printed) < rival),
        f"Its error settles in round {ours}, or {as_printed} with the printed steps; "
        f"TrAdaBoost's in round {rival}.",
        f"An error has settled once it stays within {SETTLED} points of the last round's.",
    )
