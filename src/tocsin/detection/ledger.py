"""Running totals of flagged flows, from which incidents are put together.

A *piece* is the flows of one signal, one verdict scope and one UTC day. Ledgers merge by adding up
their pieces, so it does not matter in which order, or in which process, flows were entered.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import polars as pl

from tocsin.detection.approvals import SCOPE
from tocsin.detection.frames import detached
from tocsin.detection.judgement import SERVICE, has_field, true_end
from tocsin.features.timeline import DAY
from tocsin.features.traits import name_keys
from tocsin.kernels.windows import Keys, mix

# Up to this many distinct addresses or services are counted exactly.
MAX_MEMBERS = 70_000
TOP = 5
EVIDENCE_FLOWS = 5

SOURCES, DESTINATIONS, SERVICES, ANSWERED = range(4)

_MEMBER_COLUMNS = (
    "piece", "src_key", "dst_key", "service_key", "src_ip", "dst_ip", "proto", "port", "icmp",
    "family", "mark", "answered", "failed", "unsolicited",
)  # fmt: skip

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
        """Count the flagged flows, approved ones too, unless they are counted already."""
        flagged = decided.filter(
            pl.col("signal").is_not_null(), ~pl.col("repeat"), ~pl.col("counted")
        )
        if flagged.is_empty():
            return
        flagged = placed(flagged)
        entries = {"pieces": _pieces(flagged), "members": _members(flagged), "evidence": flagged}
        for table, rows in entries.items():
            self.extend(table, detached(_MERGERS[table](rows)))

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
        columns = (it.to_numpy(writable=True) for it in flagged.select(fields))
        return pl.Series(reduce(mix, columns, names))

    # Behaviours of one family share an incident; the model's guesses stay apart from them.
    signals, families = name_keys(flagged["signal"]), name_keys(flagged["family"])
    names = mix(families, signals * ~flagged["behaves"].to_numpy())
    if flagged["ts"].has_nulls():  # with no day to go by, each input has its own incidents
        names += name_keys(flagged["input"]) * flagged["ts"].is_null().to_numpy()
    incident = key("incident", names)
    day = (flagged["end"].fill_null(0) // DAY).cast(pl.Int64).reinterpret(signed=False)
    columns = (incident, key("scope", signals), day)
    piece = reduce(mix, (it.to_numpy(writable=True) for it in columns))
    return flagged.with_columns(incident=incident, piece=piece)


def _pieces(flagged: pl.DataFrame) -> pl.DataFrame:
    direction = pl.col("direction")
    turned = true_end("src", "key") != pl.col("src_key")
    return flagged.select(
        "piece", "incident", "signal", *SCOPE, "level", "rank", "amount", "detail", "proto",
        "family", "sent",
        direction=pl.when(pl.col("src_ip").is_null()).then(None)
        .when(turned).then(direction // 2 + direction % 2 * 2)
        .otherwise(direction),
        flows=pl.lit(1, pl.Int64),
        failed=pl.col("failed").cast(pl.Int64),
        packets=pl.col("src_packets") + pl.col("dst_packets"),
        bytes=pl.col("src_bytes") + pl.col("dst_bytes"),
        entered=pl.lit(time.time()),
        first="ts",
        last=pl.col("ts") + pl.duration(microseconds=(pl.col("end") - pl.col("start")) * 1e6),
    )  # fmt: skip


def strongest_first(pieces: pl.DataFrame) -> pl.DataFrame:
    return pieces.sort("level", "rank", "amount", "detail", "direction", descending=True)


def totals() -> list[pl.Expr]:
    """How pieces add up, given with the strongest first."""
    measured = [
        pl.when(pl.col(name).count() > 0).then(pl.sum(name)).alias(name)
        for name in ("packets", "bytes")
    ]
    strongest = pl.col("signal", "family", "level", "amount", "detail", "direction").first()
    proto = pl.when(pl.col("proto").n_unique() == 1).then(pl.first("proto"))
    return [
        proto,
        pl.sum("flows", "failed", "sent"),
        *measured,
        pl.min("first"),
        pl.max("last", "rank", "entered"),
        strongest,
    ]


def _merge_pieces(pieces: pl.DataFrame) -> pl.DataFrame:
    same = pl.col("incident", *SCOPE).first()
    return strongest_first(pieces).group_by("piece").agg(same, *totals())


def _members(flagged: pl.DataFrame) -> pl.DataFrame:
    if flagged["src_ip"].has_nulls():
        flagged = flagged.filter(pl.col("src_ip").is_not_null())
    # Many flows repeat a channel, and its text need be made only once.
    channel = flagged.select(
        pl.int_range(pl.len()).alias("first"),
        "piece",
        "channel",
        "answered",
        "failed",
        "unsolicited",
    )
    counts = channel.group_by(pl.exclude("first")).agg(
        pl.min("first"), count=pl.len().cast(pl.Int64)
    )
    flagged = flagged.select(_MEMBER_COLUMNS)[counts["first"]].with_columns(counts["count"])
    answered = pl.col("answered") & ~pl.col("failed") & (pl.col("family") == "scan")
    kinds = {
        SOURCES: (flagged, true_end("src", "key"), true_end("src", "ip")),
        DESTINATIONS: (flagged, true_end("dst", "key"), true_end("dst", "ip")),
        SERVICES: (flagged, pl.col("service_key"), SERVICE),
        ANSWERED: (
            flagged.filter(answered),
            pl.col("dst_key") ^ pl.col("service_key"),
            pl.when("icmp").then("dst_ip").otherwise(pl.format("{} on {}", SERVICE, "dst_ip")),
        ),
    }
    return pl.concat(
        flows.select("piece", kind=pl.lit(kind, pl.UInt8), key=key, value=value, count="count")
        for kind, (flows, key, value) in kinds.items()
    )


def _merge_members(members: pl.DataFrame) -> pl.DataFrame:
    members = members.group_by("piece", "kind", "key").agg(pl.first("value"), pl.sum("count"))
    if len(members) <= MAX_MEMBERS:
        return members
    # The smallest keys are a uniform sample, from which the number of all can be estimated.
    group = ("piece", "kind")
    return members.filter(
        (pl.col("key").rank("ordinal").over(group) <= MAX_MEMBERS)
        | (pl.col("count").rank("max", descending=True).over(group) <= 100)
    )


def _merge_evidence(flagged: pl.DataFrame) -> pl.DataFrame:
    """Each piece keeps its first flow and an even sample of the rest."""
    order = flagged.select("piece", "end", "fingerprint", "row").with_row_index()
    chosen = order.group_by("piece").agg(
        pl.col("index").bottom_k_by(["end", "fingerprint", "row"], 1)
        .append(pl.col("index").bottom_k_by(["fingerprint", "row"], EVIDENCE_FLOWS - 1))
        .unique()
    )  # fmt: skip
    return flagged[chosen["index"].explode()]


_MERGERS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "pieces": _merge_pieces,
    "members": _merge_members,
    "evidence": _merge_evidence,
}
