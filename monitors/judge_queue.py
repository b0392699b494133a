"""The database side of judging: take pending judgements, and store what came of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader, batch_length, size_of
from tracegrade.collector.tables import summaries
from tracegrade.evaluators.outcomes import Failure, Outcome
from tracegrade.evaluators.targets import Target
from tracegrade.monitors.checks import JudgeCheck, resolve_checks
from tracegrade.monitors.monitor import monitor_with_id, select_monitors
from tracegrade.monitors.result import result_row
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.runs import recounted, update_run
from tracegrade.monitors.selection import SUBJECT_COLUMNS
from tracegrade.monitors.tables import monitors, pending_judgements, results, runs
from tracegrade.store.bulk import one_of
from tracegrade.store.errors import Invalid
from tracegrade.store.times import SECOND

_TAKEN_PER_SLOT = 2  # so that a slot never waits for the database
_FIRST_RETRY_SECONDS = 5
_LONGEST_RETRY_SECONDS = 600
_MAX_ATTEMPTS = 1000  # about a week


@dataclass(frozen=True, slots=True)
class Judgement:
    """One judge's work on one trace."""

    pending: Any
    check: JudgeCheck
    subject: Any
    targets: list[Target]  # empty if the trace has changed since
    answered: Collection[str | None] = ()  # the span ids of targets that an earlier attempt settled


def has_pending_judgements(connection: Connection) -> bool:
    return connection.scalar(select(pending_judgements.c.id).limit(1)) is not None


def active_judges(connection: Connection) -> list[tuple[int, JudgeCheck]]:
    """Each judge, with its monitor's id, of the monitors that have something pending."""
    has_pending = select(pending_judgements.c.id).where(pending_judgements.c.monitor_id == monitors.c.id).exists()
    judges = []
    for monitor in select_monitors(connection, ~monitors.c.paused, has_pending):
        try:
            checks = resolve_checks(connection, monitor.definition)
        except Invalid:  # the worker logs it
            continue
        judges += [(monitor.id, check) for check in checks if isinstance(check, JudgeCheck)]
    return judges


def due_judgements(
    connection: Connection, loader: TraceLoader, judge: tuple[int, JudgeCheck], taken: Sequence[Judgement], now: int
) -> list[Judgement]:
    """As many as fit beside those `taken`, newest trace first: after an outage, the present matters most."""
    monitor_id, check = judge
    queue = pending_judgements.c
    if (room := check.provider.max_concurrency * _TAKEN_PER_SLOT - len(taken)) <= 0:
        return []
    due = connection.execute(
        select(pending_judgements, size_of(queue.trace_key))
        .where(queue.monitor_id == monitor_id, queue.evaluator == check.name, queue.due_at <= now)
        .where(~one_of(queue.id, [judgement.pending.id for judgement in taken]))
        .order_by(queue.start_time.desc())
        .limit(room)
    ).all()
    fitting = batch_length(pending.size for pending in (*(judgement.pending for judgement in taken), *due))
    if not (due := due[: max(fitting - len(taken), 0)]):
        return []
    keys = [pending.trace_key for pending in due]
    found = connection.execute(select(*SUBJECT_COLUMNS).where(one_of(summaries.c.trace_key, keys)))
    subjects = {row.trace_key: row for row in found}
    traces = dict(loader.load(connection, keys))
    judgements = []
    for pending in due:
        subject, trace = subjects[pending.trace_key], traces[pending.trace_key]
        if (subject.revision, subject.records) != (pending.revision, trace.records):
            judgements.append(Judgement(pending, check, subject, []))
            continue
        answered = _answered(connection, pending) if pending.attempts else set()
        targets = [target for target in check.targets(trace) if target.span_id not in answered]
        judgements.append(Judgement(pending, check, subject, targets, answered))
    return judgements


def store_judgement(connection: Connection, judgement: Judgement, outcomes: Sequence[Outcome], now: int) -> None:
    """Errors are stored like any result. If they can pass, the pending row stays for a later attempt."""
    pending, check = judgement.pending, judgement.check
    monitor_with_id(connection, pending.monitor_id, lock=True)
    this = pending_judgements.c.id == pending.id
    if connection.scalar(select(pending_judgements.c.attempts).where(this)) != pending.attempts:
        return  # cancelled, or superseded by a later run
    is_current = lock_revisions(connection, [pending.trace_key]).get(pending.trace_key) == pending.revision
    if is_current and outcomes:
        rows = [
            result_row(pending.monitor_id, pending.run_id, judgement.subject, check, target, outcome, now)
            for target, outcome in zip(judgement.targets, outcomes, strict=True)
        ]
        removed = replace_results(
            connection,
            pending.monitor_id,
            {pending.trace_key: rows},
            keeps=lambda row: row.evaluator != check.name or row.span_id in judgement.answered,
        )
        run = connection.execute(select(runs.c.id, runs.c.counts).where(runs.c.id == pending.run_id)).one()
        update_run(connection, run.id, now, counts=recounted(run, rows, removed))
    can_pass = any(isinstance(outcome, Failure) and outcome.can_pass for outcome in outcomes)
    if is_current and can_pass and pending.attempts < _MAX_ATTEMPTS:
        delay = min(_FIRST_RETRY_SECONDS * 2**pending.attempts, _LONGEST_RETRY_SECONDS) * SECOND
        connection.execute(
            pending_judgements.update().where(this).values(attempts=pending.attempts + 1, due_at=now + delay)
        )
    else:
        connection.execute(pending_judgements.delete().where(this))


def _answered(connection: Connection, pending: Any) -> set[str | None]:
    same = [results.c[name] == getattr(pending, name) for name in ("trace_key", "monitor_id", "evaluator", "run_id")]
    return set(connection.scalars(select(results.c.span_id).where(*same, results.c.status != "error")))
