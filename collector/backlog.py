"""Spans are stored faster than they are read, so without a limit the unread ones could pile up without end."""

import time

from sqlalchemy import select

from tracegrade.collector.otlp.signals import Unavailable
from tracegrade.collector.tables import unread
from tracegrade.store.database import Database

_BETWEEN_LOOKS_SECONDS = 0.5


class BacklogLimit:
    def __init__(self, database: Database, most_traces: int) -> None:
        """0 is no limit."""
        self._database = database
        self._most_traces = most_traces
        self._is_reached = False
        self._next_look = 0.0

    def check(self) -> None:
        if self._most_traces and time.monotonic() >= self._next_look:
            last_allowed = select(unread.c.trace_key).offset(self._most_traces - 1).limit(1)
            with self._database.read() as connection:
                self._is_reached = connection.scalar(last_allowed) is not None
            self._next_look = time.monotonic() + _BETWEEN_LOOKS_SECONDS
        if self._is_reached:
            raise Unavailable(
                f"{self._most_traces:,} traces are waiting to be read, which is --max-unread-traces. "
                "Send this export again shortly. If this lasts, see that workers are running, or add some."
            )
