"""Shen et al.: PCA, LDA and weighted naive Bayes on CICIDS2017."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.evaluation.metrics import Curve, attack_scores
from tocsin.evaluation.papers._lab import (
    CLEAR_GAIN,
    LOST,
    NORMAL,
    ON_A_SAMPLE,
    ROC_AXES,
    Gain,
    Lab,
    Rows,
    Trial,
    confuse,
    has_both_sides,
    normal_as_positive,
    roc_points,
    trial,
)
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
from tocsin.learn import PCALDABayes, make_method

N_COLUMNS, BEST_DIMENSIONS, CLAIMED_ACCURACY = 41, 8, 92
DIMENSIONS = range(1, 13)
MISSING_SHARES = (0, 10, 20, 30, 40, 50)

GAUSSIAN, BERNOULLI, DEFAULTS = "PCA-LDA, Gaussian", "PCA-LDA, Bernoulli", "PCA-LDA, our defaults"
PLAIN_PCA, UNREDUCED = "Plain PCA, Gaussian", "No reduction, Gaussian"
# The paper may mean LDA's dimensions or PCA's, so both are swept.
PCA_GAUSSIAN, PCA_BERNOULLI = (f"{it}, dimensions of PCA" for it in (GAUSSIAN, BERNOULLI))
_PRINTED_STEPS = {"scaling": "bins", "missing": "mean"}
_UNIMPROVED = _PRINTED_STEPS | {"bayes": "gaussian", "lda": False, "weighted": False}
VARIANTS: dict[str, dict[str, Any]] = {
    GAUSSIAN: _PRINTED_STEPS | {"bayes": "gaussian"},
    BERNOULLI: _PRINTED_STEPS | {"bayes": "bernoulli"},
    DEFAULTS: {},
    PLAIN_PCA: _UNIMPROVED | {"leading_weight": 1.0},
    UNREDUCED: _UNIMPROVED | {"pca": False},
}
VARIANTS |= {PCA_GAUSSIAN: VARIANTS[GAUSSIAN], PCA_BERNOULLI: VARIANTS[BERNOULLI]}
OTHERS = {
    "Naive Bayes on bins": "nb",
    "C4.5": "c45",
    "kNN": "knn",
    "SVM": "svm",
    DEFAULT_DETECTOR: "adaptive",
}
PROPOSED = [GAUSSIAN, BERNOULLI]
COMPARED = [*PROPOSED, DEFAULTS, PLAIN_PCA, UNREDUCED, DEFAULT_DETECTOR]

ACCURACY, TIME = "Accuracy, %", "CPU microseconds a row"
FIGURES = [ACCURACY, "Recall, %", "False detections, %", "Precision, %", "F, %", TIME]


class Split(NamedTuple):
    train: Rows
    test: Rows  # no copy of a training row is among them


@dataclass
class Bench:
    lab: Lab
    splits: list[Split]
    done: dict[tuple[str, int], list[Trial]] = field(default_factory=dict)

    def run(self, method: str, dimensions: int = BEST_DIMENSIONS) -> list[Trial]:
        """A trial for each seed."""
        if (method, dimensions) not in self.done:
            self.lab.tell(method)
            self.done[method, dimensions] = [
                trial(_model(method, dimensions, seed), *split)
                for seed, split in enumerate(self.splits)
            ]
        return self.done[method, dimensions]

    def figures(self, method: str, dimensions: int = BEST_DIMENSIONS) -> np.ndarray:
        """A row of FIGURES for each seed."""
        return np.array(
            [
                [
                    *normal_as_positive(it.confusion).values(),
                    1e6 * it.predict_seconds / it.confusion.counts.sum(),
                ]
                for it in self.run(method, dimensions)
            ]
        )

    def accuracy(self, method: str, dimensions: int = BEST_DIMENSIONS) -> np.ndarray:
        return self.figures(method, dimensions)[:, 0]


def run(lab: Lab) -> Findings:
    rows, is_sample = lab.load_cicids2017()
    if not has_both_sides(rows):
        raise InputError(f"shen: {lab.lacks('cicids2017')}")
    rows = rows.sample(lab.size(None, 50_000))
    bench = Bench(lab, [_split(lab, rows, seed) for seed in lab.seeds(5)])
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
    for exhibit in exhibits:
        exhibit.status = ON_A_SAMPLE if is_sample else ""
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
        exhibits,
    )


def _split(lab: Lab, rows: Rows, seed: int) -> Split:
    train, test = rows.split(0.9, seed)
    columns = train.ranked_columns()[:N_COLUMNS]
    return Split(train.select(columns), test.sample(lab.size(50_000, 10_000), seed).select(columns))


def _model(method: str, dimensions: int, seed: int) -> Any:
    if method in OTHERS:
        return make_method(OTHERS[method], benign_label=NORMAL, random_state=seed)
    if method in (PLAIN_PCA, PCA_GAUSSIAN, PCA_BERNOULLI):
        return PCALDABayes(dimensions, None, **VARIANTS[method])
    return PCALDABayes(None, dimensions, **VARIANTS[method])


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
        [method, size, seed, figures[0], figures[-1]]
        for method in [*VARIANTS, DEFAULT_DETECTOR]
        if method != DEFAULTS
        for size in DIMENSIONS
        for seed, figures in enumerate(
            bench.figures(method, BEST_DIMENSIONS if method in level else size)
        )
    ]
    columns = ["Method", "Dimensions", "Seed", ACCURACY, TIME]
    for number, what, y in ((3, "Accuracy", ACCURACY), (4, "Detection time", TIME)):
        title, plot = f"Figure {number}. {what} by dimensions", Plot("line", "Dimensions", y)
        yield Exhibit(f"figure-{number}", title, columns, rows, LOST, plot=plot)


def _at_eight(bench: Bench) -> Iterator[Exhibit]:
    rows = [
        [method, measure.removesuffix(", %"), seed, value]
        for method in COMPARED
        for seed, figures in enumerate(bench.figures(method))
        for measure, value in zip(FIGURES[:-1], figures, strict=False)
    ]
    title = f"Figure 5. {BEST_DIMENSIONS} dimensions against no reduction"
    columns = ["Method", "Measure", "Seed", "%"]
    yield Exhibit("figure-5", title, columns, rows, LOST, plot=Plot("bar", "Measure", "%"))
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
    columns = ["Method", "Figures", *FIGURES[:-1]]
    table = Exhibit("table-6", "Table 6. The whole set", columns, rows, f"{LOST} One seed.")
    return table, max(found[it]["accuracy"] for it in PROPOSED)


def _roc(bench: Bench) -> Exhibit:
    test, rows, areas = bench.splits[0].test, [], []
    for method in (it for it in COMPARED if it != DEFAULTS):
        score = attack_scores(bench.run(method)[0].model, test.X, NORMAL)
        curve = Curve.of(test.y != NORMAL, score)
        rows += [[method, *point] for point in roc_points(curve)]
        areas.append(f"{method} {curve.auc:.3f}")
    title = f"Figure 6. ROC curves at {BEST_DIMENSIONS} dimensions"
    note = f"{LOST} Attacks are the positive class here; one seed. Areas: {'; '.join(areas)}."
    return Exhibit(
        "figure-6", title, ["Method", *ROC_AXES], rows, note, plot=Plot("curve", *ROC_AXES)
    )


def _missing(bench: Bench) -> pl.DataFrame:
    bench.lab.tell("missing values")
    rows = []
    for seed, (_, test) in enumerate(bench.splits):
        test = test.sample(10_000, seed)
        luck = 100 * np.random.default_rng(seed).random((test.X.width, len(test)))
        for share in MISSING_SHARES:
            X = test.X.select(
                pl.when(pl.Series(its >= share)).then(pl.col(name))
                for name, its in zip(test.X.columns, luck, strict=True)
            )
            for method in [*PROPOSED, DEFAULTS, UNREDUCED, "Naive Bayes on bins", DEFAULT_DETECTOR]:
                predicted = bench.run(method)[seed].model.predict(X)
                accuracy = confuse(test.y, predicted).binary().accuracy
                rows.append([method, share, seed, 100 * accuracy])
    return pl.DataFrame(rows, ["Method", "Values missing, %", "Seed", ACCURACY], orient="row")


def _missing_plot(missing: pl.DataFrame) -> Exhibit:
    note = (
        "The abstract claims a gain here, but the paper shows no such experiment. We blank test "
        "values at random."
    )
    plot = Plot("line", "Values missing, %", ACCURACY)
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
    def by_seed(method: str) -> pl.Series:
        its = missing.filter(pl.col("Values missing, %") > 0, Method=method)
        return its.group_by("Seed", maintain_order=True).agg(pl.mean(ACCURACY))[ACCURACY]

    best = max(PROPOSED, key=lambda it: by_seed(it).sum())
    plain, binned = (
        Gain.of(by_seed(best), by_seed(it)) for it in (UNREDUCED, "Naive Bayes on bins")
    )
    ours = Gain.of(by_seed(DEFAULTS), by_seed(GAUSSIAN))
    return Claim(
        "With missing values it is more accurate than plain naive Bayes.",
        Verdict.of(plain.is_clear and binned.is_clear),
        f"With {MISSING_SHARES[1]} to {MISSING_SHARES[-1]}% missing, the better variant ({best}) "
        f"differs by {plain} from a Gaussian naive Bayes that fills in means, and by {binned} "
        f"from one on bins that omits them. Our way of estimating the gaps adds {ours}.",
        f"{CLEAR_GAIN} It must do so against both.",
    )
