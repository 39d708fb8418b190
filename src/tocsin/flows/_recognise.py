"""Telling an input's layout and format from its first bytes."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from tocsin.flows._flow_reader import FlowReader, find_columns, lacking
from tocsin.flows._formats import FLOW_FORMATS, TABLE_FORMATS
from tocsin.flows._formats.base import FlowFormat
from tocsin.flows._layouts.arff import Arff
from tocsin.flows._layouts.base import Layout, looks_numeric
from tocsin.flows._layouts.delimited import Delimited, Dialect
from tocsin.flows._layouts.json_text import JsonArray, JsonLines
from tocsin.flows._layouts.xml_text import Xml
from tocsin.flows._layouts.zeek_text import ZeekText
from tocsin.flows._streams import HEAD_BYTES, UnreadableError, UnrecognisedError, long_line
from tocsin.flows._table_reader import TableReader, table_format
from tocsin.flows._values import canonical_address
from tocsin.flows.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_TITLE_LINES

_SEPARATORS = ",\t;| "
UNKNOWN = "not a capture, a flow log or a table"
_OTHER_FILES = {
    rb"PK\x03\x04": "a zip archive or a workbook; unpack it, or save it as CSV",
    rb"(?s).{257}ustar": "a tar archive; unpack it",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it as UTF-8",
    rb"\x0c\xa5[\x01\x02]\x00": "nfdump's binary format; print it with nfdump -o csv",
    rb"\x83\x10\x00\x20|\x81\x10\x00\x20": "Argus's binary format; print it with ra -n -c , -Z b",
    rb"\s*\d+\s+\d\d/\d\d/\d{4} \d\d:\d\d:\d\d \d\d:\d\d:\d\d ": (
        "a DARPA list, which labels a capture but has no packet or byte counts of its own"
    ),
}


@dataclass(frozen=True)
class Request:
    """How the user wants inputs to be read."""

    label: str | None = None
    prefer: Literal["flows", "table"] = "flows"
    keep: Collection[str] = ()


def text_layout(head: bytes) -> Layout:
    if not head.strip():
        raise UnrecognisedError("the file is empty")
    for pattern, cause in _OTHER_FILES.items():
        if re.match(pattern, head):
            raise UnrecognisedError(cause)
    if head.count(b"\0", 0, 1024) > 8:
        raise UnrecognisedError(f"binary data, {UNKNOWN}")
    if layout := JsonArray.find_in(head) or Xml.find(head):
        return layout
    lines = head.decode(errors="replace").replace("\r\n", "\n").split("\n")
    if len(lines) == 1 and "\r" in lines[0]:
        raise UnreadableError("lines end in a carriage return alone; save it with LF or CRLF")
    if len(lines) == 1 and len(head) >= MAX_LINE_BYTES - 3:
        raise long_line()
    if len(head) >= HEAD_BYTES - 3 and len(lines) > 1:
        lines.pop()  # the head ends anywhere
    return JsonLines.find(lines) or ZeekText.find(lines) or Arff.find(lines) or _delimited(lines)


def choose_reader(layout: Layout, request: Request) -> FlowReader | TableReader:
    if isinstance(layout, ZeekText) and not layout.path.startswith("conn"):
        raise UnrecognisedError(f"Zeek's {layout.path} log; flows are in the conn log")
    form = _flow_format(layout.names)
    if form is not None and not _better_as_table(form, layout, request):
        if isinstance(layout, Delimited):
            layout.not_records = form.not_records
            layout.dialect = replace(layout.dialect, missing=form.missing)
        if isinstance(layout, JsonLines):
            layout.nested = form.nested
        return FlowReader(form, layout, request.label)
    if "id.orig_h" in layout.names or isinstance(layout, ZeekText):
        raise UnrecognisedError("a Zeek log without connection records; flows are in the conn log")
    if isinstance(layout, JsonLines | Xml) and form is None:
        raise UnrecognisedError(f"{layout.name}, but not the flow records of a known sensor")
    return TableReader(layout, request.label, request.keep)


def _flow_format(names: list[str]) -> FlowFormat | None:
    return next((it for it in FLOW_FORMATS if not lacking(it.marks, find_columns(it, names))), None)


def _better_as_table(form: FlowFormat, layout: Layout, request: Request) -> bool:
    found = find_columns(form, layout.names)
    if not form.also_table:
        # A sensor's log stays flows. Without times, it is a table that someone made from one.
        return request.prefer == "table" and "ts" not in found and not layout.sparse
    if request.prefer == "table":
        return True
    if lacking(form.required, found):
        return table_format(layout.names) is not None
    # Some copies of the benchmarks have their addresses replaced by numbers.
    addresses = layout.sample(found["src_ip"])
    return bool(addresses) and all(map(str.isdigit, addresses))


def _delimited(lines: list[str]) -> Delimited:
    """Find the separator and the header, which may stand below a title or be absent."""
    dialects = [Dialect(separator) for separator in _SEPARATORS]
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        if max(map(line.count, _SEPARATORS[:-1])) >= MAX_COLUMNS:
            raise UnrecognisedError(f"a line has more than the limit of {MAX_COLUMNS:,} columns")
        for dialect in dialects:
            cells = dialect.split(line)[: MAX_COLUMNS + 1]
            if len(_filled(cells)) < 4:
                continue
            for form in (*FLOW_FORMATS, *TABLE_FORMATS):
                if form.headerless and (names := form.headerless(_filled(cells))):
                    # A line above that is as full is a damaged record, not a title.
                    widths = [len(_filled(dialect.split(it))) for it in lines[: index + 1]]
                    first = next(at for at, width in enumerate(widths) if 2 * width > len(names))
                    return Delimited(dialect, names, first, lines[first:])
            if _flow_format(cells) or table_format(cells):
                if dialect.separator == " " and "  " in line.strip():
                    raise UnreadableError("columns aligned with spaces; print them with commas")
                return _with_header(dialect, lines, index)
    return _any_table(lines, dialects[:-1])


def _filled(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _any_table(lines: list[str], dialects: list[Dialect]) -> Delimited:
    filled = [line for line in lines[: MAX_TITLE_LINES + 70] if line.strip(_SEPARATORS)]
    candidates = []
    for dialect in dialects:
        widths = Counter(len(dialect.split(line)) for line in filled)
        widths.pop(1, None)
        width, count = max(widths.items(), key=lambda it: (it[1], it[0]), default=(0, 0))
        candidates.append((count, width, dialect))
    count, width, dialect = max(candidates, key=lambda candidate: candidate[:2])
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        cells = dialect.split(line)
        if len(cells) < width or 2 * sum(map(bool, cells)) <= width or width == 0:
            continue  # a title, which a spreadsheet pads to the table's width
        if count < max(2, 0.6 * (len(filled) - index)):
            break
        numbered_columns = (
            cells[:3] in (["0", "1", "2"], ["", "0", "1"]) and len(set(cells)) == width
        )
        if not numbered_columns and any(looks_numeric(it) or canonical_address(it) for it in cells):
            raise UnrecognisedError("a table without a header; add a line that names its columns")
        return _with_header(dialect, lines, index)
    raise UnrecognisedError(UNKNOWN)


def _with_header(dialect: Dialect, lines: list[str], index: int) -> Delimited:
    names, body = dialect.split(lines[index]), lines[index + 1 :]
    # Records need not repeat the separators that trail the header.
    if not names[-1] and body and len(dialect.split(body[0])) < len(names):
        names = dialect.split(lines[index].rstrip(dialect.separator + " "))
    return Delimited(dialect, names, index + 1, body)
