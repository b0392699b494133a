"""One run of one agent. It holds its own calls, not its sub-agents'."""

from tracegrade.collector.dialects.span import Span
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.pauses import Pauses
from tracegrade.collector.model.span_facts import to_count, to_name
from tracegrade.collector.model.tool_call import ToolCall
from tracegrade.collector.model.turn import Turn

_SPOKEN_THROUGH_LEVELS = 4  # unbounded, a long chain of agents would take quadratic time


class AgentRun(Turn):
    def __init__(self, name: str, span: Span, pauses: Pauses, called_by: ToolCall | None = None) -> None:
        self.name = name
        self.called_by = called_by
        self.span = span
        self.inner_span = span  # some frameworks record one run as several nested spans
        self._pauses = pauses
        self.llm_calls = []
        self.tool_calls = []
        self.retrievals = []
        self.sub_agents: list[AgentRun] = []

    @property
    def service(self) -> str:
        return self.inner_span.service

    @property
    def version(self) -> str | None:
        return version_of(self.inner_span) or version_of(self.span)

    @property
    def framework(self) -> str | None:
        return to_name(self.span.scope.name)

    @property
    def max_iterations(self) -> int | None:
        return to_count(self.span.first(self.span.sources.max_iterations))

    def _innermost(self) -> tuple[Span, Span]:
        return self.inner_span, self.inner_span

    def _speaking_calls(self) -> list[LlmCall]:
        """An agent that only runs others in order speaks through them."""
        return self._calls_within(_SPOKEN_THROUGH_LEVELS)

    def _calls_within(self, levels: int) -> list[LlmCall]:
        if self.llm_calls or not levels:
            return self.llm_calls
        return [call for run in self.sub_agents for call in run._calls_within(levels - 1)]


def version_of(span: Span) -> str | None:
    return to_name(span.first(span.sources.agent_version) or span.resource.version)
