"""`tocsin watch`."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Exit, Option

from tocsin.cli import _options as options
from tocsin.cli._appending import appending
from tocsin.cli._console import INCOMPLETE, progress, say
from tocsin.cli._files import check_outputs, wants_colour
from tocsin.cli._options import Format
from tocsin.errors import InputError
from tocsin.memory import tune_allocators

if TYPE_CHECKING:
    import polars as pl

    from tocsin.site import SitePipeline
    from tocsin.watch import Event

TIMEOUT = 5  # seconds to wait for a run that is using the site, such as the one just stopped
STATUS_SECONDS = 600  # between status lines where stderr is not a terminal


def watch(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT", help="Flow logs, folders of them, or - for a capture on stdin."),
    ],
    site: options.SiteFolder,
    model: options.ModelFile = None,
    format: options.OutputFormat = Format.table,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Append incidents here, not to stdout.")
    ] = None,
    health: Annotated[
        Path | None, Option(metavar="FILE", help="Also append health events here, as JSON lines.")
    ] = None,
    metrics: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics, by default on 127.0.0.1."),
    ] = None,
    silence: Annotated[
        float,
        Option(metavar="SECONDS", min=1, help="Call an input silent after this long with no flow."),
    ] = 300,
    once: Annotated[bool, Option("--once", help="Stop at the end of the logs.")] = False,
    local: options.Local = None,
    allow: options.Allow = None,
    sensitivity: options.SensitivityOption = None,
    config: options.Config = None,
) -> None:
    """Detect continuously on growing logs or a capture stream."""
    tune_allocators(megabytes=4, milliseconds=250)  # they would hoard more as weeks go by
    check_outputs([out, health], [*inputs, model, config], site)
    if "-" in inputs and os.isatty(0):
        raise InputError("stdin: is a terminal; pipe a capture in, as from `tcpdump -U -w -`")
    with ExitStack() as stack:
        stopped = stack.enter_context(_stopping())

        from tocsin.api import open_pipeline
        from tocsin.watch import Watcher, serving_metrics

        def tell(event: "Event") -> None:
            say(str(event))
            if events:
                events([event.to_json()])

        level = sensitivity and sensitivity.value
        opened = open_pipeline(
            model, site, config, timeout=TIMEOUT, local=local, allow=allow, sensitivity=level
        )
        with progress(lambda: "Starting"):
            watcher = Watcher(
                inputs,
                cast("SitePipeline", stack.enter_context(opened)),
                lambda incidents: alerts(_lines(incidents, format, out)),
                tell,
                silence=silence,
                spared=[it for it in (out, health) if it],
            )
            stack.callback(watcher.close)
            # Only now, when the watcher has made sure that neither is one of its logs.
            alerts = stack.enter_context(appending(out))
            events = stack.enter_context(appending(health)) if health else None
            if metrics:
                say(f"Metrics: {stack.enter_context(serving_metrics(metrics, watcher.stats))}")
            watcher.start()
        say(f"Watching {', '.join(watcher.stats.heard)}.")
        with progress(watcher.stats.status, every=STATUS_SECONDS):
            watcher.run(stopped, once=once)
    say(f"Stopped: {watcher.stats.summary()}.")
    # A service that was told to stop has not failed, whatever it met on its way.
    if watcher.stats.incomplete and not stopped():
        raise Exit(INCOMPLETE)


@contextmanager
def _stopping() -> Iterator[Callable[[], bool]]:
    """Whether SIGTERM or SIGINT has asked for a stop. A second one does not wait."""
    asked: list[int] = []

    def ask(number: int, _: object) -> None:
        if asked:
            sys.exit(128 + number)
        asked.append(number)

    before = {it: signal.signal(it, ask) for it in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield lambda: bool(asked)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _lines(incidents: "pl.DataFrame", format: Format, out: Path | None) -> Iterable[str]:
    from tocsin.outputs import render_lines, terminal

    if format is Format.table:
        return terminal.incident_lines(incidents, colour=wants_colour(out))
    return render_lines(incidents, format.value)
