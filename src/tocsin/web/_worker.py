"""Lets the server's many threads share one session."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tocsin.site import Site
from tocsin.site.store import DATABASE
from tocsin.web._session import Session

# An analyst who gives no verdict for this many seconds may have left in the middle of a batch.
IDLE_SECONDS = 60.0

T = TypeVar("T")


class Worker:
    """Whatever writes to the site or needs its model takes its turn on one thread.

    Pages that only read open the site for themselves, and so do not wait for the model.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._thread = ThreadPoolExecutor(1, "review")
        self._idle: threading.Timer | None = None
        self.session = self._thread.submit(lambda: Session(Site(folder))).result()

    def prepare(self) -> None:
        """Load the model while the analyst looks at the incidents."""
        self._thread.submit(self.session.prepare)

    def do(self, work: Callable[[Session], T]) -> T:
        return self._thread.submit(work, self.session).result()

    def record(self, work: Callable[[Session], object]) -> None:
        """Do something that changes the verdicts, and see that it takes effect before long."""

        def recorded(session: Session) -> None:
            work(session)
            if self._idle:
                self._idle.cancel()
            self._idle = threading.Timer(IDLE_SECONDS, self._settle_unasked)
            self._idle.daemon = True
            self._idle.start()

        self.do(recorded)

    def settle(self) -> None:
        """Return once every verdict given here is in effect."""
        if self.session.unlearned:
            self.do(Session.settle)

    def _settle_unasked(self) -> None:
        with suppress(RuntimeError):  # the worker has closed meanwhile, which settles too
            self._thread.submit(self.session.settle)

    def stamp(self) -> str:
        """Changes whenever any process writes to the site."""
        status = (self.folder / DATABASE).stat()
        return f"{status.st_mtime_ns}-{status.st_size}"

    def close(self) -> None:
        with self._thread:
            self.do(Session.close)
