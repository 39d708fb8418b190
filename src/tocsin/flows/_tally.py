"""Leaving records out of a frame, always on the record."""

import polars as pl

from tocsin.flows.report import ReadReport

MAX_CAUSES = 40  # a cause may quote the input, so their number needs a cap


def numbered(frame: pl.DataFrame, report: ReadReport) -> pl.DataFrame:
    """Count a frame's records as met, and give each its `row`."""
    first, report.records = report.records, report.records + frame.height
    return frame.hstack([pl.int_range(first, report.records, eager=True).alias("row")])


def ignore(frame: pl.DataFrame, causes: pl.Expr, report: ReadReport) -> pl.DataFrame:
    """Drop the sound records that are no flows: those for which `causes` is not null."""
    found = frame.select(cause=causes).to_series()
    if found.null_count() == len(found):
        return frame
    for cause, count in found.drop_nulls().value_counts().sort("cause").iter_rows():
        count_ignored(report, cause, count)
    return frame.filter(found.is_null())


def count_ignored(report: ReadReport, cause: str, count: int) -> None:
    known = cause in report.ignored or len(report.ignored) < MAX_CAUSES
    report.ignored[cause[:60] if known else "other"] += count


def reject(
    frame: pl.DataFrame,
    faulty: pl.Series,
    cause: str,
    report: ReadReport,
    values: pl.Series | None = None,
) -> pl.DataFrame:
    """Drop malformed records. The first with each cause is named, so that it can be found."""
    faulty = faulty.fill_null(False)
    count = int(faulty.sum())
    if not count:
        return frame
    if cause not in report.malformed and len(report.malformed) < MAX_CAUSES:
        first = faulty.arg_true()[0]
        value = None if values is None else values[first]
        shown = "" if value is None else f" ({str(value)[:40]!r})"
        warn(report, f"record {frame['row'][first] + 1:,}: {cause}{shown}")
    report.malformed[cause] += count
    return frame.filter(~faulty)


def warn(report: ReadReport, message: str) -> None:
    if message not in report.warnings:
        report.warnings.append(message)
