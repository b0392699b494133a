"""LiteLLM's `otel` callback.

Inside a span of the application's, it writes each request over the last on that span. Its raw spans, which hold the
provider's own request and response as printed Python, are then the only record of each request.
"""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig
from tracegrade.collector.dialects.reprs import from_repr
from tracegrade.collector.dialects.span import Kind, Source, Span

_RAW = "raw_gen_ai_request"
_REQUEST = "litellm_request"


def _raw_key(span: Span, field: str) -> str | None:
    """A raw span's attributes are named llm.PROVIDER.FIELD."""
    return next((key for key in span.attributes if key.endswith(f".{field}")), None) if span.name == _RAW else None


def _kind(span: Span) -> Kind | None:
    return Kind.LLM if _raw_key(span, "messages") else None


def _raw(field: str, *path: str) -> Source:
    def read(span: Span) -> Any:
        if (span.parent and span.parent.name == _REQUEST) or not (key := _raw_key(span, field)):
            return None  # a request's own span says it in one format for every provider
        text = span.text(key)
        return dig(from_repr(f"Raw(value={text})"), "value", *path) if text.startswith(("[", "{")) else text or None

    return read


_BLOCKS = _raw("content")


def _blocks(span: Span) -> Any:
    blocks = span.first((_BLOCKS,))
    return blocks and [{"role": "assistant", "content": blocks}]


def _reply_with_calls(span: Span) -> Any:
    """The output message leaves out the tool calls. Each is recorded as a completion of its own."""
    if not (calls := [dig(each, "function_call") for each in span.indexed("gen_ai.completion.") or ()]):
        return None
    match span.structured(span.get("gen_ai.output.messages")):
        case [dict() as message, *_]:
            return [{**message, "tool_calls": calls}]
    return None


LITELLM = Convention(
    scopes=("litellm",),
    kind=_kind,
    facts=Facts(
        model=(_raw("model"),),
        input_tokens=(_raw("usage", "prompt_tokens"), _raw("usage", "input_tokens")),
        output_tokens=(_raw("usage", "completion_tokens"), _raw("usage", "output_tokens")),
        system_instructions=(_raw("system"),),
        input_messages=(_raw("messages"),),
        output_messages=(_raw("choices"), _blocks, _reply_with_calls),
        offered_tools=(_raw("tools"),),
    ),
    namespaces=("litellm.", "hidden_params"),
)
