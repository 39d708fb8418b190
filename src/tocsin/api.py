"""Detection from Python. The command line opens its pipeline here too."""

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import polars as pl

from tocsin.cluster import ClusterOptions, connect
from tocsin.detection.inputs import open_for
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.settings import Settings
from tocsin.errors import InputWarning
from tocsin.flows import Paths

_MOST_NOTES = 1 << 20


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
    local : the local networks; by default the private ranges and what the sensor or traffic shows
    allow : sources or domains to leave out, or dicts of source, destination, port and family
    sensitivity : "low", "normal" or "high"
    cluster : a Dask scheduler's address, a `distributed.Client`, or "local" for this machine
    scratch : with `cluster`, a folder or URL for temporary files that every machine can reach
    ranges : has no effect

    Skipped input, flows that could not be judged in full, networks that were taken as local and a
    site's drift are each told in an `InputWarning`. Unusable input raises `InputError`.
    """
    shared = ClusterOptions.given(cluster, scratch, ranges, site)
    overrides: dict[str, Any] = {"local": local, "allow": allow, "sensitivity": sensitivity}
    with _troubles() as troubles, open_pipeline(model, site, config, **overrides) as pipeline:
        opened = open_for(pipeline.judge.model, inputs)
        if shared:
            from tocsin.cluster.detection import Detection

            with connect(shared) as workers:
                Detection(workers, pipeline, opened).run()
        else:
            pipeline.read(opened.sources)
        opened.warn(or_headers=True)
        incidents = pipeline.finish()
        pipeline.log_notes()
        for trouble in troubles:
            warnings.warn(trouble.getMessage(), InputWarning, stacklevel=2)
        pipeline.notified()
        return incidents


@contextmanager
def _troubles() -> Iterator[list[logging.LogRecord]]:
    """The warnings and errors that this thread logs."""
    handler, thread = BufferingHandler(_MOST_NOTES), threading.get_ident()
    handler.addFilter(lambda note: note.thread == thread and note.levelno >= logging.WARNING)
    logging.getLogger("tocsin").addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger("tocsin").removeHandler(handler)


@contextmanager
def open_pipeline(
    model: str | Path | None,
    site: str | Path | None,
    config: str | Path | None,
    *,
    timeout: float | None = None,
    **overrides: Any,
) -> Iterator[Pipeline]:
    """A pipeline with these settings, which carries on from the site's state if there is a site."""
    settings = Settings.read(config) if config else Settings()
    settings.overridden(**overrides)  # refuse bad settings before a site is made
    if site is None:
        yield Pipeline(Judge(Model.load(model), settings.overridden(**overrides)))
        return

    from tocsin.site import Site, recording

    base = Model.load(model) if model else None
    with Site(site, create=True) as opened:
        settings = (settings if config else opened.own_settings()).overridden(**overrides)
        with recording(opened, base, settings, timeout) as pipeline:
            yield pipeline
