"""A check's targets on a stored trace, with what only the store knows: the rest of its conversation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.conversations import said_before, turns_with
from tracegrade.collector.model import Trace, stand_in
from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.tables import summaries
from tracegrade.evaluators.outcomes import Skip
from tracegrade.evaluators.targets import Target, conversation_target
from tracegrade.monitors.checks import Check, JudgeCheck
from tracegrade.store.columns import MAX_INTEGER

_MAX_TURNS = 1000
_MAX_MEBIBYTES = 256
_NEARBY_TRACES = 100_000  # on each side. Summaries have no index by conversation, so the search is bounded
_TOO_LONG = Skip(
    "conversation_too_long",
    f"The conversation has over {_MAX_TURNS:,} turns or {_MAX_MEBIBYTES} MiB. Do many users share its session id?",
)


def turns_of(connection: Connection, trace_key: int, up_to_key: int = MAX_INTEGER) -> Sequence[Any]:
    return turns_with(connection, trace_key, _MAX_TURNS + 1, up_to_key)


def turn_still_in(connection: Connection, conversation: int, trace_key: int) -> int | None:
    """This trace, or another turn if a late span has moved it to another conversation."""
    key = summaries.c.trace_key
    turn = select(key).where(summaries.c.conversation == conversation).limit(1)
    nearby = key.between(trace_key - _NEARBY_TRACES, trace_key + _NEARBY_TRACES)
    found: int | None = connection.scalar(turn.where(key == trace_key)) or connection.scalar(turn.where(nearby))
    return found


def conversation_of(connection: Connection, loader: TraceLoader, turns: Sequence[Any]) -> tuple[int, Target]:
    """The target, and the key of the turn that holds its result."""
    too_long = len(turns) > _MAX_TURNS or sum(turn.size for turn in turns) > _MAX_MEBIBYTES * MEBIBYTE
    traces = dict(loader.load(connection, [turn.trace_key for turn in (turns[-1:] if too_long else turns)]))
    try:
        (target,) = _named([conversation_target(list(traces.values()))])
    except Exception:
        traces[max(traces)] = last = stand_in(traces[max(traces)].trace_id)
        target = conversation_target([last])
    last_key = next(key for key, trace in traces.items() if trace is target.trace)
    return last_key, replace(target, foregone=_TOO_LONG) if too_long else target


def targets_of(connection: Connection, loader: TraceLoader, check: Check, key: int, trace: Trace) -> list[Target]:
    if check.level == "session" and (turns := turns_of(connection, key)):
        return [conversation_of(connection, loader, turns)[1]]
    uses_history = isinstance(check, JudgeCheck) and check.judge.spec.uses_history
    try:
        targets = _named(check.targets(trace))
        # Where the model's provider keeps the conversation, a trace shows none of it.
        lacks_history = uses_history and trace.session_id and not trace.history
    except Exception:
        return check.targets(stand_in(trace.trace_id))
    if lacks_history:
        earlier = said_before(connection, key, trace.start_time)
        return [replace(target, earlier=earlier) for target in targets]
    return targets


def _named(targets: list[Target]) -> list[Target]:
    """Read now what their results will be filed under. A failure then would fail a commit that others share."""
    for target in targets:
        _ = target.label, target.agent, target.model, target.run and target.run.version
    return targets
