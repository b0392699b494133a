"""The object for a whole conversation."""

from tracegrade.collector import model
from tracegrade.evaluators.views.cutting import MAX_ITEM_CHARACTERS, Listing, cut, shortened
from tracegrade.evaluators.views.spans import ToolView, not_captured
from tracegrade.evaluators.views.text import NOT_RECORDED, readable, tool_call_text
from tracegrade.evaluators.views.turns import TraceView, TurnView, no_answer


class SessionView(TurnView):
    """Its input is the first request, and its output the last answer."""

    def __init__(self, conversation: model.Conversation) -> None:
        self._turn = self._conversation = conversation

    @property
    def session_id(self) -> str | None:
        return self._conversation.session_id

    @property
    def turn_count(self) -> int:
        return len(self._conversation.turns)

    @property
    def turns(self) -> list[TraceView]:
        return [TraceView(turn) for turn in self._captured_turns()]

    def get_tool_calls(self) -> list[ToolView]:
        return [ToolView(call) for call in self._own_tools()]

    def format_transcript(self) -> str:
        turns = self._captured_turns()
        return Listing.of(map(_turn_text, turns), "turn", favoured=(len(turns) - 1, 0))

    def _captured_turns(self) -> list[model.Trace]:
        turns = self._conversation.turns
        if all(turn.input is None for turn in turns):
            raise not_captured("the user's messages")
        if all(turn.output is None for turn in turns):
            self.format_answer()  # raises if the answers went unrecorded, rather than unsaid
        return turns

    def __str__(self) -> str:
        return self.format_transcript()


def _turn_text(turn: model.Trace) -> str:
    calls = [tool_call_text(call) for call in turn.tool_calls if not call.internal]
    calls += (f"search for {readable(each.query)}" for each in turn.retrievals)
    lines = {"user": readable(turn.input)}
    if turn.unknown_tool_calls:
        lines["tool calls"] = NOT_RECORDED
    elif calls:
        lines["tool calls"] = "\n" + shortened(Listing.of(calls, "call"), MAX_ITEM_CHARACTERS // 3)
    lines["assistant"] = no_answer(turn) if turn.output is None else turn.output
    # Indented, so that nothing said in a turn can pass for another speaker or another turn.
    indented = ("\n      ".join(f"{who}: {cut(text)}".splitlines()) for who, text in lines.items())
    return "\n   ".join(indented)
