"""What a site has reported, so that each piece of news is told once, by whichever run comes first.

An incident is news when it is new, reopened or more severe than when it was told. So is each new
*subject* in it: one more infected host, swept service or destination of an upload.
"""

import time

import polars as pl

from tocsin.detection.record import SEVERITIES
from tocsin.detection.signals import subjects
from tocsin.features.timeline import DAY
from tocsin.site.incident_table import COUNTS, NOT_CLOSED, IncidentTable
from tocsin.site.schema import NOTIFICATIONS
from tocsin.site.store import Store

# What leaves the site, as under a passing `--allow`, may return unannounced for this long.
REMEMBERED = DAY

WHOLE = ""  # the subject that stands for an incident as a whole
_FACT = ("incident", "subject")


def news_between(before: IncidentTable, after: IncidentTable) -> pl.DataFrame:
    return _beyond(facts(before).filter("open"), after)


class Notifications:
    """News is rows of `incident`, `subject` and `level`.

    Report first and `add` afterwards: a failure can then repeat a report, but cannot lose one.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def due(self, table: IncidentTable) -> pl.DataFrame:
        return _beyond(NOTIFICATIONS.read(self._store), table)

    def add(self, news: pl.DataFrame) -> None:
        NOTIFICATIONS.write(self._store, news.with_columns(gone_since=None))

    def follow(self, table: IncidentTable) -> None:
        """Forget what verdicts have closed or is long gone, which is news if it comes back."""
        sent, now = NOTIFICATIONS.read(self._store), time.time()
        current = facts(table).rename({"level": "level_now"})
        gone, gone_since = pl.col("open").is_null(), pl.col("gone_since").fill_null(now)
        kept = (
            sent.join(current, _FACT, "left")
            .filter(gone | pl.col("open"), gone_since > now - REMEMBERED)
            .select(
                *_FACT,
                level=pl.min_horizontal("level", "level_now"),
                gone_since=pl.when(gone).then(gone_since),
            )
        )
        changed = sent.join(kept, sent.columns, "anti", nulls_equal=True)["incident"]
        NOTIFICATIONS.delete(self._store, changed)
        NOTIFICATIONS.write(self._store, kept.filter(pl.col("incident").is_in(changed.implode())))


def facts(table: IncidentTable) -> pl.DataFrame:
    """Each incident and each subject in it, with its `level` and whether it is `open`."""
    level = pl.col("severity").cast(pl.Enum(SEVERITIES)).to_physical().cast(pl.UInt8)
    wholes = table.incidents.select(
        incident="id", subject=pl.lit(WHOLE), level=level, open=NOT_CLOSED
    )
    grouped = table.findings.filter(COUNTS).group_by("incident", subject=subjects())
    parts = grouped.agg(level=pl.lit(0, pl.UInt8), open=~pl.all("closed"))
    return pl.concat([wholes, parts.drop_nulls("subject")])


def _beyond(known: pl.DataFrame, table: IncidentTable) -> pl.DataFrame:
    both = facts(table).filter("open").join(known.select(*_FACT, known="level"), _FACT, "left")
    return both.filter((pl.col("level") > pl.col("known")).fill_null(True)).select(*_FACT, "level")
