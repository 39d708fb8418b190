"""Detection from Python. The command line opens its engine here too."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from tocsin.cluster import ClusterOptions, connect
from tocsin.detection.engine import Engine
from tocsin.detection.inputs import open_for
from tocsin.detection.judgement import Judge
from tocsin.detection.model import Model
from tocsin.detection.settings import Settings
from tocsin.errors import InputWarning
from tocsin.flows import Paths

# The engine's other notes only count what it was asked to hold back, or was given twice.
_TROUBLES = ("warning: ", "drift: ")


def detect(
    inputs: Paths,
    *,
    model: str | Path | None = None,
    site: str | Path | None = None,
    config: str | Path | None = None,
    local: str | Sequence[str] = (),
    allow: str | Sequence[str | dict[str, Any]] = (),
    sensitivity: str | None = None,
    cluster: Any = None,
    scratch: str | Path | None = None,
    ranges: int | None = None,
) -> pl.DataFrame:
    """Find the incidents in captures, flow logs or tables, most urgent first.

    Parameters
    ----------
    inputs : files, folders or URLs
    model : a file from `tocsin train`; by default the site's model, or the built-in one
    site : a folder that keeps this network's state, incidents and verdicts between calls
    config : a TOML file of settings, which the next three override
    local : the local networks; by default the private ranges and what the sensor marks as local
    allow : sources that are never reported, or dicts of source, destination, port and family
    sensitivity : "low", "normal" or "high"
    cluster : a Dask scheduler's address, a `distributed.Client`, or "local" for this machine
    scratch : with `cluster`, a folder or URL for temporary files that every machine can reach
    ranges : with `cluster`, how many ranges of time to judge at once; above 1, results may differ

    Skipped input, flows that could not be judged in full and a site's drift are each told in an
    `InputWarning`. Unusable input raises `InputError`.
    """
    shared = ClusterOptions.given(cluster, scratch, ranges, site)
    with open_engine(
        model, site, config, local=local, allow=allow, sensitivity=sensitivity
    ) as engine:
        opened = open_for(engine.judge.model, inputs)
        if shared:
            from tocsin.cluster.detection import Detection

            with connect(shared) as workers:
                Detection(workers, engine, opened).run()
        else:
            engine.read(opened.sources)
        opened.warn()
        incidents = engine.finish()
        for note in engine.notes():
            if note.startswith(_TROUBLES):
                warnings.warn(note.removeprefix("warning: "), InputWarning, stacklevel=2)
        engine.told()
        return incidents


@contextmanager
def open_engine(
    model: str | Path | None,
    site: str | Path | None,
    config: str | Path | None,
    *,
    patience: float | None = None,
    **overrides: Any,
) -> Iterator[Engine]:
    """An engine with these settings, which carries on from the site's state if there is a site."""
    settings = Settings.read(config) if config else Settings()
    settings.overridden(**overrides)  # refuse bad settings before a site is made
    if site is None:
        yield Engine(Judge(Model.load(model), settings.overridden(**overrides)))
        return

    from tocsin.site import Site, recording

    base = Model.load(model) if model else None
    with Site(site, create=True) as opened:
        settings = (settings if config else opened.own_settings()).overridden(**overrides)
        with recording(opened, base, settings, patience) as engine:
            yield engine
