"""How a detector is declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import HOUR, Group, Timeline
from tocsin.kernels.arrays import Mask, Numbers
from tocsin.state.day import Day
from tocsin.state.events import Events
from tocsin.storage.tables import Table

LOW, MEDIUM, HIGH = range(3)

# Flows that may cross the network's border, as far as is known when they are read.
CROSSING = (pl.col("direction") != INTERNAL) & ~pl.col("multicast")
_LARGEST = 1e15  # of a parameter; it keeps out infinity

Measure = float | NDArray[Any]


def parameter(description: str) -> msgspec.Meta:
    """Describes a number above 0 that the settings can change."""
    return msgspec.Meta(description=description, gt=0, le=_LARGEST)


def threshold(description: str) -> msgspec.Meta:
    """Describes a parameter that the sensitivity scales: more of it asks for more evidence."""
    return msgspec.Meta(description=description, gt=0, le=_LARGEST, extra={"scaled": True})


@dataclass
class Evidence:
    """What a detector makes of some rows. Where it fires, it claims its group's nearby rows."""

    rows: Timeline  # of the day's activity or timings: all that could be claimed
    group: Group
    excess: Numbers  # the evidence as a multiple of the threshold: it fires from 1
    level: int | NDArray[Any]
    measures: Mapping[str, Measure] = field(default_factory=dict)  # for the reason to quote
    reach: Measure = 0.0  # how many seconds of earlier rows are claimed
    linger: Measure = 0.0  # and how many of later ones


class Summary(NamedTuple):
    """Some findings, in the phrases that reasons are built from."""

    source: str  # an address, or "30 hosts"
    destination: str
    service: str  # "22/tcp", or "1,000 ports"
    flows: int
    failed: int
    span: str  # "in 5 minutes"
    packets: int
    bytes: int
    sent: float  # payload from the sources
    measures: Mapping[str, Any]  # of the strongest finding


class Detector(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A subclass declares a detector. Its fields are its parameters.

    `incident`, `scope` and `news` each list some of `source`, `destination` and `service`.
    A scope with `local source` names a local host, and leaves open which outsider it is.
    `peer` is the destination by its name, where it has one that can be believed.
    """

    name: ClassVar[str]
    family: ClassVar[str]
    technique: ClassVar[str]  # in MITRE ATT&CK
    incident: ClassVar[tuple[str, ...]]  # what findings share with the rest of their incident
    scope: ClassVar[tuple[str, ...]]  # what a finding is about, and so what a verdict covers
    scope_name: ClassVar[str | None] = None  # what verdicts call it, if not by its family
    news: ClassVar[tuple[str, ...] | None] = None  # what makes a finding new, if not its scope

    by_host: ClassVar[bool] = False  # whether a host's grave incidents of its family are one

    flags: ClassVar[Mapping[str, pl.Expr]] = {}  # yes-or-no fields of its own, for state to keep
    reads: ClassVar[pl.Expr]  # the flows that it could claim, whose timings state must keep
    timed: ClassVar[bool] = True  # whether `find` reads their timings, or goes by the hour
    events: ClassVar[tuple[Events, ...]] = ()  # what it needs of records of headers
    remembers: ClassVar[tuple[Table, ...]] = ()  # what it hands from day to day

    ambient: ClassVar[bool] = (
        False  # it claims only what nothing else does, and the model may clear it
    )
    independent: ClassVar[bool] = False  # it neither explains others' flows nor yields its own
    names_answers: ClassVar[bool] = False  # its incidents say which targets answered

    enabled: bool = True

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        """The channels that could make it fire, by their totals for today and yesterday."""
        raise NotImplementedError

    def shortlist(self, rows: Timeline, day: Day) -> Timeline:
        """If it is timed, the candidates' hourly rows that it needs: by default, an hour back."""
        return rows.where(rows["last"] >= day.start - HOUR)

    def find(self, rows: Timeline, day: Day) -> Evidence:
        """Judge hourly rows, or their `day.timings`. Look only backwards from each row."""
        raise NotImplementedError

    @staticmethod
    def reason(it: Summary) -> str:
        raise NotImplementedError

    @classmethod
    def parameters(cls) -> dict[str, msgspec.Meta]:
        declared = msgspec.structs.fields(cls)
        return {it.name: it.type.__metadata__[0] for it in declared if it.name != "enabled"}

    def scaled(self, strictness: float) -> Self:
        names = [name for name, about in self.parameters().items() if about.extra]
        return msgspec.structs.replace(self, **{it: getattr(self, it) * strictness for it in names})


def only(condition: Mask, excess: NDArray[Any]) -> Numbers:
    return np.where(condition, excess, 0.0)
