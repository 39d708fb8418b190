"""Bringing a site of schema 1 up to date, in one transaction.

That schema kept frames by name: recent flows with a mark each, totals of the flagged flows that
had left them (*pieces*), and hosts' baselines. The totals and the marked flows become final
findings. The recent flows are added to the state as evidence, so half-finished attacks are found.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tocsin.detection.claims import detector_scores
from tocsin.detection.findings import (
    ENTITY_SCHEMA,
    FINDING_SCHEMA,
    ROLES,
    Findings,
    claims_of_records,
    summarise,
)
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.record import RECORD_SCHEMA
from tocsin.detection.signals import SCOPE, SIGNALS, SOFT_SIGNALS
from tocsin.detectors import DETECTORS, MEASURE
from tocsin.errors import InputError
from tocsin.features.fields import OUTBOUND
from tocsin.features.matrix import flow_features
from tocsin.features.timeline import DAY, HOUR
from tocsin.flows.schema import FLOW_SCHEMA
from tocsin.frames import to_bytes
from tocsin.kernels.groups import mix
from tocsin.site import incident_table, notifications
from tocsin.site.archive import OLD_CLAIMS
from tocsin.site.fingerprints import COUNTED
from tocsin.site.recording import SitePipeline
from tocsin.site.sample import SAMPLE_SCHEMA
from tocsin.site.schema import FINDINGS, INCIDENTS, SCHEMA_VERSION, STATEMENTS, VERDICTS
from tocsin.site.store import Store, frame_or_none
from tocsin.site.stored_findings import StoredFindings
from tocsin.site.verdicts import Scope
from tocsin.state.day import HOSTS, PAST
from tocsin.state.traffic import CHANNELS, UNTIMED_DAY

if TYPE_CHECKING:
    from tocsin.site.site import Site

_SETTLED, _PENDING = -3, -4  # salts for the ids of findings
_DIGEST = 32  # bytes before a taught model
# What each signal meant by its `amount` and its `detail`.
_MEASURES = {
    "connection-flood": ("attempts",),
    "amplification": ("reflectors",),
    "new-peers": ("new_peers", "known_peers"),
    "shared-guessing": ("sources",),
    "upload": ("sent", "usual"),
    "calling": ("calls",),
    **dict.fromkeys(("guessing", "outbound-guessing", "outside-guessing"), ("gap",)),
    **dict.fromkeys(("request-flood", "crowd-flood"), ("connections",)),
    **dict.fromkeys(("beacon", "peer-beacon", "inbound-beacon"), ("steady", "interval")),
}
_NO_TEXT = pl.lit(None, pl.String)
_NAMELESS = {"name": _NO_TEXT, "name_basis": _NO_TEXT, "name_key": pl.lit(0, pl.UInt64)} | {
    name: pl.lit(False) for name in ("vouched", "proxied")
}
_FRAMES = ("drift known", "drift window", "drift held", "drift queued", "progress")
_TEXTS = ("settings", "drift counts", "bookmark logs", "bookmark finished files")


def migrate(site: "Site") -> None:
    store = site.store
    with store.once(lambda: store.version >= SCHEMA_VERSION) as is_due, store.transaction():
        if is_due:
            _Migration(site).run()


class _Migration:
    def __init__(self, site: "Site") -> None:
        self._site, self._store = site, site.store
        self._blobs: dict[str, Any] = dict(site.store.tuples("SELECT name, data FROM state"))

    def _frame(self, name: str, *, matters: bool = True) -> pl.DataFrame | None:
        frame = _with_names(frame_or_none(self._blobs.get(name)))
        if frame is None and name in self._blobs:
            self._store.note_damage(f"its {name}", matters=matters)
        return frame if frame is not None and len(frame) else None

    def run(self) -> None:
        store = self._store
        store.execute("ALTER TABLE questions RENAME TO old_questions")
        for statement in STATEMENTS:
            if statement != VERDICTS:
                store.execute(statement)
        pieces = self._frame("incident pieces")
        self._move_blobs()
        _convert_questions(store)
        _convert_verdicts(store, pieces)
        pipeline = SitePipeline(self._site, None, self._site.latest_settings())
        pipeline.trail = None
        findings = Findings.joined([self._settled(), self._add_recent_flows(pipeline)])
        StoredFindings(store).put(None, findings)
        self._add_past(pipeline)
        for day, fingerprints in self._counted():
            pipeline.parts.add(COUNTED, day, fingerprints)
        self._move_incidents(pieces, pipeline.commit().findings)
        self._move_notifications(self._site.publish(pipeline.judge))
        for table in ("state", "seen", "old_questions"):
            store.execute(f"DROP TABLE {table}")

    def _move_blobs(self) -> None:
        kept = [name for name in _FRAMES if self._frame(name, matters=False) is not None]
        for name in _TEXTS:
            with suppress(KeyError, ValueError, TypeError):
                json.loads(self._blobs[name])
                kept.append(name)
        for name in ("kind", "base model", *kept):
            if name in self._blobs:
                self._store.put(name, self._blobs[name])
        if (sample := self._frame("sample", matters=False)) is not None:
            others = sample.select(
                "kind", "weight", "entered", series=0, time=pl.col("end").fill_null(-DAY)
            )
            self._store.put_frame("sample", _as_records(sample).hstack(others).cast(SAMPLE_SCHEMA))

    def _settled(self) -> Findings:
        """Of the pieces, whose keys are those that findings have now."""
        pieces, members, evidence = map(self._frame, ("pieces", "members", "evidence"))
        if pieces is None:
            return Findings()

        def ids(frame: pl.DataFrame) -> np.ndarray:
            return mix(frame["piece"], np.full(len(frame), _SETTLED).view(np.uint64))

        findings = Findings()
        if members is not None:
            role = pl.lit(pl.Series(ROLES)).gather(pl.col("kind"))
            entities = members.select(finding=ids(members), role=role, name="value", flows="count")
            findings.entities = entities.cast(ENTITY_SCHEMA)
        if evidence is not None:
            findings.samples = _as_records(evidence).with_columns(finding=ids(evidence))
        measures = [
            json.dumps(dict(zip(_MEASURES.get(signal, ()), values, strict=False)))
            for signal, *values in pieces.select("signal", "amount", "detail").iter_rows()
        ]
        table = pieces.with_columns(
            id=ids(pieces), key="piece", incident_key="incident", score="rank", explained_by=None,
            measures=pl.Series(measures), scope_family=_SCOPE_FAMILY,
            host_key=None, source_host=None, destination_host=None, peer=None, proxied=False,
        )  # fmt: skip
        named = findings.entities.group_by("finding").agg(
            source=pl.col("name").filter(role="source").first(),
            destination=pl.col("name").filter(role="destination").first(),
            port=pl.col("name").filter(role="service").first().str.extract(r"^(\d+)/").fill_null(0),
        )
        table = table.join(named, left_on="id", right_on="finding", how="left")
        findings.table = table.select(*FINDING_SCHEMA).cast(FINDING_SCHEMA)
        return findings

    def _add_recent_flows(self, pipeline: SitePipeline) -> Findings:
        """Returns the findings that the marks on them make."""
        findings, judge = Findings(), pipeline.judge
        if (pending := self._frame("pending flows")) is not None:
            marked = pending["mark"].is_in(list(DETECTORS))
            flows = self._as_judged(pending, judge)
            pipeline.step(flows.with_columns(migrated=True, counted=marked | pending["counted"]))
            if len(
                claimed := pending.with_columns(flows["time"]).filter(marked, ~pl.col("counted"))
            ):
                findings, rows = summarise(claims_of_records(_as_claims(claimed)), (), _PENDING)
                findings.table = findings.table.with_columns(host_key=pl.lit(None, pl.UInt64))
                pipeline.parts.add(OLD_CLAIMS, 0, rows)
        for name in sorted(it for it in self._blobs if it.startswith("journal ")):
            if (journal := self._frame(name)) is not None:
                pipeline.step(judge.enrich(journal.select(*FLOW_SCHEMA, "input", "row")))
        return findings

    def _as_judged(self, pending: pl.DataFrame, judge: Judge) -> pl.DataFrame:
        """With the opinions of the model that was stored, which also saw hosts' context."""
        records = pending.select(*FLOW_SCHEMA, "input", "row")
        try:
            model = Model.from_bytes(self._blobs["taught model"][_DIGEST:], self._store.folder)
        except (KeyError, TypeError, InputError):
            return judge.enrich(records)
        if not judge.model.taught:  # it is left over from verdicts that were revoked
            return judge.enrich(records)
        ends = {"from_local": pl.col("direction") == OUTBOUND, "to_local": pl.col("outsider")}
        features = flow_features(pending.with_columns(**ends))
        records = records.with_columns(features=features.select(model.columns).to_struct())
        given_features = Model(model.scorer, replace(model.about, kind="table"))
        return replace(judge, model=given_features).enrich(records).drop("features")

    def _add_past(self, pipeline: SitePipeline) -> None:
        """Give hosts' baselines to each day that no other hands anything over to."""
        tables = {it.name: it for detector in DETECTORS.values() for it in detector.remembers}
        past = {}
        if (hours := self._frame("hours")) is not None:
            day, hour = pl.col("hour") // DAY, (pl.col("hour") % DAY // HOUR).cast(pl.UInt32)
            past[HOSTS] = hours.select(host="src_key", day=day, last=day * DAY, hours=2**hour)
            past[tables["uploads"]] = hours.filter(pl.col("sent") > 0).with_columns(
                time="hour", last="hour"
            )
        if (peers := self._frame("peers")) is not None:
            past[tables["peers"]] = peers.rename({"first": "time"})
        days = pipeline.parts.periods(CHANNELS)
        for before, number in zip([-np.inf, *days], days, strict=False):
            if (number - before) * DAY > PAST:
                self._store.execute(
                    "INSERT INTO days (day, flows, has_past) VALUES (?, 0, 1)", number
                )
                for table, rows in past.items():
                    schema = pl.Schema(table.schema)
                    pipeline.parts.add(
                        table, number, table.merged(rows.select(*schema).cast(schema))
                    )

    def _counted(self) -> Iterator[tuple[int, pl.DataFrame]]:
        """The fingerprints of the flagged flows, for each day on which they may have ended."""
        for number, first, last in self._store.tuples(
            "SELECT rowid, first_end, last_end FROM seen"
        ):
            data = self._store.execute("SELECT flows FROM seen WHERE rowid = ?", number)[0][0]
            if (flows := frame_or_none(data)) is None:
                self._store.note_damage("a part of its flows seen", matters=False)
                continue
            counted = flows.drop_nulls("signal").select("fingerprint")
            days = (
                [UNTIMED_DAY] if first is None else range(int(first // DAY), int(last // DAY) + 1)
            )
            yield from ((day, counted) for day in days)

    def _move_incidents(self, pieces: pl.DataFrame | None, findings: pl.DataFrame) -> None:
        """Their ids, statuses and revisions carry on. One with no findings left stays as it is."""
        if (incidents := self._frame("incidents")) is None or pieces is None:
            return
        findings = findings.join(pieces, left_on="key", right_on="piece", suffix=" was")
        cleared = pl.col("closed was") & pl.col("approval was").is_null()
        FINDINGS.write(self._store, findings.select("id", cleared=cleared))
        keys = findings.select("incident_key", id="id was")
        incidents = incidents.join(keys.unique("id"), "id", "left")
        self._store.execute("DELETE FROM incidents")
        digest = pl.when(pl.col("id").is_in(pieces["id"].implode())).then(0)
        sample = pl.element().struct.with_fields(name=_NO_TEXT, name_basis=_NO_TEXT)
        evidence = pl.col("evidence").list.eval(sample)
        INCIDENTS.write(
            self._store, incidents.with_columns(digest=digest, names=[], evidence=evidence)
        )

    def _move_notifications(self, table: incident_table.IncidentTable) -> None:
        """All that was in an incident when it was reported counts as reported."""
        if (told := self._frame("told", matters=False)) is None:
            return
        wholes = told.filter(pl.col("host").is_null()).select(incident="id", told="level")
        facts = notifications.facts(table).filter("open").join(wholes, "incident")
        self._site.notifications.add(facts.with_columns(level=pl.min_horizontal("level", "told")))


# Scopes have been told apart by name since.
_SCOPE_FAMILY = pl.when(pl.col("scope_family").is_not_null()).then(
    pl.col("signal").replace_strict(
        {name: it.scope_name for name, it in DETECTORS.items() if it.scope_name},
        default=pl.col("scope_family"),
    )
)


def _with_names(frame: pl.DataFrame | None) -> pl.DataFrame | None:
    """Flows had none then."""
    if frame is None or not {"ts", "src_ip"} <= set(frame.columns):
        return frame
    return frame.with_columns(**_NAMELESS)


def _as_records(flows: pl.DataFrame) -> pl.DataFrame:
    flows = flows.with_columns(**_NAMELESS)
    signal = pl.col("signal").cast(pl.String)
    flows = flows.with_columns(detector=pl.when(signal.is_in(list(DETECTORS))).then(signal))
    return flows.select(*RECORD_SCHEMA, r"^features$").cast(RECORD_SCHEMA)


def _as_claims(marked: pl.DataFrame) -> pl.DataFrame:
    names = {name for measures in _MEASURES.values() for name in measures}
    measures = {
        MEASURE + name: pl.coalesce(
            pl.when(mark=signal).then(("amount", "detail")[them.index(name)])
            for signal, them in _MEASURES.items()
            if name in them
        )
        for name in names
    }
    families = {name: it.family for name, it in DETECTORS.items()}
    return marked.with_columns(
        **measures,
        signal=pl.col("mark").cast(SIGNALS),
        family=pl.col("mark").replace_strict(families),
        score=detector_scores(*(marked[it].to_numpy() for it in ("level", "direction", "excess"))),
    )


def _convert_questions(store: Store) -> None:
    for id, data, skipped in store.tuples("SELECT id, record, skipped FROM old_questions"):
        if (record := frame_or_none(data)) is None:
            store.note_damage(f"question {id}", matters=False)
            continue
        scopes = record.filter(~pl.col("signal").is_in(SOFT_SIGNALS)).with_columns(
            _SCOPE_FAMILY.alias(SCOPE[0])
        )
        values = json.dumps(scopes.select(SCOPE).rows()), skipped, to_bytes(_as_records(record))
        store.execute("INSERT INTO questions VALUES (?, ?, ?, ?)", id, *values)


def _convert_verdicts(store: Store, pieces: pl.DataFrame | None) -> None:
    """A scope no longer covers narrower ones, so those that it was covering are added to it."""
    for number, text, data in store.tuples("SELECT number, scopes, records FROM verdicts"):
        if (records := frame_or_none(data)) is not None:
            converted = to_bytes(records := _as_records(records))
            store.execute("UPDATE verdicts SET records = ? WHERE number = ?", converted, number)
        with suppress(ValueError, TypeError):  # damage is reported when the verdict is read
            scopes = [tuple(it) for it in json.loads(text)]
            if pieces is not None:
                covered = _covered_by(pieces, scopes).select(
                    _SCOPE_FAMILY.alias(SCOPE[0]), *SCOPE[1:]
                )
                scopes = list(dict.fromkeys([*scopes, *covered.sort(SCOPE).rows()]))
            if records is not None:
                scopes += _of_local_flooders(records, scopes)
            store.execute(
                "UPDATE verdicts SET scopes = ? WHERE number = ?", json.dumps(scopes), number
            )


def _of_local_flooders(records: pl.DataFrame, scopes: list[Scope]) -> list[Scope]:
    """The scope of a flood of connections has named its local source since."""
    ours = records.filter(pl.col("direction") >= OUTBOUND, detector="connection-flood")
    return [
        (family, source, victim, service)
        for source, destination in ours.select("src_ip", "dst_ip").unique().sort("src_ip").rows()
        for family, named, victim, service in scopes
        if (family, named, victim) == ("flood", None, destination) and service
    ]


def _covered_by(pieces: pl.DataFrame, scopes: list[Scope]) -> pl.DataFrame:
    matches = (
        pl.all_horizontal(pl.col(name) == it for name, it in zip(SCOPE, scope, strict=True) if it)
        for scope in scopes
    )
    return pieces.filter(pl.any_horizontal(False, *matches))
