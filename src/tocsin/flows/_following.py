"""Parsing a log that is still being written, a block of lines at a time."""

import codecs
from collections.abc import Collection

import polars as pl

from tocsin.errors import InputError
from tocsin.flows._flow_reader import FlowReader
from tocsin.flows._recognise import Request, choose_reader, has_record_lines, text_layout
from tocsin.flows._sifting import Sifted
from tocsin.flows._streams import UnreadableError, UnrecognisedError, whole_lines
from tocsin.flows.records import Batch
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import FLOW_SCHEMA

_NO_FLOWS = pl.DataFrame(schema={**FLOW_SCHEMA, "row": pl.Int64})


class LineParser:
    """Turns the lines of one flow log into flows.

    Parameters
    ----------
    name : what to call the log in messages
    head : its first whole lines, with the header or, for JSON, at least one record. They only
        tell the format: their records are not read until they are given to `parse`.
    resume_at : None to parse from the file's first byte. To start from a later line, the number
        of records before it, from which `row` goes on.
    kinds : of the records of protocol headers that `take_records` is to give

    Raises
    ------
    InputError
        If `head` is not, or not yet, the start of a flow log with one record a line.
    """

    def __init__(
        self,
        name: str,
        head: bytes,
        *,
        resume_at: int | None = None,
        label: str | None = None,
        kinds: Collection[str] = (),
    ) -> None:
        try:
            layout = text_layout(head := head.removeprefix(codecs.BOM_UTF8))
            reader = choose_reader(layout, Request(label), head, name)
            layout = reader.layout
        except (UnreadableError, UnrecognisedError) as error:
            raise InputError(f"{name}: {error}") from error
        if not (has_record_lines(layout) and isinstance(reader, FlowReader)):
            raise InputError(f"{name}: {reader.format} is not a flow log that can be followed")
        self.report = ReadReport(name, reader.format, records=resume_at or 0)
        self._layout, self._reader = layout, reader
        self._reading = reader.begin(self.report)
        layout.start(midway=resume_at is not None)
        self._sifted = layout if isinstance(layout, Sifted) else None
        if self._sifted:
            self._sifted.kinds = kinds

    def take_records(self) -> list[Batch]:
        """Those in the lines that have been parsed since the last call."""
        return self._sifted.take(self.report) if self._sifted else []

    def parse(self, lines: bytes) -> pl.DataFrame:
        """The flows, with `row`, in the next block of whole lines.

        One-way records are paired within the block. A block that cannot be read to its end sets
        `report.failure`, and later blocks may still be given.
        """
        flows = [_NO_FLOWS]
        try:
            for block in whole_lines(iter([lines.removeprefix(codecs.BOM_UTF8)])):
                for frame in self._layout.parse(block, self.report):
                    flows.extend(self._reader.convert(iter([frame]), self._reading))
        except UnreadableError as error:
            self.report.failure = str(error)
        found = pl.concat(flows)
        self.report.flows += found.height
        return found
