"""Telling an input's layout and format from its first bytes."""

import codecs
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal, TypeGuard

from tocsin.flows._flow_reader import FlowReader, find_columns, lacking
from tocsin.flows._formats.base import FlowFormat
from tocsin.flows._formats.suricata import SURICATA
from tocsin.flows._formats.zeek import OPEN_LOGS, ZEEK
from tocsin.flows._formats.zeek_records import ZEEK_LOGS, log_name
from tocsin.flows._headers import find_delimited, flow_format
from tocsin.flows._layouts.arff import Arff
from tocsin.flows._layouts.base import Layout, LineLayout
from tocsin.flows._layouts.delimited import Delimited
from tocsin.flows._layouts.json_text import JsonArray, JsonLines
from tocsin.flows._layouts.xml_text import Xml
from tocsin.flows._layouts.zeek_text import USUAL_COLUMNS, ZeekText
from tocsin.flows._sifting import Sifted, SiftedEve, SiftedJson, SiftedText
from tocsin.flows._streams import HEAD_BYTES, UnreadableError, UnrecognisedError, long_line
from tocsin.flows._table_reader import TableReader, table_format
from tocsin.flows.limits import MAX_LINE_BYTES
from tocsin.flows.records import FLOWS
from tocsin.flows.schema import OPEN_SENSOR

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
    lines = _whole_lines(head)
    for find in (JsonLines.find, ZeekText.find, Arff.find, find_delimited):
        if by_line := find(lines):
            return by_line
    raise UnrecognisedError(UNKNOWN)


def has_record_lines(layout: Layout) -> TypeGuard[LineLayout]:
    """Whether the file as it is stored has one record a line, and so can be read from any line."""
    return isinstance(layout, LineLayout) and not isinstance(layout, JsonArray)


def _whole_lines(head: bytes) -> list[str]:
    size = len(head) + len(codecs.BOM_UTF8)  # which may have been taken off
    lines = head.decode(errors="replace").replace("\r\n", "\n").split("\n")
    if len(lines) > 1:
        return lines[:-1] if size >= HEAD_BYTES else lines  # a full head ends anywhere
    if "\r" in lines[0]:
        raise UnreadableError("lines end in a carriage return alone; save it with LF or CRLF")
    if size >= MAX_LINE_BYTES:
        raise long_line()
    return lines


def choose_reader(
    layout: Layout, request: Request, head: bytes = b"", name: str = ""
) -> FlowReader | TableReader:
    """Given the `head` of its text, a sensor's log gets a layout that is `Sifted`."""
    head = head[: head.rfind(b"\n") + 1] or head
    if request.prefer == "flows" and (sifted := _other_zeek_log(layout, head)):
        reader = FlowReader(ZEEK, sifted.flows, None)
        reader.layout = sifted
        return reader
    chosen = _reader_of(layout, request)
    if isinstance(chosen, FlowReader) and has_record_lines(layout):
        if chosen.sensor == SURICATA.sensor and isinstance(layout, JsonLines):
            chosen.layout = SiftedEve(layout, head)
        elif isinstance(layout, ZeekText):
            chosen.layout = SiftedText(layout, head)
        elif chosen.sensor == ZEEK.sensor and isinstance(layout, JsonLines):
            found = find_columns(ZEEK, layout.names)
            marks = [found[key] for key in ("state", "src_packets") if key in found]
            chosen.layout = SiftedJson(layout, head, marks)
    paths = f"{PurePath(name).name} {getattr(layout, 'path', '')}"
    if isinstance(chosen, FlowReader) and chosen.sensor == "zeek" and re.search(OPEN_LOGS, paths):
        chosen.sensor = OPEN_SENSOR
    return chosen


def _other_zeek_log(layout: Layout, head: bytes) -> Sifted | None:
    """One that begins with records of headers, and may or may not go on to flows."""
    sifted: Sifted
    if isinstance(layout, ZeekText) and log_name(layout.path) != FLOWS:
        sifted = SiftedText(ZeekText.of_flows(), head)
    elif isinstance(layout, JsonLines) and has_record_lines(layout) and "ts" in layout.names:
        if flow_format(layout.names):
            return None
        layout = JsonLines([dict.fromkeys([*layout.names, *USUAL_COLUMNS])])
        sifted = SiftedJson(layout, head, ("conn_state", "orig_pkts"))
    else:
        return None
    return sifted if sifted.at_first & {FLOWS, *ZEEK_LOGS} else None


def _reader_of(layout: Layout, request: Request) -> FlowReader | TableReader:
    if isinstance(layout, ZeekText) and log_name(layout.path) != FLOWS:
        raise UnrecognisedError(f"Zeek's {layout.path} log; flows are in the conn log")
    form = flow_format(layout.names)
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
