"""Farid et al.: six hybrids of naive Bayes and trees on KDD Cup 99."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import Confusion
from tocsin.evaluation.papers._claims import TOLERANCE, printed, reaches
from tocsin.evaluation.papers._exhibits import CLASS_NAMES, row_counts
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import Rows
from tocsin.evaluation.papers._trials import Trial, confuse, estimator, rates, trial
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

# The only grouping that gives the test counts of the paper's table 4.
FAMILIES = kdd.FAMILIES | {"snmpgetattack": "dos", "httptunnel": "r2l"}
ALL = 41  # attributes

METHODS = {
    "NBDTAID": "nbdtaid",
    "ACDT": "acdt",
    "Adaptive NBTree": "nbtree",
    "IDNBC": "idnbc",
    "Boosting": "boosted-nb",
    "Bagging": "bagging",
    "Naive Bayes": "nb",
    "ID3": "id3",
    "C4.5": "c45",
    "kNN": "knn",
    "SVM": "svm",
    "Neural network": "mlp",
    DEFAULT_DETECTOR: "adaptive",
}
# Each proposed method, and its table on all the attributes.
PROPOSED = {
    "NBDTAID": "table-5",
    "ACDT": "table-8",
    "Adaptive NBTree": "table-15",
    "IDNBC": "table-16",
    "Boosting": "table-17",
    "Bagging": "table-19",
}
PRINTED_STEPS: dict[str, dict[str, Any]] = {
    "NBDTAID": {"relabel": True, "cuts": "boundary"},
    "Adaptive NBTree": {"relabel": True, "look_ahead": False},
    "Boosting": {"vote": "equal"},
    "Bagging": {"weigh_on": "training"},
}
# Each table's title, and how many attributes it uses.
TABLES = {
    "table-5": ("Table 5. NBDTAID", ALL),
    "table-6": ("Table 6. NBDTAID", 19),
    "table-7a": ("Table 7. NBDTAID", 12),
    "table-7b": ("Table 7. NBDTAID", 17),
    "table-8": ("Table 8. ACDT", ALL),
    "table-9": ("Table 9. ACDT", 19),
    "table-10": ("Table 10. Adaptive NBTree", 12),
    "tables-11-12": ("Tables 11 and 12. Naive Bayes and C4.5", ALL),
    "tables-13-14": ("Tables 13 and 14. Naive Bayes and C4.5", 12),
    "table-15": ("Table 15. Adaptive NBTree and other learners", ALL),
    "table-16": ("Table 16. IDNBC", ALL),
    "table-17": ("Table 17. Boosting and other learners", ALL),
    "table-18": ("Table 18. Boosting", 12),
    "table-19": ("Table 19. Bagging", ALL),
}
DETECTION = [f"Detection rate, %: {name}" for name in CLASS_NAMES.values()]
FALSE_POSITIVES = [f"False positives, %: {name}" for name in CLASS_NAMES.values()]
POOLED, RESUBSTITUTED = f"{LEAKY}: both files shuffled", f"{LEAKY}: scored on training rows"


@dataclass
class Bench:
    """Fits each method once for each set of attributes, however many tables show it."""

    lab: Lab
    train: Rows
    test: Rows
    ranking: list[str]
    done: dict[tuple[str, int, str], Trial] = field(default_factory=dict)

    def run(self, method: str, width: int = ALL, steps: str = OURS) -> Trial:
        if (key := (method, width, steps)) not in self.done:
            self.lab.tell(f"{method}, {width} attributes")
            columns = self.ranking[:width]
            model = _model(method, steps)
            self.done[key] = trial(model, self.train.select(columns), self.test.select(columns))
        return self.done[key]

    def detection(self, method: str, width: int = ALL) -> np.ndarray:
        return _detection(self.run(method, width).confusion)


def run(lab: Lab) -> Findings:
    train, test = lab.load_kdd("kdd99", FAMILIES)
    files = {"Training": train, "Test": test}
    counts = row_counts(4, "Rows in the files", CLASS_NAMES, printed("farid")["table-4"], files)
    train, test = (it.thinned(lab.size(None, 30_000)) for it in (train, test))
    bench = Bench(lab, train, test, train.ranked_columns())
    which = lab.size("copies included", "drawn to spare the rare classes")
    tables = [_table(bench, name) for name in TABLES]
    protocols = _protocols(bench)
    return Findings(
        "farid",
        "Farid et al.: naive Bayes and tree hybrids",
        "Mining Complex Network Data for Adaptive Intrusion Detection. InTech, 2012.",
        [
            f"KDD Cup 99 in five classes: {len(train):,} rows of the 10% training file and "
            f"{len(test):,} of the corrected test file, {which}; one seed. snmpgetattack "
            "counts as DoS and httptunnel as R2L, which gives the paper's counts.",
            "The paper never lists its 19, 17 and 12 attributes. We take the top of "
            f"AttributeWeighter on the training rows: {', '.join(bench.ranking[:19])}.",
            "A class's false positives are the share of the other classes' rows that were taken "
            "for it; the paper does not define them class by class. The genetic algorithm is "
            "only quoted. kNN, the SVM and the neural network learn from a capped sample.",
            "The printed steps that our defaults leave out: NBDTAID cuts at every class boundary "
            "and relabels its rows by naive Bayes; the NBTree's weighting relabels too, and it "
            "never looks ahead; boosting gives each round one vote; bagging weighs its members "
            "on the rows that they learnt from.",
        ],
        [_balanced(protocols, test), _beats_baselines(bench), _fewer_attributes(bench)],
        [*_overview(bench, protocols), counts, *tables],
    )


def _model(method: str, steps: str = OURS) -> Any:
    model = estimator(METHODS[method], seed=0)
    return model.set_params(**PRINTED_STEPS[method]) if steps == AS_PRINTED else model


def _variants(method: str) -> tuple[str, ...]:
    return (OURS, AS_PRINTED) if method in PRINTED_STEPS else (OURS,)


def _detection(confusion: Confusion) -> np.ndarray:
    return rates(confusion, "detection_rate", kdd.CLASSES)


def _printed_detection(method: str) -> list[float]:
    """In a table's row, the false positives follow these."""
    return printed("farid")[PROPOSED[method]][method][: len(DETECTION)]


def _table(bench: Bench, name: str) -> Exhibit:
    (title, width), given = TABLES[name], printed("farid")[name]
    n_figures = len(next(iter(given.values())))
    rows: list[list[Any]] = []
    for method in [*given, DEFAULT_DETECTOR]:
        if method in given:
            source = PRINTED if method in METHODS else QUOTED
            rows.append([method, source, *map(float, given[method])])
        for steps in _variants(method) if method in METHODS else ():
            confusion = bench.run(method, width, steps).confusion
            figures = [*_detection(confusion), *rates(confusion, "false_alarm_rate", kdd.CLASSES)]
            rows.append([method, steps, *figures[:n_figures]])
    columns = ["Method", "Figures", *(DETECTION + FALSE_POSITIVES)[:n_figures]]
    return Exhibit(name, f"{title}, {width} attributes", columns, rows)


def _protocols(bench: Bench) -> dict[tuple[str, str], Confusion]:
    """The proposed methods under the stated protocol, and under two that leak."""
    pooled = (bench.train + bench.test).split(0.4, 0, leaky=True)
    found = {}
    for method in PROPOSED:
        for steps in _variants(method):
            found[method, steps] = bench.run(method, ALL, steps).confusion
        bench.lab.tell(f"{method}, leaky protocols")
        found[method, POOLED] = trial(_model(method), *pooled).confusion
        predicted = bench.run(method).model.predict(bench.train.X.select(bench.ranking))
        found[method, RESUBSTITUTED] = confuse(bench.train.y, predicted)
    return found


def _overview(bench: Bench, protocols: dict[tuple[str, str], Confusion]) -> Iterator[Exhibit]:
    rows = []
    for method in PROPOSED:
        rows.append([method, PRINTED, *map(float, _printed_detection(method))])
        rows += [[*key, *_summary(it)] for key, it in protocols.items() if key[0] == method]
    rows.append([DEFAULT_DETECTOR, OURS, *_summary(bench.run(DEFAULT_DETECTOR).confusion)])
    columns = ["Method", "Figures", *DETECTION, "Accuracy, %"]
    yield Exhibit(
        "summary",
        "The six proposed methods, clean and leaky",
        columns,
        rows,
        "Shuffling both files and splitting them 60/40 puts every kind of attack, and copies of "
        "most test rows, into training. The paper does not say that it did either leaky thing.",
    )
    places = {name: columns.index(f"Detection rate, %: {name}") for name in ("U2R", "R2L")}
    yield Exhibit(
        "rare-classes",
        "Detection of the two rare classes",
        ["Class", "Method", "Figures", "Detection rate, %"],
        [[name, *row[:2], row[at]] for name, at in places.items() for row in rows],
        "The paper has no plots; this one draws the table above.",
        plot=Plot("bar", "Method", "Detection rate, %", series="Figures", panel="Class"),
    )


def _summary(confusion: Confusion) -> list[float]:
    return [*_detection(confusion), 100 * confusion.accuracy]


def _balanced(protocols: dict[tuple[str, str], Confusion], test: Rows) -> Claim:
    claimed = min(min(_printed_detection(it)) for it in PROPOSED)

    def most_balanced(*runs: str) -> tuple[float, str]:
        """The best detection rate of a weakest class, and the method that has it."""
        return max(
            (np.nanmin(_detection(confusion)), method)
            for (method, steps), confusion in protocols.items()
            if steps in runs
        )

    clean, method = most_balanced(OURS, AS_PRINTED)
    pooled, resubstituted = most_balanced(POOLED)[0], most_balanced(RESUBSTITUTED)[0]
    return Claim(
        f"The six methods detect at least {claimed}% of each of KDD Cup 99's five classes.",
        Verdict.of(reaches(clean, claimed), reaches(max(pooled, resubstituted), claimed)),
        f"On the test file the most balanced, {method}, detects {clean:.1f}% of its weakest "
        f"class. With both files shuffled together the best detects {pooled:.1f}%, and scored "
        f"on its own training rows {resubstituted:.1f}%.",
        f"One of the six comes within {TOLERANCE:g} points of that in every class. The test "
        f"file has {test.count('u2r')} U2R rows.",
    )


def _beats_baselines(bench: Bench) -> Claim:
    gains = {}
    for method, table in PROPOSED.items():
        rivals = [it for it in printed("farid")[table] if it != method and it in METHODS]
        best = max(np.nanmean(bench.detection(it)) for it in rivals)
        gains[method] = np.nanmean(bench.detection(method)) - best
    return Claim(
        "Each method detects more than the baselines in its table.",
        Verdict.of(min(gains.values()) > 0),
        f"Points of mean detection rate over the best baseline: {_listed(gains)}.",
        "Every method's mean over the five classes is above that of each of its baselines.",
    )


def _fewer_attributes(bench: Bench) -> Claim:
    runs = {"NBDTAID": 19, "ACDT": 19, "Adaptive NBTree": 12, "Boosting": 12}
    gains = {
        f"{method} on {width}": np.nanmean(bench.detection(method, width) - bench.detection(method))
        for method, width in runs.items()
    }
    return Claim(
        "Selecting attributes raises the detection rates.",
        Verdict.of(min(gains.values()) > 0),
        f"Points of mean detection rate gained over all {ALL} attributes: {_listed(gains)}.",
        "Each of the four gains.",
    )


def _listed(gains: dict[str, float]) -> str:
    return ", ".join(f"{name} {gain:+.2f}" for name, gain in gains.items())
