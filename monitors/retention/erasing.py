"""Delete one batch of traces on request, as if they had never been received."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, exists, func, select

from tracegrade.collector.deletion import delete_traces, lock_traces
from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import services, summaries, trace_tags, traffic
from tracegrade.collector.tags import tag
from tracegrade.collector.traffic import take_out_of_traffic
from tracegrade.monitors.feedback.tables import feedback
from tracegrade.monitors.monitor import lock_monitors
from tracegrade.monitors.result_store import replace_results
from tracegrade.monitors.retention.erased import Erased, Gap
from tracegrade.monitors.retention.tables import erasures
from tracegrade.monitors.tables import pending_judgements, result_totals, results, verdicts
from tracegrade.store.bulk import delete_where_in, insert_rows, one_of
from tracegrade.store.database import Database
from tracegrade.store.times import BUCKET_SECONDS, SECOND

_QUEUE = pending_judgements.c


def erase_batch(database: Database, keys: Collection[int], now: int) -> Erased:
    forget_verdicts(database, keys)
    with database.write() as connection:
        lock_monitors(connection)
        found, listed = lock_traces(connection, keys)
        gaps = [
            Gap(row.conversation, tag("session_id", str(listing_of(row).session_id)), row.start_time, now)
            for row in listed
            if row.conversation is not None
        ]
        erased = Erased.joined([Erased({row.key for row in found}, {row.service for row in listed}, gaps)])
        scored = select(results.c.monitor_id).where(one_of(results.c.trace_key, keys)).distinct()
        monitor_ids = connection.scalars(scored).all()
        for monitor_id in monitor_ids:
            replace_results(connection, monitor_id, dict.fromkeys(keys, ()))
        owed = _take_pending(connection, erased)
        delete_traces(connection, keys, listed)
        take_out_of_traffic(connection, listed)
        _queue_again(connection, owed, erased)
        _drop_empty_totals(connection, monitor_ids, listed)
        _drop_waiting_feedback(connection, found, erased.gaps)
        connection.execute(erasures.insert().values(erased_at=now, details=msgpack.encode(erased)))
    return erased


def forget_verdicts(database: Database, keys: Collection[int]) -> None:
    """Those that these traces paid for, and those that they had from another trace with the same prompt."""
    own, paid = verdicts.alias("own"), results.alias("paid")
    has_paid = exists().where(own.c.trace_key == results.c.trace_key, own.c.reply == results.c.reply)
    borrowed = select(results.c.prompt, results.c.reply).where(
        one_of(results.c.trace_key, keys), results.c.cached, ~has_paid
    )
    with database.read() as connection:
        going = set(connection.scalars(select(verdicts.c.key).where(one_of(verdicts.c.trace_key, keys))))
        if connection.scalar(select(borrowed.exists())):
            same_prompt = paid.c.prompt.in_(borrowed.with_only_columns(results.c.prompt))
            lent = select(verdicts.c.key).where(
                verdicts.c.reply.in_(borrowed.with_only_columns(results.c.reply)),
                exists().where(paid.c.trace_key == verdicts.c.trace_key, same_prompt),
            )
            going.update(connection.scalars(lent))
    if going:
        with database.write() as connection:
            one = verdicts.delete().where(verdicts.c.key == bindparam("going"))
            connection.execute(one, [{"going": key} for key in sorted(going)])


def _take_pending(connection: Connection, erased: Erased) -> Sequence[Any]:
    """A judgement in hand may quote a deleted turn. Once its row has gone, its outcome is not stored."""
    if not erased.gaps:
        return []
    turns = select(trace_tags.c.trace_key).where(one_of(trace_tags.c.tag, {gap.session_tag for gap in erased.gaps}))
    owed = connection.execute(select(pending_judgements).where(_QUEUE.trace_key.in_(turns))).all()
    delete_where_in(connection, _QUEUE.id, [row.id for row in owed])
    return owed


def _queue_again(connection: Connection, owed: Sequence[Any], erased: Erased) -> None:
    """What is owed to a whole conversation moves to a turn that is left."""
    session_tags = {gap.conversation: gap.session_tag for gap in erased.gaps}
    rows = []
    for row in owed:
        key = row.trace_key
        if key in erased.keys:
            key = row.conversation in session_tags and connection.scalar(
                select(func.max(summaries.c.trace_key)).where(
                    trace_tags.c.tag == session_tags[row.conversation],
                    summaries.c.trace_key == trace_tags.c.trace_key,
                    summaries.c.conversation == row.conversation,
                )
            )
        if key:
            rows.append(tuple((row._asdict() | {"trace_key": key}).values())[1:])
    insert_rows(connection, pending_judgements, rows, columns=_QUEUE.keys()[1:])


def _drop_empty_totals(connection: Connection, monitor_ids: Collection[int], listed: Sequence[Any]) -> None:
    """They count nothing, but still name an agent, a model or a service."""
    grains = BUCKET_SECONDS.values()
    starts = {row.start_time - row.start_time % (grain * SECOND) for row in listed for grain in grains}
    names = {name for row in listed for name in listing_of(row).spans_by_service}
    for table, own, count in (
        (result_totals, one_of(result_totals.c.monitor_id, monitor_ids), result_totals.c.results),
        (traffic, traffic.c.service.in_(names), traffic.c.traces),
    ):
        buckets = one_of(table.c.grain, grains), one_of(table.c.start_time, starts)
        connection.execute(table.delete().where(own, *buckets, count == 0))
    has_history = exists().where(traffic.c.service == services.c.name)
    connection.execute(services.delete().where(services.c.name.in_(names), services.c.traces == 0, ~has_history))


def _drop_waiting_feedback(connection: Connection, found: Sequence[Any], gaps: Sequence[Gap]) -> None:
    """That which is attached has gone with its trace. A session id may still name another conversation."""
    subjects = {*(tag("trace_id", row.trace_id.hex()) for row in found), *(gap.session_tag for gap in gaps)}
    is_in_use = exists().where(trace_tags.c.tag == feedback.c.subject)
    waiting = (feedback.c.trace_key + 0).is_(None)  # "+ 0" keeps SQLite on the index by subject
    connection.execute(feedback.delete().where(one_of(feedback.c.subject, subjects), waiting, ~is_in_use))
