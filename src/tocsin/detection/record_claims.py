"""The claims of the detectors that read records of headers. Each row stands in for a flow."""

import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from tocsin.detection.claims import Claims, detector_scores
from tocsin.detection.findings import claims_of_records
from tocsin.detection.signals import SIGNALS
from tocsin.detectors import MEASURE, Detector, RecordDetector
from tocsin.features.fields import INBOUND, derive
from tocsin.flows.records import ENDS
from tocsin.flows.schema import FLOW_SCHEMA, HEADER_SENSOR
from tocsin.kernels.groups import find
from tocsin.state.day import Day
from tocsin.storage.tables import DAY, Table

# Yesterday's rows that were claimed then.
CLAIMED_RECORDS = Table(
    "claimed records", schema={"key": pl.UInt64, "last": pl.Float64}, lifetime=DAY
)


def with_record_claims(
    claims: Claims | None, day: Day, detectors: Sequence[Detector]
) -> Claims | None:
    found = [
        rows
        for it in detectors
        if isinstance(it, RecordDetector) and (rows := _judged(it, day)) is not None
    ]
    if not found:
        return claims
    rows = pl.concat(found, how="diagonal_relaxed")
    own = claims_of_records(_as_flows(rows))
    counted = own.rows.with_columns(rows["flows"], rows["last"], proxied=rows["name"].is_not_null())
    if claims is None:
        return Claims(counted, own.samples)
    counted = counted.with_columns(pl.col("sample") + len(claims.samples))
    samples = own.samples.select(it for it in claims.samples.columns if it in own.samples)
    return Claims(
        pl.concat([claims.rows, counted], how="diagonal_relaxed"),
        pl.concat([claims.samples, samples], how="diagonal_relaxed"),
    )


def _judged(detector: RecordDetector, day: Day) -> pl.DataFrame | None:
    table = detector.events[0].table
    rows = day.events(table)
    if rows.is_empty() or (rows := detector.judge(rows, day)).is_empty():
        return None
    own = rows["key"].to_numpy() + np.uint64(zlib.crc32(detector.name.encode()))
    keys = table.row_keys(own, rows["time"].to_numpy())
    rows = rows.with_columns(key=keys).filter(
        find(keys, day.recall(CLAIMED_RECORDS)["key"].to_numpy()) < 0
    )
    day.remember(CLAIMED_RECORDS, rows)
    if rows.is_empty():
        return None
    return rows.select(
        *ENDS, "input", "key", "time", "last", "flows", "direction",
        pl.selectors.starts_with(MEASURE),
        pl.col("level").cast(pl.UInt8),
        pl.col("excess").cast(pl.Float64),
        name="name" if "name" in rows else pl.lit(None, pl.String),
        signal=pl.lit(detector.name, SIGNALS),
        family=pl.lit(detector.family, pl.Categorical),
    )  # fmt: skip


def _as_flows(rows: pl.DataFrame) -> pl.DataFrame:
    blanks = {name: pl.lit(None, dtype) for name, dtype in FLOW_SCHEMA.items() if name not in rows}
    flows = rows.with_columns(**blanks, row=pl.lit(None, pl.Int64))
    flows = derive(flows.with_columns(sensor=pl.lit(HEADER_SENSOR)))
    level, direction, excess = (rows[it].to_numpy() for it in ("level", "direction", "excess"))
    return flows.with_columns(
        rows["direction"],
        fingerprint="key",
        score=detector_scores(level, direction, excess),
        outsider=direction == INBOUND,
        popular=False,
        vouched=pl.col("name").is_not_null(),
    )
