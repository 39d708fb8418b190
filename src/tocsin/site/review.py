"""Asking for verdicts, and learning from them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from tocsin.detection import wording
from tocsin.detection.engine import Engine
from tocsin.detection.judgement import SERVICE, scopes_of
from tocsin.detection.ledger import Ledger
from tocsin.errors import InputError
from tocsin.site import questions, state
from tocsin.site.allowed import without_allowed
from tocsin.site.news import news_between
from tocsin.site.seen import Seen
from tocsin.site.site import Site
from tocsin.site.store import to_bytes, to_frame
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
        """Decide the site's pending and sampled flows with the model as it now is."""
        self._judge = self.site.judge()
        engine = Engine(self._judge)
        sample = state.restore(self.site.store, engine, Seen(self.site.store))
        pending = Ledger()
        for decided in engine.pending():
            pending.enter(decided)
            sample = sample.plus(decided)
        if sample.rows is None:
            raise InputError(f"{self.site.store.folder}: the site has no flows yet")
        self._ledger = engine.ledger + pending
        self._sample = self._judge.decide(sample.rows)

    def questions(self, n: int = BATCH, passed: Iterable[str] = ()) -> pl.DataFrame:
        """The most useful questions, with the fields of `questions.QUESTION_FIELDS`.

        None has been answered or skipped, or is named in `passed`.
        """
        skipped = self.site.store.execute("SELECT id FROM questions WHERE skipped IS NOT NULL")
        passed = [*passed, *(row[0] for row in skipped)]
        ledger = without_allowed(self._ledger, self._judge.settings.allow)
        chosen = questions.choose(self.site, self._judge, self._sample, ledger, n, passed)
        with self.site.store.transaction():
            # Kept, because the sample may have moved on by the time a sheet comes back.
            for record in chosen.iter_slices(1):
                self.site.store.execute(
                    "INSERT OR REPLACE INTO questions (id, record) VALUES (?, ?)",
                    *(record["id"].item(), to_bytes(record.drop(questions.ASKED))),
                )
        return questions.presented(chosen, self._judge)

    @property
    def families(self) -> list[str]:
        """The names that the model already knows."""
        model = self._judge.model
        labels = model.scorer.labels if model.adapts else model.scorer.classes_
        return [str(it) for it in labels if it != model.about.benign_label]

    def interpret(self, text: str | None) -> str | None:
        return interpret(text, self.families, self._judge.model.about.benign_label)

    def answer(self, subject: str, text: str | None) -> int | None:
        """Give a verdict on a question or an incident, by id. Returns its number if new.

        A question that gets no answer is not asked again, though it can still be answered.
        """
        verdict = self.interpret(text)
        subject = subject.strip().lower()
        if verdict is None:
            query = "UPDATE questions SET skipped = ? WHERE id = ?"
            self.site.store.execute(query, time.time(), subject)
            return None
        asked = self.site.store.execute("SELECT record FROM questions WHERE id = ?", subject)
        if asked:
            records = scopes = to_frame(asked[0][0])
            summary = _summary(records)
        elif subject.startswith("q"):
            raise InputError(f"{subject}: not a question that this site has asked")
        else:
            incident = self.site.incident(subject).row(0, named=True)
            subject, summary = incident["id"], incident["reasons"][0]
            scopes = self.site.pieces().filter(id=subject)
            records = self._evidence(scopes)
        scopes = scopes_of(scopes, whole=not asked)
        with self.site.store.transaction():
            self.site.store.execute("UPDATE questions SET skipped = NULL WHERE id = ?", subject)
            self._batch = self._batch or self.site.verdicts.next_batch()
            return self.site.verdicts.add(self._batch, subject, verdict, summary, records, scopes)

    def _evidence(self, pieces: pl.DataFrame) -> pl.DataFrame:
        if not self._ledger or pieces.is_empty():
            raise InputError("that incident's flows are gone; revoke the verdict that closed it")
        evidence = self._ledger["evidence"].join(pieces.select("piece"), "piece")
        spread = pl.col("fingerprint").rank("ordinal").over("piece")
        return (
            evidence.sort(spread, "fingerprint").head(MAX_INCIDENT_FLOWS).drop("piece", "incident")
        )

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
            earlier = self.site.board()
            self._look()
            board = self.site.publish(self._ledger, self._judge, close_lost=True)
        moved = self._sample.join(before, "fingerprint").filter(pl.col("attack") != pl.col("was"))
        became = board.incidents.join(earlier.incidents, ["id", "status"], "anti")["status"]
        return Changes(
            verdicts=len(self.site.verdicts.standing()),
            closed=int((became == "closed").sum()),
            confirmed=int((became == "confirmed").sum()),
            unit="row" if self._judge.model.about.kind == "table" else "flow",
            opened=len(news_between(earlier, board).incidents),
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
    held = site.pieces().group_by(number="approval").agg(suppressed=pl.sum("flows"))
    log = site.verdicts.history().join(held, "number", "left", maintain_order="left")
    return log.with_columns(pl.col("suppressed").fill_null(0))


def _summary(record: pl.DataFrame) -> str:
    flow = pl.format("{} to {} on {}", "src_ip", "dst_ip", SERVICE)
    return record.select(pl.coalesce(flow, pl.format("row {} of {}", "row", "input"))).item()
