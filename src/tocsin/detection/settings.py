"""What a site can tell Tocsin about itself."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
import polars as pl

from tocsin.detectors import DETECTORS, Detector
from tocsin.errors import InputError
from tocsin.features.networks import Addresses, parse_network
from tocsin.flows.names import is_within, parse_domain

# For each sensitivity: the factor on the detectors' thresholds, and the shift of the log-odds.
SENSITIVITIES = {"low": (2.0, -1.5), "normal": (1.0, 0.0), "high": (0.6, 1.5)}

_Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]
_Struct = TypeVar("_Struct", bound=msgspec.Struct)


class Allowance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Traffic that is never reported. A flow must match every field that is given.

    A field may be a list, of which any will do. A destination may be a domain.
    """

    source: str | tuple[str, ...] | None = None
    destination: str | tuple[str, ...] | None = None
    port: _Port | tuple[_Port, ...] | None = None
    family: str | tuple[str, ...] | None = None
    comment: str | None = None

    def __post_init__(self) -> None:
        fields = (self.source, self.destination, self.port, self.family)
        if all(value is None for value in fields):
            raise InputError("an allow entry must name a source, destination, port or family")
        if () in fields:
            raise InputError("an allow entry has an empty list, which nothing would match")
        for network in _each(self.source):
            parse_network(network)
        self._destinations()

    @property
    def families(self) -> Iterable[str]:
        return _each(self.family)

    def _destinations(self) -> tuple[list[str], list[str]]:
        """The networks, and the domains."""
        listed = list(_each(self.destination))
        networks = [it for it in listed if ":" in it or not re.search(r"[^\d./\s]", it)]
        for network in networks:
            parse_network(network)
        return networks, [parse_domain(it) for it in listed if it not in networks]

    def covers(self, rows: pl.DataFrame) -> np.ndarray:
        """Which rows match in those fields that they have as columns.

        With a `destination` goes its `peer`: its name, if that can be believed.
        """
        covered = np.ones(len(rows), np.bool_)
        if self.source is not None and "source" in rows:
            covered &= Addresses(rows["source"]).within(_each(self.source))
        if self.destination is not None and "destination" in rows:
            networks, domains = self._destinations()
            within = (is_within(pl.col("peer"), it) for it in domains)
            by_name = rows.with_columns(covered=pl.any_horizontal(False, *within))["covered"]
            covered &= Addresses(rows["destination"]).within(networks) | by_name.to_numpy()
        for name, wanted in (("port", self.port), ("family", self.family)):
            if wanted is not None and name in rows:
                covered &= rows[name].is_in(list(_each(wanted))).fill_null(False).to_numpy()
        return covered


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Local networks, an allow-list, a sensitivity, and parameters by the detector's name."""

    local: tuple[str, ...] = ()
    allow: tuple[Allowance, ...] = ()
    sensitivity: Literal["low", "normal", "high"] = "normal"
    # How long a site keeps incidents and flows. Verdicts stay for ever.
    retention_days: Annotated[float, msgspec.Meta(gt=0)] = 90
    detectors: dict[str, dict[str, Any]] = {}

    def __post_init__(self) -> None:
        for network in self.local:
            parse_network(network)
        if unknown := sorted(self.detectors.keys() - DETECTORS.keys()):
            raise InputError(
                f"no detector is called {unknown[0]!r}; there are {', '.join(DETECTORS)}"
            )
        self.enabled_detectors()

    @classmethod
    def read(cls, path: str | Path) -> "Settings":
        try:
            return cls().overridden(**tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    def overridden(self, /, local: Any = (), allow: Any = (), **others: Any) -> "Settings":
        """Replace the settings that are given, but add to the allow-list."""
        networks = [part for entry in _each(local) for part in str(entry).split(",")]
        added = [
            _checked(it if isinstance(it, dict) else _as_entry(str(it)), Allowance, "allow.")
            for it in _each(allow)
        ]
        given = {name: value for name, value in others.items() if value is not None}
        given |= {"local": networks or self.local, "allow": [*self.allow, *added]}
        return _checked(msgspec.structs.asdict(self) | given, Settings)

    def enabled_detectors(self) -> list[Detector]:
        """With these parameters and this sensitivity, in the order in which they explain flows."""
        detectors = (
            _checked(self.detectors.get(name, {}), declared, f"detectors.{name}.")
            for name, declared in DETECTORS.items()
        )
        return [it.scaled(SENSITIVITIES[self.sensitivity][0]) for it in detectors if it.enabled]


def _as_entry(text: str) -> dict[str, str]:
    """An address or a network by itself is a source, and a domain is a destination."""
    return {"destination" if re.search(r"\.[^\W\d][^:]*$", text) else "source": text}


def _each(values: Any) -> Iterable[Any]:
    if values is None:
        return ()
    return values if isinstance(values, list | tuple) else [values]


def _checked(values: Mapping[str, Any], kind: type[_Struct], prefix: str = "") -> _Struct:
    names = kind.__struct_fields__
    if unknown := [name for name in values if name not in names]:
        raise InputError(
            f"unknown setting {prefix + unknown[0]!r}; the choices are {', '.join(names)}"
        )
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        if not (located := re.fullmatch(r"(.*) - at `\$\.(.*)`", str(error), re.DOTALL)):
            raise InputError(str(error)) from None
        choices = f"; choose from {', '.join(SENSITIVITIES)}" if located[2] == "sensitivity" else ""
        raise InputError(f"{prefix}{located[2]}: {located[1]}{choices}") from None
