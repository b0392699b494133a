"""Keep the data folder to its user."""

import logging
import os
import stat
from collections.abc import Collection
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO

log = logging.getLogger(__name__)


def make_private(folder: Path, names: Collection[str]) -> None:
    """Our files have these names, or SQLite's endings after them. A folder that holds more is not ours to change."""
    if not folder.is_dir():
        return
    folder = folder.resolve()
    try:
        entries = [entry for entry in folder.iterdir() if entry.name != "lost+found"]
        ours = [entry for entry in entries if entry.name in names or entry.name.rpartition("-")[0] in names]
        is_shared = folder.stat().st_mode & stat.S_ISVTX or folder == Path(os.path.expanduser("~")).resolve()
        for path in [*ours, folder] if ours == entries and not is_shared else ours:
            status = path.stat()
            if status.st_mode & _OTHERS and status.st_uid == os.geteuid():
                path.chmod(stat.S_IMODE(status.st_mode) & ~_OTHERS)
    except OSError as error:  # such as a secret on a read-only mount
        log.warning("%s could not be made private: %s", error.filename, error.strerror)
