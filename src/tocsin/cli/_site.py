"""`tocsin incidents` and `tocsin review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tocsin.cli import _completion as completion
from tocsin.cli import _options as options
from tocsin.cli._console import progress, say
from tocsin.cli._files import check_outputs, write_incidents, write_lines
from tocsin.cli._options import Format
from tocsin.errors import InputError

if TYPE_CHECKING:
    from tocsin.site import Review


def incidents(
    site: options.SiteFolder,
    id: Annotated[str | None, Argument(metavar="ID", help="Show this one, with its flows.")] = None,
    closed: Annotated[bool, Option("--all", help="Include those that verdicts closed.")] = False,
    format: options.OutputFormat = Format.table,
    out: options.OutFile = None,
    report: options.ReportFile = None,
) -> None:
    """List a site's incidents, or show one."""
    from tocsin.outputs import terminal, write_report
    from tocsin.site import NOT_CLOSED, Site

    check_outputs([out, report], [], site)
    with Site(site) as opened:
        found = opened.incident(id) if id else opened.incidents()
    shown = found if id or closed else found.filter(NOT_CLOSED)
    if id and format is Format.table:
        write_lines(terminal.incident_detail(shown.row(0, named=True)), out)
    else:
        write_incidents(shown, format, out)
    if report:
        write_report(shown, report)
    if hidden := len(found) - len(shown):
        say(
            f"{hidden:,} closed by verdicts; --all lists them, and `tocsin review --list` says why."
        )


def review(
    site: options.SiteFolder,
    n: Annotated[
        int, Option("-n", metavar="N", min=1, max=1000, help="How many questions to ask.")
    ] = 10,
    web: Annotated[bool, Option("--web", help="Review in a browser.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="The page's port; 0 picks a free one.")] = 0,
    export: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the questions as a sheet to fill in.")
    ] = None,
    sheet: Annotated[
        Path | None, Option("--import", metavar="FILE.csv", help="Learn from a filled-in sheet.")
    ] = None,
    incident: Annotated[
        str | None, Option(metavar="ID", help="Give a verdict on this incident as a whole.")
    ] = None,
    verdict: Annotated[
        str | None,
        Option(
            metavar="WORD",
            help="With --incident: benign, attack or a family.",
            autocompletion=completion.verdicts,
        ),
    ] = None,
    domain: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="With --incident: also cover all names in this domain."),
    ] = None,
    note: Annotated[
        str, Option(metavar="TEXT", show_default=False, help="With --incident: say why.")
    ] = "",
    undo: Annotated[bool, Option("--undo", help="Take back the latest batch of verdicts.")] = False,
    revoke: Annotated[
        int | None,
        Option(metavar="NUMBER", min=1, max=10**12, help="Take back one verdict from --list."),
    ] = None,
    listing: Annotated[
        bool, Option("--list", help="List the verdicts and what each holds back.")
    ] = False,
) -> None:
    """Answer the most useful questions, and teach the site."""
    if sum(map(bool, (web, export or sheet, incident, undo, revoke, listing))) > 1:
        raise InputError(
            "review: give only one of --web, --export or --import, --incident, --undo, "
            "--revoke, --list"
        )
    for option, given in {"--verdict": verdict, "--domain": domain, "--note": note}.items():
        if given and not incident:
            raise InputError(f"{option}: needs --incident to say what it is about")
    if web:
        from tocsin.web import serve

        return serve(site, port=port, announce=lambda line: write_lines([line]))

    from tocsin.outputs import terminal
    from tocsin.site import Review, Site, verdict_log
    from tocsin.site.sheet import export_questions, import_answers
    from tocsin.wording import counted

    with Site(site) as opened:
        if listing:
            return write_lines(terminal.verdict_table(verdict_log(opened)))
        check_outputs([export], [sheet], site)
        with progress(lambda: "Opening the site"):
            session = Review(opened)
        if sheet:
            new, blank = import_answers(session, sheet)
            say(f"{sheet}: {counted(new, 'new verdict')}, {blank:,} left blank.")
        elif incident:
            _judge_incident(session, incident, verdict, domain or [], note)
        elif undo:
            say(f"Took back {counted(len(session.undo()), 'verdict')}.")
        elif revoke:
            opened.verdicts.revoke([revoke])
        elif not export:
            return _interview(session, n)
        if sheet or not export:
            _learn(session)
        if export:
            count = export_questions(session, export, n)
            say(f"Wrote {counted(count, 'question')} to {export}; fill in `verdict` and --import.")
    return None


def _learn(session: "Review") -> None:
    with progress(lambda: "Learning"):
        changes = session.learn()
    write_lines([str(changes)])


def _judge_incident(
    session: "Review", id: str, verdict: str | None, domains: list[str], note: str
) -> None:
    from tocsin.cli._prompt import QUIT, SKIP, ask
    from tocsin.outputs import terminal

    incident = session.site.incident(id).row(0, named=True)
    if verdict is None:
        verdict = ask(terminal.incident_detail(incident), session.interpret, can_undo=False)
        if verdict in (SKIP, QUIT):
            return
    elif session.interpret(verdict) is None:
        raise InputError("--verdict: must be benign, attack or the name of a family")
    if session.answer(incident["id"], verdict, domains=domains, note=note):
        for scope in session.site.verdicts.history()["scopes"][-1]:
            say(f"This verdict covers: {scope}")
    else:
        say("That verdict was already given.")


def _interview(session: "Review", wanted: int) -> None:
    """Ask in batches, and learn after each so that the next one asks what is still in doubt."""
    from tocsin.cli._prompt import QUIT, SKIP, UNDO, ask
    from tocsin.outputs import terminal
    from tocsin.site.review import BATCH

    shown: list[str] = []
    answer = SKIP
    while len(shown) < wanted and answer != QUIT:
        questions = session.questions(min(BATCH, wanted - len(shown)), shown).to_dicts()
        if not questions:
            say("There is nothing more to ask.")
            return
        numbers: list[int | None] = []  # of the verdict on each question so far
        while len(numbers) < len(questions) and answer != QUIT:
            question = questions[len(numbers)]
            card = terminal.question_card(question, len(shown) + len(numbers) + 1, wanted)
            answer = ask(card, session.interpret, can_undo=bool(numbers))
            if answer == UNDO:
                session.site.verdicts.revoke(filter(None, [numbers.pop()]))
            elif answer != QUIT:
                numbers.append(session.answer(question["id"], None if answer == SKIP else answer))
        shown += [question["id"] for question in questions]
        if any(numbers):
            _learn(session)
