"""One analyst's time with a site: the questions in hand, and the verdicts not yet learned."""

import hashlib
import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tocsin.detection.signals import describe_scope
from tocsin.errors import InputError
from tocsin.flows.schema import BENIGN
from tocsin.site import Review, Site
from tocsin.web._progress import add_round

Question = dict[str, Any]


class Notice(NamedTuple):
    text: str
    warning: bool = False


@dataclass
class Answer:
    question: Question
    verdict: str | None  # None for a skip
    number: int | None
    learned: bool = False

    @property
    def as_guessed(self) -> bool:
        return (self.verdict == BENIGN) == (self.question["suggestion"] == BENIGN)


@dataclass
class Batch:
    waiting: list[Question]
    answers: list[Answer] = field(default_factory=list)


class Turn(NamedTuple):
    """Where the analyst is in the queue."""

    question: Question | None
    answers: list[Answer]  # in this batch
    left: int
    previous: Answer | None
    skipped: int


def incident_scopes(site: Site, id: str) -> list[str]:
    """What a verdict on a whole incident would cover, besides flows like its own."""
    return [describe_scope(it) for it in site.covered(site.findings(id)).rows()]


class Session:
    """Use the methods from the site's own thread. Any thread may read the public attributes."""

    def __init__(self, site: Site) -> None:
        self.unlearned = False
        self.families: list[str] = []
        self.adapts = True  # whether the site's model can be taught
        self._notices: deque[Notice] = deque(maxlen=4)
        self._site = site
        self._review: Review | None = None
        self._version = 0
        self._batches: list[Batch] = []

    def take_notices(self) -> list[Notice]:
        """Each notice goes to one page only. Any thread may call this."""
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self._notices.popleft())
        return taken

    def prepare(self) -> None:
        with suppress(InputError):  # the page that needs the model will say what is wrong
            review = self._current()
            if len(self._site.verdicts.history()):
                review.learn()  # an earlier session may have been killed in mid-batch
                self._note_progress(review)

    def _site_version(self) -> int:
        """A number that changes when another connection writes."""
        return self._site.store.execute("PRAGMA data_version")[0][0]

    def _current(self) -> Review:
        """A review that has learned every verdict and seen every flow."""
        if self._review and self.unlearned:
            self._learn(self._review)
        version = self._site_version()
        if self._review is None or version != self._version:
            self._review, self._version = Review(self._site), version
            self.adapts = self._site.model().adapts
            self._note_progress(self._review)
        return self._review

    def _learn(self, review: Review) -> None:
        version = self._site_version()
        changes = review.learn()
        self._version = version
        fresh = [it for it in self._answers() if it.verdict and not it.learned]
        self._note_progress(review, fresh)
        for answer in fresh:
            answer.learned = True
        self._notices.append(Notice(f"Retrained. {changes}"))
        self.unlearned = False

    def _note_progress(self, review: Review, answers: Sequence[Answer] = ()) -> None:
        self.families = review.families
        add_round(review, asked=len(answers), guessed=sum(it.as_guessed for it in answers))

    def settle(self) -> None:
        if self._review and self.unlearned:
            try:
                self._learn(self._review)
            except InputError as error:
                self._notices.append(Notice(f"Verdicts are stored but not learned: {error}", True))

    def close(self) -> None:
        with self._site:
            if self._review and self.unlearned:
                self._learn(self._review)

    def _answers(self) -> list[Answer]:
        return [answer for batch in self._batches for answer in batch.answers]

    def _skipped(self) -> list[Question]:
        return [it.question for it in self._answers() if it.verdict is None]

    def turn(self) -> Turn:
        """The question to answer now. After a batch, this retrains and chooses the next."""
        if not (self._batches and self._batches[-1].waiting):
            questions = self._current().questions().to_dicts()
            self._batches = [*(it for it in self._batches if it.answers), Batch(questions)]
        batch, answers = self._batches[-1], self._answers()
        return Turn(
            question=batch.waiting[0] if batch.waiting else None,
            answers=list(batch.answers),
            left=len(batch.waiting),
            previous=answers[-1] if answers else None,
            skipped=len(self._skipped()),
        )

    def answer(self, id: str, text: str) -> None:
        """Give a verdict on the question in hand, or skip it."""
        waiting = self._batches[-1].waiting if self._batches else []
        # The form may have been sent twice, or from a tab that was left behind.
        if not (self._review and waiting and waiting[0]["id"] == id):
            raise InputError("That question is no longer the one in hand, so nothing was stored")
        verdict, number = self._review.interpret(text), self._review.answer(id, text)
        self._batches[-1].answers.append(Answer(waiting.pop(0), verdict, number))
        self.unlearned |= number is not None

    def step_back(self, id: str) -> None:
        """Take back the latest answer, even from the batch before, and ask its question again."""
        answers = self._answers()
        if not answers or answers[-1].question["id"] != id:
            raise InputError("That answer is no longer the latest, so nothing was undone")
        latest = answers[-1]
        if latest.number and latest.number in self._site.verdicts.standing():
            self._site.verdicts.revoke([latest.number])
            self.unlearned = True
        while not self._batches[-1].answers:
            self._batches.pop()
        self._batches[-1].answers.pop()
        self._batches[-1].waiting.insert(0, latest.question)

    def end_batch(self) -> None:
        """Drop the questions in hand, so that the next are chosen with every verdict learned."""
        if self._batches:
            self._batches[-1].waiting.clear()

    def ask_skipped_again(self) -> None:
        """The site never chooses a skipped question again, but this session remembers its own."""
        skipped = self._skipped()
        self.end_batch()
        for batch in self._batches:
            batch.answers = [it for it in batch.answers if it.verdict]
        self._batches.append(Batch(skipped))

    def judge(self, id: str, text: str, shown: str) -> None:
        """Give a verdict on an incident, if its scope is still the one that was `shown`."""
        self._current()  # the slow part, done before the site is locked
        # No other process can widen the incident between this check and the verdict.
        with self._site.store.transaction():
            review = self._current()
            if review.interpret(text) is None:
                raise InputError("Answer benign, attack or the name of a family")
            if scope_digest(incident_scopes(self._site, id)) != shown:
                raise InputError(
                    "The incident's scope has changed, so nothing was stored. Look at it again"
                )
            number = review.answer(id, text)
        if number is None:
            self._notices.append(Notice("That verdict stands already."))
        else:
            self._changed(f"Verdict {number:,} is stored.")

    def revoke(self, number: int) -> None:
        self._current()  # what changes is measured from here
        self._site.verdicts.revoke([number])
        self._changed(f"Verdict {number:,} is undone.")

    def _changed(self, notice: str) -> None:
        self._notices.append(Notice(notice))
        self.unlearned = True
        self.end_batch()


def scope_digest(scopes: list[str]) -> str:
    return hashlib.sha256(json.dumps(scopes).encode()).hexdigest()[:16]
