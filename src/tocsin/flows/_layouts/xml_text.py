"""XML with one element a record and one child element a column."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from xml.parsers import expat

import polars as pl

from tocsin.flows._layouts.base import SAMPLE_ROWS, Layout, parse_numbers
from tocsin.flows._streams import Stream, UnreadableError, long_line
from tocsin.flows._tally import numbered
from tocsin.flows.limits import MAX_COLUMNS, MAX_LINE_BYTES
from tocsin.flows.report import ReadReport

_DECLARATION = re.compile(rb"\s*<\?xml[^>]*>")
# Payloads are pasted in as text, with bytes and references that XML forbids.
_FORBIDDEN = bytes([*range(9), 11, 12, *range(14, 32), *range(128, 256)])
_MAX_DEPTH = 32
_LONGEST_VALUE = 256  # longer texts are payloads
_FRAME_ROWS = 20_000


class Xml(Layout):
    name = "XML"

    def __init__(self, records: list[dict[str, str]]) -> None:
        self._records = records
        self.names = list({name: None for record in records for name in record})

    @classmethod
    def find(cls, head: bytes) -> "Xml | None":
        if not re.match(rb"\s*<[?!\w]", head):
            return None
        records: list[dict[str, str]] = []
        with suppress(UnreadableError):  # the head ends anywhere
            records.extend(islice(_records(iter([head])), SAMPLE_ROWS))
        return cls(records)

    def sample(self, source: str) -> list[str]:
        return [record[source] for record in self._records if record.get(source)]

    def frames(self, stream: Stream, report: ReadReport) -> Iterator[pl.DataFrame]:
        rows: list[list[str | None]] = []
        try:
            for record in _records(stream.chunks()):
                rows.append([record.get(source) or None for source, _ in self.wanted.values()])
                if len(rows) == _FRAME_ROWS:
                    yield self._frame(rows, report)
                    rows = []
        except UnreadableError:
            yield self._frame(rows, report)
            raise
        yield self._frame(rows, report)

    def _frame(self, rows: list[list[str | None]], report: ReadReport) -> pl.DataFrame:
        frame = pl.DataFrame(rows, dict.fromkeys(self.wanted, pl.String), orient="row")
        return parse_numbers(numbered(frame, report), self.wanted, report)


class _Collector:
    """Gathers each element whose children hold only text."""

    def __init__(self) -> None:
        self.records: list[dict[str, str]] = []
        self._record: dict[str, str] = {}
        self._text: str | None = None  # None once the open element has had a child
        self._depth = 0

    def start(self, _name: str, _attributes: object) -> None:
        self._text = ""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise expat.ExpatError(f"elements nested deeper than {_MAX_DEPTH}")

    def text(self, data: str) -> None:
        if self._text is not None and len(self._text) < _LONGEST_VALUE:
            self._text += data

    def end(self, name: str) -> None:
        self._depth -= 1
        if self._text is not None:
            if len(self._record) < MAX_COLUMNS:
                self._record[name] = self._text.strip()
        elif self._record:
            self.records.append(self._record)
            self._record = {}
        self._text = None


def _records(chunks: Iterator[bytes]) -> Iterator[dict[str, str]]:
    collector = _Collector()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = collector.start
    parser.EndElementHandler = collector.end
    parser.CharacterDataHandler = collector.text
    # Our own root admits a file without one, and rules out a DTD and so all entities.
    parser.Parse(b"<file>")
    fed = 0
    try:
        for chunk in chunks:
            if not fed:
                chunk = _DECLARATION.sub(b"", chunk, count=1)
            chunk = chunk.translate(None, _FORBIDDEN).replace(b"&", b" ")
            fed += len(chunk)
            parser.Parse(chunk)
            yield from collector.records
            collector.records.clear()
            if fed - parser.CurrentByteIndex > MAX_LINE_BYTES:
                raise long_line()
        parser.Parse(b"</file>", True)
    except expat.ExpatError as error:
        yield from collector.records
        raise UnreadableError(f"damaged XML ({error})") from error
