"""What a site has reported, so that each piece of news is told once, by whichever run comes first.

An incident is news when it is new, reopened or more severe than when it was told. So is each local
host that joins a beacon, since that is one more host to clean.
"""

import time
from typing import NamedTuple

import polars as pl

from tocsin.detection.record import SEVERITIES
from tocsin.features.timeline import DAY
from tocsin.site.board import NOT_CLOSED, Board
from tocsin.site.store import Store

# What leaves the site, as under a passing `--allow`, may return unannounced for this long.
REMEMBERED = DAY

# A *fact* is an incident, for which `host` is null, or one host of it.
_FACT = ("id", "host")
_TOLD = pl.Schema(
    {"id": pl.String(), "host": pl.String(), "level": pl.UInt8(), "gone_since": pl.Float64()}
)


class News(NamedTuple):
    incidents: pl.DataFrame
    facts: pl.DataFrame  # what is new about them


def news_between(before: Board, after: Board) -> News:
    return _beyond(_facts(before).filter("open"), after)


class Told:
    """The stored facts that have reached the user.

    Report first and `add` afterwards: a failure can then repeat a report, but cannot lose one.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def untold(self, board: Board) -> News:
        return _beyond(self._read(), board)

    def add(self, news: News) -> None:
        if len(news.facts):
            with self._store.transaction():
                others = self._read().join(news.facts, _FACT, "anti", nulls_equal=True)
                self._store.put_frame("told", pl.concat([others, news.facts], how="diagonal"))

    def follow(self, board: Board) -> None:
        """Forget what verdicts have closed or is long gone, which is news if it comes back."""
        told, now = self._read(), time.time()
        current = _facts(board).rename({"level": "level_now"})
        gone, gone_since = pl.col("open").is_null(), pl.col("gone_since").fill_null(now)
        kept = (
            told.join(current, _FACT, "left", nulls_equal=True, maintain_order="left")
            .filter(gone | pl.col("open"), gone_since > now - REMEMBERED)
            .select(
                *_FACT,
                level=pl.min_horizontal("level", "level_now"),
                gone_since=pl.when(gone).then(gone_since),
            )
        )
        if not kept.equals(told):
            self._store.put_frame("told", kept)

    def _read(self) -> pl.DataFrame:
        return self._store.table("told", _TOLD)


def _facts(board: Board) -> pl.DataFrame:
    """Each with its `level`, and whether it is `open`."""
    level = pl.col("severity").cast(pl.Enum(SEVERITIES)).to_physical().cast(pl.UInt8)
    wholes = board.incidents.select(
        "id", host=pl.lit(None, pl.String), level=level, open=NOT_CLOSED
    )
    calling_out = board.incidents.filter(family="c2", direction="outbound")
    hosts = (
        board.pieces.join(calling_out, "id", "semi")
        .drop_nulls("scope_source")
        .group_by("id", host=pl.col("scope_source").cast(pl.String))
        .agg(level=pl.lit(0, pl.UInt8), open=~pl.all("closed"))
    )
    return pl.concat([wholes, hosts])


def _beyond(known: pl.DataFrame, board: Board) -> News:
    known = known.select(*_FACT, known_level="level")
    both = _facts(board).filter("open").join(known, _FACT, "left", nulls_equal=True)
    facts = both.filter((pl.col("level") > pl.col("known_level")).fill_null(True))
    incidents = board.incidents.filter(pl.col("id").is_in(facts["id"].implode()))
    return News(incidents, facts.select(*_FACT, "level"))
