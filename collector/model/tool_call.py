"""One call of a tool: from its span, or else from the model's request for it."""

from itertools import pairwise
from typing import Any

from tracegrade.collector.dialects.convention import dig
from tracegrade.collector.dialects.langchain import tool_message
from tracegrade.collector.dialects.llamaindex import tool_output
from tracegrade.collector.dialects.messages import ToolRequest, text_of_blocks
from tracegrade.collector.dialects.payloads import call_arguments
from tracegrade.collector.dialects.span import Span
from tracegrade.collector.json_text import json_or_text
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.llm_call import LlmCall
from tracegrade.collector.model.pauses import is_held
from tracegrade.collector.model.span_facts import error_message, error_type, has_failed, has_paused, to_text


class Exchanges:
    """What the model asked of tools and was told back, by call id. It fills in what a tool's span leaves out."""

    def __init__(self, llm_calls: list[LlmCall]) -> None:
        self.llm_calls = llm_calls

    @lazy
    def arguments(self) -> dict[str | None, Any]:
        return {asked.id: asked.arguments for call in self.llm_calls for asked in call.tool_requests if asked.id}

    @lazy
    def results(self) -> dict[str | None, str | None]:
        told = (message for call in self.llm_calls for message in call.conversation or ())
        return {message.tool_call_id: message.content for message in told if message.tool_call_id}

    @lazy
    def next_results(self) -> dict[int, str | None]:
        """By `id` of the request, what the next prompt answers. Gemini gives calls no ids, or the same at each step."""
        found: dict[int, str | None] = {}
        for call, following in pairwise(self.llm_calls):
            asked = call.tool_requests
            ending = (following.conversation or [])[-len(asked) - 1 :] if asked else []
            if [message.role for message in ending] != ["assistant", *["tool"] * len(asked)]:
                continue
            repeated, told = ending[0].tool_calls, ending[1:]
            if [(r.name, r.arguments) for r in repeated] == [(r.name, r.arguments) for r in asked]:
                by_id = {message.tool_call_id: message for message in told if message.tool_call_id}
                for request, again, in_place in zip(asked, repeated, told, strict=True):
                    found[id(request)] = by_id.get(again.id or "", in_place).content
        return found


class ToolCall:
    def __init__(
        self, name: str, span: Span, depth: int, exchanges: Exchanges, request: ToolRequest | None = None
    ) -> None:
        self.name = name
        self.span = span  # the tool's own, or that of the model call which made `request`
        self.spans = [span]  # with any inside it that describe the same call
        self.depth = depth  # how many tools and guardrails it is inside
        self.request = request
        self.internal = False  # a handoff, a delegation or the handing in of the answer: not one of the user's tools
        self.agent: str | None = None
        self._exchanges = exchanges

    @property
    def start(self) -> int:
        """A call that is known only from the model's request ran once the model had finished."""
        return (self.span.end if self.request else self.span.start) + self.span.skew

    def _fact(self, name: str) -> Any:
        for span in self.spans:
            if (value := span.first(getattr(span.sources, name))) is not None:
                return value
        return None

    def _unless_cut(self, value: Any) -> Any:
        """A tool may return any text, so only JSON that opens and never closes is taken to be cut."""
        if isinstance(value, str) and value.startswith(('{"', '[{"')) and not value.rstrip().endswith(("}", "]")):
            self.span.cut = True
            return None
        return value

    @lazy
    def call_id(self) -> str | None:
        if self.request:
            return self.request.id
        return to_text(self._fact("tool_call_id") or dig(self._message, "tool_call_id"))

    @lazy
    def arguments(self) -> Any:
        if self.request:
            return self.request.arguments
        recorded = call_arguments(self._unless_cut(json_or_text(self._fact("tool_arguments"))))
        if isinstance(recorded, dict):
            return recorded
        # Absent, cut short, or a lone argument recorded without its name: the model's request says it better.
        requested = self._exchanges.arguments.get(self.call_id)
        return recorded if requested is None else requested

    @lazy
    def result(self) -> Any:
        if self.request and (told := self._exchanges.next_results.get(id(self.request))) is not None:
            return told
        recorded = self._message["content"] if self._message else tool_output(self.recorded_result)
        return self._exchanges.results.get(self.call_id) if recorded is None else text_of_blocks(recorded)

    @lazy
    def error(self) -> bool | None:
        """None for a call that paused, or has no tool span: a result's wording is no proof either way."""
        if self.request:
            return None
        if any(map(has_failed, self.spans)) or self._fact("tool_failed"):
            return True
        if self.paused:
            return None
        # LangChain and MCP can hand a failure back as a result.
        return dig(self._message, "status") == "error" or dig(self.recorded_result, "isError") is True

    @property
    def paused(self) -> bool:
        """It stopped partway to wait for a person, and runs again from its start if the run is resumed."""
        return any(map(has_paused, self.spans)) or (not self.request and is_held(self.span, self._exchanges.llm_calls))

    @property
    def error_message(self) -> str | None:
        if not self.error:
            return None
        span = next(filter(has_failed, self.spans), self.span)
        return error_message(span) or error_type(span) or to_text(self.result)

    @lazy
    def recorded_result(self) -> Any:
        value = None if self.request else self._fact("tool_result")
        return (
            self._unless_cut(json_or_text(value))
            if isinstance(value, str) and value.startswith(("{", "[", '"'))
            else value
        )

    @lazy
    def _message(self) -> dict[str, Any] | None:
        return tool_message(self.recorded_result)
