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


Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT...", help="Captures, flow logs, tables, folders of them, or - for stdin."
    ),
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
Config = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="A file of settings.")]
Local = Annotated[
    list[str] | None,
    Option(
        "--local",
        metavar="NETWORK",
        help="A local network; repeat it or use commas. By default the private ranges and what "
        "the sensor marks as local.",
    ),
]
Allow = Annotated[
    list[str] | None,
    Option(
        "--allow", metavar="NETWORK", help="Never report this source, such as your own scanner."
    ),
]
SensitivityOption = Annotated[
    Sensitivity | None,
    Option("--sensitivity", help="High finds more and errs more often. [default: normal]"),
]
