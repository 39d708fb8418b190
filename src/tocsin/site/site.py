"""A site's model and verdicts, and the incidents that follow from them."""

import hashlib
import json
from pathlib import Path
from typing import Self

import polars as pl

from tocsin.detection.judgement import Judge
from tocsin.detection.ledger import Ledger
from tocsin.detection.model import BUILT_IN, Model
from tocsin.detection.record import INCIDENT_SCHEMA
from tocsin.detection.settings import Settings
from tocsin.errors import InputError
from tocsin.flows.schema import BENIGN
from tocsin.site.allowed import without_allowed
from tocsin.site.board import PIECE_SCHEMA, Board, updated
from tocsin.site.news import Told
from tocsin.site.state import latest_settings
from tocsin.site.store import SETTINGS, Store
from tocsin.site.teaching import taught
from tocsin.site.verdicts import Verdicts


class Site:
    """An open site. Use it from one thread, and close it or use it in a `with` block."""

    def __init__(self, folder: str | Path, *, create: bool = False) -> None:
        self.store = Store(folder, create=create)
        self.verdicts = Verdicts(self.store)
        self.told = Told(self.store)
        self._models: dict[bytes, Model] = {}  # only the latest, by its key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def incidents(self) -> pl.DataFrame:
        """Every incident, closed ones too, most urgent first."""
        return self.store.table("incidents", INCIDENT_SCHEMA)

    def incident(self, id: str) -> pl.DataFrame:
        """The one incident whose id begins with this."""
        found = self.incidents().filter(pl.col("id").str.starts_with(id.strip().lower()))
        if len(found) != 1:
            raise InputError(
                f"{id}: {'several incidents have' if len(found) else 'no incident has'} this id"
            )
        return found

    def pieces(self) -> pl.DataFrame:
        return self.store.table("incident pieces", PIECE_SCHEMA)

    def board(self) -> Board:
        return Board(self.incidents(), self.pieces())

    def own_settings(self) -> Settings:
        """Those in the site's own settings file, if it has one."""
        path = self.store.folder / SETTINGS
        return Settings.read(path) if path.exists() else Settings()

    def judge(self, base: Model | None = None, settings: Settings | None = None) -> Judge:
        """By default with the base model and the settings of the latest run."""
        settings = settings or latest_settings(self.store)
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
                    model = taught(model, self.verdicts.records())
                    if base is None and standing == self.verdicts.standing():
                        self.store.put("taught model", key + model.to_bytes())
            self._models = {key: model}
        return self._models[key]

    def publish(
        self, ledger: Ledger, judge: Judge, *, close_lost: bool = False, quick: bool = False
    ) -> Board:
        """Bring the stored incidents up to date. The options are those of `board.updated`."""
        with self.store.transaction():
            called = self._called_attacks(judge)
            # A flow that was let through and has been called an attack makes an incident now.
            ledger = without_allowed(ledger, judge.settings.allow) + called.without(ledger)
            stored = self.board()
            board = updated(stored, ledger, judge, called, close_lost=close_lost, quick=quick)
            if board is not stored:
                self.store.put_frame("incidents", board.incidents)
                self.store.put_frame("incident pieces", board.pieces)
                self.told.follow(board)
        return board

    def _called_attacks(self, judge: Judge) -> Ledger:
        called, judged = Ledger(), self.verdicts.records()
        if judged is not None and len(attacks := judged.filter(pl.col("verdict") != BENIGN)):
            called.enter(judge.decide(attacks.drop("verdict")))
        return called
