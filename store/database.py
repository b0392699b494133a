"""Connections and transactions, on SQLite or PostgreSQL."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, exc, make_url
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from tracegrade.store.errors import Conflict, Invalid, StorageUnavailable
from tracegrade.store.writers import Writers

_WAIT_SECONDS = 5
_CHECKPOINT_WAIT_MS = 100  # writers wait while a checkpoint waits for readers
_INCREMENTAL = 2
_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit is on disk when it returns
    "foreign_keys = ON",
    "secure_delete = ON",  # what is deleted is overwritten
    "wal_autocheckpoint = 8000",
    "journal_size_limit = 67108864",
)
_POSTGRESQL_WAIT = f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'"
# A machine that vanishes in a transaction would keep its locks for as long as its connection seems alive.
_POSTGRESQL_WRITE = f"{_POSTGRESQL_WAIT}; SET LOCAL idle_in_transaction_session_timeout = '60s'"
# No query here is long enough to repay compiling it.
_POSTGRESQL_READ = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL jit = off; {_POSTGRESQL_WAIT}"

# For a type with no adapter, the driver tries two protocols first, which takes longer than the insert.
sqlite3.register_adapter(type(None), {None: None}.get)
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(bytes, bytes)


class Database:
    def __init__(self, where: str | Path) -> None:
        """`where` is a URL, or the path of a SQLite file."""
        self.url = _url_of(where)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(self.url) if self.is_sqlite else _postgresql_engine(self.url)
        self._writers = Writers()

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
        with self._writers.place(), _storage_faults(), ExitStack() as held:
            while_locked = Retrying(
                retry=retry_if_exception(_is_busy),
                stop=stop_after_delay(_WAIT_SECONDS),
                wait=wait_fixed(0.05),
                reraise=True,
            )
            yield while_locked(lambda: held.enter_context(self._begin()))

    @contextmanager
    def _begin(self) -> Iterator[Connection]:
        # SQLite's own writers poll for its lock with growing sleeps. A file lock wakes the next one at once.
        with self._file_lock("turn"), self._engine.begin() as connection:
            if self.is_sqlite:
                _begin_without_waiting(connection)
            else:
                connection.exec_driver_sql(_POSTGRESQL_WRITE)
            yield connection

    @contextmanager
    def peek(self) -> Iterator[Connection]:
        """For a database that may not be ours to change. On SQLite, even closing a usual connection writes to it."""
        if not self.is_sqlite:
            with self.read() as connection:
                yield connection
            return
        # Read-only, SQLite would still make a log if there is none.
        mode = "mode=ro" if Path(f"{self.location}-wal").exists() else "immutable=1"
        uri = f"{Path(self.location).as_uri()}?{mode}"
        engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
        try:
            with engine.connect() as connection:
                yield connection
        except exc.DatabaseError as error:
            raise StorageUnavailable(f"{self.location}: {error.orig}") from error

    def checkpoint(self) -> bool:
        """Empty SQLite's log, and with it any earlier form of what has been overwritten. False if a reader needs it."""
        if not self.is_sqlite:
            return True
        with self._outside_a_transaction() as driver:
            driver.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
            try:
                return not driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                driver.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000}")

    def allow_shrinking(self) -> None:
        """A SQLite file that was made without incremental vacuum is rewritten once."""
        with self._outside_a_transaction() as driver:
            if driver.execute("PRAGMA auto_vacuum").fetchone()[0] != _INCREMENTAL:
                driver.executescript(f"PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM")

    def release_pages(self, count: int) -> None:
        """Cut free pages from the end of a SQLite file."""
        with self._outside_a_transaction() as driver:
            driver.executescript(f"PRAGMA incremental_vacuum({count})")  # `execute` would stop after one page

    @contextmanager
    def _outside_a_transaction(self) -> Iterator[Any]:
        with _storage_faults(), self._file_lock("turn"), self._engine.connect() as connection:
            try:
                yield connection.connection.driver_connection
            except sqlite3.OperationalError as error:
                raise StorageUnavailable(str(error)) from error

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


def sqlite_file(where: str | Path) -> Path | None:
    """None for PostgreSQL."""
    url = _url_of(where)
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


def _url_of(where: str | Path) -> URL:
    return URL.create("sqlite", database=str(where)) if isinstance(where, Path) else _checked(where)


def _begin_without_waiting(connection: Connection) -> None:
    """If each writer waited for another program's lock during its own turn, their waits would add up."""
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _WAIT_SECONDS}")


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, exc.OperationalError) and "SQLITE_BUSY" in getattr(error.orig, "sqlite_errorname", "")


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
