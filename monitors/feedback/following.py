"""The worker's part: move feedback to the traces that have just settled, and drop what never finds one."""

from sqlalchemy import Connection, literal, select, tuple_

from tracegrade.collector.settling import last_settled_seq
from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import settled_traces, summaries, traces
from tracegrade.collector.tags import tag
from tracegrade.monitors.feedback.attaching import attach
from tracegrade.monitors.feedback.storage import monitor_with_feedback
from tracegrade.monitors.feedback.tables import feedback
from tracegrade.monitors.monitor import update_monitor
from tracegrade.store.bulk import one_of
from tracegrade.store.database import Database
from tracegrade.store.times import DAY

LONGEST_WAIT = 7 * DAY
MOST_WAITING = 100_000

_BATCH = 2000


def follow_settled(database: Database) -> bool:
    """Returns whether the cursor moved. A late span or a new turn settles a trace again, so those are followed too."""
    with database.read() as connection:
        if (monitor := monitor_with_feedback(connection)) is None:
            return False
        cursor = monitor.cursor or 0
        if (to_seq := min(last_settled_seq(connection), cursor + _BATCH)) <= cursor:
            return False
        keys, subjects = _settled_between(connection, cursor, to_seq)
    with database.write() as connection:
        # The votes are looked up under the lock. One that is posted later sees these traces for itself.
        if (monitor := monitor_with_feedback(connection, lock=True)) is None or monitor.cursor != cursor:
            return False
        concerned = one_of(feedback.c.subject, subjects) | one_of(feedback.c.trace_key, keys)
        if rows := connection.execute(select(feedback).where(concerned)).all():
            attach(connection, monitor.id, rows)
        update_monitor(connection, monitor, cursor=to_seq)
    return True


def drop_unattached(database: Database, now: int) -> None:
    """The oldest go first: the newest are the likeliest to find a trace yet."""
    unattached, age = feedback.c.trace_key.is_(None), (feedback.c.posted_at, feedback.c.id)
    with database.read() as connection:
        newest_first = select(*age).where(unattached).order_by(*(column.desc() for column in age))
        surplus = connection.execute(newest_first.offset(MOST_WAITING).limit(1)).first()
        last = max(tuple(surplus or ()), (now - LONGEST_WAIT, 0))
        too_old = tuple_(*age) <= tuple_(*(literal(value, feedback.c.posted_at.type) for value in last))
        ids = connection.scalars(select(feedback.c.id).where(unattached, too_old).limit(10 * _BATCH)).all()
    if ids:
        with database.write() as connection:
            monitor_with_feedback(connection, lock=True)
            connection.execute(feedback.delete().where(one_of(feedback.c.id, ids), unattached, too_old))


def _settled_between(connection: Connection, after_seq: int, to_seq: int) -> tuple[list[int], set[int]]:
    """The traces' keys, and every subject that names one of them."""
    rows = connection.execute(
        select(traces.c.key, traces.c.trace_id, summaries.c.conversation, summaries.c.listing)
        .select_from(settled_traces.join(traces).join(summaries))
        .where(settled_traces.c.seq > after_seq, settled_traces.c.seq <= to_seq)
    ).all()
    sessions = {tag("session_id", str(listing_of(row).session_id)) for row in rows if row.conversation is not None}
    return [row.key for row in rows], sessions | {tag("trace_id", row.trace_id.hex()) for row in rows}
