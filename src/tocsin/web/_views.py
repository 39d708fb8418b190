"""The pages. Each takes its own forms, so that a refusal shows in place."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl
from flask import Blueprint, abort, g, redirect, request, url_for
from werkzeug import Response

from tocsin.detection.record import FAMILIES, SEVERITIES
from tocsin.errors import InputError
from tocsin.flows.schema import BENIGN
from tocsin.outputs import draw_timeline, records
from tocsin.site import NOT_CLOSED, verdict_log
from tocsin.site.questions import QUESTION_FIELDS
from tocsin.site.verdicts import ATTACK, MAX_NAME
from tocsin.web._listing import PAGE, Filters, involving, page_of
from tocsin.web._progress import rounds
from tocsin.web._session import Notice, Session, incident_scopes, scope_digest

# An open page asks for itself with this header, which holds the stamp of the site as it shows it.
STAMP_HEADER = "Tocsin-Stamp"
MOST_RELATED = 5

views = Blueprint("views", __name__)


@views.get("/")
def incidents() -> Response:
    filters, every = Filters.read(request.args), _settled_incidents()
    any_severity = replace(filters, severity="").matching(every)
    found = filters.ordered(
        any_severity.filter(severity=filters.severity) if filters.severity else any_severity
    )
    page = page_of(found, request.args.get("page", 1, int))

    def link(**changes: str) -> str:
        return url_for(".incidents", **filters.arguments(**changes))

    def slice_link(severity: str, since: datetime, until: datetime) -> str:
        return link(severity=severity, since=since.isoformat(), until=until.isoformat())

    return _page(
        "incidents.html",
        every,
        filters=filters,
        link=link,
        slice_link=slice_link,
        page=page,
        listed=list(records(page.rows)),
        counts={it: len(any_severity.filter(severity=it)) for it in reversed(SEVERITIES)},
        choices={it: every[it].drop_nulls().unique().sort() for it in ("family", "direction")},
        timeline=draw_timeline(found, most_bars=0),
    )


@views.route("/incidents/<id>", methods=["GET", "POST"])
def incident(id: str) -> Response:
    filters = Filters.read(request.args)
    if "revoke" in request.form:
        _revoke()
    elif request.method == "POST":
        text, shown = request.form["verdict"], request.form["scope"]
        _record(lambda session: session.judge(id, text, shown))
    every = filters.ordered(_settled_incidents()).with_row_index("place")
    found = next(records(every.filter(id=id)), None) or abort(404, "No incident has this id.")
    others = every.filter(pl.col("id") != id)
    listed, place = filters.matching(others), pl.col("place")
    before = listed.filter(place < found["place"])["id"]
    scopes = incident_scopes(g.site, id)
    log = verdict_log(g.site).filter(~pl.col("revoked"))
    covers = pl.col("scopes").list.eval(pl.element().is_in(scopes)).list.any()
    related = involving(others.filter(NOT_CLOSED), found["src_ip"], found["dst_ip"])
    return _page(
        "one_incident.html",
        every,
        incident=found,
        filters=filters,
        list_page=len(before) // PAGE + 1,
        before=before.last(),
        after=listed.filter(place > found["place"])["id"].first(),
        scopes=scopes,
        adapts=g.worker.session.adapts,
        digest=scope_digest(scopes),
        verdicts=log.filter(covers | (pl.col("subject") == id)).reverse().to_dicts(),
        related=list(records(related.head(MOST_RELATED))),
        families=_families(every),
    )


@views.route("/questions", methods=["GET", "POST"])
def questions() -> Response:
    form = request.form
    if "undo" in form:
        _record(lambda session: session.step_back(form["undo"]))
    elif "learn" in form:
        _record(Session.end_batch)
    elif "again" in form:
        _record(Session.ask_skipped_again)
    elif request.method == "POST":
        _record(lambda session: session.answer(form["question"], form["verdict"]))
    turn = g.worker.do(Session.turn)
    every, question = g.site.incidents(), turn.question or {}
    is_flow = tuple(question) == QUESTION_FIELDS
    related = involving(every.filter(NOT_CLOSED), question["src_ip"] if is_flow else None)
    return _page(
        "questions.html",
        every,
        turn=turn,
        question=question,
        is_flow=is_flow,
        related=list(records(related.head(MOST_RELATED))),
        families=_families(every),
        rounds=rounds(g.site).to_dicts(),
    )


@views.route("/verdicts", methods=["GET", "POST"])
def verdicts() -> Response:
    if request.method == "POST":
        _revoke()
    every = _settled_incidents()
    log = verdict_log(g.site).reverse()
    standing = log.filter(~pl.col("revoked"))
    page = page_of(log, request.args.get("page", 1, int))
    linked = pl.col("subject").is_in(every["id"].implode())
    return _page(
        "verdicts.html",
        every,
        page=page,
        listed=page.rows.with_columns(linked=linked).to_dicts(),
        benign=len(standing.filter(verdict=BENIGN)),
        suppressed=standing["suppressed"].sum(),
        rounds=rounds(g.site).to_dicts(),
    )


def _record(work: Callable[[Session], object]) -> None:
    """Act on a form and have the browser load the page afresh, or go on to show the refusal."""
    try:
        g.worker.record(work)
    except InputError as error:
        g.refusal = Notice(f"{error}.", warning=True)
    else:
        abort(redirect(request.full_path, 303))


def _revoke() -> None:
    number = request.form.get("revoke", 0, int)
    if not 0 < number < 2**63:
        abort(400, "No verdict has this number.")
    _record(lambda session: session.revoke(number))


def _watching() -> bool:
    """Whether a page is only keeping itself up to date, while the analyst may be at another."""
    return STAMP_HEADER in request.headers


def _settled_incidents() -> pl.DataFrame:
    if not _watching():
        g.worker.settle()
    return g.site.incidents()


def _families(incidents: pl.DataFrame) -> list[str]:
    of_flows = incidents["direction"].is_not_null().any()
    names = {*g.worker.session.families, *incidents["family"], *(FAMILIES if of_flows else ())}
    return sorted(names - {"unknown", ATTACK})


def _page(template: str, incidents: pl.DataFrame, **values: Any) -> Response:
    notices = [] if _watching() else g.worker.session.take_notices()
    refusals = [g.refusal] if "refusal" in g else []
    text = g.templates.get_template(template).render(
        stamp=g.stamp,
        notices=notices + refusals,
        statuses={it: len(incidents.filter(status=it)) for it in ("open", "confirmed", "closed")},
        in_force=len(g.site.verdicts.standing()),
        typed=request.form.get("verdict", "") if "named" in request.form else "",
        longest_name=MAX_NAME,
        **values,
    )
    return Response(text, 400 if refusals else 200, mimetype="text/html")
