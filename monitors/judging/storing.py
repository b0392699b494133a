"""Store what came of judgements. An error is stored like any result; if it can pass, the pending row stays too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, select

from tracegrade.evaluators.outcomes import Failure, Outcome
from tracegrade.monitors.judging.queue import Judgement
from tracegrade.monitors.monitor import lock_monitors
from tracegrade.monitors.result import ResultRow, result_row
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.runs import recounted, update_run
from tracegrade.monitors.tables import Stage, monitors, pending_judgements, results, runs
from tracegrade.store.bulk import delete_where_in, grouped, one_of
from tracegrade.store.times import SECOND

_FIRST_RETRY_SECONDS = 5
_ATTEMPTS_A_MINUTE_APART = 30
_MAX_ATTEMPTS = 1000  # about a week
_MAX_TIMEOUTS = 9  # about five days
_QUEUE = pending_judgements.c
_REQUEUE = pending_judgements.update().where(_QUEUE.id == bindparam("pending_id"))


@dataclass(frozen=True, slots=True)
class Finished:
    judgement: Judgement
    outcomes: Sequence[Outcome]
    had_failed_calls: bool = False  # as against calls that were never made


def store_judgements(connection: Connection, finished: Sequence[Finished], now: int) -> list[None]:
    lock_monitors(connection, one_of(monitors.c.id, {each.judgement.pending.monitor_id for each in finished}))
    ids = [each.judgement.pending.id for each in finished]
    queued = set(map(tuple, connection.execute(select(_QUEUE.id, _QUEUE.attempts).where(one_of(_QUEUE.id, ids)))))
    # The others were cancelled, or superseded by a later run.
    wanted = [each for each in finished if (each.judgement.pending.id, each.judgement.pending.attempts) in queued]
    revisions = lock_revisions(connection, {each.judgement.subject.trace_key for each in wanted if each.outcomes})
    current = [each for each in wanted if each.outcomes and _is_current(each.judgement.subject, revisions)]
    for own in grouped(current, lambda each: (each.judgement.pending.run_id, each.judgement.check.name)).values():
        _store_results(connection, own, now)

    later = {each.judgement.pending.id: step for each in current if (step := _next_attempt(each, now))}
    for each in wanted:
        judgement, pending = each.judgement, each.judgement.pending
        has_grown = pending.conversation is not None and each.outcomes and not _is_current(judgement.subject, revisions)
        if judgement.not_before or has_grown:
            later[pending.id] = {
                "stage": pending.stage,
                "attempts": pending.attempts,
                "due_at": judgement.not_before or 0,
            }
    if later:
        connection.execute(_REQUEUE, [{"pending_id": pending_id, **step} for pending_id, step in later.items()])
    delete_where_in(connection, _QUEUE.id, {each.judgement.pending.id for each in wanted} - later.keys())
    return [None] * len(finished)


def _is_current(subject: Any, revisions: dict[int, int]) -> bool:
    return bool(revisions.get(subject.trace_key) == subject.revision)


def _store_results(connection: Connection, finished: Sequence[Finished], now: int) -> None:
    """All are of one run and one check."""
    first = finished[0].judgement
    monitor_id, run_id, name = first.pending.monitor_id, first.pending.run_id, first.check.name
    judgements = {each.judgement.subject.trace_key: each.judgement for each in finished}
    new: dict[int, list[ResultRow]] = {
        each.judgement.subject.trace_key: [
            result_row(monitor_id, run_id, each.judgement.subject, each.judgement.check, target, outcome, now)
            for target, outcome in zip(each.judgement.targets, each.outcomes, strict=True)
        ]
        for each in finished
    }
    if conversations := {each.pending.conversation for each in judgements.values()} - {None}:
        # A conversation's result moves on to its latest turn. The "+ 0" keeps SQLite on the index by conversation.
        earlier = select(results.c.trace_key).where(
            one_of(results.c.conversation, conversations),
            results.c.conversation.is_not(None),
            results.c.monitor_id + 0 == monitor_id,
        )
        new = {key: [] for key in lock_revisions(connection, set(connection.scalars(earlier)))} | new

    def keeps(row: Any) -> bool:
        judgement = judgements.get(row.trace_key)
        return bool(row.evaluator != name or (judgement and row.span_id in judgement.answered))

    removed = replace_results(connection, monitor_id, new, keeps)
    run = connection.execute(select(runs.c.id, runs.c.counts).where(runs.c.id == run_id)).one()
    update_run(connection, run_id, now, counts=recounted(run, (row for rows in new.values() for row in rows), removed))


def _next_attempt(finished: Finished, now: int) -> dict[str, int] | None:
    pending = finished.judgement.pending
    passing = [outcome for outcome in finished.outcomes if isinstance(outcome, Failure) and outcome.can_pass]
    # A call that timed out may have been billed, so those are tried far less often.
    timed_out = finished.had_failed_calls and any(failure.reason == "timeout" for failure in passing)
    if not passing or pending.attempts >= (_MAX_TIMEOUTS if timed_out else _MAX_ATTEMPTS):
        return None
    stage, attempts = Stage.FAILED, pending.attempts + finished.had_failed_calls
    if over := [failure for failure in passing if failure.reason == "over_budget"]:
        stage, seconds = Stage.OVER_BUDGET, min(int(failure.retry_after or 0) for failure in over)
    elif not attempts:
        stage, seconds = Stage.HELD, 0
    elif timed_out:
        seconds = _FIRST_RETRY_SECONDS * 4 ** (attempts - 1)
    else:
        seconds = min(_FIRST_RETRY_SECONDS * 2 ** (attempts - 1), 60) if attempts < _ATTEMPTS_A_MINUTE_APART else 600
    if pending.stage == Stage.OVER_BUDGET and not over:  # it is still older work, which waits for what is left over
        stage, seconds = Stage.OVER_BUDGET, max(seconds, 60)
    return {"stage": stage, "attempts": attempts, "due_at": now + seconds * SECOND if seconds else 0}
