"""MLflow Tracing's `mlflow.*` attributes, in which every value is JSON."""

from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig, parsed
from tracegrade.collector.dialects.delegation import transfer_to
from tracegrade.collector.dialects.langchain import SESSION_KEYS
from tracegrade.collector.dialects.openai_agents import is_runner
from tracegrade.collector.dialects.span import Kind, Source, Span

_TYPE = "mlflow.spanType"
_INPUTS = "mlflow.spanInputs"
_OUTPUTS = "mlflow.spanOutputs"
_USAGE = "mlflow.chat.tokenUsage"
_KINDS = {
    "AGENT": Kind.AGENT,
    **dict.fromkeys(("CHAIN", "WORKFLOW"), Kind.WORKFLOW),
    **dict.fromkeys(("LLM", "CHAT_MODEL"), Kind.LLM),
    "TOOL": Kind.TOOL,
    "RETRIEVER": Kind.RETRIEVAL,
    "EMBEDDING": Kind.EMBEDDING,
    **dict.fromkeys(("GUARDRAIL", "EVALUATOR"), Kind.GUARDRAIL),
}


def _kind(span: Span) -> Kind | None:
    if is_runner(span):
        return Kind.WORKFLOW
    return Kind.TOOL if _handoff_name(span) else _KINDS.get(span.text(_TYPE).strip('"'))


def _handoff_name(span: Span) -> str | None:
    target = dig(span.structured(span.get(_OUTPUTS)), "to_agent") if span.name == "Handoff" else None
    return transfer_to(target) if isinstance(target, str) else None


def _span_name(span: Span) -> str | None:
    return span.name if _TYPE in span.attributes else None


def _unless_null(key: str) -> Source:
    return lambda span: None if span.text(key) == "null" else span.get(key)


def _decoded(key: str) -> Source:
    sources = (_unless_null(key),)
    return lambda span: span.structured(span.first(sources))


_INPUT = _decoded(_INPUTS)
_OUTPUT = _decoded(_OUTPUTS)


def _output(span: Span) -> Any:
    """An agent of the OpenAI Agents SDK has the type of its answer where the answer should be."""
    return None if "output_type" in span.attributes else span.first((_OUTPUT,))


def _finish_reason(span: Span) -> Any:
    match span.first((_OUTPUT,)):
        case {"choices": [{"finish_reason": reason}, *_]} | {"stop_reason": reason}:
            return reason
    return None


MLFLOW = Convention(
    scopes=("mlflow.tracing.provider",),
    kind=_kind,
    facts=Facts(
        agent_name=(_span_name,),
        workflow_name=(_span_name,),
        input=(_INPUT,),
        output=(_output,),
        model=(_decoded("mlflow.llm.model"), "gen_ai.response.model", _decoded("model")),
        provider=(_decoded("mlflow.llm.provider"),),
        temperature=(parsed(_INPUTS, "temperature"), parsed("invocation_params", "temperature")),
        input_tokens=(parsed(_USAGE, "input_tokens"), parsed("usage", "input_tokens")),
        output_tokens=(parsed(_USAGE, "output_tokens"), parsed("usage", "output_tokens")),
        cache_read_tokens=(parsed(_USAGE, "cache_read_input_tokens"),),
        finish_reason=(_finish_reason,),
        input_messages=(_INPUT,),
        output_messages=(_OUTPUT,),
        offered_tools=(parsed("mlflow.chat.tools"),),
        tool_name=(_handoff_name, _span_name),
        tool_call_id=(_decoded("tool_call_id"),),
        tool_arguments=(_unless_null(_INPUTS),),
        tool_result=(_unless_null(_OUTPUTS),),
        query=(parsed(_INPUTS, "query"), _INPUT),
        documents=(_OUTPUT,),
        run_session_id=tuple(parsed("metadata", key) for key in SESSION_KEYS),
        run_user_id=(parsed("metadata", "user_id"),),
    ),
    namespaces=("mlflow.",),
    metadata_prefixes=("mlflow.traceTag.",),
)
