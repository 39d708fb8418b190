"""What the channel model sees of a channel. What a sensor cannot show is null, never 0."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.detectors._headers import COUNTS, HEADERS, header_keys
from tocsin.features import domains, services
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import PEER, PEER_CHANNEL, Timeline
from tocsin.kernels.arrays import Labels
from tocsin.kernels.groups import find, group_by
from tocsin.state.day import Day

_FEWEST_GAPS, _STEADY = 3, 0.2  # a gap is steady within this share of the median
_FEWEST_LETTERS = 6  # a shorter label is an abbreviation, however random it looks
_BURST = 1  # second: connections this close together are one check-in
# A country's ending is common in that country. A few are given away, or sold for their letters.
_COMMON_ENDINGS = r"\.(com|net|org|edu|gov|mil|int|goog|app|dev|[a-z]{2})$"
_CHEAP_ENDINGS = r"\.(tk|ml|ga|cf|gq|pw|su|cc|ws)$"


class Channels(NamedTuple):
    features: pl.DataFrame  # a row for each
    of: Labels  # each timing's channel
    first: Labels  # each channel's first timing


def name_standing(channels: Timeline) -> None:
    """Add whether each row's believed name is `well_known` or `dynamic`, if it is not there."""
    if "well_known" in channels:
        return
    channels["well_known"], channels["dynamic"] = np.zeros((2, len(channels)), np.bool_)
    named = np.flatnonzero(channels["vouched"])
    if len(named):
        names = group_by(channels["name_key"][named])
        known = domains.describe(channels.texts("name", named[names.first]))
        channels["well_known"][named] = known["popular"].to_numpy()[names.of]
        channels["dynamic"][named] = known["dynamic"].to_numpy()[names.of]


def measure(timings: Timeline, day: Day) -> Channels:
    groups = timings.groups(PEER_CHANNEL)
    firsts = Timeline(None, timings, groups.first.astype(np.intp))
    rows = pl.concat(
        [_traffic(timings, groups.of), _peers(firsts, day), _headers(timings, groups.of, day)],
        how="horizontal",
    )
    # A sensor that names no service says nothing by not naming this one.
    telling = bool(day.channels["recognised"].any())
    spoke = pl.col("conversed") & telling
    known = pl.col("recognised") | pl.col("nameless").is_not_null() | pl.col("posts").is_not_null()
    rows = rows.with_columns(unrecognised=pl.when(spoke).then(~known))
    return Channels(rows.cast(pl.Float32), groups.of, groups.first)


def _traffic(timings: Timeline, of: Labels) -> pl.DataFrame:
    rows = timings.frame("time", "duration", "flows", "sent", "received", "failed", "recognised")
    flows, start = pl.col("flows"), pl.col("time") - pl.col("duration")
    rows = rows.with_columns(channel=of, start=start).sort("channel", "start")
    gap = pl.when(pl.col("channel").diff() == 0).then(pl.col("start").diff())
    rows = rows.with_columns(
        pl.when(~pl.col("failed")).then(pl.col("sent", "received") / flows).log1p(),
        gap=pl.when(gap > _BURST).then(gap),
    )
    rows = rows.with_columns(typical=pl.median("gap").over("channel"))
    rows = rows.with_columns(steady=(pl.col("gap") / pl.col("typical") - 1).abs() <= _STEADY)
    sums = rows.group_by("channel").agg(
        pl.any("recognised"),
        connections=flows.sum(),
        gaps=pl.count("gap"),
        steadiness=pl.mean("steady"),
        failures=(flows * pl.col("failed")).sum() / flows.sum(),
        longest=pl.max("duration"),
        sent=pl.mean("sent"),
        received=pl.mean("received"),
    )
    several = pl.when(pl.col("gaps") >= _FEWEST_GAPS)
    return (
        sums.sort("channel")
        .drop("channel")
        .with_columns(
            pl.col("sent", "received").exp() - 1,
            # A few steady gaps may be chance.
            steadiness=several.then(pl.col("steadiness") * pl.col("gaps") / (pl.col("gaps") + 1)),
            conversed=(pl.col("sent") > 0) & (pl.col("received") > 0),
        )
    )


def _peers(firsts: Timeline, day: Day) -> pl.DataFrame:
    channels, vouched = day.channels, firsts["vouched"]
    sharing = channels.where(channels.among(PEER, firsts))
    pairs = sharing["peer_key"][sharing.groups((*PEER, "src_key")).first]
    peers = group_by(pairs)
    clients = peers.sizes[find(firsts["peer_key"], pairs[peers.first])]

    names = pl.repeat(None, len(firsts), dtype=pl.String, eager=True)
    if vouched.any():
        names = channels.texts("name", firsts.places_in(channels)).set(pl.Series(~vouched), None)
    known = domains.describe(names) if vouched.any() else _NO_NAMES.clear(len(names))
    unlisted = known["domain"].set(known["popular"].fill_null(True), None)
    label = known["domain"].str.extract(r"^([^.]+)")
    internal = firsts["direction"] == INTERNAL
    web = firsts.uses(80, 443) | firsts["proxied"]
    usual = firsts.uses(*services.MAIL, *services.MESSAGING, *services.LOGINS, *services.OTHERS)
    sees_dns = pl.lit(bool(channels["resolved"].any()))
    named = pl.when(pl.col("domain").is_not_null())
    listed = (pl.col("known") | pl.col("hosted")) & ~pl.col("dynamic")
    has_name = pl.Series(firsts["name_key"] != 0)
    return known.with_columns(known=domains.is_known(unlisted)).select(
        udp=firsts["udp"],
        odd_port=~web & ~usual,
        known_service=usual,
        internal=internal,
        clients=clients,
        edge=domains.at_an_edge(firsts["dst_prefix"]) & ~vouched,
        unnamed=pl.when(sees_dns | pl.lit(has_name)).then(~pl.lit(has_name)),
        forged=pl.lit(has_name) & ~vouched,
        popular="popular",
        listed=listed & ~pl.col("popular"),
        unlisted=named.then(~listed & ~pl.col("popular")),
        dynamic=pl.col("dynamic").fill_null(False),
        randomness=pl.when(label.str.len_bytes() >= _FEWEST_LETTERS).then(
            pl.Series(domains.randomness(label) if vouched.any() else [0.0])
        ),
        rare_ending=~pl.col("domain").str.contains(_COMMON_ENDINGS)
        | pl.col("domain").str.contains(_CHEAP_ENDINGS),
        proxied=firsts["proxied"],
    )


_NO_NAMES = pl.DataFrame(
    schema={"domain": pl.String} | dict.fromkeys(("popular", "hosted", "dynamic"), pl.Boolean)
)


def _headers(timings: Timeline, of: Labels, day: Day) -> pl.DataFrame:
    """A channel's are those of all the addresses and names that it has."""
    keys = header_keys(*(timings[it] for it in ("src_key", "dst_key", "port", "name_key")))
    firsts = group_by(keys, of.astype(np.uint64)).first
    owners = pl.DataFrame({"key": keys[firsts], "channel": of[firsts]})
    headers = day.rows(HEADERS.table)
    if headers.is_empty():
        names = ("key", "minutes", "paths", "agent", "ja4", *COUNTS)
        headers = pl.DataFrame(schema=dict.fromkeys(names, pl.UInt64))
    client = pl.when(pl.col("agent") > 0).then("agent").when(pl.col("ja4") > 0).then("ja4")
    headers = headers.with_columns(client=client).with_columns(
        uses=pl.when(pl.col("client").is_not_null()).then(pl.len().over("client"))
    )
    sums = owners.join(headers, "key").group_by("channel").agg(
        pl.sum(*COUNTS),
        pl.col("minutes", "paths").bitwise_or().bitwise_count_ones(),
        agents_peers=pl.min("uses"),
    )  # fmt: skip
    sums = pl.DataFrame({"channel": np.arange(of.max() + 1, dtype=of.dtype)}).join(
        sums, "channel", "left", maintain_order="left"
    )

    def share(name: str, among: str = "requests") -> pl.Expr:
        return pl.when(pl.col(among) > 0).then(pl.col(name) / pl.col(among)).alias(name)

    asked = pl.when(pl.col("exchanges") > 0)
    return sums.select(
        *(share(it, "hellos") for it in ("nameless", "outdated", "multiplexed")),
        share("self_signed", "certified"),
        *map(share, ("posts", "agentless", "referred", "by_address", "to_scripts", "to_files")),
        "agents_peers",
        requests=asked.then("exchanges"),
        active_minutes=asked.then("minutes"),
        requests_a_path=pl.when(pl.col("requests") > 0).then(pl.col("requests") / pl.col("paths")),
        unreferred_browser=(share("as_browser") - share("referred")).clip(0),
        programs=asked.then(pl.col("programs") > 0),
    )
