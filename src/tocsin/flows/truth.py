"""Label flows from a DARPA list, or from a CSV of hosts and times.

>>> flows = read_truth("tcpdump.list").label(read_flows("outside.tcpdump"))  # doctest: +SKIP
"""

import ipaddress
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from tocsin.errors import InputError, InputWarning
from tocsin.flows._inputs import Inputs, Paths, path_names
from tocsin.flows._sources import Source
from tocsin.flows._truth_files import FIELDS, read_rules
from tocsin.flows._truth_zones import in_utc, infer_offsets, parse_zone, single_connections
from tocsin.flows.records import FLOWS, Batch
from tocsin.flows.schema import BENIGN

__all__ = ["Truth", "read_truth"]

# They stand in for the open ends of a rule's time, and the first for a flow's missing time.
_DAWN, _DUSK = datetime(1900, 1, 1, tzinfo=UTC), datetime(2300, 1, 1, tzinfo=UTC)


def read_truth(
    paths: Paths, *, zone: str | None = None, rest: Literal["benign", "unlabelled"] | None = None
) -> "Truth":
    """Read files that say which flows are attacks.

    Parameters
    ----------
    paths : DARPA lists, or CSV files with some of the columns host, peer (either way round),
        src_ip, dst_ip (`src` opened the flow), src_port, dst_port, proto, start, end and label.
        An address may be a network, and an empty cell stands for any.
    zone : that of times written without one, such as "UTC", "-05:00" or "Europe/Prague".
        Left out, it is inferred from connections that a file lists with both their ports. A file
        that has too few of those is refused.
    rest : what to call the flows that no row covers. By default they are benign if the files list
        only attacks, and otherwise unlabelled.
    """
    if not (names := path_names(paths)):
        raise InputError("truth: no file was given")
    if missing := [name for name in names if not Path(name).is_file()]:
        raise InputError(f"{missing[0]}: no such file")
    if rest not in (None, "benign", "unlabelled"):
        raise InputError(f"rest: must be benign or unlabelled, not {rest!r}")
    return Truth({name: read_rules(Path(name)) for name in names}, zone, rest)


class Truth:
    """Rules that label flows, in place of any labels that they had.

    A rule covers the flows that match its fields and begin between its start and its end. Of
    several, the one that gives most fields wins; then an address over a network; then an
    attack over benign; then the earlier line.

    Attributes
    ----------
    offsets : for each file whose zone was inferred, its offset from UTC
    rest : the label of flows that no rule covers
    """

    def __init__(self, files: dict[str, pl.DataFrame], zone: str | None, rest: str | None) -> None:
        self.offsets: dict[str, timedelta] = {}
        self._name = ", ".join(files) if len(files) < 3 else f"{len(files)} truth files"
        self._files = files
        if zone is not None:
            known = parse_zone(zone)
            self._files = {name: in_utc(rules, known, name) for name, rules in files.items()}
        lists_benign = any((rules["label"] == BENIGN).any() for rules in files.values())
        self.rest = BENIGN if rest == BENIGN or not (rest or lists_benign) else None
        self._kinds: list[pl.DataFrame] = []  # of rule, in order of precedence
        self._met: set[tuple[str, int]] = set()  # the files and lines of attacks that were found
        self._counts: Counter[str | None] = Counter()

    def label(self, flows: pl.DataFrame) -> pl.DataFrame:
        """The flows with their `label`. Attacks that cover no flow are told in a warning."""
        self._prepare(lambda: [flows])
        labelled = self._label(flows)
        self.check()
        return labelled

    def apply(self, *opened: Inputs) -> None:
        """Make inputs label their flows as they are read. Call `check` when they have been."""
        own = {Path(name).resolve() for name in self._files}  # may lie in a folder of captures
        for inputs in opened:
            others = [it for it in inputs.sources if Path(it.name).resolve() not in own]
            inputs.sources = others or inputs.sources
        sources = [source for inputs in opened for source in inputs.sources]
        if tables := [source for source in sources if source.kind != "flows"]:
            raise InputError(f"{tables[0].name}: a table, which has no hosts and times to label by")

        def first_reading() -> Iterator[pl.DataFrame]:
            for source in sources:
                if not source.rereadable:
                    raise InputError(f"{source.name}: to label a pipe, give --truth-zone")
                format = source.report.format
                yield from source.batches()
                source.report.format = format  # which reading a capture refines

        self._prepare(first_reading)
        for inputs in opened:
            inputs.sources = [_Labelled(source, self) for source in inputs.sources]

    def check(self) -> None:
        """Refuse a truth that fitted no flow, and warn of attacks in it that were not found."""
        if self._counts.total() == self._counts[None]:
            raise InputError(f"{self._name}: covers no flow; check its hosts, dates and time zone")
        for name, rules in self._files.items():
            lines = rules.filter(pl.col("label") != BENIGN)["line"].unique().sort()
            if lost := [line for line in lines if (name, line) not in self._met]:
                message = f"{len(lost):,} of its {len(lines):,} attack rows cover no flow"
                warnings.warn(f"{name}: {message}, first line {lost[0]}", InputWarning, 3)

    def notes(self) -> Iterator[str]:
        """What was inferred, and how the flows read so far were labelled."""
        for name, offset in self.offsets.items():
            hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
            sign = "-" if offset < timedelta() else "+"
            yield f"{name}: its times match the flows' at UTC{sign}{hours:02}:{minutes:02}"
        rest, benign = self._counts[None], self._counts[BENIGN]
        yield (
            f"{self._name}: covers {self._counts.total() - rest - benign:,} attack and {benign:,} "
            f"benign flows; the other {rest:,} count as {self.rest or 'unlabelled'}"
        )

    def _prepare(self, read: Callable[[], Iterable[pl.DataFrame]]) -> None:
        """Settle each file's zone, reading the flows if need be, and start the counts afresh."""
        self._met, self._counts = set(), Counter()
        unsettled = {
            name: single_connections(rules, name)
            for name, rules in self._files.items()
            if not (rules["start_zoned"].all() and rules["end_zoned"].all())
        }
        if unsettled:
            for name, offset in infer_offsets(unsettled, read()).items():
                self.offsets[name] = offset
                self._files[name] = in_utc(self._files[name], offset, name)
        self._kinds = _sort_into_kinds(self._files)

    def _label(self, flows: pl.DataFrame) -> pl.DataFrame:
        # A flow without a time can still meet a rule without one.
        ordered = flows.select(*FIELDS, pl.col("ts").fill_null(_DAWN))
        ordered = ordered.with_row_index("position").sort("ts")
        winner = np.full(len(flows), len(self._kinds))
        for rank, kind in enumerate(self._kinds):
            candidates, keys = _candidates(ordered, kind.row(0, named=True))
            # Windows may overlap, so each stands for the furthest end of those begun so far.
            reach = pl.col("end").cum_max()
            windows = kind.select(*keys, "start", reach.over(keys) if keys else reach)
            joined = _join_by_time(candidates, "ts", windows, "start", keys, "backward")
            covered = joined.filter(pl.col("ts") <= pl.col("end"))["position"].to_numpy()
            winner[covered] = np.minimum(winner[covered], rank)
            if len(covered) and kind["label"][0] != BENIGN:
                met = _join_by_time(kind, "start", candidates, "ts", keys, "forward")
                self._met.update(met.filter(pl.col("ts") <= pl.col("end"))["file", "line"].rows())
        names = pl.Series([*(kind["label"][0] for kind in self._kinds), None], dtype=pl.String)
        labels = names.gather(winner)
        self._counts.update(dict(labels.value_counts().iter_rows()))
        return flows.with_columns(label=labels.fill_null(self.rest) if self.rest else labels)


class _Labelled(Source):
    """A source whose flows get the truth's labels as they are read."""

    labelled = True

    def __init__(self, source: Source, truth: Truth) -> None:
        super().__init__(source.name, source._stored, source.report.format)
        self.report, self._source, self._truth = source.report, source, truth
        self.precedence = source.precedence

    def read(self, kinds: Collection[str], *, statistics: bool = False) -> Iterator[Batch]:
        for kind, rows in self._source.read(kinds, statistics=statistics):
            yield Batch(kind, self._truth._label(rows) if kind == FLOWS else rows)


def _sort_into_kinds(files: dict[str, pl.DataFrame]) -> list[pl.DataFrame]:
    """Group the rules so that one join applies each group, the winning groups first.

    Rules of a kind give the same fields, the same networks and the same label.
    """
    given = {f"has_{name}": pl.col(name).is_not_null() for name in FIELDS}
    given["timed"] = pl.col("start").is_not_null() | pl.col("end").is_not_null()
    networks = {
        f"{name}_network": pl.when(pl.col(name).str.contains("/")).then(name)
        for name in ("src_ip", "dst_ip")
    }
    rules = pl.concat(
        [rules.with_columns(file=pl.lit(name)) for name, rules in files.items()], how="diagonal"
    ).with_columns(
        pl.col("start").fill_null(_DAWN), pl.col("end").fill_null(_DUSK), **given, **networks
    )
    rules = rules.sort(
        -pl.sum_horizontal(*given).cast(pl.Int32),
        pl.sum_horizontal(pl.col(*networks).is_not_null()),
        pl.col("label") == BENIGN,
        "file",
        "line",
    )
    return [kind.sort("start") for kind in rules.partition_by(*given, *networks, "label")]


def _candidates(flows: pl.DataFrame, rule: dict[str, Any]) -> tuple[pl.DataFrame, list[str]]:
    """The flows inside a kind of rule's networks, and the fields that must be equal."""
    if rule["timed"]:
        flows = flows.filter(pl.col("ts") > _DAWN)
    keys = [name for name in FIELDS if rule[name] is not None]
    for name in ("src_ip", "dst_ip"):
        if rule[f"{name}_network"]:
            network = ipaddress.ip_network(rule[name])
            met = flows[name].drop_nulls().unique()
            inside = [address for address in met if ipaddress.ip_address(address) in network]
            flows = flows.filter(pl.col(name).is_in(inside))
            keys.remove(name)
    return flows, keys


def _join_by_time(
    left: pl.DataFrame, on: str, right: pl.DataFrame, to: str, keys: list[str], strategy: Any
) -> pl.DataFrame:
    return left.join_asof(
        right, left_on=on, right_on=to, by=keys or None, strategy=strategy, check_sortedness=False
    )
