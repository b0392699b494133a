"""How much of the worker's time drift may take: little while traces pour in, and more when there is time to spare."""

from sqlalchemy import func, select

from tracegrade.collector.settling import last_settled_seq, last_trace_key
from tracegrade.monitors.tables import results
from tracegrade.store.database import Database
from tracegrade.store.times import SECOND

_ONE_PART_WHEN_BUSY, _ONE_PART_OTHERWISE = 25, 2
_BUSY = 200  # traces received, traces settled and results stored in a second, together
_SAVED_UP = 5 * SECOND  # of the past, so that a short burst of work is not held back
_MOST_OWED = 2 * SECOND  # one step that the database held up must not stop drift for long


class Pace:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._balance = 0
        self._earned_at = 0
        self._progress = 0

    def allows_a_step(self, now: int) -> bool:
        if (elapsed := now - self._earned_at) >= SECOND:
            with self._database.read() as connection:
                last_result = connection.scalar(select(func.max(results.c.id))) or 0
                progress = last_trace_key(connection) + last_settled_seq(connection) + last_result
            is_busy = (progress - self._progress) * SECOND > _BUSY * elapsed
            one_part_in = _ONE_PART_WHEN_BUSY if is_busy else _ONE_PART_OTHERWISE
            self._balance = min(self._balance + elapsed // one_part_in, _SAVED_UP // one_part_in)
            self._earned_at, self._progress = now, progress
        return self._balance >= 0

    def charge(self, spent: int) -> None:
        self._balance = max(self._balance - spent, -_MOST_OWED)
