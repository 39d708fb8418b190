"""Puts the office's traffic together, and writes it as a Zeek conn.log."""

from pathlib import Path

import polars as pl

from tocsin.demo._attacks import PlantedAttack, plant_attacks
from tocsin.demo._machines import ROUTINES
from tocsin.demo._office import FEWEST_HOSTS, Office
from tocsin.demo._people import HABITS
from tocsin.demo._traffic import Traffic
from tocsin.demo._visitors import VISITS
from tocsin.errors import InputError
from tocsin.files import replacing

_MOST_HOST_DAYS = 20_000  # all flows are held in memory, at about 3,000 for a host and day
_TCP_HISTORIES = {
    "SF": "ShADadFf", "S0": "S", "REJ": "Sr", "S1": "ShADad", "S3": "ShADadf", "RSTO": "ShADadR",
    "RSTR": "ShADadr",
}  # fmt: skip
_BARE_TCP_HISTORIES = _TCP_HISTORIES | {"SF": "ShAFf", "S1": "Sh", "RSTO": "ShR"}


def generate_office(
    hosts: int = 500, days: int = 1, seed: int = 0, attacks: bool = True
) -> tuple[pl.DataFrame, list[PlantedAttack]]:
    """Make up an office's flows, about 3,000 for each host and day, and list the attacks in them.

    `label` is benign, an attack's family, or null for the Internet's background probes. A seed
    gives the same benign flows with and without attacks.
    """
    if hosts < FEWEST_HOSTS or days < 1 or hosts * days > _MOST_HOST_DAYS:
        raise InputError(
            f"office: needs at least {FEWEST_HOSTS} hosts and 1 day, "
            f"and at most {_MOST_HOST_DAYS:,} host-days"
        )
    traffic = Traffic(days, seed)
    office = Office(traffic, hosts)
    for activity in (*ROUTINES, *HABITS, *VISITS):
        activity(traffic, office)
    planted = plant_attacks(traffic, office) if attacks else []
    return traffic.flows(), planted


def write_office(
    path: str | Path,
    hosts: int = 500,
    days: int = 1,
    seed: int = 0,
    attacks: bool = True,
    labels: bool = False,
) -> list[PlantedAttack]:
    """Write the flows of `generate_office` as a Zeek conn.log, and list the attacks in them."""
    flows, planted = generate_office(hosts, days, seed, attacks)
    write_zeek(flows, path, labels)
    return planted


def write_zeek(flows: pl.DataFrame, path: str | Path, labels: bool = False) -> None:
    """Write made-up flows as a Zeek conn.log that says so."""
    columns = _zeek_columns() | ({"label": ("string", pl.col("label"))} if labels else {})
    opened, closed = flows.select(first=pl.min("ts"), last=pl.max("ts")).row(0)
    header = (
        "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
        f"#open\t{opened:%Y-%m-%d-%H-%M-%S}\n"
        "# Synthetic traffic, made up by Tocsin. No host or connection in it is real.\n"
    )
    names = "\t".join(["#fields", *columns])
    types = "\t".join(["#types", *(kind for kind, _ in columns.values())])
    log = flows.select(**{name: values for name, (_, values) in columns.items()})
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(f"{header}{names}\n{types}\n".encode())
        log.write_csv(file, separator="\t", include_header=False, null_value="-", float_precision=6)
        file.write(f"#close\t{closed:%Y-%m-%d-%H-%M-%S}\n".encode())


def _zeek_columns() -> dict[str, tuple[str, pl.Expr]]:
    col = pl.col
    timed = pl.when(col("duration") > 0)  # Zeek leaves three fields unset for a lone packet
    history = (
        pl.when(col("proto") == "udp")
        .then(pl.when(col("dst_packets") > 0).then(pl.lit("Dd")).otherwise(pl.lit("D")))
        .when(col("src_payload") > 0)
        .then(col("state").replace_strict(_TCP_HISTORIES, default=None))
        .otherwise(col("state").replace_strict(_BARE_TCP_HISTORIES, default=None))
    )
    letters = {True: "T", False: "F"}
    return {
        "ts": ("time", col("ts").dt.epoch("us") / 1e6),
        "uid": ("string", col("uid")),
        "id.orig_h": ("addr", col("src_ip")),
        "id.orig_p": ("port", col("src_port")),
        "id.resp_h": ("addr", col("dst_ip")),
        "id.resp_p": ("port", col("dst_port")),
        "proto": ("enum", col("proto")),
        "service": ("string", col("service")),
        "duration": ("interval", timed.then("duration")),
        "orig_bytes": ("count", timed.then("src_payload")),
        "resp_bytes": ("count", timed.then("dst_payload")),
        "conn_state": ("string", col("state")),
        "local_orig": ("bool", col("src_local").replace_strict(letters, default=None)),
        "local_resp": ("bool", col("dst_local").replace_strict(letters, default=None)),
        "missed_bytes": ("count", pl.lit(0)),
        "history": ("string", history),
        "orig_pkts": ("count", col("src_packets")),
        "orig_ip_bytes": ("count", col("src_bytes")),
        "resp_pkts": ("count", col("dst_packets")),
        "resp_ip_bytes": ("count", col("dst_bytes")),
        "tunnel_parents": ("set[string]", pl.lit(None, pl.String)),
    }
