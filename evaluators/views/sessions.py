"""The object for a whole conversation."""

from tracegrade.collector import model
from tracegrade.evaluators.views.turns import TraceView


class SessionView:
    def __init__(self, conversation: model.Conversation) -> None:
        self._conversation = conversation

    @property
    def session_id(self) -> str | None:
        return self._conversation.session_id

    @property
    def turns(self) -> list[TraceView]:
        return [TraceView(turn) for turn in self._conversation.turns]
