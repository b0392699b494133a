"""How long new traces have been waiting. The past and conversations may rightly take long, and are left out."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, exists, func, select

from tracegrade.collector.tables import settled_traces, summaries
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.tables import Stage, pending_judgements, runs

_QUEUE = pending_judgements.c
_OF_NEW_TRACES = runs.c.trigger == "schedule"
_READ_UP_TO = (
    select(runs.c.monitor_id, func.min(runs.c.cursor))
    .where(runs.c.id.in_(select(runs.c.id).where(runs.c.reading.is_(True))), _OF_NEW_TRACES)
    .group_by(runs.c.monitor_id)
)
_AWAITING_JUDGES = select(runs.c.monitor_id, runs.c.created_at).where(
    runs.c.id.in_(select(_QUEUE.run_id).distinct()),
    _OF_NEW_TRACES,
    exists().where(_QUEUE.run_id == runs.c.id, _QUEUE.stage == Stage.NEW, _QUEUE.conversation.is_(None)),
)
_NEXT_ARRIVAL = (
    select(summaries.c.heard_at)
    .where(summaries.c.trace_key == settled_traces.c.trace_key, settled_traces.c.seq > bindparam("seq"))
    .order_by(settled_traces.c.seq)
    .limit(1)
)


def monitor_lags(connection: Connection, monitors: Sequence[Monitor], now: int) -> dict[str, int]:
    """By name, the age of the oldest settled trace that each future monitor has yet to read or have judged."""
    read_up_to = dict(connection.execute(_READ_UP_TO).all())
    judging_since = dict(connection.execute(_AWAITING_JUDGES.order_by(runs.c.id.desc())).all())
    lags = {}
    for monitor in monitors:
        if not monitor.is_past and monitor.cursor is not None:
            unread_since = connection.scalar(_NEXT_ARRIVAL, {"seq": read_up_to.get(monitor.id, monitor.cursor)})
            lags[monitor.name] = now - min(now, unread_since or now, judging_since.get(monitor.id, now))
    return lags
