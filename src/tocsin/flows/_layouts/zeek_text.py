"""Zeek's own text layout: `#` lines name the columns, and may do so again anywhere."""

import re
from collections.abc import Iterator

import polars as pl

from tocsin.flows._layouts.delimited import Delimited, Dialect
from tocsin.flows._streams import UnreadableError
from tocsin.flows.report import ReadReport

# IoT-23 joins its label columns to the last of Zeek's with three spaces.
_SPACES = "   "
_FIELDS = re.compile(r"\s*#fields(\W)(.*)", re.I)
USUAL_COLUMNS = (
    "ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service", "duration",
    "orig_bytes", "resp_bytes", "conn_state", "local_orig", "local_resp", "orig_pkts",
    "orig_ip_bytes", "resp_pkts", "resp_ip_bytes",
)  # fmt: skip


class ZeekText(Delimited):
    name = "TSV"

    def __init__(self, fields: re.Match[str], above: int, body: list[str], path: str) -> None:
        self.path = path  # which of Zeek's logs this is
        separator = fields[1]
        dialect = Dialect(separator, quote=None if separator == "\t" else '"', missing="-")
        records = [line.replace(_SPACES, separator) for line in body if not line.startswith("#")]
        super().__init__(dialect, _names(fields), above, records)
        self._first_fields = fields
        self._spaced = _SPACES in fields[2]

    @classmethod
    def find(cls, lines: list[str]) -> "ZeekText | None":
        path = "conn"
        for index, line in enumerate(lines[:40]):
            if named := re.match(r"#path\W(\w+)", line):
                path = named[1]
            if fields := _FIELDS.match(line):
                return cls(fields, index + 1, lines[index + 1 :], path)
        return None

    @classmethod
    def of_flows(cls) -> "ZeekText":
        """For a conn log that may follow another in its file: the columns that every one has."""
        return cls(_FIELDS.match("\t".join(["#fields", *USUAL_COLUMNS])), 0, [], "conn")  # type: ignore[arg-type]

    def start(self, *, midway: bool = False) -> None:
        super().start(midway=midway)
        self._adopt(self._first_fields)

    def parse(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        start = self._skip_header(block)
        view = memoryview(block)
        pieces: list[memoryview] = []
        for begin, end in _remarks(block, start):
            pieces.append(view[start:begin])
            start = end
            fields = _FIELDS.match(block[begin:end].decode(errors="replace"))
            if fields and (_names(fields), _SPACES in fields[2]) != (self.names, self._spaced):
                yield from self._parse_section(b"".join(pieces), report)
                pieces = []
                self._adopt(fields)
        yield from self._parse_section(
            b"".join([*pieces, view[start:]]) if start else block, report
        )

    def _parse_section(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        if self._spaced:
            block = block.replace(_SPACES.encode(), self.dialect.separator.encode())
        if block:
            yield self._parse_records(block, report)

    def _adopt(self, fields: re.Match[str]) -> None:
        """Go on with other columns, as after an upgrade of Zeek between two joined logs."""
        names = _names(fields)
        if lost := [source for source, _ in self.wanted.values() if source not in names]:
            raise UnreadableError(f"a later #fields line lacks {', '.join(lost)}")
        self.names = self._header = names
        self._spaced = _SPACES in fields[2]
        self.check_width()


def _names(fields: re.Match[str]) -> list[str]:
    separator = fields[1]
    names = fields[2].replace(_SPACES, separator).strip().rstrip(separator).split(separator)
    return [name.strip() for name in names]


def _remarks(block: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Where the lines that start with `#` begin and end."""
    while (mark := block.find(b"#", start)) >= 0:
        begin = block.rfind(b"\n", 0, mark) + 1
        start = block.index(b"\n", mark) + 1
        if not block[begin:mark].strip():
            yield begin, start
