"""`tocsin detect` and `tocsin demo`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from tocsin.cli import _options as options
from tocsin.cli._console import FAILED_ON, INCOMPLETE, account_for, progress, reading
from tocsin.cli._files import check_outputs, write_incidents, write_lines
from tocsin.cli._options import Format, Severity
from tocsin.errors import InputError
from tocsin.files import temporary_folder

if TYPE_CHECKING:
    import polars as pl

    from tocsin.cluster import ClusterOptions
    from tocsin.detection.pipeline import Pipeline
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
        Option(metavar="N", hidden=True, help="Has no effect."),
    ] = None,
) -> None:
    """Find incidents in captures, flow logs or tables."""
    from tocsin.api import open_pipeline
    from tocsin.cluster import ClusterOptions
    from tocsin.detection.inputs import open_for
    from tocsin.detection.record import SEVERITIES
    from tocsin.detection.scores import check_scores_name, write_scores

    shared = ClusterOptions.given(cluster, scratch, ranges, site)
    level = sensitivity and sensitivity.value
    with open_pipeline(
        model, site, config, local=local, allow=allow, sensitivity=level
    ) as pipeline:
        opened = open_for(pipeline.judge.model, inputs)
        names = [source.name for source in opened.sources]
        check_outputs([out, scores, report], [*names, model, config], site)
        if scores:
            check_scores_name(scores)
            pipeline.keep_scores()
        incidents = _run_on(shared, pipeline, opened) if shared else _run(pipeline, opened)
        news = pipeline.news(incidents)
        incomplete = account_for(opened)
        pipeline.log_notes()
        write_incidents(incidents, format, out)
        if scores:
            write_scores(pipeline.decisions(), names, scores)
        if report:
            from tocsin.outputs import write_report

            reports = [source.report for source in opened.sources]
            notes = [it for it in (pipeline.assumption(), pipeline.blind_spot()) if it]
            write_report(
                incidents,
                report,
                reports=reports,
                passed_over=opened.passed_over,
                gaps=pipeline.gaps(),
                notes=notes,
            )
        pipeline.notified()
    grave = SEVERITIES[SEVERITIES.index(fail_on.value) :] if fail_on else ()
    if any(severity in grave for severity in news["severity"]):
        raise Exit(FAILED_ON)
    if incomplete or pipeline.gaps():
        raise Exit(INCOMPLETE)


def _run(pipeline: "Pipeline", opened: "Inputs") -> "pl.DataFrame":
    with progress(lambda: reading(opened)):
        pipeline.read(opened.sources)
    return _finish(pipeline, opened)


def _run_on(shared: "ClusterOptions", pipeline: "Pipeline", opened: "Inputs") -> "pl.DataFrame":
    from tocsin.cluster import connect
    from tocsin.cluster.detection import Detection

    with connect(shared) as cluster:
        detection = Detection(cluster, pipeline, opened)
        with progress(detection.describe):
            detection.run()
    return _finish(pipeline, opened)


def _finish(pipeline: "Pipeline", opened: "Inputs") -> "pl.DataFrame":
    opened.require_records(or_headers=True)
    with progress(lambda: f"Judging {pipeline.stats['taken']:,} flows"):
        return pipeline.finish()


def demo(
    save: Annotated[
        str | None, Option(metavar="PATH", help="Keep its conn.log, or in a folder all its logs.")
    ] = None,
) -> None:
    """Detect attacks in a day of synthetic office traffic."""
    from tocsin.demo import write_office

    with temporary_folder() as folder:
        log = Path(folder if save is None else save)
        if save and save.endswith(("/", os.sep)) and not log.exists():
            log.mkdir(parents=True)
        if not log.is_dir():
            check_outputs([log], [])
        if log.is_file() or any(log.glob("*.log")):
            raise InputError(f"{log}: {'holds logs' if log.is_dir() else 'exists'} already")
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
            "  tocsin detect logs/ --site office          remember the network between runs",
            "  tocsin review --site office                teach it with a few verdicts (or --web)",
            "  tocsin demo --save logs/                   keep these logs to try those on",
        ]
    )
