"""Teaching a site's base model its verdicts."""

from dataclasses import replace

import polars as pl

from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.settings import Settings
from tocsin.detectors import DETECTORS
from tocsin.features import services
from tocsin.flows.schema import BENIGN, HEADER_SENSOR
from tocsin.site.verdicts import ATTACK

_EVERYDAY_PORTS = (
    *services.WEB,
    *services.MAIL,
    *services.REMOTE_ADMINISTRATION,
    *services.DATABASES,
)


def taught(base: Model, judged: pl.DataFrame | None, local: tuple[str, ...]) -> Model:
    """`judged` holds flows with their `verdict`."""
    from tocsin.learn import AdaptiveDetector

    if judged is None:
        return base
    if (lessons := _lessons(Judge(base, Settings(local=local)).enrich(judged))).is_empty():
        return base
    labels = lessons["verdict"].replace(BENIGN, str(base.about.benign_label))
    estimator = AdaptiveDetector.from_detector(base.scorer)
    estimator.teach(base.features(lessons), labels.to_numpy())
    return replace(base, scorer=estimator.detector_)


def _lessons(judged: pl.DataFrame) -> pl.DataFrame:
    """The verdicts from which the model should learn.

    One session of a beacon or of lateral movement looks like any other. The attack lies in the
    pattern, which the detector finds, and teaching it to the model would flag all ordinary ones.
    """
    families = {name: it.family for name, it in DETECTORS.items()}
    family = pl.col("detector").replace_strict(families, default=None)
    confirmed = family.is_not_null() & (pl.col("verdict") != BENIGN)
    ordinary = ~pl.col("failed") & (
        pl.col("port").is_in(_EVERYDAY_PORTS) | pl.col("login") | pl.col("upload")
    )
    unnamed = confirmed & (pl.col("verdict") == ATTACK)
    judged = judged.with_columns(verdict=pl.when(unnamed).then(family).otherwise("verdict"))
    # A record of headers only stands in for a flow, and has none of its measures.
    return judged.filter(~(confirmed & ordinary), pl.col("sensor").ne_missing(HEADER_SENSOR))
