"""The HTML report: one file that fetches nothing."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from tocsin import wording
from tocsin.detection.record import SEVERITIES
from tocsin.errors import InputError
from tocsin.files import replacing
from tocsin.flows.report import ReadReport
from tocsin.outputs import _fields as fields
from tocsin.outputs import _words as words
from tocsin.outputs._mitre import technique
from tocsin.outputs._timeline import draw_timeline
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.text import printable

if TYPE_CHECKING:
    from jinja2 import Environment

PAGES = Path(__file__).with_name("pages")
# These keep the page small enough to mail and quick to open.
MOST_LISTED, MOST_WITH_SAMPLES, MOST_HOSTS = 5000, 500, 8


def write_report(
    incidents: pl.DataFrame,
    path: str | Path,
    *,
    reports: Sequence[ReadReport] = (),
    passed_over: Sequence[tuple[str, str]] = (),
    gaps: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> None:
    """Write incidents as one self-contained page.

    `reports` and `passed_over` (names and causes) say what was read and what was not, so that the
    page can warn of incomplete input. `gaps` are other causes of an incomplete run, and `notes`
    say what was assumed.
    """
    ranked = incidents.with_columns(
        closed=pl.col("status").eq_missing("closed"),
        rank=pl.col("severity").cast(pl.Enum(SEVERITIES)).to_physical(),
    ).sort("closed", "rank", "score", descending=[False, True, True], maintain_order=True)
    standing = ranked.filter(~pl.col("closed"))
    script = "".join((PAGES / it).read_text(encoding="utf-8") for it in ("report.js", "copy.js"))
    page = (
        page_environment()
        .get_template("report.html")
        .render(
            incidents=list(fields.records(ranked.head(MOST_LISTED))),
            total=ranked.height,
            closed=ranked.height - standing.height,
            with_samples=MOST_WITH_SAMPLES,
            counts={name: standing.filter(severity=name).height for name in reversed(SEVERITIES)},
            timeline=draw_timeline(standing),
            sources=_top_hosts(standing, "src_ip"),
            targets=_top_hosts(standing, "dst_ip"),
            reports=sorted(
                reports, key=lambda report: (not report.incomplete, not report.warnings)
            ),
            passed_over=passed_over,
            gaps=gaps,
            notes=notes,
            written=datetime.now(UTC),
            version=fields.tocsin_version(),
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )
    try:
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def page_environment(*folders: Path) -> "Environment":
    """Jinja, set up for templates in `folders` to share the report's style and macros."""
    import jinja2  # here, so that the line formats start without it

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, PAGES]),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "words": words,
        "wording": wording,
        "fields": fields,
        "technique": technique,
        "wireshark_filter": wireshark_filter,
    }
    environment.filters |= {"number": "{:,}".format, "time": "{:%Y-%m-%d %H:%M:%S}".format}
    return environment


def _shown(value: object) -> object:
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return printable(value)
    return "" if value is None else value


def _top_hosts(ranked: pl.DataFrame, column: str) -> list[dict[str, object]]:
    return (
        ranked.drop_nulls(column)
        .group_by(host=column, maintain_order=True)
        .agg(
            pl.col("rank", "severity").first(),
            pl.col("flows").sum(),
            incidents=pl.len(),
            worst=(pl.col("rank") == pl.col("rank").max()).sum(),
            families=pl.col("family").unique(maintain_order=True),
        )
        .sort("rank", "worst", descending=True, maintain_order=True)
        .head(MOST_HOSTS)
        .to_dicts()
    )
