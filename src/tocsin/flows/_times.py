"""Times, however a sensor or a spreadsheet wrote them. A time without a zone is taken as UTC."""

import re

import polars as pl

from tocsin.flows._streams import UnreadableError

UTC_TIME = pl.Datetime("us", "UTC")
_LAST_MICROSECOND = 7_258_118_400e6  # the year 2200

_TIME = re.compile(
    r"(?P<a>\d{1,4})(?P<mark>[-/.])(?P<b>\d\d?)[-/.](?P<c>\d{1,4})(?P<gap>T|,? )"
    r"\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?(?P<half> ?[AP]M)?"
    r"(?P<zone> ?(Z|UTC|[-+]\d\d(:?\d\d)?))?",
    re.ASCII | re.I,
)
_SERIAL_1970 = 25_569  # spreadsheets count days from the end of 1899
_MAX_SPELLINGS = 8  # in one batch


class Clock:
    """Parses one file's times, and remembers whether its dates put the day first."""

    def __init__(self, day_first: bool | None = None, *, serial_dates: bool = False) -> None:
        self._serial_dates = serial_dates
        self._usual = day_first
        self.day_first: bool | None = None

    def parse(self, values: pl.Series) -> pl.Series:
        """UTC times, null where a value is no time."""
        if isinstance(values.dtype, pl.Datetime):
            return from_epoch(values.dt.epoch("us"), per_second=1e6)
        if values.dtype.is_numeric():
            if self._serial_dates and values.is_between(_SERIAL_1970, 100_000).all():
                return from_epoch(((values - _SERIAL_1970) * 86_400_000).round(), per_second=1e3)
            return from_epoch(values)
        values = values.cast(pl.String)
        times = self._parse_like_first(values, fixed_width=True)
        if times.null_count() == values.null_count():
            return times
        values = values.str.strip_chars().str.replace(r"(:\d\d),", "${1}.")
        times = times.fill_null(from_epoch(values.cast(pl.Float64, strict=False)))
        left = values.set(~values.str.contains(r"^\d+[-/.]\d+[-/.]\d+.+:").fill_null(False), None)
        for _ in range(_MAX_SPELLINGS):
            left = left.set(times.is_not_null(), None)
            if left.null_count() == len(left):
                break
            times = times.fill_null(self._parse_like_first(left))
            left = left.set((left == left.drop_nulls()[0]).fill_null(False), None)
        return times

    def _parse_like_first(self, values: pl.Series, *, fixed_width: bool = False) -> pl.Series:
        parts = _TIME.fullmatch(values.drop_nulls().first() or "")  # type: ignore[arg-type]
        if parts is None:
            return pl.Series(values.name, dtype=UTC_TIME).extend_constant(None, len(values))
        if len(parts["a"]) == 4:
            order = ["%Y", "%m", "%d"]
        else:
            order = ["%d", "%m"] if self._is_day_first(values, parts[0]) else ["%m", "%d"]
            order.append("%Y" if len(parts["c"]) == 4 else "%y")
        zone, fraction = parts["zone"] or "", "%.f"
        if fixed_width:  # which Polars parses several times faster
            fraction = {0: "", 4: ".%3f", 7: ".%6f", 10: ".%9f"}.get(
                len(parts["fraction"] or ""), fraction
            )
        pattern = "".join(
            [
                parts["mark"].join(order),
                parts["gap"],
                "%I:%M" if parts["half"] else "%H:%M",
                f":%S{fraction}" if parts["seconds"] else "",
                re.sub(r"\w+", "%p", parts["half"] or ""),
                zone if fixed_width and zone == "+0000" else re.sub(r"[-+].*", "%#z", zone),
            ]
        )
        times = values.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        return from_epoch(times.dt.epoch("us"), per_second=1e6)

    def _is_day_first(self, values: pl.Series, example: str) -> bool:
        if self.day_first is None:
            dates = values.str.extract(r"^(\d\d?[-/.]\d\d?)[-/.]").unique().drop_nulls()
            pairs = [[int(part) for part in re.split(r"[-/.]", date)] for date in dates]
            if any(first > 12 for first, _ in pairs) or re.match(r"\d+\.", example):
                self.day_first = True
            elif any(second > 12 for _, second in pairs):
                self.day_first = False
            elif self._usual is not None:
                return self._usual
            elif any(first != second for first, second in pairs):
                raise UnreadableError(
                    f"cannot tell the day from the month in {example!r}; "
                    "write dates as year-month-day"
                )
        return bool(self.day_first)


def from_epoch(values: pl.Series, per_second: float | None = None) -> pl.Series:
    """Times since 1970. Their size tells seconds from milli-, micro- and nanoseconds."""
    if per_second is None:
        typical = values.head(101).median() or values.median() or 0
        per_second = next((unit for unit in (1e9, 1e6, 1e3) if typical > 1e8 * unit), 1)  # type: ignore[operator]
    if per_second != 1e6 or values.dtype.is_float():
        values = (values * (1e6 / per_second)).round()
    low, high = values.min(), values.max()
    if low is not None and not (low >= 0 and high < _LAST_MICROSECOND):  # type: ignore[operator]
        values = values.set(~values.is_between(0, _LAST_MICROSECOND).fill_null(False), None)
    return values.cast(pl.Int64, strict=False).cast(UTC_TIME)
