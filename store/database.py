"""Connections and transactions, on SQLite or PostgreSQL."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from tracegrade.store.errors import Conflict, Invalid, StorageUnavailable

_WAIT_SECONDS = 5
_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit is on disk when it returns
    "foreign_keys = ON",
    "wal_autocheckpoint = 8000",
    "journal_size_limit = 67108864",
)
# No query here is long enough to repay compiling it.
_POSTGRESQL_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL jit = off"


class Database:
    def __init__(self, where: str | Path) -> None:
        """`where` is a URL, or the path of a SQLite file."""
        self.url = URL.create("sqlite", database=str(where)) if isinstance(where, Path) else _checked(where)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(self.url) if self.is_sqlite else _postgresql_engine(self.url)

    @property
    def location(self) -> str:
        """Where the data is, without any password."""
        url = self.url
        return str(Path(str(url.database)).resolve()) if self.is_sqlite else f"PostgreSQL database {url.database}"

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction in which every query sees the same moment."""
        with _storage_faults(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else _POSTGRESQL_READ)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends."""
        # SQLite's own writers poll for its lock with growing sleeps. A file lock wakes the next one at once.
        with _storage_faults(), self._file_lock("turn"), self._engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def checkpoint(self) -> None:
        """Empty SQLite's log, and with it any earlier form of what has been overwritten."""
        if self.is_sqlite:
            with _storage_faults(), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def sole_server(self) -> Iterator[None]:
        """Two servers on one file would each call the judges."""
        with ExitStack() as held:
            try:
                held.enter_context(self._file_lock("server", fcntl.LOCK_NB))
            except BlockingIOError:
                raise Conflict(f"Another Tracegrade is serving {self.location}. Give another --data-dir.") from None
            yield

    @contextmanager
    def _file_lock(self, name: str, flags: int = 0) -> Iterator[None]:
        if not self.is_sqlite:
            yield
            return
        lock = os.open(f"{self.url.database}-{name}", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | flags)
            yield
        finally:
            os.close(lock)


def _checked(text: str) -> URL:
    mend = "Use postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH."
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise Invalid("database_url", f"This is not a database URL. {mend}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise Invalid("database_url", f"Tracegrade needs PostgreSQL or a SQLite file. {mend}")


def _sqlite_engine(url: URL) -> Engine:
    path = Path(str(url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine(
        url,
        connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        hide_parameters=True,
        pool_use_lifo=True,
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    return create_engine(
        url,
        # No prepared statements: a plan made while a table was empty would be kept as it grows.
        connect_args={"connect_timeout": _WAIT_SECONDS, "prepare_threshold": None, "client_encoding": "utf8"},
        hide_parameters=True,
        pool_pre_ping=True,
        pool_use_lifo=True,
    )


@contextmanager
def _storage_faults() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError) as error:
        if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:  # a bad statement, not a bad disk
            raise
        raise StorageUnavailable(str(error.orig).partition("\n")[0]) from error
    except (exc.TimeoutError, OSError) as error:
        raise StorageUnavailable(str(error)) from error
