"""Change what is waiting in the queue, after an edit or a late span. The caller holds the monitor's lock."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, exists, func, literal, select

from tracegrade.collector.tables import summaries
from tracegrade.monitors.checks import Check
from tracegrade.monitors.definition import MonitorDefinition
from tracegrade.monitors.monitor import Monitor, retry_failed_now
from tracegrade.monitors.tables import Stage, pending_judgements
from tracegrade.store.columns import AnyText

_QUEUE = pending_judgements.c


def follow_edit(connection: Connection, monitor: Monitor, before: MonitorDefinition, checks: Sequence[Check]) -> None:
    """What is still waiting is not yet scored, so it gets the checks and the budget that the monitor has now."""
    own, after = _QUEUE.monitor_id == monitor.id, monitor.definition
    last_id = connection.scalar(select(func.max(_QUEUE.id))) or 0
    earlier = {(use.name, use.level == "session") for use in before.evaluators}
    queued = [check for check in checks if check.is_queued(in_conversation=True)]
    kept = [check.name for check in queued if (check.name, check.level == "session") in earlier]
    for check in queued:
        if check.name not in kept:
            _add_to_waiting_subjects(connection, monitor, check)
        elif after.scoring_changes_from(before):
            _drop_unwanted(connection, monitor, check)
    connection.execute(pending_judgements.delete().where(own, _QUEUE.id <= last_id, _QUEUE.evaluator.not_in(kept)))
    retry_failed_now(connection, [monitor.id])
    if after.daily_budget_usd > before.daily_budget_usd or after.daily_budget_calls > before.daily_budget_calls:
        over_budget = pending_judgements.update().where(own, _QUEUE.stage == Stage.OVER_BUDGET)
        connection.execute(over_budget.values(stage=Stage.HELD, due_at=0))


def queue_abandoned_conversations(
    connection: Connection, monitor: Monitor, run_id: int, removed: Iterable[Any], subjects: Mapping[int, Any]
) -> None:
    """A late span can move the turn that holds a conversation's result. The turns that stay need a new one."""
    on_conversations = {use.name for use in monitor.definition.evaluators if use.level == "session"}
    for result in removed:
        if result.conversation is None or result.evaluator not in on_conversations:
            continue
        turn = subjects[result.trace_key]
        if turn.revision != result.revision and turn.conversation != result.conversation:
            owed = {"monitor_id": monitor.id, "evaluator": result.evaluator, "conversation": result.conversation}
            if connection.scalar(select(_QUEUE.id).filter_by(**owed).limit(1)) is None:
                of_turn = {name: getattr(turn, name) for name in ("trace_key", "revision", "start_time")}
                new = {"run_id": run_id, "attempts": 0, "due_at": 0, "stage": int(Stage.NEW)}
                connection.execute(pending_judgements.insert().values(**owed, **of_turn, **new))


def _drop_unwanted(connection: Connection, monitor: Monitor, check: Check) -> None:
    """Any turn may have brought a conversation in, so the one that its row names need not match the filter."""
    conditions = [] if check.level == "session" else monitor.conditions(connection).values()
    is_wanted = exists().where(
        summaries.c.trace_key == _QUEUE.trace_key, summaries.c.sample < monitor.sample_limit(check.use), *conditions
    )
    its_own = (_QUEUE.monitor_id == monitor.id, _QUEUE.evaluator == check.name)
    connection.execute(pending_judgements.delete().where(*its_own, ~is_wanted))


def _add_to_waiting_subjects(connection: Connection, monitor: Monitor, check: Check) -> None:
    copied = [_QUEUE[name] for name in ("monitor_id", "trace_key", "run_id", "revision", "start_time", "conversation")]
    at_its_level = _QUEUE.conversation.is_not(None) if check.level == "session" else _QUEUE.conversation.is_(None)
    waiting = (
        select(*copied, literal(check.name, AnyText), literal(0), literal(0), literal(int(Stage.NEW)))
        .where(_QUEUE.monitor_id == monitor.id, _QUEUE.stage == Stage.NEW, at_its_level)
        .where(_QUEUE.trace_key == summaries.c.trace_key, summaries.c.sample < monitor.sample_limit(check.use))
        .distinct()
    )
    columns = [*copied, _QUEUE.evaluator, _QUEUE.due_at, _QUEUE.attempts, _QUEUE.stage]
    connection.execute(pending_judgements.insert().from_select(columns, waiting))
