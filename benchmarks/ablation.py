"""The papers' ingredients, each tried in the default detector on validation tasks.

    python benchmarks/ablation.py             # print the tables, and rewrite docs/results.md
    python benchmarks/ablation.py --seeds 7   # other seeds only print

An ingredient helps across data sets if, on macro-F1 or on balanced accuracy, it gains a point on
average, gains on three of the four data sets, and gains on average under every seed; and if it
loses no more than a point of either on any data set.
"""

import argparse
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import corpus
import numpy as np
import polars as pl
from common import publish
from scipy.special import logit

from tocsin.evaluation import datasets, splits
from tocsin.evaluation.families import to_families
from tocsin.evaluation.metrics import measure
from tocsin.features.matrix import SITE_COLUMNS, flow_features
from tocsin.learn import AdaptiveDetector, AttributeWeighter, ImmuneSampler, mmd_weights
from tocsin.learn._rows import sample_sparing_rare
from tocsin.learn._transfer.boosting import source_factor
from tocsin.learn._transfer.correspondence import contrast_scores
from tocsin.learn._transfer.domains import Domains
from tocsin.text import markdown_table

SEEDS = [0, 1, 2]
SOURCE_ROWS, TARGET_ROWS = (3000, 3000), (3000, 1500)  # at most so many benign rows, and attacks
NETWORKS = ("iot23-34-1", "botnet-4", "normal-4x", "ctu13-s11")  # those rich in both kinds of flow
FEWEST_SCORED = 5  # test rows of a family; with fewer, one row moves macro-F1 by several points
VERDICTS, BATCH = 50, 10
BOOSTING_ROUNDS = 3
MEASURES = ("Macro-F1", "Balanced accuracy", "False alarms")


class Contrast(NamedTuple):
    """What the forest that tells the target from benign source rows makes of the target."""

    pool_scores: np.ndarray
    pool_alarms: np.ndarray
    test_log_odds: np.ndarray


@dataclass
class Task:
    """A labelled source, and a target in two halves: a pool to ask about, and rows to score."""

    source: pl.DataFrame
    labels: np.ndarray
    pool: pl.DataFrame
    answers: np.ndarray
    test: pl.DataFrame
    benign: str
    seed: int

    def fit(self, X=None, y=None, weight=None, *, unused=(), seed=None):
        X, y = self.source if X is None else X, self.labels if y is None else y
        context = [name for name in X.columns if name in (*SITE_COLUMNS, *unused)]
        seed = self.seed if seed is None else seed
        model = AdaptiveDetector(self.benign, context_columns=context, random_state=seed)
        return model.fit(X, y, weight)

    def ask(self, model, view=lambda X: X, **hints):
        """A copy of the model after its questions are answered, and the rows asked about."""
        model, pool, asked = AdaptiveDetector.from_detector(model.detector_), view(self.pool), []
        for _ in range(VERDICTS // BATCH):
            rows = model.query(pool, BATCH, **hints)
            model.teach(pool[rows], self.answers[rows])
            asked += rows.tolist()
        return model, asked

    @cached_property
    def default(self):
        return self.fit()

    @cached_property
    def reseeded(self):
        return self.fit(seed=self.seed + 1000)

    @cached_property
    def taught(self):
        return self.ask(self.default)

    @cached_property
    def likeness(self):
        source, pool = base_columns(self.source), base_columns(self.pool)
        return mmd_weights(source, pool, scaling="log", random_state=self.seed)

    @cached_property
    def attribute_weights(self):
        X = base_columns(self.source)
        return dict(zip(X.columns, AttributeWeighter().fit(X, self.labels).weights_, strict=True))

    def repeated(self, X):
        """Up to three copies of a column, which weigh it in the trees, profile and distances."""
        copies = {name: round(3 * weight) for name, weight in self.attribute_weights.items()}
        return X.with_columns(
            pl.col(name).alias(f"{name} {n}") for name in copies for n in range(1, copies[name])
        )

    @cached_property
    def weighted(self):
        return self.fit(self.repeated(self.source))

    @cached_property
    def contrast(self):
        benign = self.source.filter(self.labels == self.benign)
        sides = base_columns(benign), base_columns(pl.concat([self.pool, self.test]))
        dense = Domains.of(*sides).in_shared_view()[1:]
        usual, scores = contrast_scores(*dense, np.random.RandomState(self.seed))
        reaching = (1 + len(usual) - np.searchsorted(np.sort(usual), scores)) / (1 + len(usual))
        # On the detector's scale, and zero at its false-alarm rate.
        log_odds = np.log(self.default.false_alarm_rate / reaching) / 2
        asked = len(self.pool)
        return Contrast(scores[:asked], log_odds[:asked] > 0, log_odds[asked:])


def base_columns(X):
    return X.drop(SITE_COLUMNS, strict=False)


def immune_sampling(task):
    X, y = ImmuneSampler(random_state=task.seed).fit_resample(task.source, task.labels)
    # Bred benign rows would move the threshold, which is set on real ones.
    kept = (np.arange(len(y)) < len(task.labels)) | (y != task.benign)
    return task.fit(X.filter(kept), y[kept]).predict(task.test)


def screened(task, kept):
    """Weights that drop the other rows, but no class as a whole."""
    return kept | ~np.isin(task.labels, task.labels[kept])


def mmd_screening(task):
    return task.fit(weight=screened(task, task.likeness > 0)).predict(task.test)


def mmd_weighting(task):
    return task.fit(weight=0.1 + task.likeness).predict(task.test)


def attribute_selection(task):
    untested = [name for name, weight in task.attribute_weights.items() if not weight]
    return task.fit(unused=untested).predict(task.test)


def with_contrast(task, combine):
    found = task.default.assess(task.test)
    log_odds = combine(logit(found["score"].to_numpy()), task.contrast.test_log_odds)
    return np.where(log_odds > 0, found["likeliest"].to_numpy(), task.benign)


def down_weighting(task):
    """TrAdaBoost's rounds: source rows that the taught detector gets wrong fade, and then go."""
    model, asked = task.taught
    weight, factor = np.ones(len(task.labels)), source_factor(len(task.labels), BOOSTING_ROUNDS)
    for _ in range(BOOSTING_ROUNDS):
        weight *= factor ** (model.predict(task.source) != task.labels)
        model = task.fit(weight=weight * screened(task, weight > 0.1))
        model.teach(task.pool[asked], task.answers[asked])
    return model.predict(task.test)


def after_asking(task, model, view=lambda X: X, **hints):
    return task.ask(model, view, **hints)[0].predict(view(task.test))


DEFAULT, CONTROL = "Default", "Control: another seed"
VARIANTS = {
    "No verdicts": {
        DEFAULT: lambda t: t.default.predict(t.test),
        CONTROL: lambda t: t.reseeded.predict(t.test),
        "Immune sampling": immune_sampling,
        "MMD screening": mmd_screening,
        "MMD weights": mmd_weighting,
        "Attribute selection": attribute_selection,
        "Attribute weights": lambda t: t.weighted.predict(t.repeated(t.test)),
        "Contrast added to the score": lambda t: with_contrast(t, np.add),
        "Contrast as a second alarm": lambda t: with_contrast(t, np.maximum),
    },
    f"{VERDICTS} verdicts": {
        DEFAULT: lambda t: t.taught[0].predict(t.test),
        CONTROL: lambda t: after_asking(t, t.reseeded),
        "TrAdaBoost's down-weighting": down_weighting,
        "Attribute weights": lambda t: after_asking(t, t.weighted, t.repeated),
        "Questions weighted by contrast": lambda t: after_asking(
            t, t.default, weight=t.contrast.pool_scores
        ),
        "Questions on contrast's alarms": lambda t: after_asking(
            t, t.default, flagged=t.contrast.pool_alarms
        ),
    },
}


@dataclass
class Table:
    X: pl.DataFrame
    kinds: np.ndarray  # the finest labels, by which rows are sampled
    families: np.ndarray
    benign: str

    @cached_property
    def groups(self):
        return splits.distinct_rows(self.X)

    def sample(self, rows, sizes, seed):
        """Some benign rows and some attacks, thinning the commonest kinds first."""
        random, is_benign = np.random.RandomState(seed), self.families[rows] == self.benign
        parts = []
        for side, size in zip((rows[is_benign], rows[~is_benign]), sizes, strict=True):
            codes = np.unique(self.kinds[side], return_inverse=True)[1]
            parts.append(side[sample_sparing_rare(codes, size, random)])
        return np.concatenate(parts)

    def task(self, source, target, seed):
        """A task on samples of the given rows, and the labels of its test rows."""
        source = self.sample(source, SOURCE_ROWS, seed)
        target = self.sample(target, TARGET_ROWS, seed)
        halves = splits.stratified_split(self.kinds[target], self.groups[target], 0.5, seed)
        pool, test = (target[half] for half in halves)
        X, y = self.X, self.families
        names, counts = np.unique(y[test], return_counts=True)
        test = test[np.isin(y[test], names[counts >= FEWEST_SCORED])]
        return Task(X[source], y[source], X[pool], y[pool], X[test], self.benign, seed), y[test]


@cache
def table(name, part=None):
    X, kinds = datasets.load(name, part, families=False)
    families = to_families(kinds, datasets.find(name).families)
    return Table(X, kinds.to_numpy(), families.to_numpy(), datasets.benign_family(name))


def plain_split(data, seed):
    yield data.task(*splits.stratified_split(data.kinds, data.groups, 0.5, seed), seed)


def types_left_out(data, seed):
    """Each family's attack types are dealt into two hands, and the source lacks each in turn."""
    source, target = splits.stratified_split(data.kinds, data.groups, 0.5, seed)
    family = dict(zip(data.kinds, data.families, strict=True))
    attacks = sorted(kind for kind in family if family[kind] != data.benign)
    dealt = sorted(np.random.default_rng(seed).permutation(attacks), key=family.get)
    for hand in (dealt[::2], dealt[1::2]):
        yield data.task(source[~np.isin(data.kinds[source], hand)], target, seed)


@cache
def flow_table():
    parts = [
        flow_features(flows).with_columns(flows["label"], network=pl.lit(name))
        for name, flows in corpus.sources()
    ]
    flows = pl.concat(parts).drop_nulls("label")
    networks, families = flows["network"].to_numpy(), flows["label"].to_numpy()
    # Each network's labels are kinds of their own, so that the largest does not speak for all.
    return Table(flows.drop("label", "network"), networks + families, families, "benign"), networks


def networks_left_out(seed):
    data, networks = flow_table()
    for name, (source, target) in splits.leave_networks_out(networks, data.groups):
        if name in NETWORKS:
            yield data.task(source, target, seed)


DATA_SETS = {
    "KDDTrain+": lambda seed: types_left_out(table("nsl-kdd", "train"), seed),
    "CICIDS2017 improved": lambda seed: types_left_out(table("cicids2017-improved"), seed),
    "CICIDS2017": lambda seed: plain_split(table("cicids2017"), seed),
    "Networks": networks_left_out,
}


def figures(truth, predicted, benign):
    found = measure(truth, predicted, benign=benign)
    balanced = (found["detection_rate"] + 1 - found["false_alarm_rate"]) / 2
    return 100 * np.array([found["macro_f1"], balanced, found["false_alarm_rate"]])


def run(seeds):
    """For each setting and variant, its figures by seed, data set and measure."""
    shape = len(seeds), len(DATA_SETS), len(MEASURES)
    results = {key: {name: np.zeros(shape) for name in group} for key, group in VARIANTS.items()}
    for row, seed in enumerate(seeds):
        for column, tasks in enumerate(list(make(seed)) for make in DATA_SETS.values()):
            for task, truth in tasks:
                for setting, variants in VARIANTS.items():
                    for name, variant in variants.items():
                        found = figures(truth, variant(task), task.benign)
                        results[setting][name][row, column] += found / len(tasks)
    return results


def verdict(gains):
    """By the rule at the top. It looks at the first two of `MEASURES`."""
    by_data_set, by_seed = gains[..., :2].mean(axis=0), gains[..., :2].mean(axis=1)
    gained = (
        (by_data_set.mean(axis=0) >= 1)
        & ((by_data_set > 0).sum(axis=0) >= 3)
        & (by_seed > 0).all(axis=0)
    )
    if by_data_set.min() < -1:
        return "No: loses somewhere"
    return "**Yes**" if gained.any() else "No: no clear gain"


def section(results):
    parts = []
    for setting, found in results.items():
        rows = []
        for name, values in found.items():
            shown, sign = (values, "") if name == DEFAULT else (values - found[DEFAULT], "+")
            cells = [
                "<br>".join(f"{it.mean():{sign}.1f} ±{it.std():.1f}" for it in by_seed.T)
                for by_seed in (*shown.swapaxes(0, 1), shown.mean(axis=1))
            ]
            rows.append([name, *cells, "" if name == DEFAULT else verdict(shown)])
        parts += [f"### {setting}", markdown_table(["", *DATA_SETS, "Mean", "Helps?"], rows)]
    return "\n\n".join(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    seeds = parser.parse_args().seeds
    text = section(run(seeds))
    if seeds == SEEDS:
        publish("ablation", text)
    else:
        print(text)


if __name__ == "__main__":
    main()
