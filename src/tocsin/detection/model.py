"""A fitted model, with what the pipeline must know to use it."""

import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.errors import InputError
from tocsin.features import services
from tocsin.features.fields import INTERNAL
from tocsin.features.matrix import FLOW_INPUTS, flow_features
from tocsin.files import replacing
from tocsin.kernels.arrays import Keys
from tocsin.kernels.detector import Detector
from tocsin.kernels.groups import group_by
from tocsin.storage import model_file

BUILT_IN = Path(__file__).with_name("builtin.safetensors")

# What `muted` reads besides the port.
MUTING_FIELDS = ("direction", "popular", "outsider", "housekeeping", "midstream", "asks", "failed")
_MOST_REMEMBERED = 1 << 18  # rows
_SEED = secrets.randbits(64)  # so that no sender can choose rows that pass for each other


@dataclass
class Description:
    kind: Literal["flows", "table"]
    method: str
    benign_label: Any
    # The built-in model has never seen this network, so alone it raises only low incidents.
    built_in: bool = False
    kept: list[str] = field(default_factory=list)  # identifiers that the user made features
    credits: list[str] = field(default_factory=list)


@dataclass
class Model:
    """`scorer` is a Detector, which needs no scikit-learn, or any other fitted estimator."""

    scorer: Any
    about: Description
    # For each shift, the hashes of rows that have been assessed, and what was found.
    _remembered: dict[float, tuple[Keys, pl.DataFrame]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def load(cls, path: "str | Path | Model | None" = None) -> "Model":
        """Open a model file, or the built-in flow model."""
        if isinstance(path, Model):
            return path
        try:
            return cls.from_bytes(Path(path or BUILT_IN).read_bytes(), path or BUILT_IN)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    @classmethod
    def from_bytes(cls, data: bytes, name: str | Path) -> "Model":
        try:
            header, arrays = model_file.unpack(data, name)
            about = Description(**header["about"])
            if about.method == "adaptive":
                return cls(Detector.from_state(header["state"], arrays), about)
            from tocsin.learn import from_state

            return cls(from_state(header["state"], arrays), about)
        except (ValueError, KeyError, TypeError) as error:
            if str(error).startswith(f"{name}:"):
                raise
            raise InputError(f"{name}: the model is damaged ({error})") from None

    def to_bytes(self) -> bytes:
        if self.adapts:
            state, arrays = self.scorer.to_state()
        else:
            from tocsin.learn import to_state

            state, arrays = to_state(self.scorer)
        return model_file.pack({"about": asdict(self.about), "state": state}, arrays)

    def save(self, path: str | Path) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.to_bytes())

    @property
    def adapts(self) -> bool:
        return isinstance(self.scorer, Detector)

    @property
    def taught(self) -> bool:
        return self.adapts and self.scorer.layer is not None

    @property
    def columns(self) -> list[str]:
        return list((self.scorer.encoding if self.adapts else self.scorer.encoding_).columns)

    @property
    def families(self) -> list[str]:
        return list(map(str, self.scorer.labels if self.adapts else self.scorer.classes_))

    def features(self, records: pl.DataFrame) -> pl.DataFrame:
        if self.about.kind == "table":
            return records["features"].struct.unnest()
        return flow_features(records).select(self.columns)

    def muted(self, records: pl.DataFrame) -> np.ndarray | None:
        """The flows on which the built-in model says nothing until verdicts have taught it.

        What is ordinary inside a network, and on the web, differs so much from one network to the
        next that a model from elsewhere is mostly wrong about it.
        """
        if not self.about.built_in:
            return None
        usual_port = pl.col("port").is_in([*services.WEB, *services.MAIL, *services.MESSAGING])
        ordinary = pl.any_horizontal(
            pl.col("direction") == INTERNAL,
            "popular", "housekeeping", "midstream", ~pl.col("asks"),
            usual_port & ~(pl.col("outsider") & pl.col("failed")),
        )  # fmt: skip
        return records.select(ordinary).to_series().to_numpy()

    def assess(self, records: pl.DataFrame, shift: float = 0.0) -> pl.DataFrame:
        """For each record: attack, family, score, unknown, and whether verdicts decided it."""
        if self.adapts:
            return self._assess_distinct(records, shift)
        features = self.features(records)
        classes = np.asarray(self.scorer.classes_)
        odds = np.array(self.scorer.predict_proba(features), np.float64)
        benign = classes == self.about.benign_label
        odds[:, ~benign] *= np.exp(shift)
        best = odds.argmax(axis=1)
        return pl.DataFrame(
            {
                "attack": ~benign[best],
                "family": pl.Series(list(map(str, classes))).gather(best),
                "score": odds[:, ~benign].sum(axis=1) / odds.sum(axis=1),
            }
        ).with_columns(unknown=False, taught=False)

    def _assess_distinct(self, records: pl.DataFrame, shift: float) -> pl.DataFrame:
        """Scans and floods repeat one row many times over, and it need be judged only once."""
        muted = self.muted(records)
        muted = np.zeros(len(records), np.bool_) if muted is None else muted
        given = records.select("features" if self.about.kind == "table" else FLOW_INPUTS)
        coded = given.with_columns(pl.selectors.categorical().to_physical(), muted=muted)
        keys = coded.hash_rows(_SEED).to_numpy()
        known, opinions = self._remembered.get(shift, (keys[:0], pl.DataFrame()))
        if len(known) > _MOST_REMEMBERED:
            known, opinions = keys[:0], pl.DataFrame()
        distinct = group_by(np.r_[known, keys])
        if len(new := distinct.first[len(known) :] - len(known)):
            found = self.scorer.assess(self.features(given[new]), shift, muted[new])
            family = pl.col("family").cast(pl.String).cast(pl.Categorical)
            found = found.select("attack", family, "score", "unknown", "taught")
            opinions = pl.concat([opinions, found], rechunk=True) if len(known) else found.rechunk()
            self._remembered[shift] = np.r_[known, keys[new]], opinions
        return opinions[distinct.of[len(known) :]]

    def explain(self, records: pl.DataFrame) -> list[str]:
        """For each record, the ways in which it differs most from benign traffic."""
        if not self.adapts or records.is_empty():
            return [""] * len(records)
        return [
            wording.listed(
                [
                    f"{it.column.replace('_', ' ')} is {_shown(it.value)} "
                    f"(usually {_shown(it.typical)})"
                    for it in departures
                ]
            )
            for departures in self.scorer.explain(self.features(records))
        ]


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return "missing" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "missing" if value is None else str(value)
