"""Asking for verdicts, and learning from them."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from tocsin import wording
from tocsin.detection.record import RECORD_SCHEMA
from tocsin.detection.signals import APPROVAL_SCHEMA, SCOPE
from tocsin.errors import InputError
from tocsin.features.fields import SERVICE, derive
from tocsin.flows.names import IS_ADDRESS, is_public_suffix, parse_domain
from tocsin.frames import to_bytes
from tocsin.site import incident_table, questions
from tocsin.site.notifications import news_between
from tocsin.site.sample import stored_sample
from tocsin.site.site import Site
from tocsin.site.store import frame_or_none
from tocsin.site.stored_findings import StoredFindings
from tocsin.site.verdicts import interpret

BATCH = 10  # questions between retrainings
MAX_INCIDENT_FLOWS = 20  # of an incident's sample flows, this many teach the model


@dataclass(frozen=True)
class Changes:
    """What a round of verdicts did. Flow counts are estimates from the site's sample."""

    verdicts: int  # in force
    closed: int  # incidents
    opened: int
    confirmed: int
    flagged: int  # flows
    cleared: int
    unit: str = "flow"

    def __str__(self) -> str:
        return (
            f"{wording.counted(self.verdicts, 'verdict')} in force. "
            f"{wording.counted(self.closed, 'incident')} closed, {self.confirmed:,} confirmed and "
            f"{self.opened:,} opened or escalated; "
            f"about {wording.counted(self.cleared, self.unit)} cleared and "
            f"{self.flagged:,} newly flagged."
        )


class Review:
    """Each verdict is on disk when its method returns. Call `learn` to put them into effect."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._batch: int | None = None
        self._look()

    def _look(self) -> None:
        """Decide the site's sampled flows with the model as it now is."""
        self._judge, sample = self.site.judge(), stored_sample(self.site.store)
        if self.site.store.get("kind") is None and sample.is_empty():
            raise InputError(f"{self.site.store.folder}: the site has no flows yet")
        self._sample = self._judge.decide(sample)

    def questions(self, n: int = BATCH, passed: Iterable[str] = ()) -> pl.DataFrame:
        """The most useful questions, with the fields of `questions.QUESTION_FIELDS`.

        None has been answered or skipped, or is named in `passed`.
        """
        chosen = questions.choose(self.site, self._judge, self._sample, n, passed)
        # Kept, because the sample may have moved on by the time a sheet comes back.
        self.site.store.execute_many(
            "INSERT OR REPLACE INTO questions (id, scopes, record) VALUES (?, ?, ?)",
            (
                (
                    it["id"].item(),
                    json.dumps(it.filter(questions.BY_DETECTOR).select(SCOPE).rows()),
                    to_bytes(_as_stored(it)),
                )
                for it in chosen.iter_slices(1)
            ),
        )
        return questions.presented(self.site, chosen, self._judge)

    @property
    def families(self) -> list[str]:
        """The names that the model already knows."""
        model = self._judge.model
        labels = model.scorer.labels if model.adapts else model.scorer.classes_
        return [str(it) for it in labels if it != model.about.benign_label]

    def interpret(self, text: str | None) -> str | None:
        return interpret(text, self.families, self._judge.model.about.benign_label)

    def answer(
        self, subject: str, text: str | None, *, domains: Sequence[str] = (), note: str = ""
    ) -> int | None:
        """Give a verdict on a question or an incident, by id. Returns its number if new.

        A question that gets no answer is not asked again, though it can still be answered.
        Where a scope names a peer, the verdict also covers all names in the `domains`.
        """
        verdict = self.interpret(text)
        subject = subject.strip().lower()
        if verdict is None:
            query = "UPDATE questions SET skipped = ? WHERE id = ?"
            self.site.store.execute(query, time.time(), subject)
            return None
        asked = self.site.store.execute(
            "SELECT record, scopes FROM questions WHERE id = ?", subject
        )
        if asked:
            if (records := frame_or_none(asked[0][0])) is None:
                raise InputError(f"{subject}: the site's copy of this question is damaged")
            scopes = pl.DataFrame(
                json.loads(asked[0][1]),
                APPROVAL_SCHEMA.to_frame().select(SCOPE).schema,
                orient="row",
            )
            summary = _summary(records)
        elif subject.startswith("q"):
            raise InputError(f"{subject}: not a question that this site has asked")
        else:
            incident = self.site.incident(subject).row(0, named=True)
            subject, summary = incident["id"], incident["reasons"][0]
            scopes = self.site.findings(subject)
            records = self._evidence(scopes)
        scopes = _widened(self.site.covered(scopes), domains)
        with self.site.store.transaction():
            self.site.store.execute("UPDATE questions SET skipped = NULL WHERE id = ?", subject)
            self._batch = self._batch or self.site.verdicts.next_batch()
            number = self.site.verdicts.add(self._batch, subject, verdict, summary, records, scopes)
            if note:
                self.site.verdicts.annotate(subject, note)
            return number

    def _evidence(self, findings: pl.DataFrame) -> pl.DataFrame:
        if findings.is_empty():
            raise InputError("that incident has no flows left: verdicts have cleared them")
        samples = StoredFindings(self.site.store).samples_of(findings["id"])
        spread = pl.col("fingerprint").rank("ordinal").over("finding")
        return _as_stored(samples.sort(spread, "fingerprint").head(MAX_INCIDENT_FLOWS))

    def undo(self) -> list[int]:
        """Revoke the latest batch: one import, one round of questions or one incident's verdict."""
        standing = self.site.verdicts.history().filter(~pl.col("revoked"))
        if standing.is_empty():
            raise InputError(f"{self.site.store.folder}: there is no verdict to undo")
        numbers = standing.filter(batch=standing["batch"][-1])["number"].to_list()
        self.site.verdicts.revoke(numbers)
        return numbers

    def learn(self) -> Changes:
        """Rebuild the site's model from its verdicts, and bring the incidents up to date."""
        before = self._sample.select("fingerprint", was="attack")
        self._batch = None
        with self.site.store.transaction():
            earlier = incident_table.read(self.site.store)
            self._look()
            table = self.site.publish(self._judge, close_lost=True)
        moved = self._sample.join(before, "fingerprint").filter(pl.col("attack") != pl.col("was"))
        became = table.incidents.join(earlier.incidents, ["id", "status"], "anti")["status"]
        return Changes(
            verdicts=len(self.site.verdicts.standing()),
            closed=int((became == "closed").sum()),
            confirmed=int((became == "confirmed").sum()),
            unit="row" if self._judge.model.about.kind == "table" else "flow",
            opened=news_between(earlier, table)["incident"].n_unique(),
            flagged=round(moved.filter("attack")["weight"].sum()),
            cleared=round(moved.filter("was")["weight"].sum()),
        )

    def progress(self) -> dict[str, int]:
        """How many flows the site has seen, and how many of them it now flags."""
        weight = self._sample["weight"]
        flagged = weight.filter(self._sample["attack"])
        return {"flows": round(weight.sum()), "flagged": round(flagged.sum())}


def verdict_log(site: Site) -> pl.DataFrame:
    """Every verdict, with the number of flows whose alerts it is holding back in `suppressed`."""
    held = site.findings().group_by(number="approval").agg(suppressed=pl.sum("flows"))
    log = site.verdicts.history().join(held, "number", "left", maintain_order="left")
    return log.with_columns(pl.col("suppressed").fill_null(0))


def _widened(scopes: pl.DataFrame, domains: Sequence[str]) -> pl.DataFrame:
    named = scopes.filter(~pl.col("scope_destination").str.contains(IS_ADDRESS))
    if domains and named.is_empty():
        raise InputError("a verdict takes domains only where its scope names a peer by its name")
    wider = []
    for domain in map(parse_domain, domains):
        if is_public_suffix(domain):
            raise InputError(f"{domain}: anyone can register a name under it; give a domain")
        wider.append(named.with_columns(scope_destination=pl.lit(f"*.{domain}")))
    return pl.concat([scopes, *wider]).unique(maintain_order=True)


def _as_stored(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(*RECORD_SCHEMA, r"^features$").cast(RECORD_SCHEMA)


def _summary(record: pl.DataFrame) -> str:
    flow = pl.format("{} to {} on {}", "src_ip", "dst_ip", SERVICE)
    return (
        derive(record).select(pl.coalesce(flow, pl.format("row {} of {}", "row", "input"))).item()
    )
