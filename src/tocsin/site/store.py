"""The site's SQLite database. What one transaction writes lands whole or not at all."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from tocsin.errors import InputError

SCHEMA_VERSION = 1
DATABASE = "site.db"
SETTINGS = "tocsin.toml"

_SCHEMA = """
CREATE TABLE state (name TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE seen (first_end REAL, last_end REAL, entered REAL NOT NULL, flows BLOB NOT NULL);
CREATE INDEX seen_by_time ON seen (last_end);
CREATE TABLE questions (id TEXT PRIMARY KEY, record BLOB NOT NULL, skipped REAL);
CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    batch INTEGER NOT NULL,
    given REAL NOT NULL,
    subject TEXT NOT NULL,
    verdict TEXT NOT NULL,
    summary TEXT NOT NULL,
    scopes TEXT NOT NULL,
    records BLOB NOT NULL,
    revoked REAL
)
"""

_PATIENCE = 120  # seconds to wait for another process's transaction


def to_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # A slice would otherwise be written with all the text of the frame that it was cut from.
    frame.write_ipc(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def to_frame(data: bytes) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(data))


class Store:
    """One connection, for the thread that opened it."""

    def __init__(self, folder: str | Path, *, create: bool = False) -> None:
        self.folder = Path(folder)
        path = self.folder / DATABASE
        with self._explained():
            if not path.exists():
                if not create:
                    raise InputError(f"{folder}: not a site; `tocsin detect --site` makes one")
                self._make_private(path)
            self._db = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None)
            self._db.row_factory = sqlite3.Row
            self._db.execute("PRAGMA synchronous = FULL")
        if not self._version():
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")
            with self.transaction():
                if not self._version():  # another process may have got there first
                    for statement in _SCHEMA.split(";"):
                        self.execute(statement)
                    self.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        if self._version() > SCHEMA_VERSION:
            raise InputError(f"{folder}: the site was made by a newer Tocsin; upgrade to open it")

    def _make_private(self, path: Path) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(not it.name.startswith((DATABASE, SETTINGS, ".")) for it in self.folder.iterdir()):
            raise InputError(f"{self.folder}: holds other files; a site needs a folder of its own")
        self.folder.chmod(0o700)
        path.touch(0o600)

    def _version(self) -> int:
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
    def sole_recorder(self, patience: float) -> Iterator[None]:
        """Keep other processes from adding flows, but not from giving verdicts.

        The lock is an empty database's, which the system releases when a process dies.
        """
        path = self.folder / f"{DATABASE}-recorder"
        with self._explained():
            path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=patience, isolation_level=None)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise InputError(f"{self.folder}: another detect or watch is using it") from None
            yield

    def release_space(self) -> None:
        """Free pages are used again. When they are most of the file, it is made shorter."""
        free, pages = (self.execute(f"PRAGMA {it}_count")[0][0] for it in ("freelist", "page"))
        if 2 * free > pages:
            # Some Pythons run this statement for one page only, however many it is asked for.
            for _ in range(free):
                self.execute("PRAGMA incremental_vacuum(1)")

    def get(self, name: str) -> bytes | None:
        rows = self.execute("SELECT data FROM state WHERE name = ?", name)
        return rows[0][0] if rows else None

    def put(self, name: str, data: bytes) -> None:
        self.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", name, data)

    def frame(self, name: str) -> pl.DataFrame | None:
        data = self.get(name)
        try:
            return None if data is None else to_frame(data)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"{self.folder}: the site's {name} is damaged") from error

    def table(self, name: str, schema: pl.Schema) -> pl.DataFrame:
        """A frame that is empty until it is first stored."""
        frame = self.frame(name)
        return schema.to_frame() if frame is None else frame

    def put_frame(self, name: str, frame: pl.DataFrame) -> None:
        self.put(name, to_bytes(frame))
