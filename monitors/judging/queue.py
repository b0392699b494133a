"""Take pending judgements from the database: the work of judges and users' code, and all work on conversations."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from tracegrade.collector.chunk_store import TraceLoader, batch_length, size_of
from tracegrade.collector.tables import summaries
from tracegrade.evaluators.targets import Target
from tracegrade.monitors.checks import Check, JudgeCheck, resolve_checks
from tracegrade.monitors.monitor import Monitor, select_monitors
from tracegrade.monitors.provider_health import health_of
from tracegrade.monitors.selection import SUBJECT_COLUMNS
from tracegrade.monitors.spending import Budget, Charge
from tracegrade.monitors.subjects import conversation_of, targets_of, turn_still_in, turns_of
from tracegrade.monitors.tables import Stage, monitors, pending_judgements, results, runs
from tracegrade.store.bulk import one_of
from tracegrade.store.errors import Invalid
from tracegrade.store.times import SECOND

TAKEN_PER_SLOT = 2  # so that a slot never waits for the database
_TAKEN_WITHOUT_A_MODEL = 200
_WHILE_A_TURN_IS_OPEN = 2 * SECOND
_FINAL_ERRORS = ("judge_content_filtered", "judge_context_exceeded", "judge_reply_unreadable", "evaluator_failed")
_QUEUE = pending_judgements.c
_PENDING = select(
    pending_judgements,
    size_of(_QUEUE.trace_key),
    select(runs.c.bypass_cache).where(runs.c.id == _QUEUE.run_id).label("bypass_cache"),
)


@dataclass(frozen=True, slots=True)
class Judgement:
    """One check's work on one trace or conversation."""

    pending: Any
    check: Check
    size: int = 0
    subject: Any = None  # the summary of the trace that will hold the results; None if the trace has changed since
    targets: Sequence[Target] = ()
    answered: Collection[str | None] = ()  # the span ids of targets that an earlier attempt settled
    not_before: int | None = None  # for a conversation that is not idle yet


def has_pending_judgements(connection: Connection) -> bool:
    return connection.scalar(select(_QUEUE.id).limit(1)) is not None


def still_pending(connection: Connection, ids: Collection[int]) -> set[int]:
    return set(connection.scalars(select(_QUEUE.id).where(one_of(_QUEUE.id, ids)))) if ids else set()


def rows_with(connection: Connection, ids: Collection[int], now: int) -> Sequence[Any]:
    return connection.execute(_PENDING.where(one_of(_QUEUE.id, ids), _QUEUE.due_at <= now)).all()


def queued_checks(connection: Connection, *which: ColumnElement[bool]) -> Iterator[tuple[Monitor, Check]]:
    """The checks that can be queued, of the active monitors that have something pending."""
    has_pending = select(_QUEUE.id).where(_QUEUE.monitor_id == monitors.c.id).exists()
    for monitor in select_monitors(connection, ~monitors.c.paused, has_pending, *which):
        try:
            checks = resolve_checks(connection, monitor.definition)
        except Invalid:  # the worker logs it
            continue
        yield from ((monitor, check) for check in checks if check.is_queued(in_conversation=True))


@dataclass(frozen=True, slots=True)
class JudgeQueue:
    loader: TraceLoader
    session_idle_seconds: float

    def judgements(
        self,
        connection: Connection,
        monitor: Monitor,
        check: Check,
        due: Sequence[Any],
        taken: Sequence[Judgement],
        now: int,
    ) -> list[Judgement]:
        """Of the pending rows that are `due`, as many as fit in memory beside those `taken`."""
        sizes = [judgement.size for judgement in taken]
        due = due[: max(batch_length([*sizes, *(pending.size for pending in due)]) - len(taken), 0)]
        judgements = self._on_traces(connection, check, [pending for pending in due if pending.conversation is None])
        for pending in due:
            if pending.conversation is not None:
                judgements.append(self._on_conversation(connection, monitor, check, pending, now))
                sizes.append(judgements[-1].size)
                if batch_length(sizes) < len(sizes):
                    break
        return judgements

    def _on_traces(self, connection: Connection, check: Check, due: Sequence[Any]) -> list[Judgement]:
        if not due:
            return []
        keys = [pending.trace_key for pending in due]
        subjects, traces = _subjects(connection, keys), dict(self.loader.load(connection, keys))
        judgements = []
        for pending in due:
            subject, trace = subjects[pending.trace_key], traces[pending.trace_key]
            if subject.revision != pending.revision or trace.has_grown_from(subject.records):
                judgements.append(Judgement(pending, check))
                continue
            targets = targets_of(connection, self.loader, check, pending.trace_key, trace)
            answered = _answered(connection, pending) if pending.stage != Stage.NEW and len(targets) > 1 else set()
            left = [target for target in targets if target.span_id not in answered]
            judgements.append(Judgement(pending, check, pending.size, subject, left, answered))
        return judgements

    def _on_conversation(
        self, connection: Connection, monitor: Monitor, check: Check, pending: Any, now: int
    ) -> Judgement:
        turn = turn_still_in(connection, pending.conversation, pending.trace_key)
        if not (turns := turn and turns_of(connection, turn, monitor.last_key)):
            return Judgement(pending, check)
        idle = int(self.session_idle_seconds * SECOND)
        idle_at = max((turn.heard_at + idle for turn in turns if turn.origin != "import"), default=0)
        if idle_at > now or any(turn.seq is None for turn in turns):
            return Judgement(pending, check, not_before=idle_at if idle_at > now else now + _WHILE_A_TURN_IS_OPEN)
        key, target = conversation_of(connection, self.loader, turns)
        return Judgement(pending, check, sum(turn.size for turn in turns), _subjects(connection, [key])[key], [target])


def due_rows(
    connection: Connection, monitor: Monitor, check: Check, taken: Collection[int], held: int, now: int
) -> list[Any]:
    """New work before old, and in each stage the newest trace first: after an outage, the present matters most.

    None of them is among the ids `taken`, and `held` of those count against how many may be in hand.
    """
    due: list[Any] = []
    for stage, most in _stages(connection, monitor, check, now):
        if (room := most - held - len(due)) > 0:
            own = (_QUEUE.monitor_id == monitor.id, _QUEUE.evaluator == check.name, _QUEUE.stage == stage)
            query = _PENDING.where(*own, _QUEUE.due_at <= now, ~one_of(_QUEUE.id, taken))
            rows = connection.execute(query.order_by(_QUEUE.start_time.desc()).limit(room)).all()
            due += rows
            if len(rows) == room:
                break
    return due


def _stages(connection: Connection, monitor: Monitor, check: Check, now: int) -> Iterator[tuple[Stage, int]]:
    """The stages that can move now, each with how many judgements may be in hand."""
    if not isinstance(check, JudgeCheck):
        yield from ((stage, _TAKEN_WITHOUT_A_MODEL) for stage in Stage)
        return
    most = check.provider.max_concurrency * TAKEN_PER_SLOT
    yield Stage.NEW, most  # even in an outage: its error has to be stored, unless the cache has the answer
    health = health_of(connection, check.provider.health_name)
    if health.refusal(now):
        return
    most = 1 if health.resting_until else most
    yield Stage.HELD, most
    yield Stage.FAILED, most
    least = Charge.at(check.provider.known_price(), 0, check.judge.params.max_tokens)
    if Budget(connection, monitor, now).has_room_to_catch_up(least):
        yield Stage.OVER_BUDGET, most


def _subjects(connection: Connection, keys: Collection[int]) -> dict[int, Any]:
    found = connection.execute(select(*SUBJECT_COLUMNS).where(one_of(summaries.c.trace_key, keys)))
    return {row.trace_key: row for row in found}


def _answered(connection: Connection, pending: Any) -> set[str | None]:
    same = [results.c[name] == getattr(pending, name) for name in ("trace_key", "monitor_id", "evaluator", "run_id")]
    is_settled = (results.c.status != "error") | results.c.reason.in_(_FINAL_ERRORS)
    return set(connection.scalars(select(results.c.span_id).where(*same, is_settled)))
