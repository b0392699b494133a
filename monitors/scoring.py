"""Take every unfinished run one batch further. Rule results, pending judgements and the cursor commit together."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, case, func, select

from tracegrade.collector.chunk_store import TraceLoader, batch_length, size_of
from tracegrade.collector.model import Trace, stand_in
from tracegrade.collector.settling import any_unsettled, last_settled_seq
from tracegrade.collector.tables import settled_traces
from tracegrade.monitors.checks import Check, RuleCheck, resolve_checks
from tracegrade.monitors.judging.requeueing import queue_abandoned_conversations
from tracegrade.monitors.monitor import Monitor, monitor_with_id, update_monitor
from tracegrade.monitors.quarantine import Quarantine
from tracegrade.monitors.result import ResultRow, result_row
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.runs import recounted, update_run
from tracegrade.monitors.selection import work_between
from tracegrade.monitors.tables import Stage, monitors, pending_judgements, runs
from tracegrade.store.bulk import insert_rows, one_of
from tracegrade.store.database import Database

_BATCH = 1000
_UNFINISHED = select(runs).join(monitors).where(runs.c.reading, ~monitors.c.paused)
# For workers that score side by side. The scheduled runs want the same traces, so they share stream 0.
_STREAM = case((runs.c.trigger == "schedule", 0), else_=runs.c.id)


@dataclass(slots=True)
class _Batch:
    monitor: Monitor
    run: Any
    checks: list[tuple[Check, int]]  # each with its sample limit
    subjects: dict[int, Any]
    cursor: int
    is_last: bool
    total: int
    results: dict[int, list[ResultRow]] = field(default_factory=dict)

    def checks_for(self, subject: Any) -> list[Check]:
        return [
            check
            for check, limit in self.checks
            if subject.sample < limit and (subject.wanted or (subject.goes_on and check.level == "session"))
        ]


def score_batches(
    database: Database, loader: TraceLoader, quarantine: Quarantine, now: int, stream: int | None = None
) -> int:
    """Returns how many runs moved. A trace that several of them want is read once."""
    with database.read() as connection:
        unfinished = _UNFINISHED if stream is None else _UNFINISHED.where(_STREAM.in_([stream]))
        waiting = connection.execute(unfinished.order_by(runs.c.id)).all()
    batches = [batch for run in waiting if (batch := quarantine.attempt(f"Run {run.id}", _take, database, run))]
    if with_rules := [batch for batch in batches if any(isinstance(check, RuleCheck) for check, _ in batch.checks)]:
        with database.read() as connection:
            loaded = loader.load_in_any_order(connection, {key for batch in with_rules for key in batch.subjects})
        for key, trace in loaded:
            for batch in with_rules:
                if key in batch.subjects:
                    quarantine.attempt(f"Run {batch.run.id}", _apply_rules, batch, key, trace, now)
    for batch in batches:
        quarantine.attempt(f"Run {batch.run.id}", _store, database, batch, now)
    return len(batches)


def streams_with_work(connection: Connection) -> list[int]:
    return list(connection.scalars(_UNFINISHED.with_only_columns(_STREAM).distinct()))


def _take(database: Database, run: Any) -> _Batch | None:
    with database.read() as connection:
        return _next_batch(connection, run)


def _store(database: Database, batch: _Batch, now: int) -> None:
    with database.write() as connection:
        _commit(connection, batch, now)


def _next_batch(connection: Connection, run: Any) -> _Batch | None:
    if (monitor := monitor_with_id(connection, run.monitor_id)) is None:
        return None
    checks = [(check, monitor.sample_limit(check.use)) for check in resolve_checks(connection, monitor.definition)]
    to_seq = last_settled_seq(connection) if run.to_seq is None else run.to_seq
    work = work_between(connection, monitor, run.cursor, to_seq, is_afresh=not run.from_seq)
    size = size_of(settled_traces.c.trace_key)
    found = connection.execute(work.add_columns(size).order_by(settled_traces.c.seq).limit(_BATCH)).all()
    taken = found[: batch_length(subject.size for subject in found)]
    has_more = len(taken) < len(found) or len(found) == _BATCH
    is_waiting = run.to_seq is None and any_unsettled(connection, monitor.boundary_key)
    if is_waiting and not taken and run.started_at:
        return None
    total = run.traces_total
    if total is None:
        total = connection.scalar(select(func.count()).where(work.subquery().c.wanted)) if has_more else 0
    subjects = {subject.trace_key: subject for subject in taken}
    cursor = taken[-1].seq if has_more else to_seq
    return _Batch(monitor, run, checks, subjects, cursor, not has_more and not is_waiting, total or 0)


def _apply_rules(batch: _Batch, key: int, trace: Trace, now: int) -> None:
    subject = batch.subjects[key]
    if trace.has_grown_from(subject.records):  # a late span is in, so the trace will settle again
        del batch.subjects[key]
        return
    try:
        batch.results[key] = _rule_results(batch, subject, trace, now)
    except Exception:
        batch.results[key] = _rule_results(batch, subject, stand_in(trace.trace_id), now)


def _rule_results(batch: _Batch, subject: Any, trace: Trace, now: int) -> list[ResultRow]:
    return [
        result_row(batch.monitor.id, batch.run.id, subject, check, target, check.rule.run(target), now)
        for check in batch.checks_for(subject)
        if isinstance(check, RuleCheck) and not check.is_queued(subject.conversation is not None)
        for target in check.targets(trace)
    ]


def _commit(connection: Connection, batch: _Batch, now: int) -> None:
    monitor = monitor_with_id(connection, batch.monitor.id, lock=True)
    run = connection.execute(select(runs).where(runs.c.id == batch.run.id)).first()
    if monitor is None or run is None or monitor.version != batch.monitor.version:
        return
    if not run.reading or run.cursor != batch.run.cursor:  # cancelled, or done by another worker
        return
    revisions = lock_revisions(connection, batch.subjects)
    current = {key: subject for key, subject in batch.subjects.items() if revisions.get(key) == subject.revision}
    queued = [
        (subject, check)
        for subject in current.values()
        for check in batch.checks_for(subject)
        if check.is_queued(subject.conversation is not None)
    ]
    owed = {(subject.trace_key, check.name, _conversation_of(subject, check)) for subject, check in queued}

    def keeps(row: Any) -> bool:
        """A queued check's earlier result stands until its next one is in. This run may already have that one."""
        is_new = (
            row.run_id == run.id
            and row.conversation is not None
            and row.conversation == current[row.trace_key].conversation
        )
        return is_new or (row.trace_key, row.evaluator, row.conversation) in owed

    new = {key: batch.results.get(key, []) for key in current}
    removed = replace_results(connection, monitor.id, new, keeps)
    _enqueue(connection, monitor, run, current, queued)
    queue_abandoned_conversations(connection, monitor, run.id, removed, current)
    traces_read = run.traces_read + sum(subject.wanted for subject in current.values())
    update_run(
        connection,
        run.id,
        now,
        cursor=batch.cursor,
        reading=not batch.is_last,
        to_seq=batch.cursor if batch.is_last else run.to_seq,
        traces_read=traces_read,
        traces_total=traces_read if batch.is_last else max(batch.total, traces_read),
        counts=recounted(run, (row for rows in new.values() for row in rows), removed),
        started_at=run.started_at or now,
    )
    if batch.is_last and run.to_seq is None:
        update_monitor(connection, monitor, cursor=batch.cursor)


def _conversation_of(subject: Any, check: Check) -> int | None:
    return subject.conversation if check.level == "session" else None


def _enqueue(
    connection: Connection, monitor: Monitor, run: Any, subjects: dict[int, Any], queued: list[tuple[Any, Check]]
) -> None:
    """In place of whatever was pending on these traces. A conversation has one row a check, however many turns."""
    queue = pending_judgements.c
    rows = {}
    for subject, check in queued:
        conversation = _conversation_of(subject, check)
        row = (monitor.id, subject.trace_key, run.id, check.name, subject.revision, subject.start_time, 0, 0)
        rows[check.name, conversation, None if conversation else subject.trace_key] = (
            *row,
            conversation,
            int(Stage.NEW),
        )
    own = pending_judgements.delete().where(queue.monitor_id + 0 == monitor.id)  # "+ 0" keeps SQLite off that index
    connection.execute(own.where(one_of(queue.trace_key, subjects), queue.conversation.is_(None)))
    if conversations := {conversation for _, conversation, _ in rows if conversation}:
        connection.execute(own.where(one_of(queue.conversation, conversations), queue.conversation.is_not(None)))
    insert_rows(connection, pending_judgements, list(rows.values()), columns=queue.keys()[1:])
