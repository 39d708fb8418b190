"""From files to the labelled rows of an evaluation."""

import os
import re
import warnings
from collections.abc import Collection
from typing import Literal

import numpy as np
import polars as pl

from tocsin.detection.settings import Settings
from tocsin.errors import InputError, InputWarning
from tocsin.evaluation._data import Data
from tocsin.features.context import with_context
from tocsin.features.matrix import flow_features
from tocsin.flows import Inputs, Paths, open_inputs, read_joined, read_table
from tocsin.flows._streams import UnreadableError
from tocsin.flows._table_reader import snake_case
from tocsin.flows._times import Clock
from tocsin.flows.truth import Truth

ROW_ORDER = "row"
_TIME_COLUMNS = ("timestamp", "ts", "time", "datetime", "start_time", "starttime", "stime")


class Reading:
    """Opened inputs: `sides` holds the data and then, if given, the test data.

    With `by_network`, each path is a network of its own. With `needs_times`, a table's are in the
    column `time`, by default one with a usual name, or `time` is `ROW_ORDER`.
    """

    def __init__(
        self,
        paths: Paths,
        test: Paths | None,
        *,
        label: str | None,
        prefer: Literal["flows", "table"],
        keep: Collection[str],
        time: str | None,
        needs_times: bool,
        by_network: bool,
    ) -> None:
        self._keep, self._time = [snake_case(name) for name in keep], time
        self._clocks: list[str] = []  # the columns that may hold the times
        if needs_times:
            self._clocks = [snake_case(time)] if time else list(_TIME_COLUMNS)

        def opened(names: Paths) -> Inputs:
            return open_inputs(names, label=label, prefer=prefer, keep=[*keep, *self._clocks])

        names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        self.sides = [{str(it): opened(it) for it in names} if by_network else {"": opened(names)}]
        if test is not None:
            self.sides.append({"": opened(test)})
        self.opened = [inputs for side in self.sides for inputs in side.values()]

    def read(self, settings: Settings, truth: Truth | None) -> list[Data]:
        if truth:
            truth.apply(*self.opened)
        kinds = {
            it.kind: it.name for inputs in self.opened for it in inputs.sources if it.report.format
        }
        if len(kinds) > 1:
            raise InputError(
                f"{kinds['table']}: a table cannot be mixed with flows ({kinds['flows']})"
            )
        if "table" in kinds:
            return [self._table(side) for side in self.sides]
        return [_flows(side, settings) for side in self.sides]

    def _table(self, networks: dict[str, Inputs]) -> Data:
        inputs = Inputs([source for it in networks.values() for source in it.sources])
        name = inputs.sources[0].name
        with warnings.catch_warnings():  # the caller accounts for what was skipped
            for source in inputs.sources:
                warnings.filterwarnings("ignore", re.escape(f"{source.name}: "), InputWarning)
            X, y = read_table(inputs)
        if y is None:
            raise InputError(f"{name}: no labels; name the label column with --label")
        sizes = [sum(source.report.flows for source in it.sources) for it in networks.values()]
        network = pl.Series(list(networks)).gather(np.repeat(range(len(sizes)), sizes))
        rows = pl.DataFrame({"label": y, "network": network})
        if self._clocks:
            rows = rows.with_columns(time=self._table_times(X, inputs))
        return Data(name, X.drop({*self._clocks} - {*self._keep}, strict=False), rows)

    def _table_times(self, X: pl.DataFrame, inputs: Inputs) -> pl.Series:
        if self._time == ROW_ORDER:
            return pl.int_range(len(X), eager=True)
        first = inputs.sources[0]
        column = next((it for it in self._clocks if it in X), None)
        if column is None:
            raise InputError(
                f"{first.name}: has no {self._time or 'time'} column; name one with --time, or "
                f"give --time {ROW_ORDER} if the rows are in order of time"
            )
        is_cic = first.report.format.startswith("CICFlowMeter")
        return _times(X[column], first.name, day_first=is_cic or None)


def _times(written: pl.Series, name: str, day_first: bool | None) -> pl.Series:
    if written.dtype.is_numeric():
        return written
    try:
        times = Clock(day_first).parse(written)
    except UnreadableError as error:
        raise InputError(f"{name}: {error}") from None
    # CICIDS2017's afternoons are written so.
    if written.str.contains(r"/.*\d$").all() and times.dt.hour().is_between(1, 12).all():
        message = f"{name}: if its clock has 12 hours and no AM or PM, afternoons count as earlier"
        warnings.warn(message, InputWarning, stacklevel=2)
    return times


def _flows(networks: dict[str, Inputs], settings: Settings) -> Data:
    traffic, features, rows = {}, [], []
    for network, inputs in networks.items():
        batches = list(read_joined(inputs.sources))
        inputs.require_records()
        traffic[network] = pl.concat(batches)
        for flows in with_context(batches, settings.local):
            features.append(flow_features(flows))
            rows.append(flows.select("label", "input", "row", time="ts", network=pl.lit(network)))
    name = next(iter(networks.values())).sources[0].name
    return Data(name, pl.concat(features), pl.concat(rows), traffic=traffic, settings=settings)
