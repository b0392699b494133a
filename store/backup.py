"""Copy a SQLite store while it is in use."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tracegrade.store.errors import Conflict, NotFound, StorageUnavailable


def back_up(source: Path, target: Path) -> None:
    """The copy is of one moment. It only reads, which holds up no writer, and it gets its name once it is whole."""
    if not source.is_file():
        raise NotFound(f"There is no database at {source}.")
    _require_free(target)
    descriptor, draft = tempfile.mkstemp(prefix=f".{target.name}.", suffix=".partial", dir=target.absolute().parent)
    try:
        with closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=rw", uri=True)) as connection:
            connection.execute("VACUUM INTO ?", [draft])
        os.fsync(descriptor)
        _require_free(target)
        os.rename(draft, target)
    except sqlite3.Error as error:
        raise StorageUnavailable(str(error)) from error
    finally:
        os.close(descriptor)
        Path(draft).unlink(missing_ok=True)


def _require_free(target: Path) -> None:
    if os.path.lexists(target):
        raise Conflict(f"{target} already exists. Give the name of a new file.")
