"""The site's SQLite database. What one transaction writes lands whole or not at all."""

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from tocsin.errors import InputError
from tocsin.frames import to_bytes, to_frame
from tocsin.site.schema import SCHEMA_VERSION, STATEMENTS

log = logging.getLogger(__name__)

DATABASE = "site.db"
SETTINGS = "tocsin.toml"

TIMEOUT = 120  # seconds to wait for another process's transaction


class BusyError(InputError):
    """Another process is adding flows to the site."""


def is_sound(data: object, checksum: int) -> bool:
    return isinstance(data, bytes) and zlib.crc32(data) == checksum


class Store:
    """One connection, which other threads may only read. `damage` lists what could not be read."""

    def __init__(self, folder: str | Path, *, create: bool = False) -> None:
        self.folder = Path(folder)
        self.damage: list[str] = []
        path = self.folder / DATABASE
        with self._explained():
            if not path.exists():
                if not create:
                    raise InputError(f"{folder}: not a site; `tocsin detect --site` makes one")
                self._create(path)
            self._db = _connect(path)
        self._db.row_factory = sqlite3.Row
        if not 0 < self.version <= SCHEMA_VERSION:
            newer = self.version > 0
            self.close()
            if newer:
                raise InputError(
                    f"{folder}: the site was made by a newer Tocsin; upgrade to open it"
                )
            raise InputError(
                f"{path}: is empty or not a site's, so what the site knew is gone; "
                "restore it from a backup, or remove it to start a new site"
            )

    def _create(self, path: Path) -> None:
        """The database appears whole, so an empty one can only be one that was lost."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(not it.name.startswith((DATABASE, SETTINGS, ".")) for it in self.folder.iterdir()):
            raise InputError(f"{self.folder}: holds other files; a site needs a folder of its own")
        self.folder.chmod(0o700)
        with self.once(path.exists) as is_due:
            if is_due:
                _write_new(path)

    @contextmanager
    def once(self, is_done: Callable[[], bool]) -> Iterator[bool]:
        """Be the sole recorder in order to do something, and say if it is still to be done.

        Another process may do it first, and then hold the lock for as long as it runs.
        """
        deadline = time.monotonic() + TIMEOUT
        with ExitStack() as stack:
            while not is_done():
                try:
                    stack.enter_context(self.sole_recorder(timeout=0.2))
                    break
                except BusyError:
                    if time.monotonic() > deadline:
                        raise
            yield not is_done()

    @property
    def version(self) -> int:
        return self.execute("PRAGMA user_version")[0][0]

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{self.folder}: the site cannot be used: {cause}") from error

    def execute(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._explained():
            return self._db.execute(statement, values).fetchall()

    def tuples(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        with self._explained():
            cursor = self._db.cursor()
            cursor.row_factory = None
            return cursor.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self.transaction(), self._explained():
            self._db.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Take the write lock. Inside another transaction, this one is part of it."""
        if self._db.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.rollback()

    @contextmanager
    def sole_recorder(self, timeout: float) -> Iterator[None]:
        """Keep other processes from adding flows, but not from giving verdicts.

        The lock is an empty database's, which the system releases when a process dies.
        """
        path = self.folder / f"{DATABASE}-recorder"
        with self._explained():
            path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=timeout, isolation_level=None)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise BusyError(f"{self.folder}: another detect or watch is using it") from None
            yield

    def release_space(self) -> None:
        """Free pages are used again. When they are most of the file, it is made shorter."""
        free, pages = (self.execute(f"PRAGMA {it}_count")[0][0] for it in ("freelist", "page"))
        if 2 * free > pages:
            # Some Pythons run this statement for one page only, however many it is asked for.
            for _ in range(free):
                self.execute("PRAGMA incremental_vacuum(1)")

    def note_damage(self, what: str, *, matters: bool = True) -> None:
        """Go on without something. It `matters` if incidents could be missed for want of it."""
        message = f"{self.folder}: {what} is damaged, and was left out"
        if not matters:
            log.warning("%s; it will be made anew.", message)
        elif message not in self.damage:
            self.damage.append(message)
            log.error("%s", message)

    def get(self, name: str, *, remedy: str | None = None) -> bytes | None:
        """A blob, if it is there. A damaged one is dropped, unless it needs a `remedy`."""
        rows = self.execute("SELECT data, checksum FROM blobs WHERE name = ?", name)
        if not rows or is_sound(*rows[0]):
            return rows[0][0] if rows else None
        if remedy:
            raise InputError(f"{self.folder}: its {name} is damaged; {remedy}")
        self.note_damage(f"its {name}", matters=False)
        self.execute("DELETE FROM blobs WHERE name = ? AND checksum = ?", name, rows[0][1])
        return None

    def put(self, name: str, data: bytes) -> None:
        self.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)", name, zlib.crc32(data), data)

    def frame(self, name: str) -> pl.DataFrame | None:
        data = self.get(name)
        return None if data is None else to_frame(data)

    def table(self, name: str, schema: pl.Schema) -> pl.DataFrame:
        """A frame that is empty until it is first stored."""
        frame = self.frame(name)
        return schema.to_frame() if frame is None else frame

    def put_frame(self, name: str, frame: pl.DataFrame) -> None:
        self.put(name, to_bytes(frame))


def frame_or_none(data: object) -> pl.DataFrame | None:
    """Decode a frame that was stored with no checksum, or give None if it is damaged."""
    try:
        return to_frame(data) if isinstance(data, bytes) else None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False)
    # With FULL, a power cut could bring back the deleted journal, which would undo the commit.
    database.execute("PRAGMA synchronous = EXTRA")
    database.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone does not reach the disk
    return database


def _write_new(path: Path) -> None:
    draft = path.with_name(f"{DATABASE}-new")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    with closing(_connect(draft)) as database:
        database.execute("PRAGMA page_size = 65536")
        database.execute("PRAGMA auto_vacuum = INCREMENTAL")
        database.executescript(";".join(["BEGIN", *STATEMENTS, "COMMIT"]))
    draft.replace(path)  # the first commit syncs the folder, and so this too
