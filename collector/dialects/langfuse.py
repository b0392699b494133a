"""The Langfuse SDKs' `langfuse.*` attributes."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, first_of, parsed
from tracegrade.collector.dialects.span import Kind, Source, Span

_TYPE = "langfuse.observation.type"
_INPUT = "langfuse.observation.input"
_OUTPUT = "langfuse.observation.output"
_KINDS = {
    "agent": Kind.AGENT,
    "chain": Kind.WORKFLOW,
    "generation": Kind.LLM,
    "tool": Kind.TOOL,
    "retriever": Kind.RETRIEVAL,
    "embedding": Kind.EMBEDDING,
    "guardrail": Kind.GUARDRAIL,
    "evaluator": Kind.GUARDRAIL,
}


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(span.text(_TYPE).lower())
    # Its LangChain handler calls any graph node with "agent" in its name an agent.
    if kind is Kind.AGENT and "langfuse.observation.metadata.langgraph_node" in span.attributes:
        return Kind.WORKFLOW
    return kind


def _span_name(span: Span) -> str | None:
    return span.name if _TYPE in span.attributes else None


def _usage(*keys: str) -> Source:
    def read(span: Span) -> Any:
        usage = span.structured(span.get("langfuse.observation.usage_details"))
        return first_of(usage, *keys) if isinstance(usage, dict) else None

    return read


def _completion(span: Span) -> Any:
    """A generation's output is a message, or its bare text, which may itself be JSON."""
    value = span.structured(text := span.get(_OUTPUT))
    is_bare_json = isinstance(value, dict) and not value.keys() & {"role", "content", "choices", "tool_calls", "type"}
    return text if is_bare_json else value


LANGFUSE = Convention(
    markers=(_TYPE,),
    kind=_kind,
    facts=Facts(
        agent_name=(_span_name,),
        agent_version=("langfuse.version", "langfuse.release"),
        input=(parsed("langfuse.trace.input"), parsed(_INPUT)),
        output=(parsed("langfuse.trace.output"), parsed(_OUTPUT)),
        model=("langfuse.observation.model.name",),
        temperature=(parsed("langfuse.observation.model.parameters", "temperature"),),
        input_tokens=(_usage("prompt_tokens", "input_tokens", "input"),),
        output_tokens=(_usage("completion_tokens", "output_tokens", "output"),),
        cache_read_tokens=(_usage("cache_read_input_tokens", "input_cache_read"),),
        input_messages=(parsed(_INPUT),),
        output_messages=(_completion,),
        offered_tools=(parsed(_INPUT, "tools"),),
        tool_name=(_span_name,),
        tool_arguments=(_INPUT,),
        tool_result=(_OUTPUT,),
        query=(_INPUT,),
        documents=(parsed(_OUTPUT),),
        failed=(lambda span: span.text("langfuse.observation.level") == "ERROR" or None,),
        error_message=("langfuse.observation.status_message",),
        session_id=("langfuse.session.id",),
        user_id=("langfuse.user.id",),
        environment=("langfuse.environment",),
    ),
    namespaces=("langfuse.",),
    metadata_prefixes=("langfuse.trace.metadata.", "langfuse.observation.metadata."),
)
