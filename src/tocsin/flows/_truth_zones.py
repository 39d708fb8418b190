"""The time zone of a truth file: as the user gives it, or as the flows show it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import polars as pl

from tocsin.errors import InputError
from tocsin.flows._truth_files import ENDS

_QUARTER_HOUR = 900  # every zone's offset is a multiple of it
_FURTHEST_ZONE = 14 * 3600
_CLOCK_ERROR = 5  # seconds
_LEAST_WITNESSES, _LEAST_AGREEMENT = 3, 0.9


def single_connections(rules: pl.DataFrame, name: str) -> pl.DataFrame:
    """The rules that name a single connection, whose start can be set beside a flow's."""
    sessions = rules.filter(~pl.col("start_zoned")).drop_nulls(ENDS)
    if sessions["line"].n_unique() < _LEAST_WITNESSES:
        raise InputError(
            f"{name}: its times have no zone; write them with one, or give --truth-zone "
            "(such as UTC, -05:00 or Europe/Prague)"
        )
    # Connections that come round again, such as NTP's, would match at any offset.
    return sessions.filter(pl.len().over(ENDS) == 1).select(*ENDS, "line", "start")


def infer_offsets(
    files: dict[str, pl.DataFrame], batches: Iterable[pl.DataFrame]
) -> dict[str, timedelta]:
    """For each file, the one offset at which nearly all its sessions that are found begin."""
    pairs: dict[str, list[pl.DataFrame]] = {name: [] for name in files}
    ahead = (pl.col("start") - pl.col("ts")).dt.total_seconds()
    offset = (ahead / _QUARTER_HOUR).round().cast(pl.Int64) * _QUARTER_HOUR
    for flows in batches:
        for name, sessions in files.items():
            found = sessions.join(flows.select(*ENDS, "ts"), ENDS)
            found = found.filter(ahead.abs() <= _FURTHEST_ZONE + _CLOCK_ERROR)
            fits = (ahead - offset).abs() <= _CLOCK_ERROR
            pairs[name].append(found.select("line", offset=pl.when(fits).then(offset)).unique())
    offsets = {}
    for name, parts in pairs.items():
        votes = pl.concat(parts).unique() if parts else pl.DataFrame({"line": [], "offset": []})
        witnesses = votes["line"].n_unique()
        needed = max(_LEAST_WITNESSES, _LEAST_AGREEMENT * witnesses)
        agreed = votes.drop_nulls().group_by("offset").len().filter(pl.col("len") >= needed)
        if len(agreed) != 1:
            raise InputError(
                f"{name}: cannot tell its time zone from the {witnesses:,} of its connections that "
                "are among the flows; check that they belong together, or give --truth-zone"
            )
        offsets[name] = timedelta(seconds=agreed["offset"].item())
    return offsets


def parse_zone(zone: str) -> timedelta | str:
    """A fixed offset from UTC, or the name of a place."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", zone, re.I):
        sign, hours, minutes = offset.groups("0")
        distance = timedelta(hours=int(hours), minutes=int(minutes))
        return -distance if sign == "-" else distance
    if zone.upper() in ("UTC", "GMT", "Z"):
        return timedelta()
    try:
        # Abbreviations are refused: CET, for one, would follow summer time.
        if "/" in zone:
            pl.Series([datetime.now(UTC)]).dt.convert_time_zone(zone)
            return zone
    except pl.exceptions.PolarsError:
        pass
    raise InputError(f"{zone}: not a time zone such as UTC, -05:00 or Europe/Prague")


def in_utc(rules: pl.DataFrame, zone: timedelta | str, name: str) -> pl.DataFrame:
    """Move the times that were written without a zone from `zone` to UTC."""
    for column in ("start", "end"):
        written, zoned = pl.col(column), pl.col(f"{column}_zoned")
        if isinstance(zone, timedelta):
            moved = written - zone
        else:
            local = written.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
            moved = local.dt.convert_time_zone("UTC")
        if len(unclear := rules.filter(~zoned & moved.is_null())):
            raise InputError(
                f"{name}: line {unclear['line'][0]}: the clocks change in {zone} at that time; "
                "give an offset such as +01:00"
            )
        rules = rules.with_columns(pl.when(zoned).then(written).otherwise(moved), zoned | True)
    return rules
