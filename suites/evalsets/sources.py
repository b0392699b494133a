"""Find the traces that a capture names, and say what makes them a poor case or none."""

from dataclasses import dataclass

from pydantic import Field
from sqlalchemy import Connection

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.conversations import said_before
from tracegrade.collector.lookup import read_trace
from tracegrade.collector.model import Trace
from tracegrade.evaluators.targets import targets
from tracegrade.monitors.references import WhichConversation, conversations_with
from tracegrade.monitors.subjects import conversation_of, turns_of
from tracegrade.store.errors import Conflict, Invalid, NotFound

_REFUSED = ("not_an_agent_run", "incomplete_trace", "evaluator_failed")
_LATER_TURN = (
    "This is a later turn of a conversation. Replayed alone, it lacks what was said before, so the agent may rightly "
    "act otherwise. Capture the whole conversation, or reword the message."
)
_NO_SESSION = "The trace has no session id, so it was captured alone."
_MOST_LISTED = 10


class CaptureRequest(WhichConversation):
    trace_id: str | None = None
    conversation: bool = Field(False, description="With `trace_id`: every turn of its conversation.")
    session_id: str | None = Field(None, description="In place of `trace_id`: every turn of this conversation.")


@dataclass(frozen=True, slots=True)
class Sources:
    turns: list[Trace]
    notes: list[str]


def find_sources(connection: Connection, loader: TraceLoader, request: CaptureRequest) -> Sources:
    if request.session_id is not None and request.trace_id is None:
        return _conversation(connection, loader, _a_turn_of(connection, request, request.session_id), "session_id")
    if request.trace_id is None or request.session_id is not None:
        raise Invalid("trace_id", "Give either trace_id or session_id.")
    if request.service is not None or request.environment is not None:
        raise Invalid("service", "A service and an environment go only with a session id.")
    stored, trace = read_trace(connection, loader, request.trace_id)
    if request.conversation and trace.session_id is not None:
        if stored.conversation is None:
            raise Conflict("The trace has only just arrived, and its conversation is not yet known. Try again.")
        return _conversation(connection, loader, stored.key, "trace_id")
    _require_fit(trace, "trace_id")
    is_later = trace.history or said_before(connection, stored.key, trace.start_time)
    return Sources([trace], [_NO_SESSION] * request.conversation + [_LATER_TURN] * bool(is_later))


def caveat(trace: Trace) -> str | None:
    """Why what this turn did is unlikely to be what it should do."""
    if foregone := targets(trace, "trace")[0].foregone:
        return foregone.explanation
    if not trace.whole:
        return "Some of its spans have not arrived, so calls may be missing."
    if trace.error:
        return "The run failed."
    if trace.unknown_tool_calls:
        return "Its tool calls were not recorded, so none are checked."
    return "Its answer was not recorded, so none is expected." if trace.output is None else None


def _conversation(connection: Connection, loader: TraceLoader, trace_key: int, field: str) -> Sources:
    _, target = conversation_of(connection, loader, turns_of(connection, trace_key))
    if target.foregone and target.foregone.reason == "conversation_too_long":
        raise Invalid(field, target.foregone.explanation)
    turns = target.conversation.turns if target.conversation else [target.trace]
    for turn in turns:
        _require_fit(turn, field)
    missing = "The model was shown earlier turns that are not stored, so a replay starts without them."
    return Sources(turns, [missing] if turns[0].history else [])


def _require_fit(trace: Trace, field: str) -> None:
    foregone = targets(trace, "trace")[0].foregone
    if foregone and foregone.reason in _REFUSED:
        raise Invalid(field, f"Trace {trace.trace_id} cannot be a case. {foregone.explanation}")
    if not trace.input:
        mend = "Turn on content capture in the agent's instrumentation."
        raise Invalid(field, f"Trace {trace.trace_id} does not record what the user said. {mend}")


def _a_turn_of(connection: Connection, request: CaptureRequest, session_id: str) -> int:
    found = conversations_with(connection, session_id, request)
    if not found:
        narrowed = "" if request.service is None and request.environment is None else " in that service and environment"
        raise NotFound(f"No trace has the session id '{session_id[:256]}'{narrowed}.")
    if len(found) > 1:
        places = ", ".join(f"{row.service} ({row.environment or 'no environment'})" for row in found[:_MOST_LISTED])
        raise Invalid("session_id", f"Several conversations have it. Give the service or environment of one: {places}.")
    return int(found[0].trace_key)
