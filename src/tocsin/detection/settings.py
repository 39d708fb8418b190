"""What a site can tell Tocsin about itself."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.features.networks import Addresses, parse_network

# For each sensitivity: the factor on the behaviours' thresholds, and the shift of the log-odds.
SENSITIVITIES = {"low": (2.0, -1.5), "normal": (1.0, 0.0), "high": (0.6, 1.5)}


@dataclass(frozen=True)
class Allowance:
    """Traffic that is never reported. A flow must match every field that is given."""

    source: str | None = None
    destination: str | None = None
    port: int | None = None
    family: str | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in vars(self).values()):
            raise InputError("an allow entry must name a source, destination, port or family")
        for network in (self.source, self.destination):
            if network is not None:
                parse_network(str(network))
        if self.port is not None and (type(self.port) is not int or not 0 <= self.port < 65536):
            raise InputError(f"{self.port!r} is not a port number")

    def covers(self, flows: pl.DataFrame) -> np.ndarray:
        covered = np.ones(len(flows), np.bool_)
        for network, column in ((self.source, "src_ip"), (self.destination, "dst_ip")):
            if network is not None:
                covered &= Addresses(flows[column]).within([network])
        for value, column in ((self.port, "port"), (self.family, "family")):
            if value is not None:
                covered &= flows[column].eq_missing(value).to_numpy()
        return covered


@dataclass(frozen=True)
class Settings:
    """Local networks (by default the private ranges), an allow-list and a sensitivity."""

    local: tuple[str, ...] = ()
    allow: tuple[Allowance, ...] = ()
    sensitivity: str = "normal"
    retention_days: float = 90  # how long a site keeps incidents and flows; verdicts stay for ever

    def __post_init__(self) -> None:
        for network in self.local:
            parse_network(str(network))
        if str(self.sensitivity) not in SENSITIVITIES:
            raise InputError(f"sensitivity must be low, normal or high, not {self.sensitivity!r}")
        if type(self.retention_days) not in (int, float) or not self.retention_days > 0:
            raise InputError(f"retention_days: {self.retention_days!r} is not a number above 0")

    @classmethod
    def read(cls, path: str | Path) -> "Settings":
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            return cls().overridden(**_known(table, cls))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    def overridden(
        self, local: Any = (), allow: Any = (), sensitivity: Any = None, retention_days: Any = None
    ) -> "Settings":
        """Replace the settings that are given, but add to the allow-list."""
        networks = tuple(part for entry in _each(local) for part in str(entry).split(","))
        return replace(
            self,
            local=networks or self.local,
            allow=self.allow + tuple(map(_allowance, _each(allow))),
            sensitivity=self.sensitivity if sensitivity is None else sensitivity,
            retention_days=self.retention_days if retention_days is None else retention_days,
        )


def _each(values: Any) -> Iterable[Any]:
    if values is None:
        return ()
    return values if isinstance(values, list | tuple) else [values]


def _allowance(entry: Any) -> Allowance:
    if isinstance(entry, dict):
        return Allowance(**_known(entry, Allowance))
    return entry if isinstance(entry, Allowance) else Allowance(source=str(entry))


def _known(table: dict[str, Any], record: type) -> dict[str, Any]:
    names = [field.name for field in fields(record)]
    if unknown := [name for name in table if name not in names]:
        raise InputError(f"unknown setting {unknown[0]!r}; the choices are {', '.join(names)}")
    return table
