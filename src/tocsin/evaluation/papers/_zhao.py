"""Zhao et al.: HeTL and CeHTL detect a kind of attack for which they have no labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tocsin.evaluation.papers._claims import CLEAR_GAIN, TOLERANCE, Gain, reaches
from tocsin.evaluation.papers._exhibits import CLASS_NAMES, ROC_AXES, lost_figure, roc_points
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._trials import means
from tocsin.evaluation.papers._zhao_bench import (
    BASES,
    CONTRAST,
    NO_TRANSFER,
    PAPER_BASES,
    ROC_BASE,
    SORTED,
    SOURCE_COLUMNS,
    TARGET_COLUMNS,
    Bench,
    task_name,
)
from tocsin.evaluation.papers.findings import (
    DEFAULT_DETECTOR,
    OURS,
    PRINTED,
    Claim,
    Exhibit,
    Findings,
    Plot,
    Verdict,
)
from tocsin.evaluation.papers.zhao_tasks import MAIN_TASKS, SUBTYPE_TASKS

PROPOSED = ["HeTL", "CeHTL"]
METHODS = [NO_TRANSFER, "HeMap", *PROPOSED, CONTRAST, DEFAULT_DETECTOR, SORTED]
CHANCE = 50

# All that the text tells of the lost figures.
CLAIMED_ACCURACY, CLAIMED_WINS = 70, 10
PRINTED_ACCURACY = {NO_TRANSFER: "47 to 74", "HeTL": "over 70", "CeHTL": "over 70, at best 88"}
PRINTED_AUC = {
    ("HeTL", MAIN_TASKS[0]): 82.0,
    ("CeHTL", MAIN_TASKS[0]): 93.0,
    ("HeTL", MAIN_TASKS[2]): 65.0,
    ("CeHTL", MAIN_TASKS[2]): 91.0,
}
REMARKS = {
    3: "The text gives 10 to 65% without transfer, over 75% for HeTL and CeHTL, and 88% at best.",
    4: "The text has HeTL and CeHTL at 80 to 90% on five tasks.",
    7: "The text has HeTL and CeHTL ahead of every baseline, and does not name the learners.",
    9: "The text has CeHTL near 80% on DoS to Probe, and steadier than HeTL.",
    12: "The text has F1 rising with the share, steeply from 10% to 20%.",
    13: "The text has CeHTL ahead at 500 rows on the first two tasks.",
}
HEADINGS = {
    "task": "Task",
    "method": "Method",
    "base": "Base learner",
    "seed": "Seed",
    "share": "Share of attacks",
    "rows": "Rows on each side",
    "k": "k",
    "beta": "beta",
    "accuracy": "Accuracy, %",
    "f1": "F1, %",
}


def run(lab: Lab) -> Findings:
    bench, seeds = Bench(lab), lab.seeds(10)
    sweep_seeds = lab.seeds(3, 1)
    usual: dict[str, Any] = {"method": METHODS, "seed": seeds}
    main = bench.grid("the main tasks", task=MAIN_TASKS, base=PAPER_BASES, **usual)
    every = bench.grid("the 14 tasks", task=MAIN_TASKS + SUBTYPE_TASKS, **usual)
    shifted = bench.grid("a target from KDDTest+", task=MAIN_TASKS, from_test_file=[True], **usual)
    dos_to_r2l = {"task": MAIN_TASKS[1:2], "seed": seeds}
    rivals = [NO_TRANSFER, "TCA", "CORAL", *METHODS[1:]]
    learners = bench.grid("five base learners", base=BASES, method=rivals, **dos_to_r2l)
    own_columns = bench.grid(
        "different columns", base=PAPER_BASES, method=METHODS, own_columns=[True], **dos_to_r2l
    )
    settings, sweep_plots = _sweeps(bench, sweep_seeds)

    accuracy, f1 = HEADINGS["accuracy"], HEADINGS["f1"]
    by_learner = Plot("bar", "Base learner", accuracy)
    return Findings(
        "zhao",
        "Zhao et al.: HeTL and CeHTL",
        "Transfer learning for detecting unknown network attacks. EURASIP Journal on Information "
        "Security, 2019. doi:10.1186/s13635-019-0084-4",
        [
            "Source and target are each 1,000 rows of KDDTrain+, half of them normal, with no row "
            f"in common. The target has no labels and is shuffled. {len(seeds)} seeds, and "
            f"{len(sweep_seeds)} in figures 9 to 13; the paper has 10. The base learner is a "
            "linear SVM unless another is named.",
            "Every table and plot is lost from our copy of the paper, so only figures from its "
            "text stand beside ours. It names neither its 11 subtype tasks, which we fixed in "
            "advance, nor its k and beta, for which we keep our defaults.",
            f"CeHTL here is the paper's, which matches clusters by centroid. {CONTRAST} is the "
            "default of our CeHTL; it is not the paper's work and counts towards no verdict. The "
            "default detector sees the source alone.",
            "HeTL's objective ties source row i to target row i, so a target sorted by its true "
            "label hands over the answers. The paper does not say how its rows were ordered.",
        ],
        [
            _transfer_helps(main, settings),
            _every_task(every),
            _cehtl_is_best(every),
            _different_columns(own_columns),
        ],
        [
            _summary(main, shifted),
            _figure(2, "Accuracy on the main tasks", main, _boxes(accuracy)),
            _figure(3, "F1 on the main tasks", main, _boxes(f1)),
            _figure(4, "Accuracy on the 14 tasks", every, Plot("bar", "Task", accuracy)),
            _figure(5, "F1 on the 14 tasks", every, Plot("bar", "Task", f1)),
            *_roc(bench, seeds),
            _figure(7, "Five base learners, DoS to R2L", learners, by_learner),
            _figure(8, "Different columns on the two sides, DoS to R2L", own_columns, by_learner),
            *sweep_plots,
            _top_columns(bench),
        ],
    )


def _sweeps(bench: Bench, seeds: range) -> tuple[pl.DataFrame, list[Exhibit]]:
    """The outcomes for each k and beta, and the plots of all the sweeps."""
    swept: dict[str, Any] = {"task": MAIN_TASKS, "seed": seeds}
    betas = bench.lab.size([0.0, 0.2, 0.4, 0.6, 0.8, 1.0], [0.0, 0.4, 1.0])
    settings = bench.grid(
        "beta and k", method=["HeMap", *PROPOSED], k=range(1, 7), beta=betas, **swept
    )
    swept_or_level = pl.concat([settings, _level(bench, settings, **swept)])
    shares = bench.grid("imbalance", method=METHODS, share=[0.1, 0.2, 0.3, 0.4, 0.5], **swept)
    sizes = bench.grid("training size", method=METHODS, rows=[100, 250, 500, 1000, 1500], **swept)

    accuracy, f1 = HEADINGS["accuracy"], HEADINGS["f1"]
    heat_maps = Plot("heat", "k", "beta", panel="Task", shade=accuracy)
    return settings, [
        _figure(9, "k and beta", settings, heat_maps),
        _figure(10, "beta, averaged over k", swept_or_level, _lines("beta", accuracy)),
        _figure(11, "k, averaged over beta", swept_or_level, _lines("k", accuracy)),
        _figure(12, "Imbalance on both sides", shares, _lines(HEADINGS["share"], f1)),
        _figure(13, "Training size", sizes, _lines(HEADINGS["rows"], accuracy)),
    ]


def _level(bench: Bench, settings: pl.DataFrame, **choices: Any) -> pl.DataFrame:
    """The default detector, which has neither k nor beta, at every point of their sweep."""
    outcomes = bench.grid("the default detector", method=[DEFAULT_DETECTOR], **choices)
    points = settings.select("k", "beta").unique(maintain_order=True)
    return outcomes.drop("k", "beta").join(points, how="cross").select(settings.columns)


def _boxes(y: str) -> Plot:
    return Plot("box", "Base learner", y, panel="Task")


def _lines(x: str, y: str) -> Plot:
    return Plot("line", x, y, panel="Task")


def _figure(number: int, title: str, outcomes: pl.DataFrame, plot: Plot) -> Exhibit:
    shown = [name for name in HEADINGS if outcomes[name].count()]
    frame = outcomes.select(shown).rename(HEADINGS, strict=False)
    return lost_figure(number, title, frame, plot, REMARKS.get(number, ""))


def _means(outcomes: pl.DataFrame, method: str, by: str = "task") -> np.ndarray:
    return means(outcomes.filter(method=method), "accuracy", by)


def _mean(outcomes: pl.DataFrame, method: str) -> float:
    return float(_means(outcomes, method).mean())


def _summary(main: pl.DataFrame, shifted: pl.DataFrame) -> Exhibit:
    rows = [
        [it, PRINTED_ACCURACY.get(it), *_means(main, it), _mean(main, it), _mean(shifted, it)]
        for it in METHODS
    ]
    tasks = [f"Ours: {task_name(task)}" for task in MAIN_TASKS]
    return Exhibit(
        "summary",
        "Accuracy on the three main tasks, %",
        ["Method", "Printed", *tasks, "Ours: mean", "Ours: mean, target from KDDTest+"],
        rows,
        "Averaged over CART, a linear SVM and kNN. The last column is not the paper's task: its "
        "target has attack types that KDDTrain+ lacks, and it uses the linear SVM.",
    )


def _roc(bench: Bench, seeds: range) -> Iterator[Exhibit]:
    curves = {(it, task): bench.curve(it, task, seeds) for task in MAIN_TASKS for it in METHODS}
    points = [
        [task_name(task), method, *point]
        for (method, task), curve in curves.items()
        for point in roc_points(curve)
    ]
    frame = pl.DataFrame(points, ["Task", "Method", *ROC_AXES], orient="row")
    plot = Plot("curve", *ROC_AXES, panel="Task")
    yield lost_figure(6, f"ROC curves with {ROC_BASE}", frame, plot)
    areas: list[list[Any]] = []
    for method in METHODS:
        if method in PROPOSED:
            areas.append([method, PRINTED, *(PRINTED_AUC.get((method, it)) for it in MAIN_TASKS)])
        areas.append([method, OURS, *(100 * curves[method, it].auc for it in MAIN_TASKS)])
    columns = ["Method", "Figures", *map(task_name, MAIN_TASKS)]
    yield Exhibit("auc", "The area under figure 6's curves, %", columns, areas)


def _top_columns(bench: Bench) -> Exhibit:
    kept = {"dos": SOURCE_COLUMNS, "r2l": TARGET_COLUMNS}
    rows = [[CLASS_NAMES[it], ", ".join(bench.columns(it)[:count])] for it, count in kept.items()]
    title = "Tables 5 and 6. The columns of figure 8, by information gain"
    shared = set.intersection(*(set(bench.columns(it)[:count]) for it, count in kept.items()))
    note = f"The printed lists are lost, and their lengths with them. Ours share {len(shared)}."
    return Exhibit("tables-5-6", title, ["Attack", "Columns"], rows, note)


def _transfer_helps(main: pl.DataFrame, settings: pl.DataFrame) -> Claim:
    def passes(method: str) -> bool:
        accuracies = _means(main, method)
        beats = (accuracies > _means(main, NO_TRANSFER)).all()
        return bool(beats) and reaches(accuracies.min(), CLAIMED_ACCURACY)

    def span(method: str) -> str:
        accuracies = _means(main, method)
        return f"{accuracies.min():.0f} to {accuracies.max():.0f}%"

    peeked = settings.filter(method="CeHTL").group_by("task", "k", "beta").agg(pl.mean("accuracy"))
    best = peeked.group_by("task").agg(pl.max("accuracy"))["accuracy"].to_numpy()
    return Claim(
        f"With no target labels, HeTL and CeHTL are over {CLAIMED_ACCURACY}% accurate on an unseen "
        "class of attack, well above classifiers without transfer.",
        Verdict.of(any(map(passes, PROPOSED)), passes(SORTED)),
        f"Over the three main tasks, HeTL scores {span('HeTL')}, CeHTL {span('CeHTL')} and no "
        f"transfer {span(NO_TRANSFER)}. With the target sorted by its true label, HeTL scores "
        f"{span(SORTED)}; with k and beta picked on the target's labels, CeHTL scores "
        f"{best.min():.0f} to {best.max():.0f}%.",
        f"One of the two comes within {TOLERANCE:g} points of that, and beats no transfer, on "
        "each main task.",
    )


def _every_task(every: pl.DataFrame) -> Claim:
    baseline = _means(every, NO_TRANSFER)
    wins = {it: (_means(every, it) > baseline).sum() for it in [*PROPOSED, SORTED]}
    return Claim(
        f"Transfer beats no transfer on all {len(baseline)} tasks.",
        Verdict.of(len(baseline) in [wins[it] for it in PROPOSED], wins[SORTED] == len(baseline)),
        f"HeTL does on {wins['HeTL']}, CeHTL on {wins['CeHTL']}, and HeTL with sorted rows on "
        f"{wins[SORTED]}.",
        "One of the two has the higher mean accuracy on every task.",
    )


def _cehtl_is_best(every: pl.DataFrame) -> Claim:
    best_other = np.max([_means(every, it) for it in (NO_TRANSFER, "HeMap", "HeTL")], axis=0)
    wins = int((_means(every, "CeHTL") > best_other).sum())
    return Claim(
        f"CeHTL is the best method on {CLAIMED_WINS} of the {len(best_other)} tasks.",
        Verdict.of(wins >= CLAIMED_WINS),
        f"It is ahead of no transfer, HeMap and HeTL on {wins} of ours.",
    )


def _different_columns(outcomes: pl.DataFrame) -> Claim:
    baseline = _means(outcomes, NO_TRANSFER, "seed").clip(CHANCE)
    gains = {it: Gain.of(_means(outcomes, it, "seed"), baseline) for it in [*PROPOSED, SORTED]}
    return Claim(
        "Where the two sides have different columns, transfer beats mapping them by hand.",
        Verdict.of(any(gains[it].is_clear for it in PROPOSED), gains[SORTED].is_clear),
        f"Accuracy gained: HeTL {gains['HeTL']}, CeHTL {gains['CeHTL']}, HeTL with sorted rows "
        f"{gains[SORTED]}.",
        f"{CLEAR_GAIN} A mapping that does worse than a coin counts as {CHANCE}%.",
    )
