"""The objects that a placeholder can reach for single spans. Their public members are the whole of what it may name."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tracegrade.collector import model
from tracegrade.collector.model import Document, Message, ToolDefinition
from tracegrade.evaluators.outcomes import Skip
from tracegrade.evaluators.views.text import readable, reply_text, tool_call_text


class Lacking(Exception):
    """The evaluator needs something that the trace does not have."""

    def __init__(self, skip: Skip) -> None:
        self.skip = skip


def not_captured(what: str) -> Lacking:
    return Lacking(Skip("content_not_captured", f"The evaluator needs {what}, which the sender cut or did not record."))


@dataclass(frozen=True)
class TokenUsage:
    input_tokens: int | None
    output_tokens: int | None
    total_tokens: int | None
    cache_read_tokens: int | None


@dataclass(frozen=True)
class SpanMetrics:
    duration_ms: float | None
    error: bool | None
    error_type: str | None
    error_message: str | None
    token_usage: TokenUsage | None = None
    time_to_first_token_ms: float | None = None
    documents_retrieved: int | None = None


def token_usage(source: model.LlmCall | model.Turn) -> TokenUsage:
    used, made = source.input_tokens, source.output_tokens
    return TokenUsage(used, made, None if used is None or made is None else used + made, source.cache_read_tokens)


class SpanView:
    def __init__(self, span: model.Span) -> None:
        self._span = span

    @property
    def name(self) -> str:
        return self._span.name

    @property
    def span_id(self) -> str:
        return self._span.id.hex()

    @property
    def parent_span_id(self) -> str | None:
        return self._span.parent.id.hex() if self._span.parent else None

    @property
    def start_time(self) -> str:
        return model.timestamp(self._span.start)

    @property
    def metrics(self) -> SpanMetrics:
        return self._metrics()

    def _metrics(self, **more: Any) -> SpanMetrics:
        span = self._span
        if not model.has_failed(span):
            return SpanMetrics(model.duration_ms(span.start, span.end), False, None, None, **more)
        cause = (model.error_type(span), model.error_message(span))
        return SpanMetrics(model.duration_ms(span.start, span.end), True, *cause, **more)

    def __str__(self) -> str:
        return f"{self._span.name} ({self._span.kind}{', failed' if model.has_failed(self._span) else ''})"


class ToolView(SpanView):
    def __init__(self, call: model.ToolCall) -> None:
        super().__init__(call.span)
        self._call = call

    @property
    def name(self) -> str:
        return self._call.name

    @property
    def arguments(self) -> Any:
        return self._call.arguments

    @property
    def result(self) -> Any:
        return self._call.result

    def _metrics(self, **more: Any) -> SpanMetrics:
        call = self._call
        duration = None if call.request else model.duration_ms(call.span.start, call.span.end)
        return SpanMetrics(
            duration, call.error, model.error_type(call.span) if call.error else None, call.error_message
        )

    def __str__(self) -> str:
        return tool_call_text(self._call)


class RetrievalView(SpanView):
    def __init__(self, retrieval: model.Retrieval) -> None:
        super().__init__(retrieval.span)
        self._retrieval = retrieval

    @property
    def query(self) -> str | None:
        return self._retrieval.query

    @property
    def documents(self) -> list[Document] | None:
        return self._retrieval.documents

    @property
    def vector_db(self) -> str | None:
        return self._retrieval.data_source

    @property
    def top_k(self) -> int | None:
        return self._retrieval.top_k

    def _metrics(self, **more: Any) -> SpanMetrics:
        return super()._metrics(documents_retrieved=None if self.documents is None else len(self.documents))

    def __str__(self) -> str:
        return f"search for {readable(self.query)} found:\n{readable(self.documents)}"


class LlmView(SpanView):
    def __init__(self, call: model.LlmCall, left_out: Collection[str] = ()) -> None:
        super().__init__(call.span)
        self._left_out = left_out
        self._call = call

    @property
    def input(self) -> list[Message]:
        if not any(message.content for message in self._call.input_messages or ()):
            raise not_captured("the model's input")
        messages = self._call.input_messages or []
        return [each for each in messages if readable(each) not in self._left_out] if self._left_out else messages

    @property
    def output(self) -> str:
        if self._call.output is not None:
            return self._call.output
        if self._call.tool_requests:
            raise Lacking(Skip("no_output", "The model wrote no text: it only asked for tools."))
        if self._call.output_messages and any(message.content for message in self._call.input_messages or ()):
            raise Lacking(Skip("no_output", "The model's reply was empty."))
        raise not_captured("the model's output")

    @property
    def available_tools(self) -> list[ToolDefinition] | None:
        return self._call.offered_tools

    @property
    def model(self) -> str | None:
        return self._call.model

    @property
    def vendor(self) -> str | None:
        return self._call.provider

    @property
    def temperature(self) -> float | None:
        return self._call.temperature

    def get_system_messages(self) -> list[Message]:
        return self._said_by("system")

    def get_user_messages(self) -> list[Message]:
        return self._said_by("user")

    def get_assistant_messages(self) -> list[Message]:
        return self._said_by("assistant")

    def get_tool_messages(self) -> list[Message]:
        return self._said_by("tool")

    def format_messages(self) -> str:
        return readable(self.input)

    def _said_by(self, role: str) -> list[Message]:
        return [message for message in self.input if message.role == role]

    def _metrics(self, **more: Any) -> SpanMetrics:
        return super()._metrics(token_usage=token_usage(self._call), time_to_first_token_ms=self._call.first_token_ms)

    def __str__(self) -> str:
        return f"{self.model or 'model'}: {reply_text(self._call.output, self._call.tool_requests)}"
