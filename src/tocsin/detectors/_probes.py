"""What the detectors of scans share."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.detectors._base import HIGH, MEDIUM, Detector, Summary
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import DAY, SOURCE, Timeline
from tocsin.kernels.arrays import Mask, Numbers

_HANDSHAKE_PACKETS = 4


class Scan(Detector, frozen=True):
    family = "scan"
    technique = "T1595"
    incident: ClassVar[tuple[str, ...]] = ("source",)
    names_answers = True
    timed = False
    # The contact with which a scanner finds an open port.
    flags: ClassVar = {
        "brief": pl.col("tcp")
        & (pl.col("sent") == 0)
        & (pl.col("src_packets").fill_null(0) <= _HANDSHAKE_PACKETS)
    }
    reads = pl.col("asks") & (pl.col("failed") | pl.col("brief") | pl.col("icmp"))

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} {'pinged' if it.service == 'icmp' else f'probed {it.service} on'} "
            f"{it.destination} {it.span}; "
            f"{it.failed:,} of its {it.flows:,} probes were refused or went unanswered."
        )


def is_probe(rows: Timeline) -> Mask:
    return rows["asks"] & (rows["failed"] | rows["brief"] | rows["icmp"])


def scan_level(rows: Timeline) -> NDArray[Any]:
    return np.where(rows["direction"] >= OUTBOUND, HIGH, MEDIUM)


def stands_out(rows: Timeline, excess: Numbers, crowd: float) -> Mask:
    """Where a crowd of outsiders has scanned in a day, one more is background."""
    scanners = rows.distinct(SOURCE, (), DAY, rows["outsider"] & (excess >= 1))
    return ~rows["outsider"] | (scanners <= crowd)
