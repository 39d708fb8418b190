"""What is decided about one flow by itself: its fields, and the opinion of the model."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tocsin.detection.model import MUTING_FIELDS, Model
from tocsin.detection.record import PLACEMENT
from tocsin.detection.settings import SENSITIVITIES, Settings
from tocsin.detection.signals import (
    AMBIENT_SIGNALS,
    APPROVAL_SCHEMA,
    MODEL_SIGNALS,
    NOVELTY,
    SCOPE,
    SIGNALS,
    VERDICT,
    find_approvals,
    keyed,
    scoped,
)
from tocsin.detectors import DETECTORS, LOW, MEDIUM
from tocsin.features import fields
from tocsin.features.fields import EXTERNAL, INBOUND, SERVICE, derive, name_keys
from tocsin.features.matrix import FLOW_INPUTS
from tocsin.features.timeline import DAY
from tocsin.kernels.groups import mix

_DETECTORS_FLAGS = {name: flag for it in DETECTORS.values() for name, flag in it.flags.items()}
_TIMED = {str(it.reads): it.reads for it in DETECTORS.values()}
# `cleared`: verdicts have taught the model that it is benign. `migrated`: an earlier release has
# judged it, so it is evidence but sets nothing off. `counted`: that release has it in an incident.
EVENTS = list(dict.fromkeys(events for it in DETECTORS.values() for events in it.events))
FLAGS = (*fields.FLAGS, *_DETECTORS_FLAGS, "cleared", "migrated", "counted")

UNDECIDED = 0.5  # a score above this flags a flow
_BUILT_IN_WEIGHT = 0.4  # keeps the built-in model's scores below every detector's

_NO_OPINION = pl.DataFrame(
    {"signal": None, "family": None, "score": UNDECIDED, "cleared": False},
    schema_overrides={"signal": pl.Categorical, "family": pl.Categorical, "score": pl.Float32},
)


@dataclass
class Judge:
    """A model, settings, and the scopes that verdicts have called benign or an attack."""

    model: Model
    settings: Settings = field(default_factory=Settings)
    approvals: pl.DataFrame = field(default_factory=APPROVAL_SCHEMA.to_frame)
    confirmations: pl.DataFrame = field(default_factory=APPROVAL_SCHEMA.to_frame)

    def enrich(self, records: pl.DataFrame, *, score_all: bool = False) -> pl.DataFrame:
        """Add derived fields, FLAGS, and the model's `signal` (or null), `family` and `score`.

        Unless `score_all`, flows that the model is sure to let through are not put to it.
        """
        flows = derive(records, self.settings.local)
        direction = pl.col("direction")
        flows = (
            flows.lazy()
            .with_columns(**{name: it.fill_null(False) for name, it in _DETECTORS_FLAGS.items()})
            .with_columns(
                time=pl.col("end").fill_null(-DAY),
                timed=pl.any_horizontal(_TIMED.values()).fill_null(False),
                migrated=False,
                counted=False,
                # Until the day's traffic says more.
                outsider=(direction == INBOUND) | (direction == EXTERNAL) & pl.col("failed"),
                popular=False,
                vouched=pl.col("name_key") != 0,
            )
            .collect()
        )
        opinions = self._confirmed(flows, self._opinions(flows, score_all))
        flagged, opinion = opinions["signal"].is_not_null(), np.zeros(len(flows), np.uint64)
        named = opinions.select("signal", "family").filter(flagged)
        opinion[flagged.to_numpy()] = mix(*map(name_keys, named))
        return flows.hstack(opinions).with_columns(opinion=opinion)

    def _opinions(self, flows: pl.DataFrame, score_all: bool) -> pl.DataFrame:
        model = self.model
        muted = None if score_all or model.taught else model.muted(flows)
        asked = pl.Series(np.ones(len(flows), np.bool_) if muted is None else ~muted)
        opinions = [_NO_OPINION]
        if asked.any():
            assessed = model.assess(
                flows.select(*FLOW_INPUTS, *MUTING_FIELDS, r"^features$").filter(asked),
                SENSITIVITIES[self.settings.sensitivity][1],
            )
            opinions.append(self._as_opinions(assessed))
        return pl.concat(opinions, rechunk=True)[asked.cum_sum() * asked]

    def _as_opinions(self, assessed: pl.DataFrame) -> pl.DataFrame:
        attack, taught, unknown, score = map(pl.col, ("attack", "taught", "unknown", "score"))
        signals = pl.lit(pl.Series(MODEL_SIGNALS, dtype=pl.Categorical))
        which = pl.when(taught).then(2).when(unknown).then(1).otherwise(0)
        if self.model.about.built_in:
            modest = UNDECIDED + _BUILT_IN_WEIGHT * (score - UNDECIDED)
            score = pl.when(attack & ~taught).then(modest).otherwise(score)
        family = pl.when(unknown & ~taught).then(pl.lit("unknown", pl.Categorical))
        return assessed.select(
            signal=pl.when(attack).then(signals.gather(which)),
            family=pl.when(attack).then(family.otherwise(pl.col("family").cast(pl.Categorical))),
            score=score.cast(pl.Float32),
            cleared=taught & ~attack,
        )

    def _confirmed(self, flows: pl.DataFrame, opinions: pl.DataFrame) -> pl.DataFrame:
        """Once a channel is confirmed, all its flows are attacks, however ordinary they look."""
        channels = self.confirmations.drop_nulls().unique(SCOPE[1:], keep="last")
        if channels.is_empty():
            return opinions
        ends = flows.select("src_ip", "dst_ip", "name", "port", "proto").with_row_index()
        ends = ends.filter(pl.col("src_ip").is_in(channels["scope_source"].implode()))
        ends = ends.with_columns(service=SERVICE)
        found = pl.concat(
            ends.join(channels, left_on=["src_ip", peer, "service"], right_on=SCOPE[1:])
            for peer in ("dst_ip", "name")
        ).unique("index")
        confirmed = found.select(
            "index",
            signal=pl.lit(VERDICT, pl.Categorical),
            family=pl.col("scope_family").cast(pl.Categorical),
            score=pl.lit(1, pl.Float32),
            cleared=False,
        )
        return opinions.with_row_index().update(confirmed, "index").drop("index")

    def claims_of_model(self, flagged: pl.DataFrame) -> pl.DataFrame:
        """Of placed rows with the model's `signal`, those that stand, each with its `level`."""
        signal, muted = pl.col("signal"), self.model.muted(flagged)
        if muted is not None:
            flagged = flagged.filter((signal == VERDICT) | ~pl.Series(muted))
        doubtful = (signal == NOVELTY) | (signal != VERDICT) & self.model.about.built_in
        stray_probe = pl.col("outsider") & pl.col("failed")
        level = pl.when(doubtful | stray_probe).then(LOW).otherwise(MEDIUM)
        return flagged.with_columns(
            signal.cast(pl.String).cast(SIGNALS), level=level.cast(pl.UInt8)
        )

    def decide(self, records: pl.DataFrame) -> pl.DataFrame:
        """Judge stored records, of RECORD_SCHEMA, with the model and verdicts as they now are.

        They gain what `enrich` adds, the `signal`, keys and scope of their claim if they have one,
        and whether they are `allowed` or an `attack`.
        """
        stored = records.select("fingerprint", *PLACEMENT)
        flows = self.enrich(records, score_all=True).with_columns(stored).with_row_index()
        detector = pl.col("detector")
        is_cleared = detector.is_in(AMBIENT_SIGNALS) & pl.col("cleared")
        detected = flows.filter(detector.is_in(list(DETECTORS)) & ~is_cleared).with_columns(
            signal=detector.cast(SIGNALS),
            family=detector.replace_strict(
                {name: it.family for name, it in DETECTORS.items()}, return_dtype=pl.String
            ).cast(pl.Categorical),
            level=pl.lit(LOW, pl.UInt8),
        )
        flagged = flows.join(detected, "index", "anti").drop_nulls("signal")
        claims = scoped(keyed(pl.concat([detected, self.claims_of_model(flagged)])))
        allowed = np.zeros(len(claims), np.bool_)
        for allowance in self.settings.allow:
            allowed |= allowance.covers(claims)
        attack = ~pl.Series(allowed) & find_approvals(claims, self.approvals).is_null()
        claims = claims.with_columns(allowed=allowed, attack=attack)
        flows = flows.drop("signal", "family")
        decided = flows.join(
            claims.select("index", pl.exclude(flows.columns)),
            "index",
            "left",
            maintain_order="left",
        )
        return decided.drop("index").with_columns(
            pl.col("allowed", "attack").fill_null(False),
            fields.AS_TEXT,
            pl.col("signal").cast(pl.String),
        )
