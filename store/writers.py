"""Keep writers that cannot get through from taking every thread and connection, which readers need too."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tracegrade.store.errors import StorageUnavailable

_PLACES = 8
_PATIENCE_SECONDS = 2


class Writers:
    def __init__(self) -> None:
        self._places = threading.Semaphore(_PLACES)
        self._stuck_since: float | None = None

    @contextmanager
    def place(self) -> Iterator[None]:
        """Waits for a place only for as long as this process's writes are getting through."""
        self._stuck_since = self._stuck_since or time.monotonic()
        while not self._places.acquire(timeout=max(self._patience_left(), 0)):
            if self._patience_left() <= 0:
                raise StorageUnavailable("too many writes are waiting for it")
        is_through = True
        try:
            yield
        except StorageUnavailable:
            is_through = False
            raise
        finally:
            self._stuck_since = None if is_through else self._stuck_since
            self._places.release()

    def _patience_left(self) -> float:
        now = time.monotonic()
        since = self._stuck_since = self._stuck_since or now
        return since + _PATIENCE_SECONDS - now
