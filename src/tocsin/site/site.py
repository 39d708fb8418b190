"""A site's model and verdicts, and the incidents that follow from them."""

import hashlib
import json
from pathlib import Path
from typing import Self

import polars as pl

from tocsin.detection.incidents import by_urgency
from tocsin.detection.judge import Judge
from tocsin.detection.model import BUILT_IN, Model
from tocsin.detection.record import INCIDENT_SCHEMA
from tocsin.detection.settings import Settings
from tocsin.detection.signals import SCOPE
from tocsin.errors import InputError
from tocsin.flows.schema import BENIGN
from tocsin.site import incident_table
from tocsin.site.incident_table import IncidentTable
from tocsin.site.migration import migrate
from tocsin.site.notifications import Notifications
from tocsin.site.schema import FINDINGS, INCIDENTS, SCHEMA_VERSION
from tocsin.site.store import SETTINGS, Store
from tocsin.site.stored_findings import StoredFindings
from tocsin.site.teaching import taught
from tocsin.site.verdicts import Verdicts


class Site:
    """An open site. Use it from one thread, and close it or use it in a `with` block."""

    def __init__(self, folder: str | Path, *, create: bool = False) -> None:
        self.store = Store(folder, create=create)
        self.verdicts = Verdicts(self.store)
        self.notifications = Notifications(self.store)
        self._models: dict[bytes, Model] = {}  # only the latest, by its key
        if self.store.version < SCHEMA_VERSION:
            migrate(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def incidents(self, ids: pl.Series | None = None) -> pl.DataFrame:
        """Every incident, or those with these ids; closed ones too, most urgent first."""
        rows = INCIDENTS.read(self.store) if ids is None else INCIDENTS.read_those(self.store, ids)
        broken = rows.filter(
            pl.min_horizontal(pl.col("reasons", "evidence").list.len()) == 0, pl.col("digest") != 0
        )
        rows = rows.with_columns(pl.col("names").fill_null([]))
        if len(broken):  # damaged, so have the next run describe them again
            INCIDENTS.write(self.store, broken.select("id", digest=0))
        return by_urgency(rows.select(*INCIDENT_SCHEMA))

    def incident(self, id: str) -> pl.DataFrame:
        """The one incident whose id begins with this."""
        ids = INCIDENTS.read(self.store, columns=["id"])["id"]
        ids = ids.filter(ids.str.starts_with(id.strip().lower()))
        if len(ids) != 1:
            raise InputError(
                f"{id}: {'several incidents have' if len(ids) else 'no incident has'} this id"
            )
        return self.incidents(ids)

    def findings(self, incident: str | None = None) -> pl.DataFrame:
        if incident is None:
            return FINDINGS.read(self.store)
        return FINDINGS.read(self.store, "incident = ?", incident)

    def covered(self, findings: pl.DataFrame) -> pl.DataFrame:
        """The scopes that a verdict on some findings covers.

        With theirs go those of the findings that they explain, which would otherwise raise the
        same flows anew; but not one that reaches further than they do.
        """
        scopes = findings.select(SCOPE).drop_nulls(SCOPE[0]).unique()
        if len(scopes) and self.store.execute("SELECT 1 FROM findings WHERE explained_by LIMIT 1"):
            every = self.findings().select("id", "explained_by", *SCOPE)
            within = [
                pl.col(f"{it} above").is_null() | pl.col(it).eq_missing(pl.col(f"{it} above"))
                for it in SCOPE[1:]
            ]
            above = every.join(scopes, SCOPE, "semi", nulls_equal=True)
            while len(above):
                pairs = every.join(above, left_on="explained_by", right_on="id", suffix=" above")
                above = pairs.filter(*within).select(every.columns)
                scopes = pl.concat([scopes, above.select(SCOPE)]).unique()
        return scopes.sort(SCOPE)

    def own_settings(self) -> Settings:
        """Those in the site's own settings file, if it has one."""
        path = self.store.folder / SETTINGS
        return Settings.read(path) if path.exists() else Settings()

    def latest_settings(self) -> Settings:
        """Those of the latest run."""
        stored = self.store.get("settings")
        return Settings().overridden(**json.loads(stored)) if stored else self.own_settings()

    def judge(self, base: Model | None = None, settings: Settings | None = None) -> Judge:
        """By default with the base model and the settings of the latest run."""
        settings = settings or self.latest_settings()
        return Judge(self.model(base, settings), settings, *self.verdicts.scopes())

    def model(self, base: Model | None = None, settings: Settings | None = None) -> Model:
        """The base model, taught every verdict in force. It is stored, and rebuilt when stale."""
        data = (
            base.to_bytes()
            if base
            else self.store.get("base model", remedy="give it again with --model")
        )
        data, standing = data or BUILT_IN.read_bytes(), self.verdicts.standing()
        local = (settings or self.latest_settings()).local
        key = hashlib.sha256(data + json.dumps([standing, local]).encode()).digest()
        if key not in self._models:
            stored = self.store.get("taught model") or b""
            if stored.startswith(key):
                model = Model.from_bytes(stored[len(key) :], self.store.folder)
            else:
                model = base or Model.from_bytes(data, self.store.folder)
                if standing and model.adapts:
                    model = taught(model, self.verdicts.records(), local)
                    if base is None and standing == self.verdicts.standing():
                        self.store.put("taught model", key + model.to_bytes())
            self._models = {key: model}
        return self._models[key]

    def publish(
        self, judge: Judge, findings: StoredFindings | None = None, *, close_lost: bool = False
    ) -> IncidentTable:
        """Bring the stored incidents up to date, with the judge that `judge` gave last."""
        with self.store.transaction():
            judged_by = b"".join(self._models) + judge.settings.sensitivity.encode()
            if self.store.get("judged by") != judged_by:
                self.store.execute("UPDATE findings SET cleared = NULL WHERE cleared NOT NULL")
                self.store.put("judged by", judged_by)
            attacks = self.verdicts.records()
            if attacks is not None:
                attacks = attacks.filter(pl.col("verdict") != BENIGN).drop("verdict")
            table = incident_table.update(
                self.store,
                findings or StoredFindings(self.store),
                judge,
                attacks if attacks is not None and len(attacks) else None,
                close_lost=close_lost,
            )
            self.notifications.follow(table)
        return table
