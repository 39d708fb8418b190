"""Puts the office's traffic together."""

from pathlib import Path

import polars as pl

from tocsin.demo._attacks import PlantedAttack, plant_attacks, plant_quiet_attacks
from tocsin.demo._headers import add_headers
from tocsin.demo._machines import ROUTINES
from tocsin.demo._office import FEWEST_HOSTS, Office
from tocsin.demo._people import HABITS
from tocsin.demo._traffic import Traffic
from tocsin.demo._visitors import VISITS
from tocsin.demo._windows import administer
from tocsin.demo._zeek import write_logs, write_zeek
from tocsin.errors import InputError

_MOST_HOST_DAYS = 20_000  # all flows are held in memory, at about 3,000 for a host and day


def generate_office(
    hosts: int = 500, days: int = 1, seed: int = 0, attacks: bool = True
) -> tuple[pl.DataFrame, list[PlantedAttack]]:
    """Make up an office's flows, about 3,000 for each host and day, and list the attacks in them.

    `label` is benign, an attack's family, or null for the Internet's background probes. A seed
    gives the same benign flows with and without attacks.
    """
    traffic, _, planted = _traffic(hosts, days, seed, attacks)
    return traffic.flows(), planted


def generate_logs(
    hosts: int = 500, days: int = 1, seed: int = 0, attacks: bool = True
) -> tuple[dict[str, pl.DataFrame], list[PlantedAttack]]:
    """As `generate_office`, with the records of protocol headers too, by their kind.

    It adds Windows' administration, and attacks that flows alone do not show.
    """
    traffic, office, planted = _traffic(hosts, days, seed, attacks)
    administer(traffic, office)
    planted += plant_quiet_attacks(traffic, office) if attacks else []
    return add_headers(traffic, office), planted


def _traffic(
    hosts: int, days: int, seed: int, attacks: bool
) -> tuple[Traffic, Office, list[PlantedAttack]]:
    if hosts < FEWEST_HOSTS or days < 1 or hosts * days > _MOST_HOST_DAYS:
        raise InputError(
            f"office: needs at least {FEWEST_HOSTS} hosts and 1 day, "
            f"and at most {_MOST_HOST_DAYS:,} host-days"
        )
    traffic = Traffic(days, seed)
    office = Office(traffic, hosts)
    for activity in (*ROUTINES, *HABITS, *VISITS):
        activity(traffic, office)
    return traffic, office, plant_attacks(traffic, office) if attacks else []


def write_office(
    path: str | Path,
    hosts: int = 500,
    days: int = 1,
    seed: int = 0,
    attacks: bool = True,
    labels: bool = False,
) -> list[PlantedAttack]:
    """Write the flows of `generate_office` as a Zeek conn.log, and list the attacks in them.

    Given a folder that exists, write all the logs of `generate_logs` into it.
    """
    if Path(path).is_dir():
        logs, planted = generate_logs(hosts, days, seed, attacks)
        write_logs(logs, Path(path), labels)
    else:
        flows, planted = generate_office(hosts, days, seed, attacks)
        write_zeek(flows, path, labels)
    return planted
