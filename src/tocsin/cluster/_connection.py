"""Reaching a Dask cluster, or starting one, and checking that it can do the work."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import polars as pl

from tocsin.cluster._scratch import Blob, Scratch, new_scratch
from tocsin.cluster._tasks import Tasks
from tocsin.errors import InputError
from tocsin.files import temporary_folder

_POLARS_THREADS = "POLARS_MAX_THREADS"
# Ctrl-C would reach the workers too, and each would print a traceback. The client stops them.
_OWN_PROCESS_GROUP = "import os\nif hasattr(os, 'setpgrp'): os.setpgrp()"


@dataclass(frozen=True)
class ClusterOptions:
    address: Any  # a scheduler's address, "local", or a `distributed.Client`
    scratch: str | os.PathLike[str] | None = None

    @classmethod
    def given(
        cls, address: Any, scratch: Any, ranges: int | None = None, site: Any = None
    ) -> "ClusterOptions | None":
        """Check the options before any work is done. None where no cluster is wanted."""
        if address is None:
            if scratch is not None or ranges is not None:
                raise InputError(f"--{'ranges' if scratch is None else 'scratch'}: needs --cluster")
            return None
        if site is not None:
            raise InputError(
                "--cluster: cannot be used with --site, whose state one machine keeps; "
                "pass the site's settings with --config"
            )
        if ranges is not None and (type(ranges) is not int or ranges < 1):
            raise InputError(f"--ranges: must be a whole number from 1, not {ranges!r}")
        if not all(map(find_spec, ("distributed", "fsspec", "cryptography"))):
            raise InputError("--cluster: needs Dask; in Tocsin's source, pip install '.[cluster]'")
        if address == "":
            raise InputError("--cluster: needs a scheduler's address, or `local`")
        return cls(address, scratch)


@dataclass
class Cluster:
    tasks: Tasks
    scratch: Scratch


@contextmanager
def connect(options: ClusterOptions) -> Iterator[Cluster]:
    with ExitStack() as stack:
        parent = None if options.scratch is None else os.fspath(options.scratch)
        scratch = stack.enter_context(new_scratch(parent))
        client, name = options.address, "the cluster"
        if isinstance(client, str):
            name = client
            client = stack.enter_context(_local() if name == "local" else _remote(name))
        tasks = Tasks(client, name)
        stack.callback(tasks.cancel)
        while not tasks.threads:
            tasks.turn(timeout=0.2)
        _limit_threads(client)
        _check_workers(client, name, scratch)
        yield Cluster(tasks, scratch)


def _remote(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{address}: cannot reach a Dask scheduler there ({cause})") from None


@contextmanager
def _local() -> Iterator[Any]:
    """A worker for each core. Dask runs any code it is sent, so even loopback gets TLS."""
    import dask
    from distributed import Client, LocalCluster

    no_pages = {f"distributed.{it}.http.routes": () for it in ("scheduler", "worker")}
    with ExitStack() as stack:
        folder = temporary_folder()
        settings = no_pages | {"temporary-directory": stack.enter_context(folder)}
        stack.enter_context(dask.config.set(settings))
        with _deaf_to_interrupts():
            cluster = LocalCluster(
                host="127.0.0.1",
                threads_per_worker=1,
                env={_POLARS_THREADS: "1"},
                preload=[_OWN_PROCESS_GROUP],
                memory_limit=0,
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Workers started meanwhile ignore Ctrl-C while they are still in our process group."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _limit_threads(client: Any) -> None:
    """Unless told before its import, Polars starts a thread for every core in every worker."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    given = client.run(os.getenv, _POLARS_THREADS, on_error="ignore")
    sizes = {it: workers[it]["nthreads"] for it in workers.keys() & given if given[it] is None}
    for size in set(sizes.values()):
        alike = [worker for worker in sizes if sizes[worker] == size]
        client.run(os.putenv, _POLARS_THREADS, str(size), workers=alike, on_error="ignore")


def _check_workers(client: Any, name: str, scratch: Scratch) -> None:
    # Asked by way of the standard library, which a machine has even if it lacks Tocsin.
    try:
        client.run_on_scheduler(version, "tocsin")
    except ImportError:
        raise InputError(f"{name}: the scheduler has no tocsin installed") from None
    for package in ("tocsin", "polars"):
        for worker, found in client.run(version, package, on_error="return").items():
            if isinstance(found, OSError):
                continue  # it has just died
            if found != version(package):
                has = f"{package} {found}" if isinstance(found, str) else f"no {package}"
                raise InputError(f"{name}: worker {worker} has {has}, not {version(package)}")
    with scratch.writing() as put:
        sample = put(pl.DataFrame({"row": [0]}))
    for worker, fault in client.run(_try_scratch, scratch, sample, on_error="return").items():
        if isinstance(fault, str):
            raise InputError(
                f"{name}: worker {worker} cannot use the scratch folder ({fault}); "
                "give --scratch a folder or URL that every machine can read and write"
            )


def _try_scratch(scratch: Scratch, sample: Blob) -> str | None:
    try:
        scratch.fetch(sample)
        with scratch.writing():
            return None
    except InputError as error:
        return str(error)
