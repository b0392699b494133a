"""The turns of one session, seen as one long turn."""

from collections.abc import Iterable

from tracegrade.collector.json_text import as_text
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.tool_call import ToolCall
from tracegrade.collector.model.trace import Trace
from tracegrade.collector.model.turn import Turn


class Conversation(Turn):
    def __init__(self, turns: Iterable[Trace]) -> None:
        """There must be at least one turn."""
        self.turns = sorted(turns, key=lambda turn: turn.start_time)
        self.last = self.turns[-1]
        self.span = self.last.span
        self.llm_calls = [call for turn in self.turns for call in turn.llm_calls]
        self.tool_calls = _counted_once(self.turns)
        self.retrievals = [each for turn in self.turns for each in turn.retrievals]
        self.unknown_tool_calls = any(turn.unknown_tool_calls for turn in self.turns)

    @property
    def session_id(self) -> str | None:
        return self.last.session_id

    @lazy
    def input(self) -> str | None:
        return self.turns[0].input

    @lazy
    def output(self) -> str | None:
        return self.last.output

    @property
    def answering_call(self) -> LlmCall | None:
        return self.last.answering_call

    @property
    def duration_ms(self) -> float | None:
        """The agent's time alone, without the user's between turns."""
        durations = [turn.duration_ms for turn in self.turns]
        return None if None in durations else sum(filter(None, durations))

    @property
    def error(self) -> bool:
        return self.last.error

    @property
    def awaiting_input(self) -> bool:
        return self.last.awaiting_input


def _counted_once(turns: list[Trace]) -> list[ToolCall]:
    """The tool calls, without those that a pause held up and that ran again later.

    A paused span may lack the model's id for the call, or have another in its place.
    """
    calls = [call for turn in turns for call in turn.tool_calls]
    held_up = {
        call
        for turn in turns
        for call in turn.tool_calls
        if (call.call_id and turn.awaiting_input if call.request else call.paused)
    }
    if not held_up:
        return calls
    latest = {(call.name, call_id): call for call in calls for call_id in (call.call_id, None)}
    latest_alike = {(call.name, as_text(call.arguments)): call for call in calls}
    ran_again = {
        call
        for call in held_up
        if latest[call.name, call.call_id] is not call
        or (call.paused and latest_alike[call.name, as_text(call.arguments)] is not call)
    }
    return [call for call in calls if call not in ran_again]
