"""Incidents, questions and verdicts as text for a terminal. Text from logs cannot drive it."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from tocsin import wording
from tocsin.detection.record import SEVERITIES
from tocsin.outputs import _words
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.text import printable

TOP = 20

_COLOURS = {"high": "1;31", "medium": "1;33", "low": "2"}
_FLOW_HEADER = (
    "Start (UTC)", "Source", "Destination", "Proto", "State", "Seconds", "Sent", "Received",
)  # fmt: skip


def aligned(rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def wrapped(text: str, indent: str = "  ") -> list[str]:
    width = min(shutil.get_terminal_size((100, 24)).columns, 120)
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def incident_table(incidents: pl.DataFrame, *, colour: bool = False) -> Iterator[str]:
    """A line for each of the most urgent incidents, with its reasons below it."""
    if incidents.is_empty():
        yield "No incidents."
        return
    shown = incidents.head(TOP)
    yield from incident_lines(shown, colour=colour, titled=True)
    yield ""
    yield _tally(incidents, "incident") + "."
    if len(shown) < len(incidents):
        rest = _tally(incidents.slice(len(shown)), "more incident")
        yield f"Not shown: {rest}. `--format jsonl` lists them all."


def incident_lines(
    incidents: pl.DataFrame, *, colour: bool = False, titled: bool = False
) -> Iterator[str]:
    shown = incidents.to_dicts()
    header = ("Severity", "Family", "Source", "Destination", "Service", "First seen (UTC)", "Id")
    title, *lines = aligned([header, *map(_row, shown)])
    if titled:
        yield title
    for line, incident in zip(lines, shown, strict=True):
        yield f"\x1b[{_COLOURS[incident['severity']]}m{line}\x1b[0m" if colour else line
        for reason in incident["reasons"]:
            yield from wrapped(reason)


def _row(incident: dict[str, Any]) -> tuple[Any, ...]:
    status = "" if incident["status"] == "open" else f" ({incident['status']})"
    leaves = incident["dst_name"] and incident["direction"] in ("outbound", "external")
    return (
        incident["severity"],
        incident["family"],
        # The reasons below give each end by both its name and its address.
        _words.source(incident | {"src_name": None}),
        _words.shortened(incident["dst_name"])
        if leaves
        else _words.destination(incident | {"dst_name": None}),
        _words.service(incident),
        _time(incident["first_seen"]),
        incident["id"] + status,
    )


def _tally(incidents: pl.DataFrame, noun: str) -> str:
    counts = dict(incidents["severity"].value_counts().iter_rows())
    parts = ", ".join(f"{counts[it]:,} {it}" for it in reversed(SEVERITIES) if it in counts)
    return f"{wording.counted(len(incidents), noun)} ({parts})"


def incident_detail(incident: dict[str, Any]) -> Iterator[str]:
    yield printable(f"{incident['id']}: {_words.headline(incident)}")
    facts = {
        "Severity": f"{incident['severity']}, score {incident['score']:.2f}",
        "Status": f"{incident['status']}, revision {incident['revision']}",
        "Direction": incident["direction"],
        "Seen (UTC)": incident["first_seen"]
        and f"{_time(incident['first_seen'])} to {_time(incident['last_seen'])}",
        "Flows": f"{incident['flows']:,}",
        "Top sources": ", ".join(incident["top_sources"]),
        "Top destinations": ", ".join(incident["top_destinations"]),
        "Names": ", ".join(incident["names"]),
        "Wireshark filter": wireshark_filter(incident),
    }
    yield from aligned([(f"  {name}", fact) for name, fact in facts.items() if fact])
    yield ""
    for reason in incident["reasons"]:
        yield from wrapped(reason)
    yield ""
    yield from flow_table(incident["evidence"])


def flow_table(flows: Sequence[dict[str, Any]]) -> list[str]:
    if not flows[0].get("src_ip"):
        return aligned([("Input", "Row"), *((flow["input"], flow["row"]) for flow in flows)])
    return aligned([(*_FLOW_HEADER, "Input:row"), *map(_flow_row, flows)])


def _flow_row(flow: dict[str, Any]) -> tuple[Any, ...]:
    def end(side: str) -> str:
        address, port = flow[f"{side}_ip"], flow[f"{side}_port"]
        if port is None or flow["proto"] == "icmp":
            return address
        return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"

    sizes = (flow[name] and wording.size(flow[name]) for name in ("src_bytes", "dst_bytes"))
    return (
        _time(flow["ts"]),
        end("src"),
        end("dst") + (f" ({flow['name']})" if flow["name"] else ""),
        "/".join(filter(None, (flow["proto"], flow["service"]))),
        flow["state"],
        flow["duration"] and f"{flow['duration']:.2f}",
        *sizes,
        flow["input"] if flow["row"] is None else f"{flow['input']}:{flow['row']}",
    )


def question_card(question: dict[str, Any], number: int, total: int) -> Iterator[str]:
    unit = "flow" if question.get("src_ip") else "row"
    yield f"Question {number} of {total}, standing for {wording.counted(question['similar'], unit)}"
    yield from (f"  {line}" for line in flow_table([question]))
    if question["host"]:
        yield from wrapped(question["host"] if unit == "flow" else f"Unusual: {question['host']}.")
    yield from wrapped(f"Why ask: {question['why']} Tocsin's guess: {question['suggestion']}.")
    if question["scope"]:
        yield from wrapped(f"Benign will silence only: {question['scope']}.")


def verdict_table(log: pl.DataFrame) -> list[str]:
    if log.is_empty():
        return ["No verdicts yet."]
    rows = [
        (
            it["number"],
            _time(it["given"]),
            it["verdict"] + (" (revoked)" if it["revoked"] else ""),
            f"{it['suppressed']:,}",
            ("; ".join(it["scopes"]) or it["summary"]) + (f" ({it['note']})" if it["note"] else ""),
        )
        for it in log.to_dicts()
    ]
    return aligned([("Number", "Given (UTC)", "Verdict", "Flows held back", "Covers"), *rows])


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else ""
