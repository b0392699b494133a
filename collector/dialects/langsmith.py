"""The LangSmith SDK's OpenTelemetry export. Every run keeps its inputs and outputs as a prompt and a completion."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, parsed
from tracegrade.collector.dialects.langchain import SESSION_KEYS, bare_output
from tracegrade.collector.dialects.span import Kind, Span

_KIND = "langsmith.span.kind"
_METADATA = "langsmith.metadata."
_AGENT = f"{_METADATA}lc_agent_name"
_INPUTS = "gen_ai.prompt"
_OUTPUTS = "gen_ai.completion"
# Its gen_ai.operation.name cannot be used: a retriever's is "embeddings".
_KINDS = {
    "chain": Kind.WORKFLOW,
    "llm": Kind.LLM,
    "tool": Kind.TOOL,
    "retriever": Kind.RETRIEVAL,
    "embedding": Kind.EMBEDDING,
    **dict.fromkeys(("prompt", "parser"), Kind.OTHER),
}


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(span.text(_KIND).lower())
    return Kind.AGENT if kind is Kind.WORKFLOW and span.text(_AGENT) == span.name else kind


def _unless_hidden(span: Span, key: str) -> Any:
    """Hidden inputs and outputs are recorded as empty."""
    return None if span.text(key) == "{}" else span.get(key)


def _output(span: Span) -> Any:
    return bare_output(span.structured(_unless_hidden(span, _OUTPUTS)))


LANGSMITH = Convention(
    scopes=("langsmith",),
    kind=_kind,
    facts=Facts(
        agent_name=(_AGENT,),
        workflow_name=("langsmith.trace.name",),
        input=(parsed(_INPUTS),),
        output=(_output,),
        temperature=(f"{_METADATA}ls_temperature",),
        cache_read_tokens=(parsed(f"{_METADATA}usage_metadata", "input_token_details", "cache_read"),),
        offered_tools=(parsed("gen_ai.tool.definitions"), parsed(_INPUTS, "tools")),
        tool_arguments=(lambda span: _unless_hidden(span, _INPUTS),),
        tool_result=(_output,),
        query=(parsed(_INPUTS, "query"),),
        documents=(parsed(_OUTPUTS, "documents"), _output),
        run_session_id=tuple(_METADATA + key for key in SESSION_KEYS),
        run_user_id=(f"{_METADATA}user_id",),
    ),
    namespaces=("langsmith.", "LANGSMITH_", "LANGCHAIN_"),
    metadata_prefixes=(_METADATA,),
)
