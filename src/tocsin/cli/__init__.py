"""The `tocsin` command. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
import warnings
from typing import Annotated

import typer

from tocsin.cli import _datasets, _detect, _evaluate, _flows, _reproduce, _site, _train, _watch
from tocsin.cli._console import BAD_INPUT, INCOMPLETE, say, saying_notes
from tocsin.errors import InputError
from tocsin.memory import tune_allocators

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 --fail-on was met, 2 bad usage or input, 3 incomplete.",
)
for command in (
    _detect.demo,
    _detect.detect,
    _site.incidents,
    _site.review,
    _watch.watch,
    _flows.flows,
    _train.train,
    _evaluate.evaluate,
    _reproduce.reproduce,
    _datasets.datasets,
):
    app.command()(command)


def _show_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        from importlib.metadata import version

        print(f"tocsin {version('tocsin')}")
        raise typer.Exit


@app.callback()
def _tocsin(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A network intrusion detector that learns a network from a few verdicts.

    Start with `tocsin demo`, then run `tocsin detect` on a capture or a flow log.
    """


def main(arguments: list[str] | None = None) -> None:
    # Numba and Polars make many objects on import, which the collector would walk again and again.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # By default each copy of OpenBLAS keeps a core spinning for a while after it is loaded or used.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    tune_allocators(megabytes=32, milliseconds=1000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe takes only one code page
        sys.stdout.reconfigure(errors="backslashreplace")
    # Leaving by an exception removes temporary files and drafts.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(), saying_notes():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            app(arguments, prog_name="tocsin")
    except InputError as error:
        say(f"tocsin: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(f"tocsin: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        sys.exit(BAD_INPUT)
    except Exception:
        # Python's own status would be 1, which here says that an incident was found.
        traceback.print_exc()
        sys.exit(INCOMPLETE)
