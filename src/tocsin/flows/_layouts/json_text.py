"""JSON records, one a line or all in one array. Nested keys are named `outer.inner`."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from tocsin.flows._layouts.base import SAMPLE_ROWS, LineLayout, Wanted, parse_numbers
from tocsin.flows._streams import Stream, whole_lines
from tocsin.flows._tally import numbered, reject
from tocsin.flows.report import ReadReport

Keys = tuple[str, ...]


class JsonLines(LineLayout):
    name = "JSON"
    sparse = True

    def __init__(self, records: list[dict[str, Any]]) -> None:
        self._values: dict[str, list[Any]] = {}
        self._keys: dict[str, Keys] = {}
        for record in records:
            for key, value in record.items():
                inner = value.items() if isinstance(value, dict) else [(None, value)]
                for subkey, item in inner:
                    keys = (key,) if subkey is None else (key, subkey)
                    self._keys.setdefault(".".join(keys), keys)
                    self._values.setdefault(".".join(keys), []).append(item)
        self.names = list(self._keys)
        self.nested = False  # whether a dotted name that the head did not show is a nested key

    @classmethod
    def find(cls, lines: list[str]) -> "JsonLines | None":
        filled = [line for line in lines[:SAMPLE_ROWS] if line.strip()]
        records = [record for line in filled if (record := _decode(line)) is not None]
        return cls(records) if records and 2 * len(records) >= len(filled) else None

    def sample(self, source: str) -> list[str]:
        return [str(value) for value in self._values.get(source, ()) if value is not None]

    def select(self, wanted: dict[str, Wanted]) -> None:
        super().select(wanted)
        self._schema: dict[str, Any] = {}
        for source, kind in self.wanted.values():
            unseen = tuple(source.split(".", 1)) if self.nested else (source,)
            keys = self._keys.setdefault(source, unseen)
            quoted = any(isinstance(value, str) for value in self._values.get(source, ()))
            dtype = pl.Float64 if kind == "number" and not quoted else pl.String
            if len(keys) == 1:
                self._schema[keys[0]] = dtype
            else:
                self._schema.setdefault(keys[0], {})[keys[1]] = dtype
        self._values = {}

    def parse(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        if block.isspace():
            return
        try:
            frame = numbered(self._parse_regular(block), report)
        except pl.exceptions.PolarsError:
            frame = self._parse_by_line(block, report)
        texts = {
            name: column for name, column in self.wanted.items() if frame[name].dtype == pl.String
        }
        yield parse_numbers(frame, texts, report)

    def _parse_regular(self, block: bytes) -> pl.DataFrame:
        schema = {
            key: pl.Struct(dtype) if isinstance(dtype, dict) else dtype
            for key, dtype in self._schema.items()
        }
        frame = pl.read_ndjson(block, schema=schema)
        columns = {}
        for name, (source, _) in self.wanted.items():
            key, *inner = self._keys[source]
            columns[name] = frame[key].struct.field(inner[0]) if inner else frame[key]
        return pl.DataFrame(columns)

    def _parse_by_line(self, block: bytes, report: ReadReport) -> pl.DataFrame:
        lines = [line for line in block.decode(errors="replace").split("\n") if line.strip()]
        records = [_decode(line) for line in lines]
        columns = {
            name: [_text(record, self._keys[source]) for record in records]
            for name, (source, _) in self.wanted.items()
        }
        frame = numbered(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), report)
        broken = pl.Series([record is None for record in records], dtype=pl.Boolean)
        return reject(frame, broken, "is not a JSON object", report, pl.Series(lines))


class JsonArray(JsonLines):
    """Read as lines, after putting each of the array's objects on a line of its own."""

    @classmethod
    def find_in(cls, head: bytes) -> "JsonLines | None":
        if not re.match(rb"\s*\[\s*\{", head):
            return None
        return cls.find(b"".join(_one_a_line(iter([head]))).decode(errors="replace").split("\n"))

    def frames(self, stream: Stream, report: ReadReport) -> Iterator[pl.DataFrame]:
        for block in whole_lines(_one_a_line(stream.chunks())):
            yield from self.parse(block, report)


_BETWEEN = re.compile(rb"\} *(?:,|\] *\[) *\{")


def _one_a_line(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest, opening = b"", b" ["
    for chunk in chunks:
        # JSON allows none of these inside a string, so they are all white space.
        text = _BETWEEN.sub(b"}\n{", (rest + chunk.translate(None, b"\n\r\t")).lstrip(opening))
        opening = b""
        # The gap between two objects may straddle the chunks.
        cut = max(text.rfind(b"}"), 0) if len(text) - text.rfind(b"}") < 1024 else len(text)
        yield text[:cut]
        rest = text[cut:]
    yield rest.rstrip(b" ]")


# JSON can spell half a surrogate pair, which is not text. Whole pairs and other escapes stay.
_HALF_PAIR = re.compile(r"(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f]..", re.I)


def _decode(line: str) -> dict[str, Any] | None:
    if "{" not in line:
        return None
    line = _HALF_PAIR.sub(r"\1", line)
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _text(record: Any, keys: Keys) -> str | None:
    for key in keys:
        record = record.get(key) if isinstance(record, dict) else None
    if isinstance(record, str):
        return record
    return None if record is None else json.dumps(record)
