"""A site's model and stored state, and the incidents that follow from them."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

import polars as pl

from tocsin.detection.behaviours import BEHAVIOURS
from tocsin.detection.engine import Engine
from tocsin.detection.judgement import Judge
from tocsin.detection.ledger import Ledger
from tocsin.detection.model import BUILT_IN, Model
from tocsin.detection.record import INCIDENT_SCHEMA
from tocsin.detection.settings import Settings
from tocsin.errors import InputError
from tocsin.features import services
from tocsin.flows.schema import BENIGN
from tocsin.site import board, journal
from tocsin.site.drift import Drift
from tocsin.site.sample import Sample
from tocsin.site.seen import Seen
from tocsin.site.store import SETTINGS, Store
from tocsin.site.verdicts import ATTACK, Verdicts

# Marks are stored by name, so that a release may add behaviours or change their order.
_MARKS = dict(enumerate(["", *BEHAVIOURS]))


class Site:
    """An open site. Use it from one thread, and close it or use it in a `with` block."""

    def __init__(self, folder: str | Path, *, create: bool = False) -> None:
        self.store = Store(folder, create=create)
        self.verdicts = Verdicts(self.store)
        self._models: dict[bytes, Model] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def incidents(self) -> pl.DataFrame:
        """Every incident, closed ones too, most urgent first."""
        return self._stored("incidents", INCIDENT_SCHEMA)

    def incident(self, id: str) -> pl.DataFrame:
        """The one incident whose id begins with this."""
        found = self.incidents().filter(pl.col("id").str.starts_with(id.strip().lower()))
        if len(found) != 1:
            raise InputError(
                f"{id}: {'several incidents have' if len(found) else 'no incident has'} this id"
            )
        return found

    def pieces(self) -> pl.DataFrame:
        return self._stored("incident pieces", board.PIECE_SCHEMA)

    def _stored(self, name: str, schema: pl.Schema) -> pl.DataFrame:
        frame = self.store.frame(name)
        return schema.to_frame() if frame is None else frame

    def own_settings(self) -> Settings:
        """Those in the site's own settings file, if it has one."""
        path = self.store.folder / SETTINGS
        return Settings.read(path) if path.exists() else Settings()

    def judge(self, base: Model | None = None, settings: Settings | None = None) -> Judge:
        """By default with the base model and the settings of the latest run."""
        if settings is None:
            settings = Settings().overridden(**json.loads(self.store.get("settings") or "{}"))
        return Judge(self.model(base), settings, *self.verdicts.scopes())

    def model(self, base: Model | None = None) -> Model:
        """The base model, taught every verdict in force. It is stored, and rebuilt when stale."""
        data = base.to_bytes() if base else self.store.get("base model") or BUILT_IN.read_bytes()
        standing = self.verdicts.standing()
        key = hashlib.sha256(data + json.dumps(standing).encode()).digest()
        if key not in self._models:
            stored = self.store.get("taught model") or b""
            if stored.startswith(key):
                model = Model.from_bytes(stored[len(key) :], self.store.folder)
            else:
                model = base or Model.from_bytes(data, self.store.folder)
                if standing and model.adapts:
                    model = self._taught(model)
                    if base is None and standing == self.verdicts.standing():
                        self.store.put("taught model", key + model.to_bytes())
            self._models = {key: model}
        return self._models[key]

    def _taught(self, base: Model) -> Model:
        from tocsin.learn import AdaptiveDetector

        judged = self.verdicts.records()
        if judged is None or (judged := _lessons(judged)).is_empty():
            return base
        labels = judged["verdict"].replace(BENIGN, str(base.about.benign_label))
        estimator = AdaptiveDetector.from_detector(base.scorer)
        estimator.teach(base.features(judged), labels.to_numpy())
        return replace(base, scorer=estimator.detector_)

    def restore(self, engine: Engine, seen: Seen | None = None) -> Sample:
        """Put the stored state into an engine, and return the sample of settled flows."""
        seen = seen or Seen(self.store)
        with self.store.transaction():
            frames = {name: self.store.frame(name) for name in _STATE}
            sample = Sample(frames["sample"], Drift(self.store).queued)
            if (recent := journal.read(self.store)) is not None:
                recent = seen.recall(recent).with_columns(earlier=True)
        if (flows := frames["pending flows"]) is not None and not flows.is_empty():
            marks = {name: mark for mark, name in _MARKS.items()}
            mark = pl.col("mark").replace_strict(marks, default=0, return_dtype=pl.UInt8)
            engine.history.flows = flows.with_columns(mark, earlier=True)
        for name in ("hours", "peers"):
            if frames[name] is not None:
                setattr(engine.history.baselines, name, frames[name])
        for name, parts in engine.ledger.parts.items():
            parts += [it for it in [frames[name]] if it is not None]
        if recent is not None and len(settled := engine.history.advance(recent)):
            decided = engine.judge.decide(settled)
            engine.ledger.enter(decided)
            seen.add(decided)
            sample = sample.plus(decided)
        engine.history.late = engine.history.evicted = 0  # an earlier run has told of those
        return sample

    def keep(self, engine: Engine, sample: Sample) -> None:
        """Store an engine's state. Call it inside a transaction."""
        flows, baselines = engine.history.flows, engine.history.baselines
        if not flows.is_empty():
            flows = flows.filter(~pl.col("repeat"))
            flows = flows.with_columns(
                pl.col("mark").replace_strict(_MARKS, return_dtype=pl.String)
            )
        frames = {"pending flows": flows, "hours": baselines.hours, "peers": baselines.peers}
        frames |= {name: engine.ledger[name] for name, it in engine.ledger.parts.items() if it}
        if sample.rows is not None:
            frames["sample"] = sample.rows
        for name, frame in frames.items():
            self.store.put_frame(name, frame)
        journal.clear(self.store)
        self.store.put("settings", json.dumps(asdict(engine.judge.settings)).encode())

    def publish(
        self, ledger: Ledger, judge: Judge, *, close_lost: bool, quick: bool = False
    ) -> pl.DataFrame:
        """Bring the stored incidents up to date, and return them with `news`.

        An incident loses all its pieces when verdicts clear its pending flows, in which case it is
        to be closed, or when a better explanation takes them over or they are forgotten.
        If `quick`, only the incidents whose pieces have changed are described again.
        """
        with self.store.transaction():
            judged = self.verdicts.records()
            called = Ledger()
            if judged is not None and len(attacks := judged.filter(pl.col("verdict") != BENIGN)):
                called.enter(judge.decide(attacks.drop("verdict")))
            # A flow that was let through and has been called an attack makes an incident now.
            ledger += called.without(ledger)
            stored, pieces = self.incidents(), board.PIECE_SCHEMA.to_frame()
            earlier, current = self.pieces(), INCIDENT_SCHEMA.to_frame()
            if ledger:
                pieces = board.review_pieces(ledger, judge, called, earlier)
            stale = pieces
            if quick:
                changed = pl.col("id").is_in(board.changed_ids(pieces, earlier).implode())
                if not len(stale := pieces.filter(changed)) and len(pieces) == len(earlier):
                    return stored.with_columns(news=False)
                current = stored.filter(~changed).join(pieces, "id", "semi")
                ledger = ledger.only(stale)
            if len(stale):
                current = pl.concat([current, board.list_incidents(stale, ledger, judge)])
            listed = stored["id"].is_in(earlier["id"].implode())
            lost = stored.filter(close_lost | ~listed)["id"]
            incidents = board.revise(current, stored, lost)
            self.store.put_frame("incidents", incidents.drop("news"))
            self.store.put_frame("incident pieces", pieces.select(*board.PIECE_SCHEMA))
        return incidents


def _lessons(judged: pl.DataFrame) -> pl.DataFrame:
    """The verdicts from which the model should learn.

    One session of a beacon or of lateral movement looks like any other. The attack lies in the
    pattern, which the behaviour finds, and teaching it to the model would flag all ordinary ones.
    """
    found = pl.col("signal").is_in(list(BEHAVIOURS)).fill_null(False) & (
        pl.col("verdict") != BENIGN
    )
    everyday = (*services.WEB, *services.MAIL, *services.REMOTE_ADMINISTRATION, *services.DATABASES)
    ordinary = ~pl.col("failed") & (
        pl.col("port").is_in(everyday) | pl.col("login") | pl.col("upload")
    )
    bare = found & (pl.col("verdict") == ATTACK)
    judged = judged.with_columns(verdict=pl.when(bare).then("family").otherwise("verdict"))
    return judged.filter(~(found & ordinary))


_STATE = ("pending flows", "hours", "peers", "pieces", "members", "evidence", "sample")
