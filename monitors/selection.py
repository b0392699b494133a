"""Which settled traces a monitor has work on."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, exists, false, select

from tracegrade.collector.tables import settled_traces, summaries
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.tables import pending_judgements, results

SUBJECT_COLUMNS = [
    summaries.c[name]
    for name in ("trace_key", "revision", "records", "start_time", "version", "environment", "conversation")
]


def work_between(
    connection: Connection, monitor: Monitor, after_seq: int, to_seq: int, *, is_afresh: bool = False
) -> Select[*tuple[Any, ...]]:
    """The traces that the monitor wants, and those that it scored but no longer wants, as a late span can cause.

    Unless it starts afresh, a trace that `goes_on` with a conversation that it has taken is work too.
    """
    wanted = and_(*monitor.conditions(connection).values())
    scored = exists().where(results.c.trace_key == summaries.c.trace_key, results.c.monitor_id == monitor.id)
    goes_on: ColumnElement[bool] = false()
    if monitor.scores_conversations and not is_afresh:
        has_result, is_owed = (
            exists().where(table.c.conversation == summaries.c.conversation, table.c.monitor_id == monitor.id)
            for table in (results, pending_judgements)
        )
        goes_on = and_(monitor.takes_arrival(summaries.c.trace_key), has_result | is_owed)
    return (
        select(
            settled_traces.c.seq, *SUBJECT_COLUMNS, summaries.c.sample, wanted.label("wanted"), goes_on.label("goes_on")
        )
        .join_from(settled_traces, summaries, settled_traces.c.trace_key == summaries.c.trace_key)
        .where(settled_traces.c.seq > after_seq, settled_traces.c.seq <= to_seq, wanted | scored | goes_on)
    )
