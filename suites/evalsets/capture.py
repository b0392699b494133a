"""Make a thread of what an agent did, mistakes included."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from tracegrade.collector.model import Trace, timestamp
from tracegrade.collector.model import Turn as RecordedTurn
from tracegrade.collector.model.parallel import in_steps
from tracegrade.monitors.fields import validated
from tracegrade.suites.evalsets import storage
from tracegrade.suites.evalsets.model import Call, Thread, Turn
from tracegrade.suites.evalsets.sources import Sources, caveat
from tracegrade.suites.evalsets.typed import turn_from

_MILLISECOND = 1_000_000
_MOST_CAVEATS = 10


class Capture(BaseModel):
    evalset: str
    change: Literal["added", "extended", "unchanged"]
    thread: Thread
    notes: list[str] = Field(description="What to mind when reviewing it.")


def recorded_calls(turn: RecordedTurn) -> list[Call | list[Call]] | None:
    """Without handoffs. None if the trace does not say which tools were called."""
    if turn.unknown_tool_calls:
        return None
    steps = (
        # Not validated, so that a report can show any call.
        [Call.model_construct(name=call.name, arguments=call.arguments) for call in step if not call.internal]
        for step in in_steps(turn)
    )
    return [step if len(step) > 1 else step[0] for step in steps if step]


def capture(connection: Connection, name: str, sources: Sources, now: int) -> Capture:
    """A thread that already holds the first turn gains only the turns since, so edits and removals stand."""
    storage.ensure_evalset(connection, name, now)
    ids = [trace.trace_id for trace in sources.turns]
    if (before := storage.captured_from(connection, name, ids[0], ids)) is None:
        is_taken = storage.has_thread(connection, name, short := f"trace-{ids[0][:8]}")
        thread = _extended(Thread(id=f"trace-{ids[0]}" if is_taken else short, turns=[]), sources.turns)
        storage.add_thread(connection, name, thread, now)
        return Capture(evalset=name, change="added", thread=thread, notes=sources.notes + _caveats(sources.turns))

    known = set(before.source_traces)
    last = max(index for index, trace_id in enumerate(ids) if trace_id in known)
    late = [trace_id for trace_id in ids[:last] if trace_id not in known]
    mend = "Delete the thread and capture it again to include them."
    notes = [f"Earlier turns arrived late and are left out, such as trace {late[0]}. {mend}"] if late else []
    if not (since := sources.turns[last + 1 :]):
        return Capture(evalset=name, change="unchanged", thread=before, notes=notes)
    thread = _extended(before, since)
    storage.replace_thread(connection, name, thread, now)
    return Capture(evalset=name, change="extended", thread=thread, notes=notes + _caveats(since))


def _extended(thread: Thread, traces: list[Trace]) -> Thread:
    more = {
        "turns": [*thread.turns, *map(_turn, traces)],
        "source_traces": [*thread.source_traces, *(trace.trace_id for trace in traces)],
        "reviewed": False,
    }
    return validated(Thread, dict(thread) | more)


def _turn(trace: Trace) -> Turn:
    def plain(step: Call | list[Call]) -> Any:
        if isinstance(step, list):
            return list(map(plain, step))
        try:
            return dict(Call(name=step.name, arguments=step.arguments))
        except ValueError:  # JSON cannot hold its arguments
            return {"name": step.name}

    start = trace.start_time // _MILLISECOND
    end = start + round(trace.duration_ms or 0)
    calls = recorded_calls(trace)
    fields = {
        "message": trace.input,
        "answer": trace.output,
        "tool_calls": calls and list(map(plain, calls)),
        "ballerina": {
            "id": trace.trace_id,
            "startTime": timestamp(start * _MILLISECOND),
            "endTime": timestamp(end * _MILLISECOND),
        },
    }
    return turn_from(fields, f"trace {trace.trace_id}")


def _caveats(traces: list[Trace]) -> list[str]:
    return [f"Trace {trace.trace_id}: {text}" for trace in traces if (text := caveat(trace))][:_MOST_CAVEATS]
