"""Reading a DARPA list or a CSV of hosts and times as rules, each of which labels some flows."""

import csv
import io
import ipaddress
import re
import warnings
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import polars as pl

from tocsin.errors import InputError, InputWarning
from tocsin.flows._headers import SEPARATORS
from tocsin.flows._labels import flow_labels
from tocsin.flows._layouts.base import plain
from tocsin.flows._streams import Stored, UnreadableError
from tocsin.flows._times import Clock
from tocsin.flows._values import canonical_address, mapped, protocol_name
from tocsin.flows.limits import MAX_TITLE_LINES
from tocsin.flows.report import MALFORMED_LIMIT
from tocsin.flows.schema import BENIGN

#: What a rule may ask of a flow. Null stands for any.
ENDS = ("src_ip", "dst_ip", "src_port", "dst_port")
FIELDS = (*ENDS, "proto")
# A rule also has `line`, `label`, `start` and `end`, and `start_zoned` and `end_zoned`, which are
# false where the time was written without a zone and so is not UTC yet.

MAX_BYTES = 512 << 20

_SESSION = (
    r"^\s*\d+\s+(?<day>\d\d/\d\d/\d{4})\s+(?<time>\d\d:\d\d:\d\d)\s+"
    r"(?<hours>\d{1,4}):(?<minutes>\d\d):(?<seconds>\d\d)\s+(?<service>\S+)\s+"
    r"(?<src_port>\S+)\s+(?<dst_port>\S+)\s+(?<src_ip>\S+)\s+(?<dst_ip>\S+)\s+"
    r"(?<score>[01])\s+(?<name>\S+)\s*$"
)
# A list gives whole seconds, and another program than ours drew the sessions' edges.
_SLACK = pl.duration(seconds=2)

_COLUMNS = {
    "host": "host ip address attacker",
    "peer": "peer victim target",
    "src_ip": "srcip src source sourceip",
    "dst_ip": "dstip dst destination destinationip",
    "src_port": "srcport sourceport sport",
    "dst_port": "dstport destinationport dport port",
    "proto": "proto protocol",
    "start": "start starttime from begin firstseen",
    "end": "end endtime to until stop lastseen",
    "label": "label family attack",
    "note": "note notes comment description",
}
_MEANINGS = {word: name for name, words in _COLUMNS.items() for word in words.split()}
_HAS_ZONE = r"(?i)^[0-9.]+$|:\d\d([.,]\d+)?( ?[AP]M)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"


def read_rules(path: Path) -> pl.DataFrame:
    """A rule that holds in both directions comes twice, with the same `line`."""
    try:
        with Stored(path).open() as stream:
            content = stream.peek(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise UnreadableError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
            text = b"".join(stream.chunks()).decode()
        is_list = re.search(r"(?m)^\s*\d+\s+\d\d/\d\d/\d{4}\s", text[:1000])
        return _from_list(text, path) if is_list else _from_csv(text)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, so neither a DARPA list nor a CSV") from None
    except (UnreadableError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _from_list(text: str, path: Path) -> pl.DataFrame:
    lines = pl.DataFrame({"text": text.splitlines()}).with_row_index("line", 1)
    lines = lines.filter(pl.col("text").str.contains(r"^\s*\d"))  # some copies have a header
    cells = lines.select("line", pl.col("text").str.extract_groups(_SESSION).struct.unnest())
    start = pl.concat_str("day", "time").str.to_datetime(
        "%m/%d/%Y%H:%M:%S", time_unit="us", time_zone="UTC", strict=False
    )
    hours, minutes, seconds = (pl.col(it).cast(pl.Int64) for it in ("hours", "minutes", "seconds"))
    lasts = pl.duration(hours=hours, minutes=minutes, seconds=seconds)
    suffix = pl.col("service").str.extract(r"/([iu])$")  # marks ICMP and UDP
    ports = pl.col("src_port", "dst_port").cast(pl.Int32, strict=False)
    sessions = cells.select(
        "line",
        *(mapped(cells[name], canonical_address).alias(name) for name in ("src_ip", "dst_ip")),
        pl.when(suffix.ne_missing("i")).then(ports),
        proto=suffix.replace({"i": "icmp", "u": "udp"}).fill_null("tcp"),
        start=start - _SLACK,
        end=start + lasts + _SLACK,
        start_zoned=False,
        end_zoned=False,
        label=pl.when(score="0").then(pl.lit(BENIGN)).otherwise(pl.col("name")),
    ).with_columns(pl.col("label").replace("-", "attack"))
    sound = sessions.drop_nulls(["src_ip", "dst_ip", "start"])
    if len(bad := sessions.join(sound, "line", "anti")):
        cause = (
            f"{len(bad):,} of {len(sessions):,} lines are malformed, first {bad['line'].min()!s}"
        )
        if len(bad) > MALFORMED_LIMIT * len(sessions):
            raise UnreadableError(cause)
        warnings.warn(f"{path}: {cause}", InputWarning, stacklevel=4)
    turned = sound.with_columns(
        src_ip="dst_ip", dst_ip="src_ip", src_port="dst_port", dst_port="src_port"
    )
    return pl.concat([sound, turned])


def _from_csv(text: str) -> pl.DataFrame:
    cells = _cells(text)
    for one, other in product(("host", "peer"), ("src_ip", "dst_ip")):
        both = cells[one].is_not_null() & cells[other].is_not_null()
        _refuse(
            cells, both, f"gives both {one} and {other}; use host and peer, or src_ip and dst_ip"
        )
    conditions = _conditions(cells)
    labels = flow_labels([cells["label"].fill_null("attack")])
    _refuse(cells, labels.is_null(), "the label must be benign, attack or an attack's name")
    unbounded = cells.select(pl.all_horizontal(pl.col(*conditions).is_null())).to_series()
    _refuse(cells, unbounded & (labels != BENIGN), "would call every flow an attack")

    rules = cells.with_columns(
        **conditions,
        label=labels,
        start_zoned=pl.col("start").str.contains(_HAS_ZONE).fill_null(True),
        end_zoned=pl.col("end").str.contains(_HAS_ZONE).fill_null(True),
    )
    backwards = (rules["end"] < rules["start"]) & (rules["start_zoned"] == rules["end_zoned"])
    _refuse(cells, backwards, "ends before it starts")
    # An end given in whole seconds takes in all of that second.
    whole = pl.col("end").dt.microsecond() == 0
    rules = rules.with_columns(pl.col("end") + pl.duration(microseconds=whole * 999_999))
    either_way = pl.col("host").is_not_null() | pl.col("peer").is_not_null()
    return pl.concat(
        [
            rules.filter(~either_way),
            rules.filter(either_way).with_columns(src_ip="host", dst_ip="peer"),
            rules.filter(either_way).with_columns(src_ip="peer", dst_ip="host"),
        ]
    ).drop("host", "peer", "note")


def _conditions(cells: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns that say which flows a row covers, parsed. A cell that fails is refused."""
    values = {it: mapped(cells[it], _network) for it in ("host", "peer", "src_ip", "dst_ip")}
    values |= {it: mapped(cells[it], _port, pl.Int32) for it in ("src_port", "dst_port")}
    values["proto"] = mapped(cells["proto"], protocol_name)
    written = pl.concat([cells["start"], cells["end"]])  # either may tell the day from the month
    # Such as 1430, which is a time of day and not a second of 1970.
    bare = written.str.contains(r"^[-+]?\d{0,8}(\.\d*)?$").fill_null(False)
    times = Clock().parse(written).set(bare, None)
    values |= {"start": times.head(len(cells)), "end": times.tail(len(cells))}
    for name, parsed in values.items():
        wrong = parsed.is_null() & cells[name].is_not_null()
        hint = "; write it as 2026-03-02 14:30:00+01:00" if name in ("start", "end") else ""
        _refuse(cells, wrong, f"cannot read the {name} {cells[name].filter(wrong).first()!r}{hint}")
    return values


def _cells(text: str) -> pl.DataFrame:
    """Every one of `_COLUMNS` as text, and `line`."""
    separator, header_line = _find_header(text)
    rows = {line: row for line, row in _rows(text, separator) if line >= header_line}
    if len(rows) < 2:
        raise UnreadableError("neither a DARPA list nor a CSV with a header and rows")
    header = rows.pop(min(rows))
    if uneven := [line for line, row in rows.items() if len(row) != len(header)]:
        raise UnreadableError(f"line {uneven[0]}: has not the header's {len(header)} cells")
    columns: dict[str, tuple[str, ...]] = {}
    for written, values in zip(header, zip(*rows.values(), strict=True), strict=True):
        if not (written or any(values)):
            continue  # a spreadsheet's padding
        # A misspelt column that was passed over would make its rules cover too much.
        if (name := _MEANINGS.get(plain(written))) is None:
            choices = ", ".join(_COLUMNS)
            raise UnreadableError(f"unknown column {written[:40]!r}; the choices are {choices}")
        if name in columns:
            raise UnreadableError(f"two columns give the {name}")
        columns[name] = values
    cells = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return cells.select(pl.all().replace(["", "-", "*"], None)).with_columns(
        **{name: pl.lit(None, pl.String) for name in _COLUMNS if name not in columns},
        line=pl.Series(list(rows), dtype=pl.UInt32),
    )


def _find_header(text: str) -> tuple[str, int]:
    """The separator, and the first line that names a column. Lines above it are a title."""
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        known = {
            separator: sum(plain(cell) in _MEANINGS for cell in line.split(separator))
            for separator in SEPARATORS
        }
        if any(known.values()) and not line.lstrip(' "').startswith("#"):
            return max(known, key=known.__getitem__), number
    return ",", 1


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is neither blank nor a comment."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if "".join(row).strip() and not row[0].startswith("#"):
            yield reader.line_num, [cell.strip() for cell in row]


def _refuse(cells: pl.DataFrame, wrong: pl.Series, cause: str) -> None:
    if wrong.any():
        raise UnreadableError(f"line {cells.filter(wrong)['line'][0]}: {cause}")


def _network(text: str) -> str | None:
    try:
        return canonical_address(text) or str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        return None


def _port(text: str) -> int | None:
    digits = text.removesuffix(".0")  # how pandas writes a column that has an empty cell
    return int(digits) if re.fullmatch(r"[0-9]{1,5}", digits) and int(digits) < 65536 else None
