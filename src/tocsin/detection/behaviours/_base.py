"""What every behaviour is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tocsin.features.baselines import Baselines
from tocsin.features.timeline import Group, Timeline
from tocsin.kernels.arrays import Mask, Numbers

LOW, MEDIUM, HIGH = range(3)

SOURCE: Group = ("src_key",)
DESTINATION: Group = ("dst_key",)
PAIR: Group = ("dst_key", "src_key")
CHANNEL: Group = ("channel",)
SERVER: Group = ("dst_key", "service_key")
CLIENT: Group = ("service_key", "src_key")


@dataclass
class Scene:
    """What a test may look at."""

    flows: Timeline
    since: float  # flows that ended before this have been judged already
    baselines: Baselines
    strictness: float  # multiplies the counts that tests ask for
    mark: int = 0  # of the behaviour that is being tested

    def recent(self, seconds: float) -> Mask:
        """The flows that a window of this width can reach from those not yet judged."""
        return self.flows["end"] >= self.since - seconds

    def busy(
        self, flows: Timeline, by: Group, least: float, counted: Mask | None = None
    ) -> Timeline:
        """Leave out the groups with too few flows to fire the test, unless it has fired on them."""
        return flows.crowded(by, least, counted, flows["fired"] & (flows["mark"] == self.mark))


@dataclass
class Finding:
    """A test's result. Where it fires on a flow, the nearby flows of that group are marked too."""

    flows: Timeline  # all that could be marked
    group: Group
    excess: Numbers  # the evidence as a multiple of the threshold: the test fires from 1
    level: int | NDArray[Any]
    amount: float | NDArray[Any] = 0.0  # two measurements for the reason to quote
    detail: float | NDArray[Any] = 0.0
    reach: float = 0.0  # how many seconds of earlier flows are marked
    linger: float = 0.0  # and how many of later ones
    paced: bool = False  # reach and linger count in multiples of `detail`, not in seconds
    runs: NDArray[Any] | None = None  # marks reach only flows with the same value here


class Summary(NamedTuple):
    """An incident, in the phrases that reasons are built from."""

    source: str  # an address, or "30 hosts"
    destination: str
    service: str  # "tcp/22", or "1,000 ports"
    flows: int
    failed: int
    span: str  # "in 5 minutes"
    packets: int
    bytes: int
    sent: float  # payload from the sources
    amount: float  # as in the strongest Finding
    detail: float


@dataclass(frozen=True)
class Behaviour:
    """A test, and how what it finds is reported.

    `incident` names the fields that flows share with the rest of their incident, and `scope` the
    fields to which a benign verdict is confined: any of `source`, `destination` and `service`.
    """

    name: str
    family: str
    test: Callable[[Scene], Finding]
    incident: tuple[str, ...]
    scope: tuple[str, ...]
    reason: Callable[[Summary], str]


def only(condition: Mask, excess: NDArray[Any]) -> Numbers:
    return np.where(condition, excess, 0.0)
