"""What commands say on stderr: progress, and the account of what was read."""

import logging
import shutil
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tocsin.text import printable

if TYPE_CHECKING:
    from tocsin.flows import Inputs, ReadReport, Source

FAILED_ON, BAD_INPUT, INCOMPLETE = 1, 2, 3

CLEAR_LINE = "\r\x1b[K"

_MOST_LISTED = 10
_LABELS = {logging.WARNING: "warning: ", logging.ERROR: "incomplete: "}


def say(message: str) -> None:
    clear = CLEAR_LINE if sys.stderr.isatty() else ""
    print(clear + printable(message), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    """Says what is logged. A record's `label` takes the place of the one for its level."""

    def emit(self, record: logging.LogRecord) -> None:
        say(getattr(record, "label", _LABELS.get(record.levelno, "")) + record.getMessage())


@contextmanager
def saying_notes() -> Iterator[None]:
    logger, handler = logging.getLogger("tocsin"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress(
    describe: Callable[[], str], *, quiet: bool = False, every: float = 30
) -> Iterator[None]:
    """While long work goes on, keep a line up to date on a terminal, or add one now and then."""
    done = threading.Event()
    on_terminal = sys.stderr.isatty()
    started = time.monotonic()

    def report() -> None:
        announced, next_line = False, 15.0
        while not (quiet or done.wait(0.5)):
            elapsed = time.monotonic() - started
            if not announced and _compiling():
                say("Compiling for this machine; only the first run has to wait for this.")
                announced = True
            if on_terminal:
                _redraw(f"{describe()} ({elapsed:.0f} s)")
            elif elapsed >= next_line:
                say(f"{describe()} ({elapsed:.0f} s)")
                next_line += every

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
        if on_terminal:
            _redraw("")


def _redraw(line: str) -> None:
    # A line that wraps cannot be drawn over.
    width = shutil.get_terminal_size().columns - 1
    print(CLEAR_LINE + line[:width], end="", file=sys.stderr, flush=True)


def _compiling() -> bool:
    """Whether some thread is in Numba's compiler, as opposed to loading from its cache."""
    return any(
        frame.f_code.co_name == "compile_extra"
        for innermost in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(innermost)
    )


def reading(inputs: "Inputs") -> str:
    count = sum(source.report.records for source in inputs.sources)
    size = sum(source.size or 0 for source in inputs.sources)
    done = sum(source.position for source in inputs.sources if source.size)
    return f"Reading: {count:,} records" + (f", {min(done / size, 1):.0%}" if size else "")


def account_for(inputs: "Inputs") -> bool:
    """Say what was read and what was not. Returns whether too much was not."""
    reports = [source.report for source in inputs.sources]
    for source in inputs.sources:
        report = source.report
        if len(reports) <= _MOST_LISTED or report.malformed or report.warnings or report.failure:
            _account_for_one(source)
    if len(reports) > _MOST_LISTED:
        records = sum(it.records for it in reports)
        say(f"{len(reports):,} inputs: read {records:,} records, {_skipped(reports)}")
    for name, cause in inputs.passed_over[:_MOST_LISTED]:
        say(f"passed over {name}: {cause}")
    if len(inputs.passed_over) > _MOST_LISTED:
        say(f"passed over {len(inputs.passed_over) - _MOST_LISTED:,} more files")
    return any(it.incomplete for it in reports)


def _skipped(reports: list["ReadReport"]) -> str:
    skipped: Counter[str] = Counter()
    for report in reports:
        skipped.update(report.ignored + report.malformed)
    causes = "; ".join(f"{cause}: {count:,}" for cause, count in skipped.most_common(4))
    return f"skipped {skipped.total():,}" + (f" ({causes})" if causes else "")


def _account_for_one(source: "Source") -> None:
    from tocsin.wording import counted

    report = source.report
    read = f"read {report.records:,} {report.unit}"
    if source.kind == "flows":
        read += f", {counted(report.flows, 'flow')}"
    if report.headers:
        read += f", {counted(report.headers, 'header record')}"
    say(f"{report.input} ({report.format or 'unreadable'}): {read}, {_skipped([report])}")
    for warning in report.warnings:
        say(f"warning: {report.input}: {warning}")
    if report.incomplete:
        cause = report.failure or f"{report.malformed.total():,} {report.unit} are malformed"
        say(f"incomplete: {report.input}: {cause}")
