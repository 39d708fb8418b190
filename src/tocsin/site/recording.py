"""Adding flows to a site."""

import logging
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl

from tocsin.detection.claims import Claims
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.settings import Settings
from tocsin.detection.trail import Trail
from tocsin.detection.triage import ALERTS
from tocsin.errors import InputError
from tocsin.features.timeline import DAY
from tocsin.site import fingerprints
from tocsin.site.archive import OLD_CLAIMS, StoredParts
from tocsin.site.drift import Drift, Notice
from tocsin.site.fingerprints import COUNTED, FLAGGED_FLOWS, UNTIMED_RECORDS
from tocsin.site.incident_table import NOT_CLOSED, IncidentTable
from tocsin.site.sample import Sample
from tocsin.site.stored_findings import StoredFindings
from tocsin.state.day import HOSTS, Day
from tocsin.state.traffic import CHANNELS, UNTIMED_DAY

if TYPE_CHECKING:
    from tocsin.site.site import Site

log = logging.getLogger(__name__)

# An hourly run that overlaps the one before waits this many seconds for it.
TIMEOUT = 1800
_SMALL_PART = 1 << 17  # rows; fewer are merged with the stored ones


class SitePipeline(Pipeline):
    """A pipeline that carries on from a site's state. Nothing is stored until `commit`.

    `stats` also counts the flows that came `late`: for a day whose state had expired.
    """

    def __init__(self, site: "Site", base: Model | None, settings: Settings) -> None:
        self._archive = StoredParts(site.store)
        super().__init__(site.judge(base, settings), self._archive)
        self.claim_tables += (OLD_CLAIMS,)
        self.site, self._base = site, base
        self.trail = Trail(scores=False)
        self.drift = Drift(site.store)
        self.notices: list[Notice] = []
        self._sample = Sample(site.store)
        self._added: Counter[int] = Counter()  # flows for each day, since the last commit
        self._lapses, self._days_with_past = self._archive.lapses(), self._archive.days_with_past()
        self._was_migrated = bool(self._archive.periods(COUNTED))
        self._news = pl.DataFrame()

    def _weighed(self, flows: pl.DataFrame) -> pl.DataFrame:
        flows = self._with_past_counts(super()._weighed(flows))
        new = flows if flows["weight"].min() else flows.filter(pl.col("weight") > 0)
        self.notices += self.drift.add(
            new.filter(~pl.col("migrated")) if new["migrated"].any() else new
        )
        return flows

    def _weighed_untimed(self, flows: pl.DataFrame) -> pl.DataFrame:
        flows = flows.with_columns(fingerprint=fingerprints.by_content(flows, self.seen.copies))
        known = fingerprints.holds(self.parts, UNTIMED_RECORDS, flows)
        new = ~pl.Series(known) & pl.col("fingerprint").is_first_distinct()
        flows = flows.with_columns(weight=new.cast(pl.UInt32), repeat=~new, added=new)
        fingerprints.add(
            self.parts,
            UNTIMED_RECORDS,
            flows.select("fingerprint", "time", "added").filter("added"),
        )
        return self._with_past_counts(flows)

    def _with_past_counts(self, flows: pl.DataFrame) -> pl.DataFrame:
        """A flow that comes again is added if the model flags it only now, as after verdicts."""
        if self._was_migrated:
            flows = flows.with_columns(
                flows["counted"] | pl.Series(fingerprints.holds(self.parts, COUNTED, flows))
            )
        flagged = flows.select("fingerprint", "time", "repeat", "opinion").with_row_index()
        flagged = flagged.filter(pl.col("opinion") != 0)
        fingerprints.add(self.parts, FLAGGED_FLOWS, flagged.filter(~pl.col("repeat")))
        if (again := flagged.filter("repeat")).is_empty():
            return flows
        again = again.filter(~fingerprints.holds(self.parts, FLAGGED_FLOWS, again)).unique(
            "fingerprint"
        )
        fingerprints.add(self.parts, FLAGGED_FLOWS, again)
        return flows.with_columns(flows["added"].clone().scatter(again["index"], True))

    def _add_day(self, day: int, flows: pl.DataFrame) -> None:
        super()._add_day(day, flows)
        self._sample.add(flows, self.drift.queued)
        self._added[day] += (count := int(flows["weight"].sum()))
        if day in self._lapses and UNTIMED_DAY < day < max(self.parts.periods(CHANNELS)):
            self.stats["late"] += count

    def _step_records(self, kind: str, records: pl.DataFrame) -> None:
        super()._step_records(kind, records)
        self._added.update(dict.fromkeys(self.changed_days, 0))  # so that they expire in time

    def _hands_over(self, day: int, later: int) -> bool:
        # A day that has expired and begun again would hand over a poorer past than the stored one.
        with_past = self.parts.periods(HOSTS) if day in self._lapses else [day]
        return later not in self._days_with_past and (day in with_past or later not in with_past)

    def _salt(self, day: int) -> int:
        return day + (self._lapses.get(day, 0) << 24)

    def _judge_day(self, day: Day) -> Claims | None:
        claims = super()._judge_day(day)
        self._sample.place(day, claims)
        return claims

    @property
    def may_have_news(self) -> bool:
        """Whether a finding has appeared, or become more severe, since the last commit."""
        found = (it.table.select("id", "level") for it in self.findings.values())
        stored = self.triaged.select("id", was="level")
        grown = (pl.col("level") > pl.col("was")).fill_null(True)
        return any(len(it.join(stored, "id", "left").filter(grown)) for it in found)

    def refresh(self) -> None:
        """Judge from now on with the verdicts that are in force now."""
        self.judge = self.site.judge(self._base, self.judge.settings)

    def commit(self, blobs: Mapping[str, bytes] = {}, *, thorough: bool = True) -> IncidentTable:
        """Store the state, the findings and their incidents, and some blobs, all or nothing."""
        with ThreadPoolExecutor(2) as pool:
            if not self.parts.is_large:
                self.parts.encode_in(
                    pool, _SMALL_PART
                )  # beside the judging, which leaves a core idle
            self.evaluate()
            return self._store_all(blobs, thorough)

    def _store_all(self, blobs: Mapping[str, bytes], thorough: bool) -> IncidentTable:
        store, settings = self.site.store, self.judge.settings
        retention = settings.retention_days * DAY
        with store.transaction():
            self.refresh()  # verdicts may have come in while the flows were being read
            if self._archive.drop_damaged_days():
                self._lapses, self.changed_days = self._archive.lapses(), set(self._added)
                self.findings = {}
                self.evaluate()
            findings = StoredFindings(store)
            for day, found in self.findings.items():
                findings.put(day, found, self._basis(day))
            findings.forget(time.time() - retention)
            self._archive.save(self.parts)
            self._archive.save(self.joiner.parts)
            self._archive.note_flows(self._added)
            if thorough or self._sample.has_grown:
                self._sample.save(time.time() - retention)
            self.drift.keep(store)
            if self._base is not None:
                store.put("base model", self._base.to_bytes())
            own = {"kind": _kind(self.judge.model), "settings": msgspec.json.encode(settings)}
            for name, data in (own | dict(blobs)).items():
                if store.get(name) != data:
                    store.put(name, data)
            table = self.site.publish(self.judge, findings)
            if thorough:
                self._archive.expire(retention)
                store.release_space()
        self._base = None  # it is the site's own from here on
        self.findings, self._added, self.triaged = {}, Counter(), table.findings
        self._lapses = self._archive.lapses()
        return table

    def _basis(self, day: int) -> int:
        """Stands for all but the day's traffic that decides what is found in it."""
        settings, has_yesterday = self.judge.settings, day - 1 not in self._lapses
        basis = settings.local, settings.sensitivity, settings.detectors, has_yesterday
        return zlib.crc32(msgspec.json.encode(basis, order="sorted"))

    def finish(self) -> pl.DataFrame:
        """Store the state. Return the open incidents that hold this run's flows, or are news."""
        self._news = self.site.notifications.due(self.commit())
        flows = np.zeros(len(self.triaged), np.int64)
        for followed in self.followed():
            flows += np.bincount(followed["finding"].drop_nulls(), None, len(flows))
        self.stats["allowed"] = flows.sum(where=self.triaged["allowed"].to_numpy())
        self.stats["approved"] = flows.sum(where=self.triaged["approval"].is_not_null().to_numpy())
        touched = self.triaged.filter(flows > 0).filter(ALERTS)["incident"]
        return self.site.incidents(pl.concat([touched, self._news["incident"]])).filter(NOT_CLOSED)

    def news(self, incidents: pl.DataFrame) -> pl.DataFrame:
        return incidents.filter(pl.col("id").is_in(self._news["incident"].implode()))

    def notified(self) -> None:
        self.site.notifications.add(self._news)

    def gaps(self) -> list[str]:
        return super().gaps() + self.site.store.damage

    def log_notes(self) -> None:
        super().log_notes()
        for notice in self.notices:
            log.warning("drift: %s", notice, extra={"label": ""})


def _kind(model: Model) -> bytes:
    """Models of the same kind can take over each other's sites."""
    return b"flows" if model.about.kind == "flows" else "\n".join(sorted(model.columns)).encode()


@contextmanager
def recording(
    site: "Site", base: Model | None, settings: Settings, timeout: float | None = None
) -> Iterator[SitePipeline]:
    """Give sole use of a site's pipeline. A commit makes `base` the site's base model."""
    with site.store.sole_recorder(TIMEOUT if timeout is None else timeout):
        if base is not None and site.store.get("kind") not in (None, _kind(base)):
            raise InputError(
                f"{site.store.folder}: the site holds other columns than this model takes; "
                "give the model a site of its own"
            )
        yield SitePipeline(site, base, settings)
