"""Find each run's place in its conversation, from the index of session ids."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select, tuple_

from tracegrade.collector.tables import summaries, trace_tags
from tracegrade.collector.tags import tag
from tracegrade.monitors.drift.signals import Run
from tracegrade.monitors.drift.stream import LAST_TURN
from tracegrade.store.bulk import one_of


def number_turns(connection: Connection, runs: Sequence[tuple[Run, str]]) -> None:
    """Each run comes with its session id."""
    if not runs:
        return
    by_key = {run.key: run for run, _ in runs}
    times = [run.start_time for run, _ in runs]
    other, others_summary = trace_tags.alias(), summaries.alias()
    own_conversation = select(summaries.c.conversation).where(summaries.c.trace_key == trace_tags.c.trace_key)
    earlier = (
        select(other.c.trace_key)
        .where(other.c.tag == trace_tags.c.tag, others_summary.c.trace_key == other.c.trace_key)
        .where(tuple_(other.c.start_time, other.c.trace_key) < tuple_(trace_tags.c.start_time, trace_tags.c.trace_key))
        .where(others_summary.c.conversation == own_conversation.correlate(trace_tags).scalar_subquery())
        .correlate(trace_tags)
        .limit(LAST_TURN)
    )
    query = select(
        trace_tags.c.trace_key, select(func.count()).select_from(earlier.subquery()).scalar_subquery()
    ).where(
        one_of(trace_tags.c.tag, {tag("session_id", session_id) for _, session_id in runs}),
        trace_tags.c.start_time.between(min(times), max(times)),
        one_of(trace_tags.c.trace_key + 0, by_key),  # "+ 0" keeps SQLite from trying every pair of tag and key
    )
    for key, turn in connection.execute(query).all():
        by_key[key].turn = turn
