"""A finding is what one signal claims about one scope on one UTC day."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import call
from typing import Protocol

import numpy as np
import polars as pl

from tocsin.detection.claims import Claims, link_keys
from tocsin.detection.record import PLACEMENT, RECORD_SCHEMA
from tocsin.detection.settings import Allowance
from tocsin.detection.signals import MODEL_SIGNALS, SCOPE, keyed, scoped
from tocsin.detectors import DETECTORS, MEASURE
from tocsin.features.fields import SERVICE
from tocsin.frames import detached
from tocsin.kernels.arrays import Keys, Numbers
from tocsin.kernels.groups import Groups, find, group_by, mix
from tocsin.state.traffic import SAMPLE_COLUMNS, SAMPLES
from tocsin.storage.tables import Table
from tocsin.threads import side_by_side

SAMPLE_FLOWS = 5

# A `claimed name` is one that only the client's word stands for.
ROLES = ("source", "destination", "service", "answered", "name", "claimed name")
SOURCE, DESTINATION, PORT, ANSWERED, NAME, CLAIMED_NAME = ROLES

FINDING_SCHEMA = pl.Schema(
    {
        "id": pl.UInt64(),
        "key": pl.UInt64(),  # shared by findings of the same signal, scope and day
        "incident_key": pl.UInt64(),  # shared by those that make one incident, if close in time
        "host_key": pl.UInt64(),  # takes its place where that incident would have one source
        "explained_by": pl.UInt64(),  # a finding of another family that claims the same flows
        "signal": pl.String(),
        "family": pl.String(),
        "level": pl.UInt8(),
        "score": pl.Float64(),
        "measures": pl.String(),  # a JSON object
        **dict.fromkeys(SCOPE, pl.String()),
        # From here to `direction`, they are of its strongest claim.
        "source": pl.String(),
        "destination": pl.String(),
        "source_host": pl.String(),  # what a local host calls itself
        "destination_host": pl.String(),
        "peer": pl.String(),
        "proxied": pl.Boolean(),
        "port": pl.Int32(),
        "direction": pl.UInt8(),
        "proto": pl.String(),  # null where there are several
        "flows": pl.Int64(),
        "failed": pl.Int64(),
        "packets": pl.Int64(),
        "bytes": pl.Int64(),
        "sent": pl.Float64(),
        "first": pl.Datetime("us", "UTC"),
        "last": pl.Datetime("us", "UTC"),
    }
)
ENTITY_SCHEMA = pl.Schema(
    {"finding": pl.UInt64(), "role": pl.Enum(ROLES), "name": pl.String(), "flows": pl.Int64()}
)

_FROM_SAMPLE = ("src_ip", "dst_ip", "name", "proto", "input", "fingerprint")

# Which finding each claimed row went into, by the day that was being judged.
CLAIMS = Table("claims")


class Details(Protocol):
    """The larger parts of some findings, given by their ids."""

    def entities_of(self, ids: pl.Series) -> pl.DataFrame: ...

    def samples_of(self, ids: pl.Series) -> pl.DataFrame: ...


def _no_samples() -> pl.DataFrame:
    return pl.DataFrame(schema={"finding": pl.UInt64, **RECORD_SCHEMA})


@dataclass
class Findings:
    table: pl.DataFrame = field(default_factory=FINDING_SCHEMA.to_frame)
    entities: pl.DataFrame = field(default_factory=ENTITY_SCHEMA.to_frame)  # all of them
    samples: pl.DataFrame = field(default_factory=_no_samples)  # records, each with its `finding`

    @classmethod
    def joined(cls, several: Iterable["Findings"]) -> "Findings":
        parts = ((it.table, it.entities, it.samples) for it in (cls(), *several))
        return cls(*(pl.concat(it, how="diagonal_relaxed") for it in zip(*parts, strict=True)))

    def name_hosts(self, names: Callable[[pl.Series, Numbers], pl.Series]) -> None:
        time = self.table["last"].dt.epoch("s").fill_null(0).to_numpy().astype(np.float64)
        self.table = self.table.with_columns(
            names(self.table[end], time).alias(f"{end}_host") for end in (SOURCE, DESTINATION)
        )

    def entities_of(self, ids: pl.Series) -> pl.DataFrame:
        return self.entities.filter(pl.col("finding").is_in(ids.implode()))

    def samples_of(self, ids: pl.Series) -> pl.DataFrame:
        return self.samples.filter(pl.col("finding").is_in(ids.implode()))


def summarise(
    claims: Claims, allow: Sequence[Allowance], salt: int
) -> tuple[Findings, pl.DataFrame]:
    """The findings that claims add up to, and their rows of CLAIMS. Ids differ with the `salt`."""
    rows, samples = claims
    rows = keyed(rows.hstack(samples.select(_FROM_SAMPLE)[rows["sample"]]))
    ids, parents = _ids(rows, allow, salt), rows["parent"].to_numpy()
    rows = rows.with_columns(
        pl.col("flows", "packets", "bytes").cast(pl.Int64) * ~pl.col("counted"),
        pl.col("sent") * ~pl.col("counted"),
        finding=ids,
        explained_by=pl.when(pl.Series(parents >= 0)).then(pl.Series(ids[parents])),
    )
    new = rows.filter(~pl.col("counted")) if rows["counted"].any() else rows
    jobs = (
        lambda: _table(rows, group_by(ids)),
        lambda: _entities(new),
        lambda: _samples(new, samples),
        lambda: _claimed(rows),
    )
    *findings, claimed = side_by_side(call, jobs)
    return Findings(*findings), claimed


def _ids(rows: pl.DataFrame, allow: Sequence[Allowance], salt: int) -> Keys:
    """Claims that one allow entry matches, or one finding explains, are a finding of their own."""
    entry = np.zeros(len(rows), np.uint64)
    for number, allowance in enumerate(allow, 1):
        entry[allowance.covers(rows)] = number
    own = ids = mix(rows["key"], entry + np.uint64(salt % 2**48 << 16))
    explained = np.flatnonzero(rows["parent"].to_numpy() >= 0)
    parents = rows["parent"].to_numpy()[explained]
    while len(explained):  # once for each link of the longest chain
        before, ids = ids, own.copy()
        ids[explained] = mix(own[explained], before[parents])
        if np.array_equal(ids, before):
            break
    return ids


def _table(rows: pl.DataFrame, findings: Groups) -> pl.DataFrame:
    level, score = (-rows[name].to_numpy().astype(np.float64) for name in ("level", "score"))
    strongest = scoped(
        rows[findings.lowest(level, score, -rows["time"].to_numpy(), rows["fingerprint"])]
    )
    measured = strongest.select(pl.selectors.starts_with(MEASURE), "finding").drop("finding")
    measures = [
        json.dumps({name.removeprefix(MEASURE): it for name, it in row.items() if it is not None})
        for row in measured.to_dicts() or [{}] * len(strongest)
    ]

    def moment(seconds: pl.Expr) -> pl.Expr:
        return pl.when(pl.min("time") >= 0).then((seconds * 1e6).round().cast(pl.Int64))

    totals = rows.group_by("finding").agg(
        pl.sum("flows", "sent"),
        pl.col("packets", "bytes").sum().replace(0, None),  # as when the sensor counts none
        failed=(pl.col("flows") * pl.col("failed")).sum(),
        proto=pl.when(
            pl.col("proto").to_physical().min() == pl.col("proto").to_physical().max()
        ).then(pl.first("proto")),
        first=moment(pl.min("start")),
        last=moment(pl.max("last")),
    )
    table = strongest.drop(totals.columns[1:], strict=False).with_columns(
        id="finding",
        source_host=None,
        destination_host=None,
        direction="true_direction",
        measures=pl.Series(measures, dtype=pl.String),
    )
    return detached(table.join(totals, "finding").select(*FINDING_SCHEMA).cast(FINDING_SCHEMA))


def _entities(rows: pl.DataFrame) -> pl.DataFrame:
    """Each finding's distinct addresses and services, with the number of flows of each."""
    if rows["src_ip"].has_nulls():
        rows = rows.drop_nulls("src_ip")
    naming = [name for name, it in DETECTORS.items() if it.names_answers]
    answered = pl.col("answered") & ~pl.col("failed") & pl.col("signal").is_in(naming)
    roles = {
        SOURCE: (rows, pl.col("source_key"), pl.col("source")),
        DESTINATION: (rows, pl.col("destination_key"), pl.col("destination")),
        PORT: (rows, pl.col("service_key"), SERVICE),
        ANSWERED: (
            rows.filter(answered),
            pl.col("dst_key") ^ pl.col("service_key"),
            pl.when("icmp").then("dst_ip").otherwise(pl.format("{} on {}", SERVICE, "dst_ip")),
        ),
    }
    named = rows.drop_nulls("name")
    for role, vouched in ((NAME, True), (CLAIMED_NAME, False)):
        roles[role] = (named.filter(vouched=vouched), pl.col("name_key"), pl.col("name"))
    tables = []
    for role, (claims, key, name) in roles.items():
        named = claims.select("finding", "flows", *set(name.meta.root_names()), entity=key)
        same = group_by(named["finding"], named["entity"])
        # Many rows repeat an entity, and its text need be made only once.
        entities = named[same.first].select(
            "finding", role=pl.lit(role, ENTITY_SCHEMA["role"]), name=name
        )
        tables.append(entities.with_columns(flows=same.reduced(np.add, named["flows"].to_numpy())))
    return detached(pl.concat(tables))


def _samples(rows: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Each finding keeps its first flow and an even sample of the rest."""
    findings, time, fingerprint = group_by(rows["finding"]), rows["time"], rows["fingerprint"]
    spread = findings.lowest(fingerprint, depth=SAMPLE_FLOWS - 1)
    rows = rows[np.union1d(findings.lowest(time, fingerprint), spread)].drop("time", "fingerprint")
    # A finding of few rows makes up its number with their other samples.
    mine = np.flatnonzero(find(samples["row_key"].to_numpy(), rows["row_key"].to_numpy()) >= 0)
    others = SAMPLES.merged(
        samples.select(*SAMPLES.key, *SAMPLES.earliest_by, "row_key")[mine].with_columns(other=mine)
    )
    others = others.select("row_key", "fingerprint", "other", flagged="opinion")
    rows = rows.join(others, "row_key")
    rows = rows.filter((pl.col("opinion") == 0) | (pl.col("opinion") == pl.col("flagged")))
    rows = rows.sort(pl.col("other") != pl.col("sample"), "fingerprint")
    rows = rows.group_by("finding").head(SAMPLE_FLOWS)
    detector = pl.when(~pl.col("signal").is_in(MODEL_SIGNALS)).then(
        pl.col("signal").cast(pl.String)
    )
    records = samples.select(*SAMPLE_COLUMNS, r"^features$")[rows["other"]]
    records = records.hstack(rows.select("finding", *PLACEMENT, detector=detector))
    return detached(records.cast(RECORD_SCHEMA))


def _claimed(rows: pl.DataFrame) -> pl.DataFrame:
    """The model's keys take in its opinion, since it claims only the flows that it flagged."""
    channels = mix(rows["src_key"], rows["dst_key"], rows["service_key"])
    links = link_keys(channels, rows["failed"].to_numpy(), rows["time"].to_numpy())
    opinion = pl.col("opinion")
    return rows.select(
        "finding",
        "time",
        "last",
        key=pl.col("row_key") ^ opinion,
        link=pl.lit(pl.Series(links)) ^ opinion,
    )


def claims_of_records(decided: pl.DataFrame) -> Claims:
    """Take each of some flows, which have a `signal`, `family`, `level` and `score`, as a claim."""
    rows = decided.select(
        "signal", "family", "level", "score", "time", "sent", "src_key", "dst_key", "service_key",
        "port", "unsolicited", "failed", "answered", "icmp", "name_key", "proxied", *PLACEMENT,
        pl.selectors.starts_with(MEASURE),
        start=pl.col("start").fill_null(pl.col("time")),
        last="time",
        flows=1,
        packets=(pl.col("src_packets") + pl.col("dst_packets")).fill_null(0),
        bytes=(pl.col("src_bytes") + pl.col("dst_bytes")).fill_null(0),
        counted=False,
        row_key="fingerprint",
        opinion=pl.lit(0, pl.UInt64),
        sample=pl.int_range(pl.len()),
        parent=-1,
    )  # fmt: skip
    return Claims(
        rows,
        decided.with_columns(
            pl.col("proto").cast(pl.Categorical),
            *rows.select("row_key", "opinion", series="row_key", lane="opinion"),
        ),
    )
