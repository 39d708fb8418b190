"""Parquet, whose columns come typed."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from tocsin.files import temporary_folder
from tocsin.flows._layouts.base import SAMPLE_ROWS, Layout, Wanted, parse_numbers
from tocsin.flows._remote import Remote
from tocsin.flows._streams import BLOCK_BYTES, Stored, Stream, UnreadableError
from tocsin.flows._tally import numbered
from tocsin.flows.limits import BATCH_CELLS, BATCH_ROWS
from tocsin.flows.report import ReadReport

MAGIC = b"PAR1"
_OPAQUE = (pl.Struct, pl.Array, pl.Binary)  # no format has a use for these
_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError)


class Parquet(Layout):
    name = "Parquet"

    def __init__(self, stored: Stored, stream: Stream) -> None:
        self._stored = stored
        self._remote = isinstance(stored.path, Remote)
        try:
            self._open(stream)
            self._schema = self._scan.collect_schema()
            self.rows: int = self._scan.select(pl.len()).collect().item()
        except _ERRORS as error:
            raise _damaged(error) from error
        self.names = [
            name for name, dtype in self._schema.items() if not isinstance(dtype, _OPAQUE)
        ]
        self.check_width()

    def _open(self, stream: Stream) -> None:
        path = self._stored.path
        if not isinstance(path, Path) or self._stored.compressed or not self._stored.rereadable:
            # Parquet's index is at its end, so it needs a file to seek in. Windows cannot delete
            # that while an abandoned read still has it open, which must not fail the run.
            self._spool = temporary_folder()
            path = Path(self._spool.name, "input.parquet")
            with path.open("wb") as file:
                shutil.copyfileobj(stream, file, BLOCK_BYTES)
        self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)

    def select(self, wanted: dict[str, Wanted]) -> None:
        super().select(wanted)
        self._release()

    def _release(self) -> None:
        """An archive's files must not all have a copy on this machine at once."""
        if self._remote:
            self._spool.cleanup()

    def sample(self, source: str) -> list[str]:
        try:
            values = self._scan.select(pl.selectors.by_name(source)).head(SAMPLE_ROWS).collect()
        except _ERRORS as error:
            raise _damaged(error) from error
        return [str(value) for value in values.to_series().drop_nulls()]

    def holds_numbers(self, source: str) -> bool:
        return self._schema[source].is_numeric() or self._schema[source] == pl.Boolean

    def _column(self, column: Wanted) -> pl.Expr:
        dtype = self._schema[column.source]
        values = pl.nth(self._schema.names().index(column.source))  # a name could read as a pattern
        if isinstance(dtype, pl.Datetime):
            return values
        if isinstance(dtype, pl.Duration):
            return values.dt.total_microseconds() / 1e6
        if isinstance(dtype, pl.List):
            return values.cast(pl.List(pl.String)).list.join(",")
        if column.kind == "number" and self.holds_numbers(column.source):
            return values if dtype.is_integer() else values.cast(pl.Float64)
        return values if dtype == pl.Boolean else values.cast(pl.String)

    def frames(self, stream: Stream, report: ReadReport) -> Iterator[pl.DataFrame]:
        columns = {name: self._column(it) for name, it in self.wanted.items()}
        start, stop = self._stored.stretch or (0, None)
        rows = min(BATCH_ROWS, BATCH_CELLS // len(self.wanted))
        try:
            if self._remote:
                self._open(stream)
            scan = self._scan.slice(start, stop and stop - start).select(**columns)
            schema = scan.collect_schema()
            texts = {name: it for name, it in self.wanted.items() if schema[name] == pl.String}
            for frame in scan.collect_batches(chunk_size=rows):
                frame = numbered(frame, report)
                # Polars reads the file by itself, so progress is told from the rows.
                stream.consumed = (self._stored.size or 0) * report.records // max(self.rows, 1)
                yield parse_numbers(frame, texts, report)
        except _ERRORS as error:
            raise _damaged(error) from error
        finally:
            self._release()


def _damaged(error: BaseException) -> UnreadableError:
    first_line = str(error).strip().partition("\n")[0]
    return UnreadableError(f"damaged Parquet ({first_line[:120]})")
