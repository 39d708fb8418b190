"""The folder that `tocsin reproduce` fills, in which it replaces only what it wrote itself."""

import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from tocsin.errors import InputError
from tocsin.evaluation.papers import PAPERS, Findings
from tocsin.files import replacing
from tocsin.flows import spreadsheet_safe
from tocsin.outputs.papers._page import render_page
from tocsin.outputs.papers._text import as_markdown

PAGE, MARKDOWN, RECEIPTS = "index.html", "results.md", ".tocsin-reproduce"
_RECEIPT = re.compile(rb"([0-9a-f]{64})  ([\w./-]+)")


class ResultsFolder:
    """Holds PAPER.json, PAPER/*.csv, and a page and a Markdown summary of every paper in it.

    The checksum of each file is noted before the file is written. One that matches no note was
    put there or edited by someone else.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.page = path / PAGE

    def prepare(self, papers: Iterable[str]) -> None:
        """Make the folder, and refuse now what would stop these papers' results being saved."""
        papers = list(papers)
        for folder in (self.path, *(self.path / paper for paper in papers)):
            if os.path.lexists(folder) and not folder.is_dir():
                raise InputError(f"{folder}: is not a folder")
        names = [PAGE, MARKDOWN]
        for paper in papers:
            names += [f"{paper}.json", *self._tables_of(paper)]
        self._refuse_foreign(names)
        self.path.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path}: cannot be written to")

    def save(self, findings: Findings) -> None:
        """Store one paper's results in place of any earlier ones."""
        paper = findings.paper
        files = {f"{paper}.json": findings.to_json()} | {
            f"{paper}/{it.name}.csv": spreadsheet_safe(it.frame()).write_csv()
            for it in findings.exhibits
        }
        stale = [name for name in self._tables_of(paper) if name not in files]
        self._write(files)
        for name in stale:
            if self._is_own(name, self._receipts()):
                (self.path / name).unlink()

    def stored(self) -> list[Findings]:
        """The results of each paper that has been run into this folder."""
        receipts, found = self._receipts(), []
        for name in (f"{paper}.json" for paper in PAPERS):
            if self._is_own(name, receipts):
                found.append(Findings.from_json((self.path / name).read_text("utf-8")))
        return found

    def publish(self, not_run: dict[str, str]) -> None:
        """Write the page and the summary. `not_run` gives the cause for papers that lack data."""
        stored = self.stored()
        absent = {it: not_run[it] for it in not_run if all(it != its.paper for its in stored)}
        self._write({PAGE: render_page(stored, absent), MARKDOWN: as_markdown(stored) + "\n"})

    def _tables_of(self, paper: str) -> list[str]:
        return [f"{paper}/{it.name}" for it in sorted((self.path / paper).glob("*.csv"))]

    def _receipts(self) -> set[tuple[str, str]]:
        """The checksum and the name of everything that was ever written here."""
        path = self.path / RECEIPTS
        if not os.path.lexists(path):
            return set()
        if path.is_symlink() or not path.is_file():
            raise _foreign(path)
        receipts = [_RECEIPT.fullmatch(line) for line in path.read_bytes().splitlines()]
        if not all(receipts):
            raise _foreign(path)
        return {(it[1].decode(), it[2].decode()) for it in receipts if it}

    def _is_own(self, name: str, receipts: set[tuple[str, str]]) -> bool:
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return False
        return (sha256(path.read_bytes()).hexdigest(), name) in receipts

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        receipts = self._receipts()
        for name in names:
            if os.path.lexists(self.path / name) and not self._is_own(name, receipts):
                raise _foreign(self.path / name)

    def _write(self, files: dict[str, str]) -> None:
        self._refuse_foreign(files)
        contents = {name: text.encode() for name, text in files.items()}
        with (self.path / RECEIPTS).open("a", encoding="utf-8") as receipts:
            receipts.writelines(
                f"{sha256(it).hexdigest()}  {name}\n" for name, it in contents.items()
            )
        for name, content in contents.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            with replacing(self.path / name) as draft:
                draft.write_bytes(content)


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path}: was not written by `tocsin reproduce`, or has been changed; move it or choose "
        "another --out"
    )
