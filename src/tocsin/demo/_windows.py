"""The office's remote procedure calls: replication, administration, and an intruder's."""

from typing import Any

import polars as pl

from tocsin.demo._office import Office
from tocsin.demo._traffic import HOUR, MINUTE, Traffic
from tocsin.flows.records import ENDS

# A service listens on the port that the endpoint mapper gave it.
DIRECTORY_PORT, SERVICES_PORT = 49668, 49670
CALL: dict[str, Any] = {"service": "dce_rpc", "up": 3000, "down": 2000, "turns": 6, "duration": 0.4}
_CALLS = {
    DIRECTORY_PORT: ("drsuapi", "DRSGetNCChanges"),
    SERVICES_PORT: ("svcctl", "CreateServiceW"),
}


def administer(net: Traffic, office: Office) -> None:
    """The controllers replicate, and the patch server runs its agent on machines in turn."""
    for own, other in (office.controllers, office.controllers[::-1]):
        net.add(*net.every(15 * MINUTE, own), other, DIRECTORY_PORT, **CALL)
    times, hosts = office.timer(3 * HOUR, office.people[:40])
    net.add(times, office.patcher, hosts, SERVICES_PORT, **CALL)


def calls(talks: pl.DataFrame) -> pl.DataFrame:
    port = pl.col("dst_port")
    interface, operation = (
        port.replace_strict({at: it[part] for at, it in _CALLS.items()}) for part in (0, 1)
    )
    rows = talks.filter(port.is_in(list(_CALLS)), service="dce_rpc")
    return rows.select(*ENDS, interface=interface, operation=operation)
