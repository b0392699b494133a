"""The Vercel AI SDK's `ai.*` attributes (up to version 6; later ones follow the GenAI conventions)."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, parsed, said_by
from tracegrade.collector.dialects.span import Kind, Span

_OPERATION = "ai.operationId"
_METADATA = ("ai.telemetry.metadata.", "ai.settings.context.")


def _kind(span: Span) -> Kind | None:
    operation = span.text(_OPERATION)
    if operation.endswith((".doGenerate", ".doStream")):
        return Kind.LLM
    if operation.startswith(("ai.generate", "ai.stream")):
        return Kind.AGENT
    if operation.startswith("ai.embed"):
        return Kind.EMBEDDING
    return Kind.TOOL if operation == "ai.toolCall" else None


def _response(span: Span) -> list[Any] | None:
    text = span.first(("ai.response.text", "ai.response.object", "ai.result.text"))
    calls = span.structured(span.first(("ai.response.toolCalls", "ai.result.toolCalls")))
    return [{"role": "assistant", "content": text, "tool_calls": calls}] if text or calls else None


def _in_metadata(*keys: str) -> tuple[str, ...]:
    return tuple(prefix + key for key in keys for prefix in _METADATA)


VERCEL = Convention(
    markers=(_OPERATION,),
    kind=_kind,
    facts=Facts(
        agent_name=("ai.telemetry.functionId",),
        input=(parsed("ai.prompt"),),
        output=(said_by("assistant", "ai.response.text"), said_by("assistant", "ai.response.object")),
        model=("ai.response.model", "ai.model.id"),
        provider=("ai.model.provider",),
        temperature=("ai.settings.temperature",),
        input_tokens=("ai.usage.inputTokens", "ai.usage.promptTokens"),
        output_tokens=("ai.usage.outputTokens", "ai.usage.completionTokens"),
        cache_read_tokens=("ai.usage.cachedInputTokens",),
        first_token_ms=("ai.response.msToFirstChunk",),
        finish_reason=("ai.response.finishReason",),
        input_messages=(parsed("ai.prompt.messages"),),
        output_messages=(_response,),
        offered_tools=("ai.prompt.tools",),
        tool_name=("ai.toolCall.name",),
        tool_call_id=("ai.toolCall.id",),
        tool_arguments=("ai.toolCall.args", "ai.toolCall.input"),
        tool_result=("ai.toolCall.result", "ai.toolCall.output"),
        session_id=_in_metadata("sessionId", "session_id", "threadId"),
        user_id=_in_metadata("userId", "user_id"),
    ),
    namespaces=("ai.", "operation.", "resource.name"),
    metadata_prefixes=_METADATA,
)
