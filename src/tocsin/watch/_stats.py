"""What a watch has done since it started. Other threads read it, and only one writes."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tocsin import wording
from tocsin.detection.record import SEVERITIES
from tocsin.flows.report import MALFORMED_LIMIT, ReadReport


class Remark(NamedTuple):
    """Something to be told once, as a health event."""

    kind: str
    input: str
    message: str


@dataclass
class Stats:
    records: int = 0
    flows: int = 0
    ignored: int = 0  # sound, but no flow
    malformed: int = 0
    late: int = 0
    evicted: int = 0  # flows that the meter ended early, and those that are `dropped`
    dropped: int = 0  # left unexamined for want of room
    damaged: int = 0  # parts of the site
    drifts: int = 0
    unreadable: int = 0  # files
    pending: int = 0  # flows that have been read but not yet judged
    backlog: int = 0  # stored bytes not yet read
    lag: float = 0.0  # how old the newest flow of the latest batch was when it was judged
    rate: float = 0.0  # flows a second
    heard: dict[str, float] = field(default_factory=dict)  # each input's last flow, monotonic
    reported: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(SEVERITIES, 0)))
    open: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SEVERITIES, 0))
    troubles: tuple[str, ...] = ()  # the kinds of health event that stand
    last_fault: str = ""  # an example of a malformed record
    remarks: list[Remark] = field(default_factory=list)

    def absorb(self, report: ReadReport, records: int) -> None:
        """Move a reader's counts here, so that its report does not grow."""
        self.records += records
        self.ignored += report.ignored.total()
        self.malformed += report.malformed.total()
        if report.malformed:
            self.last_fault = f"{report.input}: {report.malformed.most_common(1)[0][0]}"
        for warning in report.warnings:
            if warning.startswith("record "):
                self.last_fault = f"{report.input}: {warning}"
            else:
                self.warn(report.input, warning)
        if report.failure:
            self.fail(report.input, report.failure)
        for account in (report.ignored, report.malformed, report.warnings):
            account.clear()
        report.failure = None

    def warn(self, name: str, message: str) -> None:
        self.remarks.append(Remark("warning", name, message))

    def fail(self, name: str, cause: str) -> None:
        self.unreadable += 1
        self.remarks.append(Remark("unreadable", name, cause))

    @property
    def incomplete(self) -> bool:
        return (
            bool(self.unreadable or self.dropped) or self.malformed > MALFORMED_LIMIT * self.records
        )

    def silences(self) -> dict[str, float]:
        """For each input, the seconds since its last flow."""
        return {name: time.monotonic() - heard for name, heard in self.heard.items()}

    def summary(self) -> str:
        return (
            f"read {wording.counted(self.records, 'record')}, "
            f"{wording.counted(self.flows, 'flow')}, "
            f"skipped {self.ignored + self.malformed:,} ({self.malformed:,} malformed), "
            f"reported {wording.counted(self.reported.total(), 'incident')}"
        )

    def status(self) -> str:
        parts = [
            f"{wording.counted(self.flows, 'flow')}, {self.rate:,.0f}/s",
            f"lag {wording.duration(self.lag)}",
            f"skipped {self.ignored + self.malformed:,}",
            f"reported {self.reported.total():,} ({self.reported['high']:,} high)",
        ]
        if self.backlog:
            parts.insert(2, f"{wording.size(self.backlog)} to read")
        return " | ".join([*(it.upper() for it in self.troubles), *parts])
