"""`tocsin evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from tocsin.cli import _completion as completion
from tocsin.cli import _options as options
from tocsin.cli._console import INCOMPLETE, account_for, progress, reading, say
from tocsin.cli._files import check_outputs, write_lines
from tocsin.cli._truth import account_for_truth, open_truth
from tocsin.errors import InputError

if TYPE_CHECKING:
    from tocsin.evaluation import Evaluation


def evaluate(
    inputs: options.Inputs,
    model: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A model from `tocsin train`, or built-in; may be repeated."),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME...",
            help="Methods to fit and compare, or all. By default flows are scored with the "
            "built-in model, and anything that calls for training with adaptive.",
            autocompletion=completion.methods_or_all,
        ),
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Train on the inputs, and score on this.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="How to split: stratified, time, family (leave one attack family out) or network "
            "(leave one INPUT out). [default: stratified]",
            autocompletion=completion.protocols,
        ),
    ] = None,
    test_size: Annotated[float, Option(metavar="SHARE", help="How much to hold out.")] = 0.3,
    folds: Annotated[int | None, Option(metavar="N", help="Cross-validate over N folds.")] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A table's times, or row if its rows are in order of time."),
    ] = None,
    verdicts: Annotated[
        int, Option(metavar="N", help="Show what up to N verdicts on the test traffic gain.")
    ] = 0,
    families: Annotated[
        str | None,
        Option(
            metavar="SCHEME",
            help="Group labels: kdd, cic, darpa, unsw, iot23, ctu13, iscx, binary, or a CSV file "
            "with the columns label and family.",
            autocompletion=completion.families,
        ),
    ] = None,
    distinct: Annotated[
        bool, Option("--distinct", help="Keep one copy of each row, and none of a test row.")
    ] = False,
    shuffle_labels: Annotated[
        bool, Option("--shuffle-labels", help="The control: whatever beats chance is a leak.")
    ] = False,
    budget: Annotated[
        float, Option(metavar="RATE", help="Also report detection at this false-alarm rate.")
    ] = 0.01,
    seeds: Annotated[int, Option(metavar="N", help="Repeat with this many seeds.")] = 3,
    seed: Annotated[int, Option(help="The first seed.")] = 0,
    behaviours: Annotated[
        bool, Option(help="On flows, judge with the detectors too, as detect does.")
    ] = True,
    severity: Annotated[
        options.Severity, Option(help="On flows, the least severity that counts as flagged.")
    ] = options.Severity.low,
    label: options.Label = None,
    benign: options.Benign = None,
    truth: options.Truth = None,
    truth_zone: options.TruthZone = None,
    truth_rest: options.TruthRest = None,
    as_flows: Annotated[
        bool, Option("--flows", help="Read a CICFlowMeter or NF-* file as flows, not as a table.")
    ] = False,
    keep: options.Keep = None,
    local: options.Local = None,
    config: options.Config = None,
    sensitivity: options.SensitivityOption = None,
    as_json: Annotated[
        bool, Option("--json", help="Write every figure as JSON, as --out FILE.json does.")
    ] = False,
    out: options.OutFile = None,
    report: options.ReportFile = None,
) -> None:
    """Score a model or compare methods on labelled data."""
    from tocsin.detection.settings import Settings
    from tocsin.evaluation._api import default_contenders, open_for_evaluation
    from tocsin.evaluation._contenders import BUILT_IN, as_contenders
    from tocsin.evaluation._run import run
    from tocsin.evaluation.plan import Plan
    from tocsin.flows import Inputs
    from tocsin.outputs.evaluation import write_page

    plan = Plan(
        protocol=protocol or ("time" if time else None),
        test_size=test_size,
        folds=folds,
        verdicts=verdicts,
        seeds=seeds,
        seed=seed,
        benign_label=benign,
        families=_families(families),
        budget=budget,
        distinct=distinct,
        shuffle_labels=shuffle_labels,
        behaviours=behaviours,
        severity=severity.value,
    )
    paths, names = _methods(inputs, method or [])
    subjects = [*(BUILT_IN if str(it) == BUILT_IN else it for it in model or ()), *names]
    chosen = as_contenders(subjects) if subjects else []
    settings = (Settings.read(config) if config else Settings()).overridden(
        local=local, sensitivity=sensitivity and sensitivity.value
    )
    labeller = open_truth(truth, truth_zone, truth_rest)
    opened = open_for_evaluation(
        paths,
        test,
        chosen,
        plan,
        label=label,
        flows=as_flows or bool(truth),
        keep=keep or (),
        time=time,
    )
    sources = [source for it in opened.opened for source in it.sources]
    read = [*(it.name for it in sources), *(model or ()), *(truth or ()), config, families]
    check_outputs([out, report], read)

    with progress(lambda: reading(Inputs(sources))):
        sides = opened.read(settings, labeller)
    incomplete = [account_for(it) for it in opened.opened]
    account_for_truth(labeller)
    doing = ["Finding duplicates"]
    with progress(lambda: doing[-1]):
        found = run(chosen or default_contenders(sides, plan), sides, plan, doing.append)
    if any(incomplete):
        found.warnings.insert(0, "Part of the input could not be read, and is not in the figures.")

    _write(found, out, as_json=as_json)
    if report:
        write_page(found, report, inputs=paths, test=test or ())
    if any(incomplete) or found.failed:
        raise Exit(INCOMPLETE)


def _write(found: "Evaluation", out: Path | None, *, as_json: bool) -> None:
    from tocsin.outputs.evaluation import lines

    as_json = as_json or (out is not None and out.suffix.lower() == ".json")
    write_lines([json.dumps(found.to_dict(), indent=2)] if as_json else lines(found), out)
    if as_json or out:  # otherwise they are on the screen already
        for warning in found.warnings:
            say(f"warning: {warning}")
    for name, cause in found.failed.items():
        say(f"incomplete: {name}: {cause}")


def _methods(inputs: list[str], given: list[str]) -> tuple[list[str], list[str]]:
    """The inputs and the methods. In `--method a b`, the parser takes b for an input."""
    from tocsin.learn import METHODS

    strays = [it for it in inputs if given and it in METHODS and not Path(it).exists()]
    names = [name.strip() for entry in given for name in entry.split(",")] + strays
    names = list(METHODS) if "all" in names else list(dict.fromkeys(names))
    return [it for it in inputs if it not in strays], names


def _families(given: str | None) -> str | dict[str, str] | None:
    from tocsin.evaluation.families import BINARY, SCHEMES, read_families

    if given is None or given in (*SCHEMES, BINARY):
        return given
    if not Path(given).is_file():
        raise InputError(f"{given}: neither a file nor one of {', '.join(SCHEMES)}, {BINARY}")
    return read_families(given)
