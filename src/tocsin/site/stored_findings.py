"""A site's findings, with their entities and samples."""

import json
import time

import polars as pl

from tocsin.detection.findings import ENTITY_SCHEMA, FINDING_SCHEMA, Findings
from tocsin.site.schema import ENTITIES, FINDINGS, SAMPLES
from tocsin.site.store import Store


class StoredFindings:
    """What has just been written is read back from memory."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._written = Findings()

    def table(self) -> pl.DataFrame:
        return FINDINGS.read(self._store)

    def put(self, day: int | None, findings: Findings, basis: int = 0) -> None:
        """Make these a day's findings. Those of no day are final.

        A finding that was made on another `basis`, such as other settings, is not taken back.
        """
        compared = [*FINDING_SCHEMA, "basis"]
        stored = FINDINGS.read(self._store, "day = ?", day, columns=compared)
        found = findings.table.with_columns(basis=pl.lit(basis, pl.Int64))
        changed = found.join(stored, compared, "anti", nulls_equal=True)
        ids = changed["id"]
        superseded = (pl.col("basis") == basis) | pl.col("key").is_in(found["key"].implode())
        gone = stored.filter(superseded).join(found, "id", "anti")
        self._delete(pl.concat([gone["id"], stored.join(changed, "id", "semi")["id"]]))
        if changed.is_empty():
            return
        new = Findings(changed.drop("basis"), findings.entities_of(ids), findings.samples_of(ids))
        FINDINGS.write(self._store, changed.with_columns(day=day, updated=time.time()))
        entities = new.entities.group_by("finding", "role").agg("flows", names="name")
        ENTITIES.write(self._store, entities)
        features = pl.col("features").struct.json_encode() if "features" in new.samples else None
        samples = new.samples.with_columns(features=features)
        flow = pl.struct(it.name for it in SAMPLES.schema["flows"].inner.fields)  # type: ignore[attr-defined]
        SAMPLES.write(self._store, samples.group_by("finding").agg(flows=flow))
        self._written = Findings.joined([self._written, new])

    def forget(self, before: float) -> None:
        """Drop the findings to which nothing was added since a time on the wall clock."""
        self._delete(FINDINGS.read(self._store, "updated < ?", before, columns=["id"])["id"])

    def _delete(self, ids: pl.Series) -> None:
        for table in (FINDINGS, ENTITIES, SAMPLES):
            table.delete(self._store, ids)

    def _unread(self, ids: pl.Series) -> pl.Series:
        return ids.filter(~ids.is_in(self._written.table["id"].implode()))

    def entities_of(self, ids: pl.Series) -> pl.DataFrame:
        rows = ENTITIES.read_those(self._store, self._unread(ids)).rename({"names": "name"})
        rows = rows.filter(pl.col("name").list.len() == pl.col("flows").list.len())
        rows = rows.explode("name", "flows").drop_nulls("flows").cast(ENTITY_SCHEMA)
        return pl.concat([self._written.entities_of(ids), rows])

    def samples_of(self, ids: pl.Series) -> pl.DataFrame:
        rows = SAMPLES.read_those(self._store, self._unread(ids))
        rows = rows.explode("flows").drop_nulls("flows").unnest("flows")
        texts, rows = rows["features"].drop_nulls(), rows.drop("features")
        if len(texts):
            features = pl.DataFrame(map(json.loads, texts), infer_schema_length=None, strict=False)
            rows = rows.with_columns(features=features.to_struct())
        return pl.concat([self._written.samples_of(ids), rows], how="diagonal_relaxed")
