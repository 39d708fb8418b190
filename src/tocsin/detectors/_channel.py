"""Command and control, as the channel model sees it in rhythm, sizes, names and headers."""

from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors import _channel_model
from tocsin.detectors._base import (
    CROSSING,
    HIGH,
    LOW,
    MEDIUM,
    Detector,
    Evidence,
    Summary,
    parameter,
    threshold,
)
from tocsin.detectors._channel_features import measure, name_standing
from tocsin.detectors._channel_signs import SIGNS, has_headers
from tocsin.detectors._headers import HEADERS
from tocsin.features import services
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import DAY, MINUTE, PEER_CHANNEL, SOURCE, Timeline
from tocsin.kernels.arrays import Mask, Numbers
from tocsin.state.day import Day
from tocsin.state.placement import is_popular

# A channel that looks like browsing is judged only once it has so many connections, or a long one.
_TO_A_NAME, _TO_THE_POPULAR = 3, 12
_LONG = 10 * MINUTE
_MOST_CAUSES, _LEAST_WEIGHT = 4, 0.25  # in log-odds
_FEWEST_EXCHANGES = 3
_SURE = 20  # times the odds that are needed
_TOGETHER, _CROWD = 2, 20  # weak channels add up to so many whole ones, among so many judged

# Inside a network, web traffic to a bare address is all that is told from the usual.
_LOCAL_WEB = pl.all_horizontal(
    pl.col("direction") == INTERNAL,
    pl.col("service").is_in(["http", "ssl"]),
    ~pl.col("resolved"),
    ~pl.col("port").is_in([*services.REMOTE_ADMINISTRATION, *services.MAIL, *services.WINDOWS]),
)


class Channel(Detector, frozen=True):
    """A channel that the built-in model takes for command and control."""

    name = "channel"
    family = "c2"
    technique = "T1071"
    incident = ("peer",)
    scope = ("source", "peer", "service")
    by_host = True
    flags: ClassVar = {
        "recognised": pl.col("recognised"),
        "long": pl.col("duration") >= _LONG,
        "local_web": _LOCAL_WEB,
    }
    reads = (CROSSING | pl.col("local_web")) & pl.col("asks") & ~pl.col("housekeeping")
    events = (HEADERS,)

    odds: Annotated[float, threshold("The model's odds for it, of which 1 is even.")] = 3
    weak_share: Annotated[
        float,
        parameter("From this share of those odds it is low, and adds up with the host's others."),
    ] = 0.3

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        name_standing(channels)
        leaving = (channels["direction"] != INTERNAL) & ~channels["outsider"]
        rows = channels.where(
            (leaving | channels["local_web"])
            & (channels["tcp"] | channels["udp"])
            & channels["asks"]
            & ~channels["housekeeping"]
        )
        if not (channels["name_key"].any() or len(day.rows(HEADERS.table))):
            # As flows alone, only a rhythm tells the web's channels apart, as `beacon` sees.
            rows = rows.where(~rows.uses(*services.WEB))
        rows = rows.where(_enough(rows))
        return rows.where(rows.overall(PEER_CHANNEL, rows["time"] >= day.start) > 0)

    def shortlist(self, rows: Timeline, day: Day) -> Timeline:
        return rows

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        if not len(timings):
            return Evidence(timings, PEER_CHANNEL, np.zeros(0), LOW, {})
        channels = measure(timings, day)
        odds, shares = _channel_model.built_in().assess(channels.features)
        excess = odds / self.odds
        hosts = Timeline(None, timings, channels.first.astype(np.intp))
        weak = excess >= self.weak_share
        # Weak channels of one host bear each other out, unless it has so many by being busy.
        together = hosts.overall(SOURCE, np.minimum(excess, 1) * weak)
        crowd = np.maximum(hosts.overall(SOURCE) / _CROWD, 1)
        # Some odd exchange or other is on every network. An implant stays, or comes back.
        persists = hosts.overall(SOURCE, _persistence(channels.features) * weak) >= 1
        grave = (excess >= 1) | (together / crowd >= _TOGETHER)
        level = np.select([~persists, excess >= _SURE, grave], [LOW, HIGH, MEDIUM], LOW)
        # Flows alone leave too many channels in doubt for each to be worth a low finding.
        weak &= (level > LOW) | has_headers(channels.features)
        kept = weak[channels.of]
        of = (weak.cumsum() - 1)[channels.of[kept]]
        measures = _causes(channels.features.filter(weak), shares[weak])
        measures["score"] = (odds / (1 + odds))[weak]
        return Evidence(
            timings.where(kept),
            PEER_CHANNEL,
            (excess[weak] / self.weak_share)[of],
            level[weak][of],
            {name: values[of] for name, values in measures.items()},
            reach=2 * DAY,
        )

    @staticmethod
    def reason(it: Summary) -> str:
        causes = [
            sign.telling.format(it.measures[name])
            for name, sign in SIGNS.items()
            if sign.telling and name in it.measures
        ]
        return (
            f"{it.source} made {wording.counted(it.flows, 'connection')} to {it.destination} on "
            f"{it.service} {it.span} that the channel model scores up to "
            f"{it.measures['score']:.2f} as command and control"
            + (f": {wording.listed(causes)}." if causes else ".")
        )


def _enough(rows: Timeline) -> Mask:
    web = rows.uses(*services.WEB) | rows["proxied"]
    needed = np.select(
        [
            rows["failed"] & (rows["name_key"] == 0),  # the scans' and `calling`'s to judge
            rows["well_known"] | is_popular(rows),
            rows["failed"] | rows["midstream"] & ~rows["recognised"],
            web & rows["vouched"] & rows["encrypted"] & ~rows["dynamic"],
        ],
        [np.inf, _TO_THE_POPULAR, _TO_A_NAME, _TO_A_NAME],
        1,
    )
    return rows.overall(PEER_CHANNEL, np.where(rows["long"], 1, rows["flows"] / needed)) >= 1 - 1e-9


def _persistence(features: pl.DataFrame) -> Numbers:
    exchanges = pl.max_horizontal("connections", "requests") / _FEWEST_EXCHANGES
    return (
        features.select(pl.max_horizontal(exchanges, pl.col("longest") / MINUTE))
        .to_series()
        .to_numpy()
    )


def _causes(features: pl.DataFrame, shares: Numbers) -> dict[str, Numbers]:
    """The figures of the signs that did most for each score, and NaN for the rest."""
    least = np.maximum(np.sort(shares, axis=1)[:, -_MOST_CAUSES], _LEAST_WEIGHT)
    return {
        name: np.where(share >= least, features[sign.figure] if sign.figure else 1, np.nan)
        for (name, sign), share in zip(SIGNS.items(), shares.T, strict=True)
        if (share >= least).any()
    }
