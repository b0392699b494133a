"""OpenLLMetry (Traceloop): its entity attributes, and the indexed gen_ai.prompt.N of its older releases."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig, indexed_prompt, parsed
from tracegrade.collector.dialects.langchain import SESSION_KEYS
from tracegrade.collector.dialects.span import Kind, Source, Span
from tracegrade.collector.json_text import json_or_text

_KIND = "traceloop.span.kind"
_REQUEST_TYPE = "llm.request.type"
_PROPERTY = "traceloop.association.properties."
_INPUT = "traceloop.entity.input"
_OUTPUT = "traceloop.entity.output"
_KINDS = {"agent": Kind.AGENT, "workflow": Kind.WORKFLOW, "tool": Kind.TOOL, "task": Kind.OTHER}
_REQUEST_KINDS = {"chat": Kind.LLM, "completion": Kind.LLM, "embedding": Kind.EMBEDDING, "rerank": Kind.OTHER}
_VECTOR_STORES = {"chroma", "pinecone", "qdrant", "weaviate", "milvus", "lancedb", "marqo"}


def _kind(span: Span) -> Kind | None:
    if span.text("gen_ai.operation.name") in ("invoke_agent", "create_agent", "chat", "retrieval"):
        return None
    if kind := _REQUEST_KINDS.get(span.text(_REQUEST_TYPE)) or _KINDS.get(span.text(_KIND)):
        return kind
    if span.text("db.system").lower() in _VECTOR_STORES and span.name.endswith(("query", "search")):
        return Kind.RETRIEVAL
    return Kind.WORKFLOW if span.name == "crewai.workflow" else None


def _opened(value: Any) -> Any:
    """Its LangChain callbacks record each value inside an envelope, beside the callback's own arguments."""
    if not isinstance(value, dict) or "kwargs" not in value:
        return value
    if "input_str" in value:
        return value["input_str"] if value.get("inputs") is None else value["inputs"]
    return next((value[key] for key in ("inputs", "outputs", "output") if key in value), value)


def _entity(key: str) -> Source:
    return lambda span: _opened(span.structured(span.get(key))) if key in span.attributes else None


def _tool_value(*keys: str) -> Source:
    def read(span: Span) -> Any:
        value = span.first(keys)
        return _opened(json_or_text(value)) if isinstance(value, str) and value.startswith(("{", '"')) else value

    return read


def _agent_name(span: Span) -> str | None:
    return span.name.removesuffix(".agent") if span.text(_KIND) == "agent" else None


def _documents(span: Span) -> Any:
    results = [event.attributes for event in span.events if event.name in ("db.query.result", "db.search.result")]
    found = [{key.rpartition(".")[2]: value for key, value in result.items()} for result in results]
    return found or dig(span.structured(span.get(_OUTPUT)), "documents")


_USAGE = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "gen_ai.completion.0.role")

OPENLLMETRY = Convention(
    markers=(_KIND, _REQUEST_TYPE, "db.system", "crewai.crew.id"),
    kind=_kind,
    facts=Facts(
        agent_name=("gen_ai.agent.name", "crewai.agent.role", _agent_name),
        max_iterations=("crewai.agent.max_iter",),
        workflow_name=("traceloop.workflow.name",),
        input=(_entity(_INPUT), "crewai.task.description"),
        output=(_entity(_OUTPUT), "crewai.crew.result"),
        finish_reason=("gen_ai.completion.0.finish_reason",),
        input_messages=(indexed_prompt("gen_ai.prompt.", _USAGE),),
        output_messages=(lambda span: span.indexed("gen_ai.completion."),),
        offered_tools=(lambda span: span.indexed("llm.request.functions."),),
        tool_name=("gen_ai.tool.name", "traceloop.entity.name"),
        tool_call_id=(f"{_PROPERTY}lc_tool_call_id",),
        tool_arguments=(_tool_value("gen_ai.tool.call.arguments", _INPUT),),
        tool_result=(_tool_value("gen_ai.tool.call.result", _OUTPUT),),
        query=(parsed(_INPUT, "query"),),
        documents=(_documents,),
        session_id=tuple(_PROPERTY + key for key in (*SESSION_KEYS, "chat_id")),
        user_id=(f"{_PROPERTY}user_id",),
    ),
    namespaces=("traceloop.", "crewai.", "ls_", "lc_", "langgraph_", "checkpoint_"),
    metadata_prefixes=(_PROPERTY,),
)
