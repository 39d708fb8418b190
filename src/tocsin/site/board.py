"""The site's list of incidents: the ledger as the verdicts and the current model leave it."""

from typing import NamedTuple

import polars as pl

from tocsin.detection.approvals import find_approvals
from tocsin.detection.behaviours import MEDIUM
from tocsin.detection.incidents import by_urgency, describe_incidents, number_incidents
from tocsin.detection.judgement import SOFT_SIGNALS, Judge
from tocsin.detection.ledger import Ledger
from tocsin.detection.record import INCIDENT_SCHEMA
from tocsin.features.traits import INBOUND

NOT_CLOSED = pl.col("status") != "closed"

PIECE_SCHEMA = pl.Schema(
    {
        "piece": pl.UInt64(),
        "id": pl.String(),
        "signal": pl.String(),
        "family": pl.String(),
        "scope_family": pl.String(),
        "scope_source": pl.String(),
        "scope_destination": pl.String(),
        "scope_service": pl.String(),
        "level": pl.UInt8(),
        "flows": pl.Int64(),
        "approval": pl.Int64(),
        "closed": pl.Boolean(),
        "confirmed": pl.Boolean(),
    }
)


class Board(NamedTuple):
    incidents: pl.DataFrame  # closed ones too, most urgent first
    pieces: pl.DataFrame  # of PIECE_SCHEMA


def updated(
    stored: Board, ledger: Ledger, judge: Judge, called: Ledger, *, close_lost: bool, quick: bool
) -> Board:
    """The board that follows from a ledger, or `stored` itself if `quick` finds no change.

    `called` holds the flows that verdicts called attacks. If `quick`, only the incidents whose
    pieces have changed are described again.

    An incident loses all its pieces when verdicts clear its pending flows, and `close_lost` then
    keeps it, closed. Otherwise it goes: a better explanation has taken its flows over, or they are
    allowed or forgotten.
    """
    pieces = PIECE_SCHEMA.to_frame()
    if ledger:
        pieces = _review_pieces(ledger, judge, called, stored.pieces)
    stale, current = pieces, INCIDENT_SCHEMA.to_frame()
    if quick:
        changed = pl.col("id").is_in(_changed_ids(pieces, stored.pieces).implode())
        stale = pieces.filter(changed)
        if stale.is_empty() and len(pieces) == len(stored.pieces):
            return stored
        current = stored.incidents.filter(~changed).join(pieces, "id", "semi")
        ledger = ledger.only(stale)
    if len(stale):
        current = pl.concat([current, _list_incidents(stale, ledger, judge)])
    lost = stored.incidents.join(current, "id", "anti")
    if not close_lost:
        lost = lost.join(stored.pieces, "id", "anti")  # closed in that way before
    current = pl.concat([current, lost.with_columns(status=pl.lit("closed"))])
    return Board(_revised(current, stored.incidents), pieces.select(*PIECE_SCHEMA))


def _review_pieces(
    ledger: Ledger, judge: Judge, called: Ledger, earlier: pl.DataFrame
) -> pl.DataFrame:
    """Give each piece its incident's `id`, and say whether verdicts close or confirm it."""
    pieces = number_incidents(ledger["pieces"])
    # An incident keeps its name when older flows turn up, or its first day is forgotten.
    names = earlier.select("piece", name="id")
    pieces = pieces.join(names, "piece", "left", maintain_order="left")
    pieces = pieces.with_columns(
        id=pl.coalesce(pl.col("name").drop_nulls().first().over("id"), "id")
    )

    soft = pl.col("signal").is_in(SOFT_SIGNALS)
    doubtful = ledger["evidence"].filter(soft)
    flagged = judge.decide(doubtful).filter("attack") if len(doubtful) else doubtful
    attacked = called["pieces"]["piece"] if called else pieces["piece"].clear()
    approval = pl.lit(find_approvals(pieces, judge.approvals))
    confirmed = pl.col("piece").is_in(attacked.implode())
    confirmed |= find_approvals(pieces, judge.confirmations).is_not_null()
    closed = approval.is_not_null() | soft & ~pl.col("piece").is_in(flagged["piece"].implode())
    # The Internet's probes are attacks, and are still nothing to act on.
    raised = (
        confirmed & (pl.col("signal") != "background") & pl.col("direction").ne_missing(INBOUND)
    )
    return pieces.with_columns(
        approval=approval,
        closed=closed,
        confirmed=confirmed & ~closed,
        level=pl.when(raised).then(pl.col("level").clip(MEDIUM)).otherwise("level"),
    )


def _changed_ids(pieces: pl.DataFrame, earlier: pl.DataFrame) -> pl.Series:
    """The incidents that have gained, lost or changed a piece."""
    both = pl.concat([pieces.select(*PIECE_SCHEMA), earlier], how="vertical_relaxed")
    return both.filter(both.is_unique())["id"]


def _list_incidents(pieces: pl.DataFrame, ledger: Ledger, judge: Judge) -> pl.DataFrame:
    """An incident is closed when all its pieces are. Until then it shows only the open ones."""
    status = pieces.group_by("id").agg(
        status=pl.when(pl.all("closed")).then(pl.lit("closed"))
        .when(pl.any("confirmed")).then(pl.lit("confirmed"))
        .otherwise(pl.lit("open"))
    )  # fmt: skip
    shown = pieces.filter(~pl.col("closed") | pl.all("closed").over("id"))
    incidents = describe_incidents(shown, ledger, judge.model)
    return incidents.update(status, "id")


def _revised(current: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Raise the revision of each incident that differs from the stored one."""
    compared = ("status", "severity", "flows", "sources", "first_seen", "last_seen")
    both = current.join(stored.select("id", "revision", *compared), "id", "left", suffix=" before")
    changed = pl.any_horizontal(
        pl.col(name).ne_missing(pl.col(f"{name} before")) for name in compared
    )
    revision = pl.col("revision before").fill_null(0) + changed
    return by_urgency(both.with_columns(revision=revision).select(*INCIDENT_SCHEMA))
