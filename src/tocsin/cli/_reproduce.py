"""`tocsin reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tocsin.cli import _completion as completion
from tocsin.cli._console import INCOMPLETE, progress, say
from tocsin.cli._files import write_lines
from tocsin.errors import InputError

if TYPE_CHECKING:
    from tocsin.evaluation.papers import Findings


def reproduce(
    paper: Annotated[
        str,
        Argument(
            metavar="PAPER",
            help="farid, shen, cirafid, actradaboost, zhao or all.",
            autocompletion=completion.papers,
        ),
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the page and the tables. Other papers' are kept.")
    ],
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="The data sets' folder, if not that of `tocsin datasets`."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Use samples, fewer seeds and coarser sweeps.")
    ] = False,
    seeds: Annotated[
        int | None, Option(min=2, max=100, metavar="N", help="Repeat experiments this often.")
    ] = None,
) -> None:
    """Rerun a paper's experiments beside its printed figures."""
    from tocsin.evaluation import papers
    from tocsin.outputs.papers import ResultsFolder, summary

    if paper != "all" and paper not in papers.PAPERS:
        raise InputError(f"{paper}: not a paper; choose from {', '.join(papers.PAPERS)} or all")
    if data is not None and not data.is_dir():
        raise InputError(f"{data}: no such folder")
    asked = list(papers.PAPERS) if paper == "all" else [paper]
    not_run = {name: cause for name in asked if (cause := papers.missing_data(name, data))}
    if len(not_run) == len(asked):
        raise InputError(f"{asked[0]}: {not_run[asked[0]]}")
    folder = ResultsFolder(out)
    folder.prepare(name for name in asked if name not in not_run)

    failed = False
    for name in asked:
        if name in not_run:
            write_lines([f"{name}: not run; it {not_run[name]}", ""])
            continue
        say(f"Rerunning {name}.")
        try:
            findings = _rerun(name, data=data, quick=quick, seeds=seeds)
        except InputError as error:
            if paper != "all":
                raise
            say(f"incomplete: {name} was not run: {error}")
            not_run[name], failed = str(error), True
            folder.publish(not_run)
            continue
        for warning in findings.warnings:
            say(f"warning: {warning}")
        failed |= findings.incomplete
        # Saved at once, so that stopping a long run loses only the paper in hand.
        folder.save(findings)
        with progress(lambda: "Drawing the plots"):
            folder.publish(not_run)
        write_lines(summary(findings))
    say(f"Wrote {folder.page}, with the tables beside it as CSV and JSON.")
    if failed:
        raise Exit(INCOMPLETE)


def _rerun(paper: str, **options: Any) -> "Findings":
    from tocsin.evaluation import papers

    steps = ["starting"]
    with progress(lambda: f"{paper}: {steps[-1]}"):
        return papers.reproduce(paper, progress=steps.append, **options)
