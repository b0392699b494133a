"""Decide when a trace is finished. OTLP has no signal for that, so a trace settles once it has been quiet."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, Select, exists, func, select

from tracegrade.collector.tables import open_traces, settle_counter, settled_traces, traces, unread
from tracegrade.store.bulk import delete_where_in, insert_rows
from tracegrade.store.database import Database
from tracegrade.store.times import SECOND

_BATCH = 10_000  # more than the worker and its assistant can read between two of these


@dataclass(frozen=True, slots=True)
class QuietTimes:
    settle_seconds: float  # for a trace whose root and every span's parent are in
    orphan_seconds: float  # for any other


def settle_batch(database: Database, quiet: QuietTimes, listening_since: int, now: int) -> int:
    """Number the quiet traces in order, and return how many. Time before `listening_since` is not quiet."""
    settled = 0
    for due in _quiet_traces(quiet, listening_since, now):
        with database.read() as connection:
            if connection.scalar(due.limit(1)) is None:
                continue
        with database.write() as connection:
            last_seq = connection.scalars(select(settle_counter.c.last_seq).with_for_update()).one()
            oldest = due.order_by(open_traces.c.heard_at).limit(_BATCH).with_for_update(skip_locked=True)
            keys = sorted(connection.scalars(oldest))
            delete_where_in(connection, open_traces.c.trace_key, keys)
            insert_rows(connection, settled_traces, list(enumerate(keys, last_seq + 1)))
            connection.execute(settle_counter.update().values(last_seq=last_seq + len(keys)))
        settled += len(keys)
    return settled


def has_quiet_traces(connection: Connection, quiet: QuietTimes, listening_since: int, now: int) -> bool:
    return any(connection.scalar(due.limit(1)) is not None for due in _quiet_traces(quiet, listening_since, now))


def _quiet_traces(quiet: QuietTimes, listening_since: int, now: int) -> Iterator[Select[int]]:
    for whole, seconds in ((True, quiet.settle_seconds), (False, quiet.orphan_seconds)):
        if listening_since <= (latest := now - int(seconds * SECOND)):
            yield select(open_traces.c.trace_key).where(
                open_traces.c.whole == whole,
                open_traces.c.heard_at <= latest,
                ~exists().where(unread.c.trace_key == open_traces.c.trace_key),
            )


def last_settled_seq(connection: Connection) -> int:
    return int(connection.scalars(select(settle_counter.c.last_seq)).one())


def last_trace_key(connection: Connection) -> int:
    return connection.scalar(select(func.max(traces.c.key))) or 0


def any_unsettled(connection: Connection, up_to_key: int) -> bool:
    waiting = (exists().where(table.c.trace_key <= up_to_key) for table in (unread, open_traces))
    return any(connection.execute(select(*waiting)).one())
