"""`tocsin detect` and `tocsin demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from tocsin.cli import _options as options
from tocsin.cli._console import FAILED_ON, INCOMPLETE, account_for, progress, reading, say
from tocsin.cli._files import check_outputs, write_incidents, write_lines
from tocsin.cli._options import Format, Severity
from tocsin.errors import InputError
from tocsin.files import temporary_folder

if TYPE_CHECKING:
    import polars as pl

    from tocsin.cluster import ClusterOptions
    from tocsin.detection.engine import Engine
    from tocsin.flows import Inputs

DEMO_HOSTS = 30


def detect(
    inputs: options.Inputs,
    model: options.ModelFile = None,
    site: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep state, incidents and verdicts here from run to run."),
    ] = None,
    format: options.OutputFormat = Format.table,
    out: options.OutFile = None,
    scores: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write a score for every flow: .csv, .parquet or .jsonl."),
    ] = None,
    report: options.ReportFile = None,
    fail_on: Annotated[
        Severity | None,
        Option(
            help="Exit with 1 on an incident this severe; with --site, on a new or escalated one."
        ),
    ] = None,
    local: options.Local = None,
    allow: options.Allow = None,
    sensitivity: options.SensitivityOption = None,
    config: options.Config = None,
    cluster: options.ClusterAddress = None,
    scratch: options.Scratch = None,
    ranges: Annotated[
        int | None,
        Option(
            metavar="N",
            help="With --cluster: judge N ranges of time at once, to keep many workers busy. "
            "Above 1, results near the cuts may differ a little. [default: 1]",
        ),
    ] = None,
) -> None:
    """Find incidents in captures, flow logs or tables."""
    from tocsin.api import open_engine
    from tocsin.cluster import ClusterOptions
    from tocsin.detection.inputs import open_for
    from tocsin.detection.record import SEVERITIES
    from tocsin.detection.scores import Scores

    shared = ClusterOptions.given(cluster, scratch, ranges, site)
    level = sensitivity and sensitivity.value
    with open_engine(model, site, config, local=local, allow=allow, sensitivity=level) as engine:
        opened = open_for(engine.judge.model, inputs)
        names = [source.name for source in opened.sources]
        check_outputs([out, scores, report], [*names, model, config], site)
        if scores:
            collected = Scores(engine.judge, names, scores)
            engine.observers.append(collected.add)
        incidents = _run_on(shared, engine, opened) if shared else _run(engine, opened)
        news = engine.news(incidents)
        incomplete = account_for(opened)
        for note in engine.notes():
            say(note)
        write_incidents(incidents, format, out)
        if scores:
            collected.write()
        if report:
            from tocsin.outputs import write_report

            reports = [source.report for source in opened.sources]
            write_report(incidents, report, reports=reports, passed_over=opened.passed_over)
        engine.told()
    grave = SEVERITIES[SEVERITIES.index(fail_on.value) :] if fail_on else ()
    if any(severity in grave for severity in news["severity"]):
        raise Exit(FAILED_ON)
    if incomplete:
        raise Exit(INCOMPLETE)


def _run(engine: "Engine", opened: "Inputs") -> "pl.DataFrame":
    def describe() -> str:
        # The engine may keep up with the reading, or have to wait for all of it to be sorted.
        total, taken = sum(source.report.flows for source in opened.sources), engine.history.taken
        if taken and all(it.position == it.size for it in opened.sources if it.size):
            return f"Judging: {taken:,} of {total:,}"
        return reading(opened) + (", again, to sort them" if engine.restarted else "")

    with progress(describe):
        engine.read(opened.sources)
        opened.require_records()
        return engine.finish()


def _run_on(shared: "ClusterOptions", engine: "Engine", opened: "Inputs") -> "pl.DataFrame":
    from tocsin.cluster import connect
    from tocsin.cluster.detection import Detection

    with connect(shared) as cluster:
        detection = Detection(cluster, engine, opened)
        with progress(detection.describe):
            detection.run()
    opened.require_records()
    return engine.finish()


def demo(
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the synthetic log, to try commands on.")
    ] = None,
) -> None:
    """Detect attacks in a day of synthetic office traffic."""
    from tocsin.demo import write_office

    check_outputs([save], [])
    if save and save.exists():
        raise InputError(f"{save}: exists already")
    with temporary_folder() as folder:
        log = save or Path(folder, "synthetic-office.conn.log")
        planted = write_office(log, hosts=DEMO_HOSTS)
        write_lines(
            [
                f"This traffic is synthetic: a generated day of a {DEMO_HOSTS}-host office, with "
                f"{len(planted)} attacks planted in it.",
                "",
            ]
        )
        detect([str(log)])
    write_lines(
        [
            "",
            "Planted: " + "; ".join(attack.name for attack in planted) + ".",
            "The rest is the office's own monitoring, backups and updates; verdicts silence them.",
            "",
            "Try next:",
            "  tocsin detect capture.pcap                 your own capture, log or folder of them",
            "  tocsin detect conn.log --site office       remember the network between runs",
            "  tocsin review --site office                teach it with a few verdicts (or --web)",
            "  tocsin demo --save conn.log                keep this log to try those on",
        ]
    )
