"""Guessing, spraying and ticket theft, by the results of real logins."""

from typing import Annotated

import numpy as np
import polars as pl

from tocsin import wording
from tocsin.detectors._base import HIGH, MEDIUM, Summary, threshold
from tocsin.detectors._records import RecordDetector, claimed, most_within, some
from tocsin.features.fields import OUTBOUND
from tocsin.features.timeline import CHANNEL, MINUTE, Timeline
from tocsin.kernels.arrays import Mask
from tocsin.kernels.groups import find, mix
from tocsin.state.day import Day
from tocsin.state.events import subjects_by

FAILED, SUCCEEDED = "failed", "succeeded"
_WRONG = ("PREAUTH_FAILED", "C_PRINCIPAL_UNKNOWN", "CLIENT_REVOKED")
_WINDOW = 10 * MINUTE
# Services that run under a machine's own account, whose password cannot be guessed.
_OF_MACHINES = (
    r"(?i)^(krbtgt|host|cifs|ldap|gc|rpcss|dns|wsman|termsrv|restrictedkrbhost)/|\$(@.*)?$"
)


def _results(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    if kind == "kerberos":
        told = pl.col("success") | pl.col("error").is_in(_WRONG)
        records = records.filter(told, request="AS").with_columns(account="client")
    result = pl.col("success").replace_strict({True: SUCCEEDED, False: FAILED})
    subject = pl.col("account").str.to_lowercase()
    return records.drop_nulls("success").with_columns(subject=subject, detail=result)


LOGINS = subjects_by("logins", MINUTE, _results, "auth", "kerberos")


def are_let_in(rows: Timeline, day: Day) -> Mask:
    """Whether the sensor saw most of the logins on each row's channel succeed."""
    if (logins := day.rows(LOGINS.table)).is_empty():
        return np.zeros(len(rows), np.bool_)
    succeeded = (pl.col("flows") * (pl.col("detail") == SUCCEEDED)).sum()
    channels = logins.group_by(CHANNEL).agg(mostly=2 * succeeded > pl.sum("flows")).filter("mostly")
    return find(mix(*(rows[it] for it in CHANNEL)), mix(*channels.select(CHANNEL))) >= 0


class FailedLogins(RecordDetector, frozen=True):
    """Refused logins from one source, to many accounts or many times."""

    name = "failed-logins"
    family = "brute-force"
    technique = "T1110"
    scope = ("source", "service")
    events = (LOGINS,)

    accounts: Annotated[float, threshold("Accounts in 10 minutes, if most of its logins fail.")] = 6
    failures: Annotated[
        float, threshold("Failures in 10 minutes. A program with an old password makes fewer.")
    ] = 50

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        failed, by = pl.col("detail") == FAILED, ("src_key", "service_key")
        share = most_within(_WINDOW, (pl.col("flows") * failed).sum() / pl.sum("flows"), *by)
        # What outsiders try is grouped by its target, by the detectors that go by flows.
        rows = rows.filter(failed, share > 0.5, pl.col("direction") >= OUTBOUND)
        accounts = most_within(_WINDOW, pl.n_unique("subject"), *by)
        failures = most_within(_WINDOW, pl.sum("flows"), *by)
        excess = pl.max_horizontal(accounts / self.accounts, failures / self.failures)
        return claimed(
            rows,
            excess,
            HIGH,
            accounts=pl.n_unique("subject").over(by),
            examples=some("subject", *by),
        )

    @staticmethod
    def reason(it: Summary) -> str:
        named = f" ({it.measures['examples']})" if it.measures["examples"] else ""
        return (
            f"{it.source} failed {it.flows:,} logins to {it.service} on {it.destination} "
            f"{it.span}, for {wording.counted(it.measures['accounts'], 'account')}{named}."
        )


def _tickets(kind: str, records: pl.DataFrame) -> pl.DataFrame:
    service = pl.col("service").cast(pl.String)
    rows = records.filter("success", ~service.str.contains(_OF_MACHINES), request="TGS")
    return rows.with_columns(subject=service.str.to_lowercase(), detail="cipher")


class Kerberoasting(RecordDetector, frozen=True):
    """Tickets for many services that run under users' accounts, to crack their passwords."""

    name = "kerberoasting"
    family = "credential-access"
    technique = "T1558"
    events = (subjects_by("tickets", MINUTE, _tickets, "kerberos"),)

    weak_tickets: Annotated[float, threshold("Services in 10 minutes, with RC4 or DES.")] = 3
    tickets: Annotated[float, threshold("Services in a minute, with any cipher.")] = 20

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        weak, services = (
            pl.col("detail").str.contains("^(rc4|des)").fill_null(False),
            pl.col("subject"),
        )
        excess = pl.max_horizontal(
            weak
            * most_within(_WINDOW, services.filter(weak).n_unique(), "src_key")
            / self.weak_tickets,
            most_within(MINUTE, services.n_unique(), "src_key") / self.tickets,
        )
        level = pl.when(weak).then(HIGH).otherwise(MEDIUM)
        rows = rows.filter(excess >= 1)
        return claimed(
            rows,
            1,
            level,
            services=services.n_unique().over("src_key"),
            examples=some("subject", "src_key"),
        )

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} got tickets for {it.measures['services']:,.0f} services from "
            f"{it.destination} {it.span}, such as {it.measures['examples']}. Their accounts' "
            "passwords can be cracked from them."
        )
