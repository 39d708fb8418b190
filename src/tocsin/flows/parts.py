"""Inputs as parts that separate processes can read, to the same records and reports.

Where to cut is a guess from the heads of files. Each part's `Account` says whether the guess held,
and if it did not, the division's `whole` must be read in place of its parts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from pathlib import Path

from tocsin.errors import InputError
from tocsin.flows._captures import CaptureSource
from tocsin.flows._flow_reader import FlowReader
from tocsin.flows._inputs import Inputs, open_inputs
from tocsin.flows._layouts.parquet import Parquet
from tocsin.flows._recognise import Request, has_record_lines
from tocsin.flows._sifting import SiftedEve, SiftedText
from tocsin.flows._sources import BrokenSource, RecordSource, Source
from tocsin.flows._streams import BLOCK_BYTES, UnreadableError
from tocsin.flows._tally import MAX_CAUSES, warn
from tocsin.flows.records import FLOWS
from tocsin.flows.report import ReadReport

_PARQUET_SAVING = 4  # a flow takes about so many times fewer bytes than in a text log
_CAPTURE_HEAD = 64 << 10
_CLEARLY_EARLIER = 2  # seconds; the meter lets the files of one recording overlap by one
_EXAMPLE = re.compile(r"record ([\d,]+): (.*)", re.S)  # how `reject` locates a malformed record


@dataclass
class Account:
    """What became of one input's records in one part."""

    report: ReadReport
    # What the reader concluded from the records so far, on which the parts of a file must agree.
    findings: object = None
    separable: bool = True


@dataclass(frozen=True)
class Part:
    """One or more whole inputs, or a stretch of one."""

    places: tuple[int, ...]  # among the sources
    names: tuple[str, ...]
    locations: tuple[str, ...]
    request: Request
    # Bytes of text or rows of Parquet. The last stretch has no end.
    stretch: tuple[int, int | None] | None = None

    def open(self) -> list[Source]:
        request = self.request
        try:
            sources = open_inputs(
                self.locations, label=request.label, prefer=request.prefer, keep=request.keep
            ).sources
        except InputError as error:
            raise InputError(f"{error} (on a worker; inputs must be on shared storage)") from None
        for source, name in zip(sources, self.names, strict=True):
            source.name = source.report.input = name
            if isinstance(source, RecordSource):
                source.reads_ahead = False  # the machine's other cores have workers of their own
                source._stored.stretch = self.stretch
        return sources

    def account(self, source: Source) -> Account:
        """Call when all of the part has been read."""
        report = source.report
        if isinstance(source, CaptureSource):
            from tocsin.flows.capture import STEPS_BACK

            rewound = any(it.startswith(STEPS_BACK) for it in report.warnings)
            return Account(report, separable=not rewound)
        if not (self.stretch and isinstance(source, RecordSource)):
            return Account(report)
        sound = not report.failure and source.reader.layout.names == source.first_names
        sound &= not (isinstance(source.sifted, SiftedText) and source.sifted.has_turned)
        return Account(report, (source.reading.link_header, source.reading.clock.day_first), sound)


@dataclass
class Division:
    """One log or table, or all the captures."""

    whole: Part
    parts: list[Part]

    def add(self, totals: dict[int, Account], part: Part, accounts: list[Account]) -> bool:
        """Add the next part's accounts. False if the division turns out not to hold."""
        for place, account in zip(part.places, accounts, strict=True):
            total = totals.setdefault(place, replace(account, report=ReadReport("")))
            _extend(total.report, account.report)
            causes = max(len(total.report.ignored), len(total.report.malformed))
            agrees = account.findings == total.findings and causes < MAX_CAUSES
            beside_cut = place in (part.places[0], part.places[-1])
            if len(self.parts) > 1 and beside_cut and not (account.separable and agrees):
                return False
        return True


def _extend(total: ReadReport, part: ReadReport) -> None:
    """Add the report of an input's next stretch, whose records were numbered from its own start."""
    total.input, total.format, total.unit = part.input, part.format, part.unit
    for message in part.warnings:
        if example := _EXAMPLE.fullmatch(message):
            if example[2].startswith(tuple(total.malformed)):
                continue  # only the first with each cause is named
            message = f"record {total.records + int(example[1].replace(',', '')):,}: {example[2]}"
        warn(total, message)
    total.records += part.records
    total.flows += part.flows
    total.headers += part.headers
    total.ignored.update(part.ignored)
    total.malformed.update(part.malformed)
    total.failure = part.failure


def divide(inputs: Inputs, size: int) -> list[Division]:
    """Cut the inputs into parts of about `size` bytes of text, where their formats allow."""

    def part(places: list[int]) -> Part:
        sources = [inputs.sources[place] for place in places]
        paths = (source._stored.path for source in sources)
        locations = tuple(str(path.absolute()) for path in paths if path)
        return Part(tuple(places), tuple(it.name for it in sources), locations, inputs.request)

    divisions, captures = [], []
    for place, source in enumerate(inputs.sources):
        if isinstance(source, BrokenSource):
            continue
        if not source.rereadable:
            raise InputError(f"{source.name}: workers cannot read a pipe; save it to a file")
        if isinstance(source, CaptureSource):
            captures.append(place)
            continue
        whole = part([place])
        parts = [replace(whole, stretch=it) for it in _stretches(source, size)]
        divisions.append(Division(whole, parts if len(parts) > 1 else [whole]))
    if captures:
        divisions.append(Division(part(captures), list(map(part, _recordings(inputs, captures)))))
    return sorted(
        divisions,
        key=lambda it: (inputs.sources[it.whole.places[0]].precedence, it.whole.places[0]),
    )


def _stretches(source: Source, size: int) -> list[tuple[int, int | None]]:
    reader = source.reader if isinstance(source, RecordSource) else None
    stored = source._stored
    if not isinstance(reader, FlowReader) or reader.combines or stored.compressed:
        return []
    if isinstance(reader.layout, SiftedEve) and reader.layout.at_first != {FLOWS}:
        return []  # its requests and replies must be read in one go
    layout, length = reader.layout, stored.size or 0
    if isinstance(layout, Parquet) and isinstance(stored.path, Path):
        count = ceil(length * _PARQUET_SAVING / size)
        starts = range(0, layout.rows, max(ceil(layout.rows / max(count, 1)), 1))
    elif has_record_lines(layout):
        # Whole blocks, so that each is parsed just as it is when the file is read from its start.
        stride = size // BLOCK_BYTES * BLOCK_BYTES or size
        starts = range(0, length - stride // 4, stride)
    else:
        return []
    return list(zip(starts, [*starts[1:], None], strict=False))


def _recordings(inputs: Inputs, places: list[int]) -> Iterator[list[int]]:
    """Cut where a capture starts before the one ahead of it, as the meter starts afresh there."""
    clocks = [_early_clock(inputs.sources[it]) for it in places] if len(places) > 1 else []
    earlier = (0 < new < last - _CLEARLY_EARLIER for last, new in pairwise(clocks))
    cuts = [at for at, is_earlier in enumerate(earlier, 1) if is_earlier]
    return (places[start:stop] for start, stop in pairwise([0, *cuts, len(places)]))


def _early_clock(source: Source) -> float:
    """The time of one of a capture's first packets, or 0 if there is none."""
    from tocsin.flows.capture import Meter

    meter = Meter(max_open_flows=1)
    meter.begin(ReadReport(source.name))
    try:
        with source._stored.open() as stream:
            meter.feed(stream.peek(_CAPTURE_HEAD))
    except UnreadableError:
        return 0
    source._stored.rewind()
    return meter.clock
