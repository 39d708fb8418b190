"""Shen et al.: PCA, LDA and weighted naive Bayes on CICIDS2017."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation.metrics import Curve, attack_scores
from tocsin.evaluation.papers._claims import CLEAR_GAIN, Gain
from tocsin.evaluation.papers._exhibits import (
    LOST,
    ON_A_SAMPLE,
    ROC_AXES,
    lost_figure,
    marked,
    roc_points,
)
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import NORMAL, Rows
from tocsin.evaluation.papers._shen_bench import (
    ACCURACY,
    BERNOULLI,
    BEST_DIMENSIONS,
    BINNED,
    DEFAULTS,
    FIGURES,
    GAUSSIAN,
    N_COLUMNS,
    OTHERS,
    PLAIN_PCA,
    RATES,
    TIME,
    UNREDUCED,
    VARIANTS,
    Bench,
    Split,
)
from tocsin.evaluation.papers._trials import confuse, means, normal_as_positive
from tocsin.evaluation.papers.findings import (
    AS_PRINTED,
    DEFAULT_DETECTOR,
    LEAKY,
    OURS,
    PRINTED,
    QUOTED,
    Claim,
    Exhibit,
    Findings,
    Plot,
    Verdict,
)

CLAIMED_ACCURACY = 92
DIMENSIONS = range(1, 13)
MISSING, MISSING_SHARES = "Values missing, %", (0, 10, 20, 30, 40, 50)

PROPOSED = [GAUSSIAN, BERNOULLI]
COMPARED = [*PROPOSED, DEFAULTS, PLAIN_PCA, UNREDUCED, DEFAULT_DETECTOR]


def run(lab: Lab) -> Findings:
    rows, is_sample = lab.load_cicids2017()
    if not rows.has_both_sides():
        raise InputError(f"shen: {lab.lacks('cicids2017')}")
    rows = rows.sample(lab.size(None, 50_000))
    bench = Bench(lab, [Split.draw(lab, rows, seed) for seed in lab.seeds(5)])
    train, test = bench.splits[0]
    whole, leaky_accuracy = _whole_set(bench, rows.select(train.X.columns))
    missing = _missing(bench)
    exhibits = [
        _comparison(bench),
        _sweep(bench, "table-2", "Table 2. Gaussian naive Bayes", GAUSSIAN),
        _sweep(bench, "table-3", "Table 3. Without the improvements", PLAIN_PCA),
        _sweep(bench, "table-4", "Table 4. Bernoulli naive Bayes", BERNOULLI),
        *_sweep_plots(bench),
        *_at_eight(bench),
        whole,
        _roc(bench),
        _missing_plot(missing),
    ]
    where = " of a sample" if is_sample else ""
    return Findings(
        "shen",
        "Shen et al.: PCA-LDA-BC",
        "A Bayesian Classification Intrusion Detection Method Based on the Fusion of PCA and LDA. "
        "Security and Communication Networks, 2019.",
        [
            f"{len(rows):,} rows{where} of CICIDS2017, {rows.count(NORMAL) / len(rows):.1%} of "
            f"them benign. A tenth is for training ({len(train):,} rows), and {len(test):,} others "
            f"are for testing; {len(bench.splits)} seeds. The paper also tests on the whole set, "
            "training rows included: that is table 6.",
            "Every table and plot is lost from our copy of the paper, with its list of "
            f"{N_COLUMNS} columns. We take the top {N_COLUMNS} of AttributeWeighter on the "
            "training rows. LDA needs nine classes to give eight dimensions, so the models learn "
            "the attacks' names and are scored on attack or normal.",
            "As in the paper, normal is the positive class: recall is that of normal rows, and a "
            "false detection is an attack taken for normal. Its average information amount is "
            "left out, as the definition is lost. So are the formulas of its attribute weights; "
            "ours are an interpretation. It gives no method for missing values: the paper's "
            "variants get the mean, and our defaults estimate them from the rest of the row.",
        ],
        [
            _accurate(bench, leaky_accuracy, where),
            _best_at_eight(bench),
            _bernoulli_is_better(bench),
            _copes_with_gaps(missing),
        ],
        marked(exhibits, ON_A_SAMPLE if is_sample else ""),
    )


def _source(method: str) -> str:
    return AS_PRINTED if method in PROPOSED else OURS


def _table(bench: Bench, methods: list[str]) -> list[list[Any]]:
    return [[it, _source(it), *bench.figures(it).mean(axis=0)] for it in methods]


def _comparison(bench: Bench) -> Exhibit:
    rows = [
        ["PCA-LDA-BC", PRINTED, f"over {CLAIMED_ACCURACY}"],
        ["The best other method", QUOTED, "91"],
        ["The other methods", QUOTED, "about 80"],
    ]
    ours = _table(bench, [*PROPOSED, DEFAULTS, *OTHERS])
    return Exhibit(
        "table-7",
        "Table 7. Other methods",
        ["Method", "Figures", "Accuracy in the text, %", *FIGURES],
        [*rows, *([*row[:2], None, *row[2:]] for row in ours)],
        "The table is lost, and the names of its methods with it. The text gives these figures.",
    )


def _sweep(bench: Bench, name: str, title: str, method: str) -> Exhibit:
    # A model's rates cover all the components, or the discriminants that it keeps.
    model = bench.run(method, DIMENSIONS[-1])[0].model
    shares = model.contribution_rates_ if method == PLAIN_PCA else model.discriminant_rates_
    rows = [
        [size, *bench.figures(method, size).mean(axis=0), 100 * share]
        for size, share in zip(DIMENSIONS, shares, strict=False)
    ]
    note = f"{LOST} The contribution rate is the last dimension's, with the first seed."
    return Exhibit(name, title, ["Dimensions", *FIGURES, "Contribution rate, %"], rows, note)


def _sweep_plots(bench: Bench) -> Iterator[Exhibit]:
    level = (UNREDUCED, DEFAULT_DETECTOR)  # these have no dimensions to choose
    rows = [
        [method, size, seed, accuracy, microseconds]
        for method in [*VARIANTS, DEFAULT_DETECTOR]
        if method != DEFAULTS
        for size in DIMENSIONS
        for seed, (accuracy, *_, microseconds) in enumerate(
            bench.figures(method, BEST_DIMENSIONS if method in level else size)
        )
    ]
    frame = pl.DataFrame(rows, ["Method", "Dimensions", "Seed", ACCURACY, TIME], orient="row")
    for number, what, y in ((3, "Accuracy", ACCURACY), (4, "Detection time", TIME)):
        yield lost_figure(number, f"{what} by dimensions", frame, Plot("line", "Dimensions", y))


def _at_eight(bench: Bench) -> Iterator[Exhibit]:
    rows = [
        [method, measure.removesuffix(", %"), seed, value]
        for method in COMPARED
        for seed, figures in enumerate(bench.figures(method))
        for measure, value in zip(RATES, figures, strict=False)
    ]
    frame = pl.DataFrame(rows, ["Method", "Measure", "Seed", "%"], orient="row")
    title = f"{BEST_DIMENSIONS} dimensions against no reduction"
    yield lost_figure(5, title, frame, Plot("bar", "Measure", "%"))
    title = f"Table 5. Bernoulli and Gaussian at {BEST_DIMENSIONS} dimensions"
    yield Exhibit("table-5", title, ["Method", "Figures", *FIGURES], _table(bench, COMPARED), LOST)


def _whole_set(bench: Bench, whole: Rows) -> tuple[Exhibit, float]:
    """The table, and the paper's best accuracy in it."""
    bench.lab.tell("the whole set")
    found = {
        it: normal_as_positive(confuse(whole.y, bench.run(it)[0].model.predict(whole.X)))
        for it in [*PROPOSED, DEFAULTS, DEFAULT_DETECTOR]
    }
    rows = [[it, f"{LEAKY}: training rows included", *found[it].values()] for it in found]
    columns = ["Method", "Figures", *RATES]
    table = Exhibit("table-6", "Table 6. The whole set", columns, rows, f"{LOST} One seed.")
    return table, max(found[it]["accuracy"] for it in PROPOSED)


def _roc(bench: Bench) -> Exhibit:
    test, rows, areas = bench.splits[0].test, [], []
    for method in (it for it in COMPARED if it != DEFAULTS):
        score = attack_scores(bench.run(method)[0].model, test.X, NORMAL)
        curve = Curve.of(test.y != NORMAL, score)
        rows += [[method, *point] for point in roc_points(curve)]
        areas.append(f"{method} {curve.auc:.3f}")
    return lost_figure(
        6,
        f"ROC curves at {BEST_DIMENSIONS} dimensions",
        pl.DataFrame(rows, ["Method", *ROC_AXES], orient="row"),
        Plot("curve", *ROC_AXES),
        f"Attacks are the positive class here; one seed. Areas: {'; '.join(areas)}.",
    )


def _missing(bench: Bench) -> pl.DataFrame:
    bench.lab.tell("missing values")
    rows = []
    for seed, (_, test) in enumerate(bench.splits):
        test = test.sample(10_000, seed)
        # One draw for all the shares, so that a larger share only adds gaps.
        luck = 100 * np.random.default_rng(seed).random((test.X.width, len(test)))
        for share in MISSING_SHARES:
            X = test.X.select(
                pl.when(pl.Series(its >= share)).then(pl.col(name))
                for name, its in zip(test.X.columns, luck, strict=True)
            )
            for method in [*PROPOSED, DEFAULTS, UNREDUCED, BINNED, DEFAULT_DETECTOR]:
                predicted = bench.run(method)[seed].model.predict(X)
                accuracy = confuse(test.y, predicted).binary().accuracy
                rows.append([method, share, seed, 100 * accuracy])
    return pl.DataFrame(rows, ["Method", MISSING, "Seed", ACCURACY], orient="row")


def _missing_plot(missing: pl.DataFrame) -> Exhibit:
    note = (
        "The abstract claims a gain here, but the paper shows no such experiment. We blank test "
        "values at random."
    )
    plot = Plot("line", MISSING, ACCURACY)
    return Exhibit.of("missing-values", "Missing values", missing, plot=plot, note=note)


def _accurate(bench: Bench, leaky_accuracy: float, where: str) -> Claim:
    gaussian, bernoulli = (bench.accuracy(it).mean() for it in PROPOSED)
    return Claim(
        f"PCA-LDA-BC tells attacks from normal traffic in CICIDS2017 with over {CLAIMED_ACCURACY}% "
        "accuracy.",
        Verdict.of(max(gaussian, bernoulli) > CLAIMED_ACCURACY, leaky_accuracy > CLAIMED_ACCURACY),
        f"On held-out rows{where}, at {BEST_DIMENSIONS} dimensions: Gaussian {gaussian:.1f}%, "
        f"Bernoulli {bernoulli:.1f}%. A plain C4.5 tree scores "
        f"{bench.accuracy('C4.5').mean():.1f}%.",
        "Either variant's mean accuracy is above that.",
    )


def _best_at_eight(bench: Bench) -> Claim:
    parts, beaten = [], []
    for method in PROPOSED:
        best = max(DIMENSIONS, key=lambda size: bench.accuracy(method, size).mean())
        gain = Gain.of(bench.accuracy(method, best), bench.accuracy(method))
        beaten.append(gain.is_clear)
        parts.append(f"{method} is best at {best} ({gain})")
    return Claim(
        f"Accuracy is best at {BEST_DIMENSIONS} dimensions.",
        Verdict.of(not any(beaten)),
        f"{'; '.join(parts)}.",
        "The best number's gain over that has a 95% confidence interval (±) that includes 0.",
    )


def _bernoulli_is_better(bench: Bench) -> Claim:
    gain = Gain.of(bench.accuracy(BERNOULLI), bench.accuracy(GAUSSIAN))
    return Claim(
        "Bernoulli naive Bayes is more accurate than Gaussian.",
        Verdict.of(gain.is_clear),
        f"Bernoulli's accuracy less Gaussian's: {gain}.",
        CLEAR_GAIN,
    )


def _copes_with_gaps(missing: pl.DataFrame) -> Claim:
    def by_seed(method: str) -> np.ndarray:
        return means(missing.filter(pl.col(MISSING) > 0, Method=method), ACCURACY, "Seed")

    best = max(PROPOSED, key=lambda it: by_seed(it).sum())
    plain, binned = (Gain.of(by_seed(best), by_seed(it)) for it in (UNREDUCED, BINNED))
    ours = Gain.of(by_seed(DEFAULTS), by_seed(GAUSSIAN))
    return Claim(
        "With missing values it is more accurate than plain naive Bayes.",
        Verdict.of(plain.is_clear and binned.is_clear),
        f"With {MISSING_SHARES[1]} to {MISSING_SHARES[-1]}% missing, the better variant ({best}) "
        f"differs by {plain} from a Gaussian naive Bayes that fills in means, and by {binned} "
        f"from one on bins that omits them. Our way of estimating the gaps adds {ours}.",
        f"{CLEAR_GAIN} It must do so against both.",
    )
