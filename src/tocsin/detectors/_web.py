"""Attacks on web servers: injection, scans for weak spots, guessing, and holding them open."""

from typing import Annotated, ClassVar

import polars as pl

from tocsin.detectors._base import LOW, MEDIUM, Detector, Evidence, Summary, threshold
from tocsin.detectors._records import RecordDetector, claimed, most_within, some
from tocsin.features import services
from tocsin.features.fields import INBOUND, OUTBOUND
from tocsin.features.timeline import CHANNEL, MINUTE, Timeline
from tocsin.state.day import Day
from tocsin.state.events import subjects_by

_MISSING, _LOGIN = "missing", "login"
_LOGIN_PATH = r"(?i)log.?[io]n|sign.?in|auth|xmlrpc|session"
_WINDOW = 5 * MINUTE
_OUTSIDERS = 20  # times as much from the Internet, which tries a little of this on every server
_FROM_OUTSIDE = pl.col("direction") == INBOUND


def _suspect(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    status, posts = pl.col("status"), pl.col("method") == "POST"
    # Windows' own logins take a refusal or two on every connection.
    refused = status.is_in([401, 403]) & ~pl.col("port").is_in(services.REMOTE_ADMINISTRATION)
    detail = pl.coalesce(
        "injection",
        pl.when(posts & pl.col("path").str.contains(_LOGIN_PATH) & (refused | (status < 400))).then(
            pl.lit(_LOGIN)
        ),
        pl.when(status.is_in([400, 403, 404, 405, 501]) & ~pl.col("referred")).then(
            pl.lit(_MISSING)
        ),
    )
    return records.with_columns(subject="path", detail=detail).drop_nulls("detail")


class WebAttack(RecordDetector, frozen=True):
    """Requests that try injections, paths that are not there, or passwords at a login page."""

    name = "web-attack"
    family = "web-attack"
    technique = "T1190"
    incident = ("destination",)
    scope = ("local source", "destination", "service")
    by_host = True
    events = (subjects_by("web", MINUTE, _suspect, "http"),)

    injections: Annotated[float, threshold("Requests with an injection in 5 minutes.")] = 2
    missing_paths: Annotated[
        float, threshold("Paths in 5 minutes that are refused or missing, with no referrer.")
    ] = 20
    logins: Annotated[float, threshold("Posts to a login page in 5 minutes.")] = 60

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        by, detail = ("src_key", "dst_key"), pl.col("detail")
        missing, login = detail == _MISSING, detail == _LOGIN
        # A crawler or an updater misses files on the Internet all day.
        paths = pl.col("subject").filter(missing).n_unique() / pl.when(
            pl.first("direction") == OUTBOUND
        ).then(10).otherwise(1)
        excess = pl.max_horizontal(
            most_within(_WINDOW, (pl.col("flows") * (~missing & ~login)).sum(), *by)
            / self.injections,
            most_within(_WINDOW, paths, *by) / self.missing_paths,
            most_within(_WINDOW, (pl.col("flows") * login).sum(), *by) / self.logins,
        )
        level = pl.when(_FROM_OUTSIDE & (excess < _OUTSIDERS)).then(LOW).otherwise(MEDIUM)
        kinds = detail.replace(_KINDS).alias("kind")
        return claimed(
            rows.with_columns(kinds),
            excess,
            level,
            kinds=some("kind", *by),
            examples=some("subject", *by),
        )

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} sent {it.flows:,} requests to {it.service} on {it.destination} {it.span} "
            f"that tried {it.measures['kinds']}, such as at {it.measures['examples']}."
        )


_KINDS = {
    _MISSING: "paths that are not there",
    _LOGIN: "one login after another",
    "sql": "SQL injection",
    "script": "script injection",
    "traversal": "path traversal",
    "command": "command injection",
}


class SlowFlood(Detector, frozen=True):
    """Many connections to a web server that are held open with a request that never ends."""

    name = "slow-flood"
    family = "flood"
    technique = "T1499"
    incident = ("destination",)
    scope = ("source", "destination", "service")
    flags: ClassVar = {
        "stalled": pl.col("tcp")
        & pl.col("answered")
        & (pl.col("duration") >= 20)
        & (pl.col("sent") > 0)
        & (pl.col("received") < 600)  # at most the server's word that it has given up
        & (pl.col("src_packets") >= 5)
        & (pl.col("sent") < 100 * pl.col("duration"))
        & (pl.col("port").is_in(services.WEB) | (pl.col("service") == "http"))
    }
    reads = pl.col("stalled")

    connections: Annotated[float, threshold("Connections that are open at once.")] = 100

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = channels.where(channels["stalled"] & ~channels["proxied"])
        return rows.crowded(CHANNEL, self.connections, rows["flows"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        held = timings.total(CHANNEL, _WINDOW, timings["flows"] * timings["duration"])
        at_once = held / timings["duration"].clip(MINUTE, _WINDOW)
        return Evidence(
            timings,
            CHANNEL,
            at_once / self.connections,
            MEDIUM,
            {"open": at_once},
            _WINDOW,
            _WINDOW,
        )

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} held about {it.measures['open']:,.0f} connections to {it.service} on "
            f"{it.destination} open at once {it.span}, with requests that were never answered."
        )
