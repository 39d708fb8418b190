"""Fuse the behaviours, the model, the allow-list and verdicts into one decision a flow."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

from tocsin.detection.approvals import APPROVAL_SCHEMA, SCOPE, find_approvals
from tocsin.detection.behaviours import BACKGROUND, BEHAVIOURS, LOW, MEDIUM
from tocsin.detection.model import Model
from tocsin.detection.settings import SENSITIVITIES, Settings
from tocsin.features.traits import AS_TEXT, OUTBOUND

_MODEL_SIGNALS = ("model", "novelty", "verdict")
# A verdict on one flow overrules these through the model. Only one on an incident has a scope.
SOFT_SIGNALS = ("background", *_MODEL_SIGNALS)
_SOFT_SCOPES = {
    "background": "the Internet's probes",
    "model": "the model's findings",
    "novelty": "the model's findings",
    "verdict": "lookalikes of confirmed attacks",
}

_NO_OPINION = pl.DataFrame(
    {"attack": False, "family": None, "score": 0.5, "unknown": False, "taught": False},
    schema_overrides={"family": pl.String, "score": pl.Float32},
)

SCORE_COLUMNS = ("input", "row", "attack", "family", "score", "unknown")

_PROTOCOL = pl.col("proto").cast(pl.String)
SERVICE = (
    pl.when(pl.col("port") > 0).then(pl.format("{}/{}", "port", _PROTOCOL)).otherwise(_PROTOCOL)
)

# By their numbers. Those of the behaviours are their marks.
_SIGNALS = (None, *BEHAVIOURS, *_MODEL_SIGNALS)
_FAMILIES = (None, *(it.family for it in BEHAVIOURS.values()))


@cache
def has_field(attribute: str, name: str) -> pl.Expr:
    """Whether `name` is among the `incident` or `scope` fields of each flow's signal."""
    # By the mark and not the signal's name, because comparing text is slow.
    marked, flagged = pl.col("behaves"), pl.col("signal").is_not_null()
    table = pl.Series([False, *(name in getattr(it, attribute) for it in BEHAVIOURS.values())])
    listed = flagged & marked & pl.lit(table).gather(pl.col("mark"))
    soft, grave = flagged & ~marked, pl.col("level") > LOW
    if name == "source":
        # Low incidents of the model are not worth one for each host, but a verdict is about one.
        local = (pl.col("direction") >= OUTBOUND) & (attribute == "scope")
        listed |= soft & (grave & ~pl.col("outsider") | local)
    elif (attribute, name) == ("scope", "service"):
        listed |= soft & grave
    return listed.fill_null(False)


def scopes_of(flagged: pl.DataFrame, *, whole: bool = True) -> pl.DataFrame:
    """The scopes that a verdict covers: on a `whole` incident's pieces, or else on some flows."""
    if not whole:
        flagged = flagged.filter(~pl.col("signal").is_in(SOFT_SIGNALS))
    return flagged.select(SCOPE).drop_nulls(SCOPE[0]).unique().sort(SCOPE)


@cache
def true_end(side: str, suffix: str) -> pl.Expr:
    """A flow's source or destination column, turned round for the replies that make up a flood."""
    other = "dst" if side == "src" else "src"
    turned = (pl.col("family") == "flood") & pl.col("unsolicited") & (pl.col("mark") > 0)
    return pl.when(turned).then(f"{other}_{suffix}").otherwise(f"{side}_{suffix}")


def _codes(*names: str | None) -> pl.Expr:
    return pl.lit(pl.Series(names, dtype=pl.Categorical))


def spelt_out(flagged: pl.DataFrame) -> pl.DataFrame:
    """Turn the codes of `Judge.flag` into text, and add the scope of a verdict on each flow."""
    signal = pl.col("signal")
    return flagged.with_columns(AS_TEXT).with_columns(
        scope_family=pl.when(signal.is_not_null() & pl.col("src_ip").is_not_null()).then(
            signal.replace_strict(_SOFT_SCOPES, default=pl.col("family"))
        ),
        scope_source=pl.when(has_field("scope", "source"))
        .then(true_end("src", "ip"))
        .when(signal.is_in(_MODEL_SIGNALS))
        .then(pl.lit("elsewhere")),
        scope_destination=pl.when(has_field("scope", "destination")).then(true_end("dst", "ip")),
        scope_service=pl.when(has_field("scope", "service")).then(SERVICE),
    )


@dataclass
class Judge:
    model: Model
    settings: Settings = field(default_factory=Settings)
    approvals: pl.DataFrame = field(default_factory=APPROVAL_SCHEMA.to_frame)
    confirmations: pl.DataFrame = field(default_factory=APPROVAL_SCHEMA.to_frame)

    def suspects(self, records: pl.DataFrame) -> pl.DataFrame:
        """Leave out the flows that are sure to be let through, and so need no score."""
        muted = self.model.muted(records)
        if muted is None or self.model.taught or len(self.confirmations):
            return records
        return records.filter((pl.col("mark") > 0) | ~pl.Series(muted))

    def decide(self, records: pl.DataFrame) -> pl.DataFrame:
        """Add `signal` (null for an ordinary flow), `attack`, `family`, `score` and the scope."""
        return spelt_out(self.flag(records))

    def flag(self, records: pl.DataFrame) -> pl.DataFrame:
        """Decide, but with codes for names and no scope, because text for every flow is slow."""
        opinion = self._opinion(records)
        flagged = self._fuse(records, self._confirmed(records, opinion))
        allowed = np.zeros(len(records), np.bool_)
        for allowance in self.settings.allow:
            allowed |= allowance.covers(flagged)
        signal = pl.col("signal")
        flagged = flagged.with_columns(
            allowed=signal.is_not_null() & pl.Series(allowed),
            signal=pl.when(~pl.Series(allowed)).then(signal),
        )
        approval = pl.lit(None, pl.Int64)
        if len(self.approvals):
            approval = pl.lit(find_approvals(spelt_out(flagged), self.approvals))
        attack = signal.is_not_null() & approval.is_null()
        return flagged.with_columns(
            approval=approval,
            attack=attack,
            unknown=attack & (signal == "novelty"),
            # An approved flow keeps its rank, in case the approval is revoked.
            rank=pl.col("score"),
            score=pl.when(attack).then("score").otherwise(opinion["score"].clip(0, 0.5)),
        )

    def _opinion(self, records: pl.DataFrame) -> pl.DataFrame:
        # The model has no say on what a behaviour has marked, but for verdicts on the background.
        asked = (records["mark"] == 0) | (records["mark"] == BACKGROUND) & self.model.taught
        shift = SENSITIVITIES[self.settings.sensitivity][1]
        answers = [_NO_OPINION]
        if asked.any():
            answers.append(self.model.assess(records.filter(asked), shift))
        opinions = pl.concat(answers, how="vertical_relaxed", rechunk=True)
        return opinions.cast({"family": pl.Categorical})[asked.cum_sum() * asked]

    def _confirmed(self, records: pl.DataFrame, opinion: pl.DataFrame) -> pl.DataFrame:
        """Once a channel is confirmed, all its flows are attacks, however ordinary they look."""
        channels = self.confirmations.drop_nulls().unique(SCOPE[1:], keep="last")
        if channels.is_empty():
            return opinion
        flows = records.select(
            scope_source="src_ip", scope_destination="dst_ip", scope_service=SERVICE
        )
        family = flows.join(channels, flows.columns, "left", maintain_order="left")["scope_family"]
        known = family.is_not_null()
        return opinion.with_columns(
            pl.col("attack", "taught") | known,
            family=pl.coalesce(family.cast(pl.Categorical), "family"),
            score=pl.when(known).then(1.0).otherwise("score"),
        )

    def _fuse(self, records: pl.DataFrame, opinion: pl.DataFrame) -> pl.DataFrame:
        attack, taught, unknown, score = (
            pl.lit(opinion[name]) for name in ("attack", "taught", "unknown", "score")
        )
        mark = pl.col("mark")
        behaves = (mark > 0) & ~((mark == BACKGROUND) & taught & ~attack)
        stray_probe = pl.col("outsider") & pl.col("failed")
        doubtful = ~taught & (unknown | self.model.about.built_in) | stray_probe
        level = pl.when(behaves).then("level").when(doubtful).then(LOW).otherwise(MEDIUM)
        # Behaviours rank by severity, then by whether a local host acts, then by their evidence.
        behaviour_score = (
            0.7
            + 0.1 * pl.col("level")
            + 0.05 * (pl.col("direction") >= OUTBOUND)
            + 0.05 * (1 - 1 / pl.col("excess").clip(1))
        )
        if self.model.about.built_in:
            score = pl.when(taught).then(score).otherwise(0.5 + 0.4 * (score - 0.5))
        signal = (
            pl.when(behaves).then(mark)
            .when(~attack).then(0)
            .when(taught).then(_SIGNALS.index("verdict"))
            .when(unknown).then(_SIGNALS.index("novelty"))
            .otherwise(_SIGNALS.index("model"))
        )  # fmt: skip
        return records.with_columns(
            signal=_codes(*_SIGNALS).gather(signal),
            family=pl.when(behaves).then(_codes(*_FAMILIES).gather(mark))
            .when(attack & unknown & ~taught).then(pl.lit("unknown", pl.Categorical))
            .otherwise(opinion["family"]),
            behaves=behaves,
            level=level.cast(pl.UInt8),
            score=pl.when(behaves).then(behaviour_score).otherwise(score).cast(pl.Float64),
        )  # fmt: skip

    def scores(self, decided: pl.DataFrame) -> pl.DataFrame:
        benign = pl.lit(str(self.model.about.benign_label))
        family = pl.when("attack").then("family").otherwise(benign)
        return decided.with_columns(family=family).select(SCORE_COLUMNS)
