"""Suricata's alerts, as evidence on the hosts that they concern."""

from typing import Annotated

import polars as pl

from tocsin.detectors._base import LOW, MEDIUM, Summary, threshold
from tocsin.detectors._records import RecordDetector, claimed, some
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import HOUR
from tocsin.state.day import Day
from tocsin.state.events import subjects_by

_OF_MALWARE = r"(?i)malware|trojan|command and control|c2|mining"


def _grave(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    rows = records.filter(pl.col("category").str.contains(_OF_MALWARE), severity=1)
    own = pl.col("signature").str.starts_with("TOCSIN ")  # its output may go to the same log
    return rows.filter(~own).with_columns(subject="signature", detail="category")


class Alerts(RecordDetector, frozen=True):
    """Suricata's gravest alerts about malware on a local host. They join its other findings."""

    name = "alerts"
    family = "c2"
    technique = "T1071"
    incident = ("peer",)
    scope = ("source", "peer", "service")
    by_host = True
    events = (subjects_by("alerts", HOUR, _grave, "alert"),)

    signatures: Annotated[float, threshold("Signatures from which it is more than low.")] = 2

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        rows = rows.filter(pl.col("direction") >= OUTBOUND)
        several = pl.n_unique("subject").over("src_key") >= self.signatures
        level = pl.when(several).then(MEDIUM).otherwise(LOW)
        return claimed(rows, 1, level, signatures=some("subject", "src_key"))

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"Suricata alerted on traffic from {it.source} to {it.destination} {it.span}: "
            f"{it.measures['signatures']}."
        )
