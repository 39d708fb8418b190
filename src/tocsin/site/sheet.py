"""Questions as a CSV file that is filled in with a spreadsheet."""

import csv
import re
from contextlib import suppress
from pathlib import Path

import polars as pl

from tocsin.errors import InputError
from tocsin.files import replacing
from tocsin.flows import from_spreadsheet, spreadsheet_safe
from tocsin.site.review import Review

_SEPARATORS = ",;\t|"


def check_replaceable(path: Path) -> None:
    """Refuse to write over a sheet that someone has answered in."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        # Without its zero bytes, the header of a UTF-16 sheet reads as any other.
        lines = file.read(1 << 14).replace(b"\0", b"").lower().splitlines()
    cells = (re.findall(rb"[a-z_]+", line) for line in lines if not re.search(rb"[{<]", line))
    if not any({b"id", b"verdict"} <= set(names) for names in cells):
        return
    with suppress(InputError):
        if not any(verdict for _, _, verdict in read_answers(path)):
            return
    raise InputError(f"{path}: holds verdicts; import it and remove it, or choose another name")


def export_questions(review: Review, path: Path, n: int) -> int:
    check_replaceable(path)
    questions = review.questions(n).with_columns(verdict=None)
    first = ["id", "verdict", "suggestion", "similar"]  # in sight without scrolling
    with replacing(path) as draft:
        spreadsheet_safe(questions.select(*first, pl.exclude(first))).write_csv(draft)
    return len(questions)


def import_answers(review: Review, path: Path) -> tuple[int, int]:
    """Store all of a sheet's verdicts or, if one is faulty, none. Counts the new and the blank."""
    answers = read_answers(path)
    given: dict[str, str] = {}
    new = blank = 0
    with review.site.store.transaction():
        for line, subject, text in answers:
            try:
                verdict = review.interpret(text)
                if verdict and not subject:
                    raise InputError("a verdict with no id")
                if verdict and given.setdefault(subject, verdict) != verdict:
                    raise InputError(f"{subject} has two different verdicts")
                blank += verdict is None
                new += review.answer(subject, text) is not None
            except InputError as error:
                raise InputError(f"{path}: line {line}: {error}; nothing was imported") from None
    return new, blank


def read_answers(path: Path) -> list[tuple[int, str, str]]:
    """Each row's line number, id and verdict. Other columns may be changed, moved or removed."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = file.readlines(1 << 26)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        for place, (_, row) in enumerate(rows[:20]):  # a title may stand above the header
            header = [cell.casefold() for cell in row]
            if "id" in header and "verdict" in header:
                return _cells(rows[place + 1 :], header.index("id"), header.index("verdict"))
    raise InputError(f"{path}: not a question sheet (UTF-8 CSV with columns id and verdict)")


def _cells(rows: list[tuple[int, list[str]]], id: int, verdict: int) -> list[tuple[int, str, str]]:
    padded = [(line, row + [""] * (max(id, verdict) + 1)) for line, row in rows if any(row)]
    verdicts = from_spreadsheet(pl.Series([row[verdict] for _, row in padded], dtype=pl.String))
    return [(line, row[id], it) for (line, row), it in zip(padded, verdicts, strict=True)]
