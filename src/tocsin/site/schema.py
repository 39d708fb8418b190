"""The site's tables. To change one, raise the version and add a migration."""

import polars as pl

from tocsin.detection.findings import FINDING_SCHEMA
from tocsin.detection.record import INCIDENT_SCHEMA, RECORD_SCHEMA
from tocsin.site.sql import SqlTable

SCHEMA_VERSION = 2

# What became of a finding. `cleared`: the model flags none of its samples; null until it is asked.
STANDING = {
    "incident": pl.String(),
    "approval": pl.Int64(),
    "cleared": pl.Boolean(),
    "closed": pl.Boolean(),
}
# While `day` is not null, judging that day again on the same `basis` replaces the finding.
# `updated` is wall time.
_ORIGIN = {"day": pl.Int64(), "basis": pl.Int64(), "updated": pl.Float64()}
FINDINGS = SqlTable("findings", {**FINDING_SCHEMA, **_ORIGIN, **STANDING}, "id")
ENTITIES = SqlTable(
    "entities",
    {
        "finding": pl.UInt64(),
        "role": pl.String(),
        "names": pl.List(pl.String()),
        "flows": pl.List(pl.Int64()),
    },
    "finding",
    "role",
)
SAMPLES = SqlTable(
    "samples",
    {
        "finding": pl.UInt64(),
        "flows": pl.List(pl.Struct({**RECORD_SCHEMA, "features": pl.String()})),
    },
    "finding",
)
# `digest` changes with the incident's findings. It is null once verdicts have left it none.
INCIDENTS = SqlTable(
    "incidents", {"incident_key": pl.UInt64(), "digest": pl.UInt64(), **INCIDENT_SCHEMA}, "id"
)
NOTIFICATIONS = SqlTable(
    "notifications",
    {
        "incident": pl.String(),
        "subject": pl.String(),
        "level": pl.UInt8(),
        "gone_since": pl.Float64(),
    },
    "incident",
    "subject",
)

VERDICTS = """CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    batch INTEGER NOT NULL,
    given REAL NOT NULL,
    subject TEXT NOT NULL,
    verdict TEXT NOT NULL,
    summary TEXT NOT NULL,
    scopes TEXT NOT NULL,
    records BLOB NOT NULL,
    revoked REAL
)"""
STATEMENTS = (
    VERDICTS,
    "CREATE TABLE questions (id TEXT PRIMARY KEY, scopes TEXT NOT NULL, skipped REAL, "
    "record BLOB NOT NULL)",
    "CREATE TABLE notes (subject TEXT NOT NULL, verdict INTEGER, given REAL NOT NULL, "
    "text TEXT NOT NULL) STRICT",
    "CREATE TABLE blobs (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE parts (number INTEGER PRIMARY KEY, name TEXT NOT NULL, version INTEGER NOT NULL, "
    "period INTEGER NOT NULL, rows INTEGER NOT NULL, first REAL, last REAL, written REAL NOT NULL, "
    "checksum INTEGER NOT NULL, data BLOB NOT NULL) STRICT",
    "CREATE INDEX parts_by_table ON parts (name, period)",
    # `lapses` counts the times that the day's state has expired. A day that `has_past` keeps it.
    "CREATE TABLE days (day INTEGER PRIMARY KEY, flows INTEGER NOT NULL, written REAL, "
    "lapses INTEGER NOT NULL DEFAULT 0, has_past INTEGER NOT NULL DEFAULT 0) STRICT",
    *(table.definition for table in (FINDINGS, ENTITIES, SAMPLES, INCIDENTS, NOTIFICATIONS)),
    "CREATE INDEX findings_by_day ON findings (day)",
    "CREATE INDEX findings_by_incident ON findings (incident)",
    "CREATE VIEW incident_entities AS SELECT DISTINCT incident, role, each.value AS name "
    "FROM findings JOIN entities ON finding = findings.id, json_each(names) AS each "
    "WHERE incident IS NOT NULL",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
