"""The signs that the channel model weighs. Each is from 0 to 1, and 0 where it cannot be seen."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tocsin.features.timeline import HOUR, MINUTE
from tocsin.kernels.arrays import Mask, Numbers


class Sign(NamedTuple):
    strength: pl.Expr
    telling: str | None = None  # of a sign that speaks against a channel; `{}` is its `figure`
    figure: str | None = None  # a feature


def _of(feature: str) -> pl.Expr:
    return pl.col(feature).fill_null(0)


def _ramp(value: pl.Expr, none: float, full: float) -> pl.Expr:
    return ((value - none) / (full - none)).clip(0, 1)


def _log_ramp(value: pl.Expr, none: float, full: float) -> pl.Expr:
    return _ramp(value.log(), np.log(none), np.log(full))


_OUTSIDE, _TCP = 1 - _of("internal"), 1 - _of("udp")
_UNCOMMON = 1 - _of("known_service")  # mail clients, for one, are often old
_UNLISTED, _LISTED, _POPULAR = (_of(it) for it in ("unlisted", "listed", "popular"))
_UNREFERRED = 1 - _of("referred")
_CHECK_INS = pl.max_horizontal("connections", "active_minutes")
_EXCHANGES = pl.max_horizontal("connections", "requests")

SIGNS = {
    "repeats": Sign(_log_ramp(_CHECK_INS, 2, 100), "it came back again and again"),
    "rhythm": Sign(
        _ramp(_of("steadiness"), 0.3, 0.9), "{:.0%} of its gaps were about the same", "steadiness"
    ),
    "lasting": Sign(
        _log_ramp(pl.col("longest"), 3 * MINUTE, HOUR / 2) * _TCP,
        "one connection lasted {:,.0f} s",
        "longest",
    ),
    "odd_port": Sign(_of("odd_port") * _TCP, "no common service uses the port"),
    "unnamed": Sign(_of("unnamed") * _OUTSIDE * _TCP, "the address was never looked up"),
    "forged": Sign(_of("forged"), "DNS did not give this address for the name"),
    "unlisted": Sign(_UNLISTED, "the domain is not among the best-known million"),
    "dynamic": Sign(_of("dynamic"), "the name is at a dynamic DNS service"),
    "made_up": Sign(_ramp(pl.col("randomness"), 4.5, 7) * _UNLISTED, "the domain looks made up"),
    "rare_ending": Sign(_of("rare_ending") * _UNLISTED, "the domain has an uncommon ending"),
    "dead_domain": Sign(
        _of("failures") * _UNLISTED * _log_ramp(_CHECK_INS, 3, 30),
        "it kept trying though {:.0%} of its connections failed",
        "failures",
    ),
    "unrecognised": Sign(
        _of("unrecognised") * _TCP * _UNCOMMON,
        "it spoke neither TLS nor HTTP nor another known protocol",
    ),
    "nameless": Sign(_of("nameless") * _UNCOMMON, "its TLS named no server"),
    "self_signed": Sign(_of("self_signed"), "the certificate is self-signed"),
    "outdated": Sign(_of("outdated") * _UNCOMMON, "it used an outdated version of TLS"),
    "posts": Sign(
        _ramp(_of("posts"), 0, 0.5) * _UNREFERRED, "{:.0%} of its requests were uploads", "posts"
    ),
    "agentless": Sign(_of("agentless"), "its requests named no user agent"),
    "false_browser": Sign(
        _of("unreferred_browser"), "it called itself a browser, but gave no referrer"
    ),
    "by_address": Sign(_of("by_address"), "its requests named the server by a bare address"),
    "scripts": Sign(_of("to_scripts") * _UNREFERRED, "it asked for scripts, not files"),
    "program": Sign(_of("programs") * (1 - _LISTED - _POPULAR), "it fetched a program"),
    "same_paths": Sign(
        _log_ramp(pl.col("requests_a_path"), 2, 10), "it asked for the same paths again and again"
    ),
    "talkative": Sign(
        _log_ramp(pl.col("sent") / pl.col("received"), 0.5, 2) * _TCP, "it sent more than it got"
    ),
    # These speak for a channel.
    "popular": Sign(_POPULAR),
    "listed": Sign(_LISTED),
    "edge": Sign(_of("edge")),
    "udp": Sign(_of("udp")),
    "local_errand": Sign(_of("internal") * _log_ramp(_EXCHANGES, 30, 3)),
    "bulky": Sign(_log_ramp(pl.col("received"), 1e4, 1e6) * (1 - _of("programs"))),
    "common_service": Sign(_of("known_service")),
    "referred": Sign(_of("referred")),
    "files": Sign(_of("to_files")),
    "common_client": Sign(_log_ramp(pl.col("agents_peers"), 2, 20)),
    "ordinary_tls": Sign(
        pl.coalesce(1 - pl.col("nameless"), _of("proxied") * pl.col("posts").is_null())
        * (1 - _of("self_signed"))
        * (1 - _of("dynamic"))
    ),
    "multiplexed": Sign(_of("multiplexed")),
    "shared": Sign(_log_ramp(pl.col("clients"), 2, 30)),
    "passing": Sign(_ramp(_EXCHANGES, 3, 1) * (_of("longest") < MINUTE)),
}


def strengths(features: pl.DataFrame) -> Numbers:
    """A row for each channel, and a column for each sign."""
    signs = (it.strength.cast(pl.Float64).alias(name) for name, it in SIGNS.items())
    return features.select(signs).fill_nan(0).fill_null(0).to_numpy()


def has_headers(features: pl.DataFrame) -> Mask:
    """Whether the sensor could show more of each channel than its flows."""
    seen = pl.any_horizontal(pl.col("unnamed", "requests", "nameless").is_not_null())
    return features.select(seen).to_series().to_numpy()
