"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    eve = "eve"
    ecs = "ecs"
    ocsf = "ocsf"


class Severity(StrEnum):
    low = "low"
    medium = "medium"
    high = "high"


class Sensitivity(StrEnum):
    low = "low"
    normal = "normal"
    high = "high"


class Rest(StrEnum):
    benign = "benign"
    unlabelled = "unlabelled"


Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT", help="Captures, flow logs, tables, folders, URLs, or - for stdin."),
]
ModelFile = Annotated[
    Path | None, Option("--model", metavar="FILE", help="A model from `tocsin train`.")
]
SiteFolder = Annotated[Path, Option("--site", metavar="DIR", help="The site's folder.")]
OutputFormat = Annotated[Format, Option("--format", help="How to write incidents.")]
OutFile = Annotated[Path | None, Option("--out", metavar="FILE", help="Write here, not to stdout.")]
ReportFile = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Also write a page to pass on.")
]
Label = Annotated[
    str | None,
    Option("--label", metavar="COLUMN", help="The label column, if its name is unusual."),
]
Benign = Annotated[
    str | None,
    Option("--benign", metavar="LABEL", help="The benign label, if it is not benign, normal or 0."),
]
Keep = Annotated[
    list[str] | None,
    Option(
        "--keep", metavar="COLUMN", help="Make a feature of a table's identifier, such as a port."
    ),
]
Truth = Annotated[
    list[Path] | None,
    Option(
        "--truth", metavar="FILE", help="Label flows from a DARPA list or a CSV of hosts and times."
    ),
]
TruthZone = Annotated[
    str | None,
    Option(
        "--truth-zone",
        metavar="ZONE",
        help="The zone of the truth's times, such as UTC, -05:00 or Europe/Prague.",
    ),
]
TruthRest = Annotated[
    Rest | None,
    Option(
        "--truth-rest",
        help="What other flows are. By default benign, unless the truth lists benign ones.",
    ),
]
ClusterAddress = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="ADDRESS|local",
        help="Share the work among a Dask scheduler's workers, or this machine's cores.",
        autocompletion=lambda: ["local"],
    ),
]
Scratch = Annotated[
    str | None,
    Option(
        "--scratch",
        metavar="DIR|URL",
        help="With --cluster: a place for temporary files that every machine can reach.",
    ),
]
Config = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="A file of settings.")]
Local = Annotated[
    list[str] | None,
    Option(
        "--local",
        metavar="NETWORK",
        help="A local network; repeat it or use commas. By default the private ranges and what "
        "the sensor or the traffic shows to be local.",
    ),
]
Allow = Annotated[
    list[str] | None,
    Option(
        "--allow",
        metavar="WHO",
        help="Never report this source network, or this destination domain.",
    ),
]
SensitivityOption = Annotated[
    Sensitivity | None,
    Option("--sensitivity", help="High finds more and errs more often. [default: normal]"),
]
