"""One real request to a model."""

from typing import Any

from tracegrade.collector.dialects.messages import (
    Message,
    ToolDefinition,
    ToolRequest,
    read_messages,
    read_tool_definitions,
)
from tracegrade.collector.dialects.react import written_tool_call
from tracegrade.collector.dialects.span import Span
from tracegrade.collector.json_text import as_text
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.span_facts import has_failed, to_count, to_name, to_number


class LlmCall:
    def __init__(self, span: Span, depth: int) -> None:
        self.span = span
        self.depth = depth  # how many tools and guardrails it is inside
        self.spans = [span]  # with any others that describe the same request, innermost first
        self.agent: str | None = None

    def _fact(self, name: str) -> Any:
        for span in self.spans:
            if (value := span.first(getattr(span.sources, name))) is not None:
                return value
        return None

    @property
    def start(self) -> int:
        """On the root's clock, as a tool call's is."""
        return self.span.start + self.span.skew

    @property
    def model(self) -> str | None:
        return to_name(self._fact("model"))

    @property
    def provider(self) -> str | None:
        return to_name(self._fact("provider"))

    @property
    def temperature(self) -> float | None:
        return to_number(self._fact("temperature"))

    @property
    def input_tokens(self) -> int | None:
        return to_count(self._fact("input_tokens"))

    @property
    def output_tokens(self) -> int | None:
        return to_count(self._fact("output_tokens"))

    @property
    def cache_read_tokens(self) -> int | None:
        return to_count(self._fact("cache_read_tokens"))

    @property
    def first_token_ms(self) -> float | None:
        return to_number(self._fact("first_token_ms"))

    @property
    def finish_reason(self) -> str | None:
        reasons = self.span.structured(self._fact("finish_reason"))
        return to_name(reasons[0] if isinstance(reasons, list) and reasons else reasons or None)

    @lazy
    def error(self) -> bool:
        return has_failed(self.span)

    @lazy
    def conversation(self) -> list[Message] | None:
        """The input messages as recorded, which may leave out the system instructions."""
        return read_messages(self._fact("input_messages"), "user") or None

    @lazy
    def input_messages(self) -> list[Message] | None:
        if self.conversation is None or any(message.role == "system" for message in self.conversation):
            return self.conversation
        return read_messages(self._fact("system_instructions"), "system") + self.conversation

    @lazy
    def output_messages(self) -> list[Message] | None:
        return read_messages(self._fact("output_messages"), "assistant") or None

    @lazy
    def output(self) -> str | None:
        texts = (message.content for message in self.output_messages or () if message.role == "assistant")
        return next(filter(None, texts), None)

    @lazy
    def tool_requests(self) -> list[ToolRequest]:
        requests = [request for message in self.output_messages or () for request in message.tool_calls]
        written = None if requests else written_tool_call(self.output or "")
        return [written] if written else requests

    @property
    def offered_tools(self) -> list[ToolDefinition] | None:
        return read_tool_definitions(self._fact("offered_tools")) or None

    @property
    def system_prompt(self) -> str | None:
        texts = [as_text(m.content) for m in self.input_messages or () if m.role == "system" and m.content]
        return "\n".join(texts) or None
