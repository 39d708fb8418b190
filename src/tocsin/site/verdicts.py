"""The log of verdicts. Nothing is ever removed from it: a verdict that is undone is marked so."""

import difflib
import json
import re
import time
from collections.abc import Iterable
from typing import Any

import msgspec
import polars as pl

from tocsin.detection.record import FAMILIES, RECORD_SCHEMA
from tocsin.detection.signals import APPROVAL_SCHEMA, describe_scope
from tocsin.errors import InputError
from tocsin.flows.schema import BENIGN
from tocsin.frames import to_bytes
from tocsin.site.store import Store, frame_or_none

ATTACK = "attack"
MAX_NAME, MAX_NOTE = 60, 2000

Scope = tuple[str, str | None, str | None, str | None]

_ANSWERS = {
    BENIGN: (BENIGN, "normal", "falsepositive", "falsealarm", "fp", "b"),
    ATTACK: (ATTACK, "malicious", "truepositive", "tp", "a"),
    None: ("", "skip", "unsure", "notsure", "dontknow", "na", "tbd", "todo"),
}
# An answer with one of these words may well mean benign, and must not name a new attack family.
_DOUBTFUL = re.compile(
    r"\b(benign|normal|false|fp|not?|non|never|ok(ay)?|fine|good|safe|clean|harmless|legit\w*|"
    r"expected|allow\w*|approve\w*|authori[sz]ed|whitelist\w*|ignore\w*|known|trusted|ours?|"
    r"maybe|probably|unsure|yes|backups?|monitoring)\b|^(\w|true|bad)\W*$",
    re.IGNORECASE,
)

VERDICT_SCHEMA = pl.Schema(
    {
        "number": pl.Int64(),
        "batch": pl.Int64(),
        "given": pl.Datetime("ms", "UTC"),
        "subject": pl.String(),  # the id of a question or an incident
        "verdict": pl.String(),
        "summary": pl.String(),
        "scopes": pl.List(pl.String()),
        "revoked": pl.Boolean(),
        "note": pl.String(),
    }
)


def interpret(text: str | None, labels: Iterable[Any], benign_label: Any) -> str | None:
    """Read an answer as `benign`, `attack` or a family's name. None means no answer."""
    words = " ".join((text or "").split())
    plain = _plain(words)
    known = {str(name): str(name) for name in (*FAMILIES, *labels)} | {str(benign_label): BENIGN}
    # First as written: labels such as `-`, `-1` and `1` differ only in what `_plain` leaves out.
    if words and words in known:
        return known[words]
    alike = {_plain(name): known[name] for name in (*known, str(benign_label))}
    if plain and plain in alike:
        return alike[plain]
    for meaning, answers in _ANSWERS.items():
        if plain in answers:
            return meaning
    misspelt = difflib.get_close_matches(plain, [BENIGN, "normal", ATTACK], cutoff=0.8)
    if misspelt or _DOUBTFUL.search(words.replace("_", " ")):
        raise InputError(f"{words!r} is unclear; answer benign, attack or the name of a family")
    if "\ufffd" in words:
        raise InputError(f"{words!r} is not UTF-8; save the sheet as CSV UTF-8")
    if len(words) > MAX_NAME or not words.isprintable():
        raise InputError(f"a family's name must be at most {MAX_NAME} printable characters")
    return words


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


class Verdicts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def next_batch(self) -> int:
        return self._store.execute("SELECT coalesce(max(batch), 0) + 1 FROM verdicts")[0][0]

    def add(
        self,
        batch: int,
        subject: str,
        verdict: str,
        summary: str,
        records: pl.DataFrame,
        scopes: pl.DataFrame,
    ) -> int | None:
        """Store a verdict with its flows and return its number, or None if it stands already."""
        scope_rows = json.dumps(scopes.rows())
        with self._store.transaction():
            standing = self._store.execute(
                "SELECT verdict, scopes FROM verdicts WHERE subject = ? AND revoked IS NULL "
                "ORDER BY number DESC LIMIT 1",
                subject,
            )
            if standing and tuple(standing[0]) == (verdict, scope_rows):
                return None
            return self._store.execute(
                "INSERT INTO verdicts (batch, given, subject, verdict, summary, scopes, records) "
                "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING number",
                *(batch, time.time(), subject, verdict, summary, scope_rows, to_bytes(records)),
            )[0][0]

    def annotate(self, subject: str, note: str) -> None:
        """The note goes with the subject's latest verdict in force."""
        if len(note) > MAX_NOTE:
            raise InputError(f"a note must be at most {MAX_NOTE:,} characters")
        text = note.encode(errors="replace").decode()
        self._store.execute(
            "INSERT INTO notes SELECT ?, max(number), ?, ? FROM verdicts "
            "WHERE subject = ? AND revoked IS NULL",
            *(subject, time.time(), text, subject),
        )

    def revoke(self, numbers: Iterable[int]) -> None:
        with self._store.transaction():
            for number in numbers:
                if not self._store.execute(
                    "UPDATE verdicts SET revoked = ? WHERE number = ? AND revoked IS NULL "
                    "RETURNING number",
                    *(time.time(), number),
                ):
                    raise InputError(f"{number}: no verdict in force has this number")

    def standing(self) -> list[int]:
        """The numbers of the verdicts in force."""
        rows = self._store.execute("SELECT number FROM verdicts WHERE revoked IS NULL ORDER BY 1")
        return [row[0] for row in rows]

    def history(self) -> pl.DataFrame:
        rows = self._store.execute(
            "SELECT number, batch, CAST(given * 1000 AS INTEGER), subject, verdict, summary, "
            "scopes, revoked, (SELECT group_concat(text, '; ') FROM notes WHERE verdict = number) "
            "FROM verdicts ORDER BY number"
        )
        listed = [
            (
                *row[:6],
                [*map(describe_scope, self._scopes(row[0], row[6], row[7]))],
                row[7] is not None,
                row[8],
            )
            for row in rows
        ]
        return pl.DataFrame(listed, VERDICT_SCHEMA, orient="row")

    def records(self) -> pl.DataFrame | None:
        """The judged flows with their `verdict`. Where two disagree on a flow, the later stands."""
        rows = self._store.execute(
            "SELECT number, verdict, records FROM verdicts WHERE revoked IS NULL ORDER BY number"
        )
        frames, words = [], []
        for number, verdict, data in rows:
            frame = frame_or_none(data)
            if frame is None or not set(RECORD_SCHEMA) <= set(frame.columns):
                self._note_damage(number, "the flows")
            else:
                frames.append(frame)
                words.append(verdict)
        if not frames:
            return None
        # Added once, because a step for each of a thousand small frames is slow.
        verdicts = [word for word, it in zip(words, frames, strict=True) for _ in range(len(it))]
        judged = pl.concat(frames, how="diagonal_relaxed", rechunk=True)
        judged = judged.with_columns(verdict=pl.Series(verdicts, dtype=pl.String))
        return judged.unique("fingerprint", keep="last", maintain_order=True)

    def scopes(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The scopes last called benign, and those last called an attack."""
        latest: dict[Scope, tuple[int, str]] = {}
        for row in self._store.execute(
            "SELECT number, verdict, scopes FROM verdicts WHERE revoked IS NULL ORDER BY number"
        ):
            latest |= dict.fromkeys(
                self._scopes(row["number"], row["scopes"]), (row["number"], row["verdict"])
            )

        def table(benign: bool) -> pl.DataFrame:
            rows = [(n, *scope) for scope, (n, it) in latest.items() if (it == BENIGN) == benign]
            return pl.DataFrame(rows, APPROVAL_SCHEMA, orient="row")

        return table(True), table(False)

    def _scopes(self, number: int, text: Any, revoked: float | None = None) -> list[Scope]:
        try:
            return msgspec.json.decode(text, type=list[Scope])
        except (msgspec.MsgspecError, TypeError, UnicodeError):
            if revoked is None:
                self._note_damage(number, "the scope")
            return []

    def _note_damage(self, number: int, part: str) -> None:
        remedy = f"`tocsin review --revoke {number}`, then give it again"
        self._store.note_damage(f"verdict {number} ({part}; {remedy})")
