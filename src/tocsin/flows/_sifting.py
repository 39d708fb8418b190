"""Sorting the lines of a Zeek or Suricata log into flows and other records, however they mix."""

import re
from collections.abc import Collection, Iterator

import polars as pl

from tocsin.flows._formats.base import RecordFormat
from tocsin.flows._formats.suricata_records import EVE_EVENTS
from tocsin.flows._formats.zeek_records import ZEEK_LOGS, ZEEK_MARKS, log_name
from tocsin.flows._layouts.base import SAMPLE_ROWS, LineLayout, blocks, occurrences
from tocsin.flows._layouts.json_text import JsonLines
from tocsin.flows._layouts.zeek_text import ZeekText
from tocsin.flows._record_reader import RecordReader
from tocsin.flows._streams import Stream
from tocsin.flows._tally import count_ignored
from tocsin.flows.records import FLOWS, KINDS, NAMES, Batch
from tocsin.flows.report import ReadReport

_OTHER = "other"
_PATH = re.compile(rb"^[ \t]*#path\W(\w+)", re.M)


class Sifted(LineLayout):
    """The layout of a sensor's flows, which puts its other records aside until they are taken.

    Attributes
    ----------
    kinds : those to read. Other records are counted as ignored.
    at_first : the logs, or the types of event, that the file's head holds
    """

    formats: dict[str, tuple[RecordFormat, ...]] = ZEEK_LOGS
    noun = "log record"
    at_first: set[str]

    def __init__(self, flows: LineLayout) -> None:
        self.flows, self.name = flows, flows.name
        self.kinds: Collection[str] = (FLOWS,)
        self._readers: dict[str, list[RecordReader]] = {}
        self._ready: list[Batch] = []

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        return self.flows.names

    @property
    def precedence(self) -> int:
        """The place in KINDS of the last kind that the head holds."""
        kinds = [form.kind for log in self.at_first for form in self.formats.get(log, ())]
        return max(map(KINDS.index, [FLOWS] if FLOWS in self.at_first or not kinds else kinds))

    def sample(self, source: str) -> list[str]:
        return self.flows.sample(source)

    def start(self, *, midway: bool = False) -> None:
        self.flows.start(midway=midway)
        self._readers, self._ready = {}, []

    def frames(self, stream: Stream, report: ReadReport) -> Iterator[pl.DataFrame]:
        """With an empty one after each block, so that other records are taken as they come."""
        self.start(midway=stream.midway)
        for block in blocks(stream):
            yield from self.parse(block, report)
            yield pl.DataFrame()

    def take(self, report: ReadReport, *, last: bool = False) -> list[Batch]:
        """The records that have been put aside, in the order of KINDS."""
        ready, self._ready = self._ready, []
        if last:
            ready += [it.finish() for readers in self._readers.values() for it in readers]
        by_kind = ([rows for kind, rows in ready if kind == it and len(rows)] for it in KINDS)
        batches = [
            Batch(kind, pl.concat(it)) for kind, it in zip(KINDS, by_kind, strict=True) if it
        ]
        report.headers += sum(len(batch.rows) for batch in batches)
        return batches

    @property
    def waiting(self) -> int:
        return sum(len(batch.rows) for batch in self._ready)

    def _put_aside(self, log: str, block: bytes, count: int, report: ReadReport) -> None:
        """Read `count` records of another log, numbered from where the report stands."""
        first = report.records
        if log not in self._readers:
            wanted = (it for it in self.formats.get(log, ()) if self._wants(it.kind))
            self._readers[log] = [RecordReader(it, self._layout_of(block)) for it in wanted]
        for place, reader in enumerate(self._readers[log]):
            self._ready += reader.read(block, ReadReport("") if place else report)
        if not self._readers[log]:
            count_ignored(report, f"{log} {self.noun}", count)
        report.records = first + count

    def _wants(self, kind: str) -> bool:
        return kind in self.kinds or (kind in ("tls", "http") and NAMES in self.kinds)

    def _layout_of(self, block: bytes) -> LineLayout:
        raise NotImplementedError


class SiftedText(Sifted):
    """Zeek's text logs, one after another. Each begins with its `#path` and `#fields`."""

    def __init__(self, flows: LineLayout, head: bytes) -> None:
        super().__init__(flows)
        paths = [log_name(it.decode()) for it in _PATH.findall(head)]
        self.at_first = set(paths or [FLOWS])
        self._first = self._log = paths[0] if paths else FLOWS
        fields = re.search(rb"#fields.*\n", head)
        self._first_fields = self._fields = fields[0] if fields else b""
        self.has_turned = False  # to another log than the first

    def start(self, *, midway: bool = False) -> None:
        super().start(midway=midway or self._first != FLOWS)
        self._log, self._fields, self.has_turned = self._first, self._first_fields, False

    def parse(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        start = 0
        for path in _PATH.finditer(block) if b"#" in block else ():
            yield from self._section(block[start : path.start()], report)
            start, self._log = path.start(), log_name(path[1].decode())
            self.has_turned |= self._log != self._first
            self._readers.pop(self._log, None)  # its columns may have changed
        yield from self._section(block[start:], report)

    def _section(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        if self._log == FLOWS:
            yield from self.flows.parse(block, report)
            return
        if block.startswith(b"#") or b"\n#" in block:
            self._fields = next(iter(re.findall(rb"(?m)^#fields.*\n", block)), self._fields)
            block = re.sub(rb"\n#[^\n]*", b"", b"\n" + block)[1:]
        if block.strip():
            self._put_aside(self._log, block, occurrences(block, "\n"), report)

    def _layout_of(self, block: bytes) -> LineLayout:
        layout = ZeekText.find([self._fields.decode(errors="replace").rstrip(), *_lines(block)])
        return layout or ZeekText.of_flows()


class SiftedJson(Sifted):
    """Zeek's JSON. A record names its log, or else shows it by a key that only that log has."""

    tag = r'"(?:_path|@stream)"\s*:\s*"\s*(\w+)'

    def __init__(self, flows: LineLayout, head: bytes, flow_marks: Collection[str]) -> None:
        super().__init__(flows)
        self._marks = dict.fromkeys(flow_marks, FLOWS) | ZEEK_MARKS
        self._mark = f'"({"|".join(map(re.escape, self._marks))})"\\s*:'
        self._unmarked = _OTHER if flow_marks else FLOWS
        self.at_first = set(self._logs_of(pl.Series(_lines(head, None), dtype=pl.String)))

    def _logs_of(self, lines: pl.Series) -> pl.Series:
        tags = lines.str.extract(self.tag)
        distinct = tags.drop_nulls().unique()
        logs = tags.replace(distinct, pl.Series(map(self._log_name, distinct), dtype=pl.String))
        if logs.has_nulls():
            marks = lines.set(logs.is_not_null(), None).str.extract(self._mark)
            logs = logs.fill_null(marks.replace(self._marks))
        # The reader of flows counts a broken line as malformed.
        whole = lines.str.strip_chars().str.ends_with("}") & (
            logs.is_not_null() | lines.str.contains('"ts"')
        )
        return logs.fill_null(self._unmarked).set(~whole, FLOWS)

    def _log_name(self, tag: str) -> str:
        return log_name(tag)

    def parse(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        first, count = block[: block.find(b"\n")].decode(errors="replace"), occurrences(block, "\n")
        sign = re.search(self.tag + '"', first) or re.search(self._mark, first)
        if sign and block.count(sign[0].encode()) == count:  # all are of one log
            if (log := self._logs_of(pl.Series([first])).item()) == FLOWS:
                yield from self.flows.parse(block, report)
            else:
                self._put_aside(log, block, count, report)
            return
        lines = pl.Series([block.decode(errors="replace")]).str.split("\n").explode()
        lines = lines.filter(lines.str.contains(r"\S"))
        logs, start = self._logs_of(lines), report.records
        for log in sorted(set(logs.unique()) - {FLOWS}):
            own = lines.filter(logs == log)
            report.records = start
            self._put_aside(log, _as_block(own), len(own), report)
        report.records = start
        if (is_flow := logs == FLOWS).any():
            # Empty records stand in for the others, so that each flow keeps its number.
            for frame in self.flows.parse(_as_block(lines.set(~is_flow, "{}")), report):
                yield frame.filter(is_flow.gather(frame["row"] - start))
        report.records = start + len(lines)

    def _layout_of(self, block: bytes) -> LineLayout:
        return JsonLines.find(_lines(block)) or JsonLines([])


class SiftedEve(SiftedJson):
    formats, noun = EVE_EVENTS, "event"
    tag = r'(?i)"event_type"\s*:\s*"\s*(\w+)'

    def __init__(self, flows: LineLayout, head: bytes) -> None:
        super().__init__(flows, head, ())
        self._marks, self._mark = {}, '"(event_type)"'

    def _log_name(self, tag: str) -> str:
        return FLOWS if tag.lower() == "flow" else tag.lower()

    def _layout_of(self, block: bytes) -> LineLayout:
        layout = JsonLines([])
        layout.nested = True
        return layout


def _lines(block: bytes, most: int | None = SAMPLE_ROWS) -> list[str]:
    lines = block.split(b"\n", most or -1)[:-1] or [block]
    return [line.decode(errors="replace").rstrip("\r") for line in lines if line.strip()]


def _as_block(lines: pl.Series) -> bytes:
    return (lines.str.join("\n").item() + "\n").encode()
