"""What intruders do in Windows networks: run things remotely, take secrets, and look around."""

from typing import Annotated

import polars as pl

from tocsin.detectors._base import HIGH, LOW, MEDIUM, Summary, parameter, threshold
from tocsin.detectors._records import (
    RecordDetector,
    claimed,
    habits,
    most_within,
    some,
    unless_routine,
)
from tocsin.features.fields import EXTERNAL, INBOUND
from tocsin.features.timeline import HOUR, MINUTE
from tocsin.state.day import PAST, Day
from tocsin.state.events import Events, subjects_by
from tocsin.storage.tables import MOST, Table

# The hosts that have been seen to serve Kerberos.
CONTROLLERS = Table(
    "controllers",
    ("key",),
    merges={"last": MOST},
    schema={"key": pl.UInt64, "last": pl.Float64},
    lifetime=PAST,
)
_KERBEROS = 88
_PROGRAM = r"(?i)\.(exe|dll|sys|scr|cpl|xll|ps1|bat|cmd|vbs|hta|msi)$"
_ADMINISTRATIVE_SHARE = r"(?i)\\([a-z]|admin)\$$"
# Searches for whole classes of accounts, or for those that are worth attacking.
_WIDE_SEARCH = (
    r"(?i)\((serviceprincipalname|msds-allowedto\w+|ms-mcs-admpwd|sidhistory)=\*|\(admincount=1"
    r"|:=(4194304|524288)\)|^\((samaccounttype=\d+|objectclass=(user|trusteddomain))\)$"
)


def _calls(
    name: str, doings: dict[str, dict[str, str]], *others: tuple[str, str, pl.Expr]
) -> Events:
    """RPC calls by interface and a pattern for the operation, and records of other kinds.

    The `subject` says what each does, and the `detail` is the operation or the file.
    """

    def select(kind: str, records: pl.DataFrame) -> pl.DataFrame:
        cases = [(doing, chosen) for own, doing, chosen in others if own == kind]
        cases += [
            (
                doing,
                pl.col("interface").str.starts_with(interface)
                & pl.col("operation").str.contains(pattern),
            )
            for interface, patterns in doings.items()
            for pattern, doing in patterns.items()
            if kind == "rpc"
        ]
        subject = pl.coalesce(pl.when(chosen).then(pl.lit(doing)) for doing, chosen in cases)
        detail = {"rpc": "operation", "smb": "file", "ldap": "filter"}[kind]
        return records.with_columns(subject=subject, detail=detail).drop_nulls("subject")

    return subjects_by(name, MINUTE, select, *{"rpc", *(kind for kind, *_ in others)})


def _from_controller(day: Day) -> pl.Expr:
    channels = day.channels
    serving = channels.where(channels["served"] & channels.uses(_KERBEROS))
    day.remember(CONTROLLERS, pl.DataFrame({"key": serving["dst_key"], "last": serving["last"]}))
    return pl.col("src_key").is_in(day.recall(CONTROLLERS)["key"].implode())


def _doings(rows: pl.DataFrame, excess: pl.Expr | float, level: pl.Expr | int) -> pl.DataFrame:
    rows = rows.with_columns(level=level).filter(pl.lit(1) * excess >= 1)
    return claimed(
        rows,
        1,
        pl.col("level"),
        doings=some("subject", "src_key"),
        details=some("detail", "src_key"),
    )


def _did(it: Summary) -> str:
    details = f" ({it.measures['details']})" if it.measures["details"] else ""
    return f"On {it.destination}, {it.source} {it.measures['doings']}{details} {it.span}."


_SERVICE, _TASK, _WMI = (
    "installed or changed a service",
    "scheduled a task",
    "ran or stored code through WMI",
)
_IS_PROGRAM = pl.col("file").str.contains(_PROGRAM) & pl.col("share").str.contains(
    _ADMINISTRATIVE_SHARE
)


class RemoteExecution(RecordDetector, frozen=True):
    """A service, task, WMI or DCOM call, or a program put on an administrative share.

    It is low from a host that does so day after day, or goes round many machines more than once.
    """

    name = "remote-execution"
    family = "lateral"
    technique = "T1021"
    scope_name = "remote execution"
    events = (
        _calls(
            "execution",
            {
                "svcctl": {"^Create.*Service|^ChangeServiceConfig[AW]$": _SERVICE},
                "ITaskSchedulerService": {"^SchRpc(RegisterTask|Run)$": _TASK},
                "atsvc": {"^NetrJobAdd$": _TASK},
                "IWbemServices": {"^(ExecMethod|PutInstance|PutClass)": _WMI},
                "IDispatch": {"^Invoke$": "drove a program through DCOM"},
                "00020400-": {"^6$": "drove a program through DCOM"},
                "spoolss": {"^RpcAddPrinterDriver": "installed a printer driver"},
            },
            # Zeek logs that a file was opened, but by default not that it was written.
            ("smb", "put a program on an administrative share", _IS_PROGRAM),
        ),
    )
    remembers = (habits(name),)

    managed_hosts: Annotated[
        float, parameter("Hosts that a management server returns to, hours later.")
    ] = 10

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        returns = (pl.max("last") - pl.min("time")).over("src_key", "dst_key") >= 2 * HOUR
        managed = pl.col("dst_key").filter("returns").n_unique().over("src_key")
        several = pl.col("subject").n_unique().over("src_key") > 1
        level = pl.when(managed >= self.managed_hosts).then(LOW).when(several).then(HIGH)
        rows = _doings(rows.with_columns(returns=returns), 1, level.otherwise(MEDIUM))
        return unless_routine(rows, self.remembers[0], day)

    reason = staticmethod(_did)


class SecretTheft(RecordDetector, frozen=True):
    """Replication by a host that is no domain controller, and reading a machine's stored secrets.

    It is low from a host that does so for hours on end, as a directory's sync server does.
    """

    name = "secret-theft"
    family = "credential-access"
    technique = "T1003"
    scope_name = "replication and stored secrets"
    events = (
        _calls(
            "secrets",
            {
                "drsuapi": {
                    "^DRSGetNCChanges$": "asked for replication, which gives password hashes",
                    "^DRS(ReplicaAdd|AddEntry)$": "posed as a domain controller",
                },
                "lsarpc": {"^Lsar(RetrievePrivateData|QuerySecret)": "read stored secrets"},
                "winreg": {"^BaseRegSaveKey": "saved a registry hive"},
            },
        ),
    )
    remembers = (habits(name), CONTROLLERS)

    syncing_hours: Annotated[float, parameter("Hours in which a sync server replicates.")] = 8

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        # Controllers replicate from each other, which shows them even if their clients are unseen.
        pulling = rows.filter(detail="DRSGetNCChanges")
        mutual = pulling.join(
            pulling, left_on=["src_key", "dst_key"], right_on=["dst_key", "src_key"], how="semi"
        )
        rows = rows.filter(
            ~_from_controller(day), ~pl.col("src_key").is_in(mutual["src_key"].implode())
        )
        hours = (pl.col("time") // HOUR).n_unique().over("src_key", "subject")
        level = pl.when(hours >= self.syncing_hours).then(LOW).otherwise(HIGH)
        return unless_routine(_doings(rows, 1, level), self.remembers[0], day)

    reason = staticmethod(_did)


_CHALLENGE, _PIECES = "tried machine passwords over Netlogon", "sent oversized SMB 1 transactions"
_ASTRAY = "connected to a share under another machine's address"
_SHARES_ADDRESS = pl.col("share").str.extract(r"^\\\\(\d+\.\d+\.\d+\.\d+)\\")


class WindowsExploit(RecordDetector, frozen=True):
    """Bursts of Netlogon logins as in Zerologon, and SMB 1 and RPC as worms use them."""

    name = "windows-exploit"
    family = "lateral"
    technique = "T1210"
    scope_name = "exploits of Windows services"
    events = (
        _calls(
            "exploits",
            {
                "netlogon": {"^NetrServerAuthenticate": _CHALLENGE},
                "dssetup": {"Upgrade": "called an operation that worms overflow"},
                "srvsvc": {"^NetprPathCanonicalize": "called an operation that worms overflow"},
            },
            ("smb", _PIECES, pl.col("action") == "continue"),
            (
                "smb",
                _ASTRAY,
                (pl.col("version") == 1)
                & (pl.col("dst_ip") != _SHARES_ADDRESS)
                & pl.col("to_local"),
            ),
        ),
    )

    logins: Annotated[float, threshold("Netlogon logins in a minute.")] = 30
    pieces: Annotated[float, threshold("Further pieces of SMB 1 transactions in a minute.")] = 8

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        subject = pl.col("subject")
        burst = most_within(MINUTE, pl.sum("flows"), "src_key", "dst_key", "subject")
        outside = pl.col("direction").is_in([INBOUND, EXTERNAL])
        excess = (
            pl.when(subject == _CHALLENGE).then(burst / self.logins)
            .when(subject == _PIECES).then(burst / self.pieces)
            .when(subject == _ASTRAY).then(~outside)
            .otherwise(outside | (pl.col("detail") != "NetprPathCanonicalize"))
        )  # fmt: skip
        return _doings(
            rows, excess, pl.when(outside | (subject == _ASTRAY)).then(MEDIUM).otherwise(HIGH)
        )

    reason = staticmethod(_did)


_ACCOUNTS, _SESSIONS, _ONE_BY_ONE = (
    "listed accounts",
    "listed shares or sessions",
    "walked through accounts or services",
)
_SEARCH = "searched the directory for whole classes of accounts"


class Enumeration(RecordDetector, frozen=True):
    """Listing a domain's accounts, or the shares and sessions of many machines."""

    name = "enumeration"
    family = "discovery"
    technique = "T1087"
    events = (
        _calls(
            "enumeration",
            {
                "samr": {
                    "^Samr(Enumerate(Users|Groups)InDomain|QueryDisplayInformation)": _ACCOUNTS,
                    "^Samr(OpenUser|LookupIdsInDomain)$": _ONE_BY_ONE,
                },
                "lsarpc": {"^LsarLookupSids$": _ONE_BY_ONE},
                "epmapper": {"^ept_lookup$": _ONE_BY_ONE},
                "srvsvc": {"^Netr(Share|Session)Enum": _SESSIONS},
                "wkssvc": {"^NetrWkstaUserEnum": _SESSIONS},
            },
            ("ldap", _SEARCH, pl.col("filter").str.contains(_WIDE_SEARCH)),
        ),
    )
    remembers = (habits(name), CONTROLLERS)

    hosts: Annotated[
        float, threshold("Machines whose shares or sessions are listed in 10 minutes.")
    ] = 5
    calls: Annotated[
        float, threshold("Calls in 10 minutes that each fetch one account or service.")
    ] = 100

    def judge(self, rows: pl.DataFrame, day: Day) -> pl.DataFrame:
        subject, by = pl.col("subject"), ("src_key", "subject")
        hosts = most_within(10 * MINUTE, pl.n_unique("dst_key"), *by)
        calls = most_within(10 * MINUTE, pl.sum("flows"), *by)
        excess = (
            pl.when(subject == _SESSIONS).then(hosts / self.hosts)
            .when(subject == _ONE_BY_ONE).then(calls / self.calls)
            .otherwise(1)
        )  # fmt: skip
        rows = _doings(rows.filter(~_from_controller(day)), excess, MEDIUM)
        return unless_routine(rows, self.remembers[0], day)

    reason = staticmethod(_did)
