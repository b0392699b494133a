"""Which settled traces a monitor has work on."""

from typing import Any

from sqlalchemy import Connection, Select, and_, exists, select

from tracegrade.collector.tables import settled_traces, summaries
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.tables import results

SUBJECT_COLUMNS = [
    summaries.c[name] for name in ("trace_key", "revision", "records", "start_time", "version", "environment")
]


def work_between(connection: Connection, monitor: Monitor, after_seq: int, to_seq: int) -> Select[*tuple[Any, ...]]:
    """The traces that the monitor wants, and those that it scored but no longer wants, as a late span can cause."""
    wanted = and_(*monitor.conditions(connection).values())
    scored = exists().where(results.c.trace_key == summaries.c.trace_key, results.c.monitor_id == monitor.id)
    return (
        select(settled_traces.c.seq, *SUBJECT_COLUMNS, summaries.c.sample, wanted.label("wanted"))
        .join_from(settled_traces, summaries, settled_traces.c.trace_key == summaries.c.trace_key)
        .where(settled_traces.c.seq > after_seq, settled_traces.c.seq <= to_seq, wanted | scored)
    )
