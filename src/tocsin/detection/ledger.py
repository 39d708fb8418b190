"""Running totals of flagged flows, from which incidents are put together.

A *piece* is the flows of one signal, one verdict scope and one UTC day. Ledgers merge by adding up
their pieces, so it does not matter in which order, or in which process, flows were entered.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tocsin.detection.approvals import SCOPE
from tocsin.detection.frames import detached
from tocsin.detection.judgement import has_field, spelt_out, true_end
from tocsin.detection.members import members_of, merge_members
from tocsin.features.timeline import DAY
from tocsin.features.traits import AS_TEXT, name_keys
from tocsin.kernels.arrays import Keys
from tocsin.kernels.groups import Groups, group_by, mix

EVIDENCE_FLOWS = 5

# What makes a flow or a piece the strongest of its kind, and what that one says for them all.
_STRENGTH = ("level", "rank", "amount", "detail", "direction")
_FROM_STRONGEST = ("signal", "family", "level", "amount", "detail", "direction")

TABLES = ("pieces", "members", "evidence")


@dataclass
class Ledger:
    """Each table is a list of frames that are added up when read, or when they have doubled."""

    parts: dict[str, list[pl.DataFrame]] = field(
        default_factory=lambda: {name: [] for name in TABLES}
    )

    def __bool__(self) -> bool:
        return any(map(len, self.parts["pieces"]))

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger({name: self.parts[name] + other.parts[name] for name in TABLES})

    def __getitem__(self, table: str) -> pl.DataFrame:
        parts = self.parts[table]
        if len(parts) > 1:
            parts[:] = [_MERGERS[table](pl.concat(parts, how="diagonal_relaxed"))]
        return parts[0]

    def enter(self, decided: pl.DataFrame) -> None:
        """Count the flagged flows, approved ones too, unless they are counted already.

        They come from `Judge.flag` or `Judge.decide`.
        """
        flagged = decided.filter(
            decided["signal"].is_not_null() & ~decided["repeat"] & ~decided["counted"]
        )
        if flagged.is_empty():
            return
        flagged = placed(flagged)
        pieces = group_by(flagged["piece"])
        self.extend("pieces", detached(_pieces(flagged, pieces)))
        self.extend("members", detached(members_of(flagged)))
        self.extend("evidence", detached(spelt_out(_evidence(flagged, pieces))))

    def extend(self, table: str, part: pl.DataFrame) -> None:
        """Add a table of another ledger."""
        parts = self.parts[table]
        parts.append(part)
        if sum(map(len, parts)) > 2 * len(parts[0]) + 100_000 or len(parts) > 64:
            self[table]

    def without(self, other: "Ledger") -> "Ledger":
        """The pieces that the other ledger does not have."""
        if not (self and other):
            return self
        taken = other["pieces"].select("piece")
        return Ledger({name: [self[name].join(taken, "piece", "anti")] for name in TABLES})

    def only(self, pieces: pl.DataFrame) -> "Ledger":
        """Just these pieces, without the work of adding up the others."""
        wanted = pl.col("piece").is_in(pieces["piece"].implode())
        return Ledger({name: [it.filter(wanted) for it in self.parts[name]] for name in TABLES})

    def forget(self, before: float) -> None:
        """Drop the pieces to which nothing was added since a time on the wall clock."""
        if self:
            kept = self["pieces"].filter(pl.col("entered") >= before).select("piece")
            self.parts = {name: [self[name].join(kept, "piece", "semi")] for name in TABLES}


def placed(flagged: pl.DataFrame) -> pl.DataFrame:
    """Give each flow the keys of its piece and of the incidents that it could belong to."""
    ends = {
        "source": true_end("src", "key"),
        "destination": true_end("dst", "key"),
        "service": pl.col("service_key"),
    }

    def key(attribute: str, names: Keys) -> pl.Series:
        fields = (
            pl.when(has_field(attribute, name)).then(it).otherwise(0).alias(name)
            for name, it in ends.items()
        )
        return pl.Series(mix(names, *flagged.select(fields)))

    # Behaviours of one family share an incident; the model's guesses stay apart from them.
    signals, families = name_keys(flagged["signal"]), name_keys(flagged["family"])
    names = mix(families, signals * ~flagged["behaves"].to_numpy())
    if flagged["ts"].has_nulls():  # with no day to go by, each input has its own incidents
        names += name_keys(flagged["input"]) * flagged["ts"].is_null().to_numpy()
    incident = key("incident", names)
    day = (flagged["end"].fill_null(0) / DAY).floor().cast(pl.Int64).reinterpret(signed=False)
    return flagged.with_columns(incident=incident, piece=mix(incident, key("scope", signals), day))


def _pieces(flagged: pl.DataFrame, pieces: Groups) -> pl.DataFrame:
    direction = pl.col("direction")
    turned = true_end("src", "key") != pl.col("src_key")
    true_direction = (
        pl.when(pl.col("src_ip").is_null()).then(None)
        .when(turned).then(direction // 2 + direction % 2 * 2)
        .otherwise(direction)
    )  # fmt: skip
    measures = flagged.select(
        "piece", "level", "rank", "amount", "detail", "proto", "sent",
        direction=true_direction,
        flows=pl.lit(1, pl.Int64),
        failed=pl.col("failed").cast(pl.Int64),
        packets=pl.col("src_packets") + pl.col("dst_packets"),
        bytes=pl.col("src_bytes") + pl.col("dst_bytes"),
        entered=pl.lit(time.time()),
        first="ts",
        last=pl.col("ts") + pl.duration(microseconds=(pl.col("end") - pl.col("start")) * 1e6),
    )  # fmt: skip
    weakness = -measures.select(pl.col(_STRENGTH).cast(pl.Float64).fill_null(np.inf)).to_numpy().T
    strongest = spelt_out(flagged[pieces.lowest(*weakness)]).with_columns(direction=true_direction)
    sums = measures.group_by("piece").agg(_sums()).with_columns(AS_TEXT)
    return strongest.select("piece", "incident", *SCOPE, *_FROM_STRONGEST).join(sums, "piece")


def strongest_first(pieces: pl.DataFrame) -> pl.DataFrame:
    return pieces.sort(_STRENGTH, descending=True)


def _sums() -> list[pl.Expr]:
    measured = [
        pl.when(pl.col(name).count() > 0).then(pl.sum(name)).alias(name)
        for name in ("packets", "bytes")
    ]
    return [
        pl.when(pl.col("proto").n_unique() == 1).then(pl.first("proto")),
        pl.sum("flows", "failed", "sent"),
        *measured,
        pl.min("first"),
        pl.max("last", "rank", "entered"),
    ]


def totals() -> list[pl.Expr]:
    """How pieces add up, given with the strongest first."""
    return [pl.col(_FROM_STRONGEST).first(), *_sums()]


def _merge_pieces(pieces: pl.DataFrame) -> pl.DataFrame:
    same = pl.col("incident", *SCOPE).first()
    return strongest_first(pieces).group_by("piece").agg(same, *totals())


def _evidence(flagged: pl.DataFrame, pieces: Groups) -> pl.DataFrame:
    """Each piece keeps its first flow and an even sample of the rest."""
    end, fingerprint, row = flagged["end"].fill_null(0), flagged["fingerprint"], flagged["row"]
    first = pieces.lowest(end, fingerprint, row)
    return flagged[np.union1d(first, pieces.lowest(fingerprint, row, depth=EVIDENCE_FLOWS - 1))]


def _merge_evidence(evidence: pl.DataFrame) -> pl.DataFrame:
    return _evidence(evidence, group_by(evidence["piece"]))


_MERGERS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "pieces": _merge_pieces,
    "members": merge_members,
    "evidence": _merge_evidence,
}
