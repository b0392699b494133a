"""The worker's part: retention, the second pass after a deletion, and giving the space back."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import func, select

from tracegrade.collector.deletion import delete_traces, lock_traces, oldest_traces
from tracegrade.monitors.monitor import lock_monitors
from tracegrade.monitors.retention.logs import expire_logs
from tracegrade.monitors.retention.requests import clear_again
from tracegrade.monitors.retention.size import excess_over
from tracegrade.monitors.retention.space import purge_text_index, shrink_file
from tracegrade.monitors.retention.tables import erasures
from tracegrade.store.database import Database
from tracegrade.store.times import DAY, MINUTE, SECOND

_BETWEEN_ROUNDS = 10 * SECOND
_BETWEEN_LOOKS_AT_LOGS = 10 * MINUTE
_BETWEEN_PURGES = MINUTE  # each rewrites the text index
_BATCHES_A_STEP = 8  # more traces than the worker and its assistant read in one step

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Retention:
    days: float | None = None
    max_bytes: int | None = None
    # Each deletes a batch of what is older than a time, and says whether there was any.
    more_logs: Sequence[Callable[[Database, int], bool]] = ()


class Upkeep:
    """All that it remembers is when to look again, so any worker can take over."""

    def __init__(self, database: Database, retention: Retention, clock: Callable[[], int]) -> None:
        self._database = database
        self._retention = retention
        self._clock = clock
        self._expiring: Iterator[None] = iter(())
        self._tidying: Iterator[None] = iter(())
        self._due_at = {"expiring": 0, "tidying": 0, "logs": 0}
        self._was_crowded = False
        self._purged_at = 0
        self._purged_erasure = 0
        self._has_expired_words = self._has_stale_log = False

    def step(self) -> bool:
        """Returns whether there may be more."""
        has_more = False
        if not (expired := len(list(islice(self._expiring, _BATCHES_A_STEP)))) and self._is_due("expiring"):
            self._expiring, has_more = self._expire(), True
        if not (tidied := len(list(islice(self._tidying, _BATCHES_A_STEP)))) and self._is_due("tidying"):
            self._tidying, has_more = self._tidy(), True
        return has_more or bool(expired or tidied)

    def _is_due(self, what: str, then_after: int = _BETWEEN_ROUNDS) -> bool:
        if is_due := self._clock() >= self._due_at[what]:
            self._due_at[what] = self._clock() + then_after
        return is_due

    def _expire(self) -> Iterator[None]:
        days, database = self._retention.days, self._database
        before = self._clock() - int(days * DAY) if days else 0
        up_to_key = self._last_key_in_excess()
        while before > 0 or up_to_key:
            with database.read() as connection:
                if not (keys := oldest_traces(connection, before, up_to_key)):
                    break
            with database.write() as connection:
                lock_monitors(connection)
                delete_traces(connection, keys, lock_traces(connection, keys)[1])
            self._has_expired_words = True
            yield
        if before > 0 and self._is_due("logs", _BETWEEN_LOOKS_AT_LOGS):
            for expire in (expire_logs, *self._retention.more_logs):
                while expire(database, before):
                    yield

    def _last_key_in_excess(self) -> int:
        if not self._retention.max_bytes:
            return 0
        with self._database.read() as connection:
            excess = excess_over(connection, self._retention.max_bytes)
        if excess.is_crowded and not self._was_crowded:
            log.warning("Evalsets, suite runs and totals fill --retention-mib, so the store will stay over it.")
        self._was_crowded = excess.is_crowded
        return excess.up_to_key

    def _tidy(self) -> Iterator[None]:
        database = self._database
        with database.read() as connection:
            erasure = connection.scalar(select(func.max(erasures.c.id))) or 0
        while erasure and clear_again(database, self._clock()):
            self._has_stale_log = True
            yield
        if not database.is_sqlite:
            return
        rested = self._clock() - self._purged_at
        if (erasure > self._purged_erasure and rested >= _BETWEEN_PURGES) or (self._has_expired_words and rested > DAY):
            self._has_expired_words = False
            yield from purge_text_index(database)
            self._purged_at, self._purged_erasure, self._has_stale_log = self._clock(), erasure, True
        for _ in shrink_file(database):
            self._has_stale_log = True
            yield
        if self._has_stale_log:
            self._has_stale_log = not database.checkpoint()
