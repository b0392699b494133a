"""Habits of the Logfire SDK, and the first format of its OpenAI and Anthropic instrumentation."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig, parsed
from tracegrade.collector.dialects.span import Source, Span
from tracegrade.collector.json_text import json_or_text

_REQUEST = "request_data"
_RESPONSE = "response_data"
_ANTHROPIC = "logfire.anthropic"


def is_scrubbed(text: str) -> bool:
    """By default it replaces the value of any attribute with "session" in its name."""
    return text.startswith("[Scrubbed due to ")


def ends_a_stream(span: Span) -> bool:
    """A streamed request's span closes when the response opens. A log line, which repeats the prompt, has the rest."""
    return span.text("logfire.span_type") == "log"


def prompt_of(span: Span) -> str:
    return span.text("gen_ai.input.messages") or span.text(_REQUEST)


def _reply(span: Span) -> Any:
    message = dig(span.structured(span.get(_RESPONSE)), "message")
    if span.scope.name == _ANTHROPIC and isinstance(calls := dig(message, "tool_calls"), list):
        return {**message, "tool_calls": [_unwrapped(call) for call in calls]}
    return message


def _unwrapped(call: Any) -> dict[str, Any]:
    """The arguments of an Anthropic model's call are recorded inside an "input" that is not one of them."""
    arguments = dig(json_or_text(dig(call, "function", "arguments")), "input")
    return {"id": dig(call, "id"), "name": dig(call, "function", "name"), "arguments": arguments}


def _listed_events(*, reply: bool) -> Source:
    """For the Responses API, prompt and reply are one list. The reply is the assistant's messages at its end."""

    def read(span: Span) -> Any:
        if not isinstance(events := span.structured(span.get("events")), list):
            return None
        split = len(events)
        while split and dig(events[split - 1], "role") == "assistant":
            split -= 1
        return (events[split:] if reply else events[:split]) or None

    return read


LOGFIRE = Convention(
    scopes=("logfire.openai", _ANTHROPIC),
    kind=lambda _: None,
    facts=Facts(
        system_instructions=(parsed(_REQUEST, "system"),),
        input_messages=(parsed(_REQUEST, "messages"), _listed_events(reply=False)),
        output_messages=(_reply, _listed_events(reply=True)),
    ),
)
