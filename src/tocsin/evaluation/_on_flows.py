"""Score a contender on flows through the pipeline, and teach it through a site's review."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import polars as pl

from tocsin.detection import training
from tocsin.detection.judge import Judge
from tocsin.detection.model import Description, Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.record import FAMILIES, SEVERITIES
from tocsin.detection.settings import SENSITIVITIES
from tocsin.errors import InputError
from tocsin.evaluation._contenders import Contender, Outcome
from tocsin.evaluation._data import Data
from tocsin.evaluation._folds import Fold
from tocsin.evaluation._labels import class_names
from tocsin.evaluation._on_tables import round_size
from tocsin.evaluation.metrics import ATTACK
from tocsin.evaluation.plan import Plan
from tocsin.evaluation.timing import Seconds, timed
from tocsin.files import temporary_folder
from tocsin.flows.schema import BENIGN
from tocsin.kernels.encoding import Encoding
from tocsin.learn import DEFAULT_METHOD

if TYPE_CHECKING:
    from tocsin.site import Site

_PATIENCE = 20  # rounds of questions in a row that nobody can answer


def outcomes(
    contender: Contender, fold: Fold, benign: str, plan: Plan, seed: int
) -> Iterator[Outcome]:
    """The answers for the fold's test rows, at each of the plan's stops."""
    test = fold.test
    if contender.model:
        model, fitting = contender.model, None
    else:
        model, fitting = _fit(contender, fold, benign, plan, seed)
    if plan.verdicts and not (model.adapts or contender.model):
        raise InputError(f"{contender.name}: on flows, only adaptive learns from verdicts")
    # The labels stay behind. A test side is always within one network.
    traffic = test.traffic[test.rows["network"][0]].with_columns(label=pl.lit(None, pl.String))
    judge, given = Judge(model, test.settings), 0
    with ExitStack() as stack:
        if plan.verdicts:
            folder = stack.enter_context(temporary_folder())
            site = stack.enter_context(_site_of(traffic, judge, Path(folder, "site")))
            analyst = _Analyst(site, fold.pool, benign)
        for stop in plan.stops:
            if stop:
                given, judge = analyst.answer_up_to(stop), site.judge()
            with timed() as predicting:
                decided = _detect(judge, traffic, plan)
            found = test.rows.join(decided, ["input", "row"], "left", maintain_order="left")
            knows = list(FAMILIES) if plan.behaviours else class_names(judge.model)
            score = found["score"].to_numpy()
            yield Outcome(given, found["family"], score, knows, fitting, predicting)


def _fit(
    contender: Contender, fold: Fold, benign: str, plan: Plan, seed: int
) -> tuple[Model, Seconds]:
    train = fold.train
    # Built first in either case, so that importing it is not timed.
    estimator = contender.build(train, benign, plan, seed)
    if contender.subject == DEFAULT_METHOD:  # as `tocsin train` fits it, with a site's columns
        examples = training.Examples("flows", train.name, train.X, train.y)
        with timed() as fitting:
            model = training.train(examples, benign_label=benign, seed=seed)
        return model, fitting
    with timed() as fitting:
        contender.fit(estimator, train, fold.test)
    if not hasattr(estimator, "predict_proba"):
        raise InputError(f"{contender.name}: the pipeline needs predict_proba")
    scorer = SimpleNamespace(
        encoding_=Encoding.fit(train.seen),
        classes_=estimator.classes_,
        predict_proba=estimator.predict_proba,
    )
    return Model(scorer, Description("flows", contender.name, benign)), fitting


def _detect(judge: Judge, traffic: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """Each flow's `score`, and its `family` if it is flagged."""
    if not plan.behaviours:
        flows = judge.enrich(traffic)
        opinion = judge.model.assess(flows, SENSITIVITIES[judge.settings.sensitivity][1])
        decided, flagged = flows.with_columns(opinion), pl.col("attack")
    else:
        pipeline = Pipeline(judge)
        pipeline.keep_scores()
        pipeline.run([traffic])
        pipeline.finish()
        decided = pl.concat(pipeline.decisions())
        flagged = pl.col("attack") & (pl.col("level") >= SEVERITIES.index(plan.severity))
    return decided.select(
        pl.col("input").cast(pl.String), "row", "score", pl.when(flagged).then("family")
    )


def _site_of(traffic: pl.DataFrame, judge: Judge, folder: Path) -> "Site":
    from tocsin.site import Site, recording

    site = Site(folder, create=True)
    with recording(site, judge.model, judge.settings) as pipeline:
        pipeline.run([traffic])
        pipeline.finish()
    return site


class _Analyst:
    """Answers a site's questions from the pool's labels, and skips those about other flows."""

    def __init__(self, site: "Site", pool: Data, benign: str) -> None:
        from tocsin.site.review import Review

        self._review = Review(site)
        words = {name: name for name in (*FAMILIES, *self._review.families)} | {benign: BENIGN}
        verdict = pl.col("label").replace_strict(words, default=ATTACK)
        self._verdicts = pool.rows.select("input", "row", verdict=verdict)
        self._skipped: set[str] = set()
        self._given = 0

    def answer_up_to(self, stop: int) -> int:
        idle = 0
        while self._given < stop and idle < _PATIENCE:
            wanted = round_size(self._given, stop)
            # About half of the flows are kept back for scoring, so ask for twice as many.
            asked = self._review.questions(2 * wanted, self._skipped).select("id", "input", "row")
            if asked.is_empty():
                break
            asked = asked.join(self._verdicts, ["input", "row"], "left", maintain_order="left")
            self._skipped.update(asked.filter(pl.col("verdict").is_null())["id"])
            answers = asked.drop_nulls("verdict").head(wanted)
            for question, verdict in answers["id", "verdict"].rows():
                self._review.answer(question, verdict)
            self._given += len(answers)
            idle = 0 if len(answers) else idle + 1
            if len(answers):
                self._review.learn()
        return self._given
