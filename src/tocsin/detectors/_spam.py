"""A host that delivers mail itself, though it is no mail server."""

from typing import Annotated

import polars as pl

from tocsin.detectors._base import CROSSING, MEDIUM, Detector, Evidence, Summary, threshold
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import DESTINATION, HOUR, SOURCE, Timeline
from tocsin.kernels.groups import find
from tocsin.state.day import Day

_SMTP = (25, 465, 587)


class Spam(Detector, frozen=True):
    """Mail to many servers from a host that receives none."""

    name = "spam"
    family = "c2"
    technique = "T1071"
    incident = ("source",)
    scope = ("source",)
    scope_name = "mail"
    by_host = True
    timed = False
    reads = CROSSING & pl.col("port").is_in(_SMTP)

    servers: Annotated[float, threshold("Mail servers that answer, in an hour.")] = 20

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        mail = channels.where(channels["tcp"] & channels.uses(*_SMTP) & channels["served"])
        receives = find(mail["src_key"], mail["dst_key"]) >= 0
        return mail.where((mail["direction"] == OUTBOUND) & ~receives).crowded(SOURCE, self.servers)

    def find(self, rows: Timeline, day: Day) -> Evidence:
        servers = rows.distinct(DESTINATION, SOURCE, HOUR)
        return Evidence(rows, SOURCE, servers / self.servers, MEDIUM, {}, HOUR, HOUR)

    @staticmethod
    def reason(it: Summary) -> str:
        return f"{it.source}, which receives no mail, sent it to {it.destination} {it.span}."
