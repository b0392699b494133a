"""The OpenTelemetry GenAI conventions, current and older: attributes, span events and log records.

https://opentelemetry.io/docs/specs/semconv/gen-ai/
"""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, first_of, parsed, said_by
from tracegrade.collector.dialects.delegation import transfer_to
from tracegrade.collector.dialects.langchain import is_default_name
from tracegrade.collector.dialects.span import AGENT, Kind, Source, Span
from tracegrade.collector.json_text import json_or_text

_OPERATION = "gen_ai.operation.name"
_HANDOFFS = ("handoff", "agent_handoff")
_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "chat.completions", "responses"), Kind.LLM),
    "embeddings": Kind.EMBEDDING,
    "retrieval": Kind.RETRIEVAL,
    "execute_tool": Kind.TOOL,
    **dict.fromkeys(_HANDOFFS, Kind.TOOL),
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.WORKFLOW,
    "create_agent": Kind.OTHER,
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = "gen_ai.choice"
_DETAIL_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")


def is_content_record(event_name: str) -> bool:
    return event_name in _MESSAGE_EVENTS or event_name == _CHOICE_EVENT or event_name in _DETAIL_EVENTS


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(span.text(_OPERATION))
    if kind is AGENT and is_default_name(span.text("gen_ai.agent.name")):
        return Kind.WORKFLOW
    return kind


def _kind_without_operation(span: Span) -> Kind | None:
    """Older instrumentations name no operation, or one of their own."""
    if "gen_ai.tool.name" in span.attributes:
        return Kind.TOOL
    if "gen_ai.request.model" in span.attributes or "gen_ai.response.model" in span.attributes:
        if "embed" in f"{span.text(_OPERATION)} {span.name} {span.text('gen_ai.request.model')}".lower():
            return Kind.EMBEDDING
        operation = span.text(_OPERATION).lower()
        return Kind.LLM if not operation or "chat" in operation or "completion" in operation else None
    return Kind.AGENT if "agent_name" in span.attributes and "logfire.msg" in span.attributes else None


def _named_after(operation: str) -> Source:
    def read(span: Span) -> str | None:
        first_word, _, rest = span.name.partition(" ")
        return rest or None if first_word == operation else None

    return read


def _handoff_name(span: Span) -> str | None:
    if span.text(_OPERATION) not in _HANDOFFS:
        return None
    target = span.text("gen_ai.handoff.to_agent")
    return transfer_to(target) if target else "handoff"


def _events(span: Span) -> list[tuple[str, dict[str, Any]]]:
    """Each event's name and fields, wherever the producer put them."""
    if not span.raw.events and not span.logs:
        if "events" not in span.attributes:
            return []
        listed = span.structured(span.get("events"))  # Logfire's way
        items = listed if isinstance(listed, list) else []
        return [(str(item.get("event.name")), item) for item in items if isinstance(item, dict)]
    found = []
    for event in span.events:
        body = span.structured(event.body or event.attributes.get("gen_ai.event.content"))
        found.append((event.name, {**event.attributes, **body} if isinstance(body, dict) else event.attributes))
    return found


def _in_details(*keys: str) -> Source:
    def read(span: Span) -> Any:
        for name, fields in _events(span):
            if name in _DETAIL_EVENTS and (value := first_of(fields, *keys)) is not None:
                return span.structured(value)
        return None

    return read


def _content(span: Span, value: Any) -> Any:
    """Event attributes are flat, so content blocks come as JSON text. Other JSON is what somebody really said."""
    if isinstance(value, str) and value.startswith('[{"'):
        blocks = span.structured(value)
        return blocks if blocks is None or all(isinstance(block, dict) for block in blocks) else value
    return value


def _message_events(span: Span) -> list[Any] | None:
    return [
        {**fields, "role": _MESSAGE_EVENTS[name], "content": _content(span, fields.get("content"))}
        for name, fields in _events(span)
        if name in _MESSAGE_EVENTS
    ] or None


def _choice(span: Span) -> dict[str, Any]:
    return next((fields for name, fields in _events(span) if name == _CHOICE_EVENT), {})


def _choice_message(span: Span) -> list[Any] | None:
    choice = _choice(span)
    if (message := choice.get("message")) is None:
        return None
    fields = message if isinstance(message, dict) else {"content": _content(span, message)}
    return [{"tool_calls": choice.get("tool_calls"), **fields, "role": "assistant"}]


def _tool_event_arguments(span: Span) -> Any:
    """On a tool's own span, Strands records the arguments as a tool message."""
    return next((fields.get("content") for name, fields in _events(span) if name == "gen_ai.tool.message"), None)


def _tool_part(key: str, field: str) -> Source:
    """Strands, on the current conventions, records a tool's arguments and result as messages of one part."""
    details = _in_details(key)

    def read(span: Span) -> Any:
        match span.first((parsed(key), details)):
            case [{"parts": [dict() as part, *_]}, *_]:
                return part.get(field)
        return None

    return read


def _tool_failed(span: Span) -> bool | None:
    status = json_or_text(span.first(("http.response.status_code", "http.status_code")))
    outcome = span.first(("gen_ai.tool.status", "tool.status"))
    return outcome in ("error", "failed") or (isinstance(status, int) and status >= 400) or None


def _lone_finish_reason(span: Span) -> str | None:
    """Semantic Kernel records one reason, as the name of its enum's member."""
    return span.text("gen_ai.response.finish_reason").removeprefix("FinishReason.").lower() or None


def _first_token_ms(span: Span) -> float | None:
    seconds = span.get("gen_ai.response.time_to_first_chunk")
    return seconds * 1000 if isinstance(seconds, float) else None


_INPUT = (parsed("gen_ai.input.messages"), _in_details("gen_ai.input.messages", "gen_ai.prompt"), _message_events)
_OUTPUT = (
    parsed("gen_ai.output.messages"),
    _in_details("gen_ai.output.messages", "gen_ai.completion"),
    _choice_message,
)

GENAI = Convention(
    markers=(_OPERATION,),
    kind=_kind,
    facts=Facts(
        agent_name=("gen_ai.agent.name", "agent_name", _named_after("invoke_agent")),
        agent_version=("gen_ai.agent.version",),
        owner_name=("gen_ai.agent.name",),
        workflow_name=("gen_ai.workflow.name",),
        input=_INPUT,
        output=(said_by("assistant", "final_result"), *_OUTPUT),
        transcript=(parsed("pydantic_ai.all_messages"),),
        model=("gen_ai.response.model", "gen_ai.request.model"),
        provider=("gen_ai.provider.name", "gen_ai.system"),
        temperature=("gen_ai.request.temperature",),
        input_tokens=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        output_tokens=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        cache_read_tokens=("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        first_token_ms=(_first_token_ms,),
        finish_reason=(
            "gen_ai.response.finish_reasons",
            _lone_finish_reason,
            lambda span: _choice(span).get("finish_reason"),
        ),
        system_instructions=(parsed("gen_ai.system_instructions"), _in_details("gen_ai.system_instructions")),
        input_messages=(*_INPUT, parsed("gen_ai.prompt")),
        output_messages=(*_OUTPUT, parsed("gen_ai.completion")),
        offered_tools=(parsed("gen_ai.tool.definitions"), _in_details("gen_ai.tool.definitions")),
        tool_name=("gen_ai.tool.name", _named_after("execute_tool"), _handoff_name),
        tool_call_id=("gen_ai.tool.call.id",),
        tool_arguments=(
            *("gen_ai.tool.call.arguments", "tool_arguments"),
            *(_tool_event_arguments, _tool_part("gen_ai.input.messages", "arguments")),
        ),
        tool_result=(
            *("gen_ai.tool.call.result", "tool_response"),
            *(lambda span: _choice(span).get("message"), _tool_part("gen_ai.output.messages", "response")),
        ),
        tool_failed=(_tool_failed,),
        query=("gen_ai.retrieval.query.text",),
        documents=(parsed("gen_ai.retrieval.documents"),),
        data_source=("gen_ai.data_source.id", "db.system.name", "db.system"),
        top_k=("gen_ai.request.top_k",),
        failed=("error.type",),
        session_id=("session.id", "gen_ai.conversation.id"),
        user_id=("user.id", "enduser.id"),
        environment=("deployment.environment.name", "deployment.environment"),
    ),
    namespaces=(
        *("gen_ai.", "pydantic_ai.", "logfire.", "final_result", "agent_name", "model_name", "all_messages_events"),
        *("system_prompt", "telemetry.", "process.", "service.name", "service.instance.", "otel.", "code.", "thread."),
        *("http.", "url.", "net.", "network.", "client.", "server.", "user_agent.", "asgi.", "error.", "events"),
        *("session.id", "user.id"),
    ),
)

# Asked last, once no convention has claimed the span by a marker of its own.
OLDER_GENAI = Convention(
    markers=("gen_ai.request.model", "gen_ai.response.model", "gen_ai.tool.name", "agent_name"),
    kind=_kind_without_operation,
    facts=Facts(),
)
