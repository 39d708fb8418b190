"""The site's list of incidents: the ledger as the verdicts and the current model leave it."""

import polars as pl

from tocsin.detection.approvals import find_approvals
from tocsin.detection.behaviours import MEDIUM
from tocsin.detection.incidents import by_urgency, describe_incidents, number_incidents
from tocsin.detection.judgement import SOFT_SIGNALS, Judge
from tocsin.detection.ledger import Ledger
from tocsin.detection.record import INCIDENT_SCHEMA, SEVERITIES
from tocsin.features.traits import INBOUND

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


def review_pieces(
    ledger: Ledger,
    judge: Judge,
    called: Ledger,
    earlier: pl.DataFrame,
) -> pl.DataFrame:
    """Give each piece its incident's `id`, and say whether verdicts close or confirm it.

    `called` holds the flows that verdicts called attacks, and `earlier` the pieces as they were.
    """
    pieces = number_incidents(ledger["pieces"])
    # An incident keeps its name when older flows turn up, or its first day is forgotten.
    names = earlier.select("piece", name="id")
    pieces = pieces.join(names, "piece", "left", maintain_order="left")
    pieces = pieces.with_columns(
        id=pl.coalesce(pl.col("name").drop_nulls().first().over("id"), "id")
    )

    soft = pl.col("signal").is_in(SOFT_SIGNALS)
    evidence = ledger["evidence"]
    doubtful = evidence.filter(soft)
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


def changed_ids(pieces: pl.DataFrame, earlier: pl.DataFrame) -> pl.Series:
    """The incidents that have gained, lost or changed a piece."""
    both = pl.concat([pieces.select(*PIECE_SCHEMA), earlier], how="vertical_relaxed")
    return both.filter(both.is_unique())["id"]


def list_incidents(pieces: pl.DataFrame, ledger: Ledger, judge: Judge) -> pl.DataFrame:
    """An incident is closed when all its pieces are. Until then it shows only the open ones."""
    status = pieces.group_by("id").agg(
        status=pl.when(pl.all("closed")).then(pl.lit("closed"))
        .when(pl.any("confirmed")).then(pl.lit("confirmed"))
        .otherwise(pl.lit("open"))
    )  # fmt: skip
    shown = pieces.filter(~pl.col("closed") | pl.all("closed").over("id"))
    incidents = describe_incidents(shown, ledger, judge.model)
    return incidents.update(status, "id")


def revise(current: pl.DataFrame, stored: pl.DataFrame, lost: pl.Series) -> pl.DataFrame:
    """Number the revisions, and add `news`: whether an incident is new, reopened or escalated.

    `lost` names stored incidents that no longer have pieces but are to stay, closed.
    """
    gone = stored.filter(pl.col("id").is_in(lost.implode())).join(current, "id", "anti")
    current = pl.concat([current, gone.with_columns(status=pl.lit("closed"))])
    compared = ("status", "severity", "flows", "sources", "first_seen", "last_seen")
    both = current.join(stored.select("id", "revision", *compared), "id", "left", suffix=" before")
    changed = pl.any_horizontal(
        pl.col(name).ne_missing(pl.col(f"{name} before")) for name in compared
    )
    severity, before = (
        pl.col(name).cast(pl.Enum(SEVERITIES)) for name in ("severity", "severity before")
    )
    news = ((pl.col("status before") == "closed") | (severity > before)).fill_null(True)
    # One more local host that calls a controller is one more host to clean.
    spread = (pl.col("family") == "c2") & (pl.col("sources") > pl.col("sources before"))
    news |= (spread & (pl.col("direction") == "outbound")).fill_null(False)
    return by_urgency(
        both.with_columns(
            revision=pl.col("revision before").fill_null(0) + changed,
            news=news & (pl.col("status") != "closed"),
        ).select(*INCIDENT_SCHEMA, "news")
    )
