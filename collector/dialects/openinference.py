"""OpenInference. https://arize-ai.github.io/openinference/spec/semantic_conventions.html"""

from typing import Any

from tracegrade.collector.dialects import dspy, haystack, llamaindex
from tracegrade.collector.dialects.convention import Convention, Facts, dig, indexed_prompt, parsed
from tracegrade.collector.dialects.delegation import transfer_to
from tracegrade.collector.dialects.langchain import bare_output, kind_of_named_agent
from tracegrade.collector.dialects.span import AGENT, LLM, Kind, Span

_KIND = "openinference.span.kind"
_KINDS = {
    "AGENT": Kind.AGENT,
    "CHAIN": Kind.WORKFLOW,
    "LLM": Kind.LLM,
    "TOOL": Kind.TOOL,
    "RETRIEVER": Kind.RETRIEVAL,
    "EMBEDDING": Kind.EMBEDDING,
    "GUARDRAIL": Kind.GUARDRAIL,
    "EVALUATOR": Kind.GUARDRAIL,
    "RERANKER": Kind.OTHER,
    "PROMPT": Kind.OTHER,
}
_INPUT = parsed("input.value")
_OUTPUT = parsed("output.value")
_PIPELINE_INPUT = haystack.in_components("input.value", "data")


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(span.text(_KIND).upper())
    if kind is AGENT and span.scope.name.endswith("langchain"):
        return Kind.TOOL if "tool.name" in span.attributes else kind_of_named_agent(span.name)
    if kind is LLM and llamaindex.is_request_helper(span):
        return Kind.OTHER
    return kind


def _agent_name(span: Span) -> str | None:
    """smolagents gives the name only in that of the span."""
    return span.name.removesuffix(".run") if "smolagents.max_steps" in span.attributes else None


def _input(span: Span) -> Any:
    if span.scope.name.endswith(".haystack") and "Pipeline.run" in span.name:
        return span.first((_PIPELINE_INPUT,))
    # A CrewAI agent's span holds the agent's configuration where its input should be.
    if "task_key" in span.attributes or llamaindex.holds_workflow_state(span):
        return None
    given = span.first((_INPUT,))
    return None if given == "null" else given


def _bare_output(span: Span) -> Any:
    return bare_output(span.first((_OUTPUT,)))


def _workflow_name(span: Span) -> str | None:
    return span.name if _KIND in span.attributes and span.scope.name.endswith("langchain") else None


def _handoff_name(span: Span) -> str | None:
    """The OpenAI Agents SDK names the span "handoff to X", and the model's call transfer_to_x."""
    target = span.name.removeprefix("handoff to ")
    return None if target == span.name else transfer_to(target)


def _documents(span: Span) -> list[Any] | None:
    return [dig(item, "document") for item in span.indexed("retrieval.documents.") or ()] or None


OPENINFERENCE = Convention(
    markers=(_KIND,),
    kind=_kind,
    facts=Facts(
        agent_name=("agent.name", "graph.node.name", "graph.node.id", _agent_name),
        workflow_name=(_workflow_name,),
        input=(_input,),
        output=(_OUTPUT,),
        model=("llm.model_name",),
        provider=("llm.provider", "llm.system"),
        temperature=(parsed("llm.invocation_parameters", "temperature"),),
        input_tokens=("llm.token_count.prompt", dspy.in_response("usage", "input_tokens")),
        output_tokens=("llm.token_count.completion", dspy.in_response("usage", "output_tokens")),
        cache_read_tokens=("llm.token_count.prompt_details.cache_read",),
        finish_reason=("llm.finish_reason",),
        input_messages=(
            indexed_prompt("llm.input_messages.", ("llm.token_count.prompt",)),
            dspy.request,
            _INPUT,
            "llm.prompts",
        ),
        output_messages=(lambda span: span.indexed("llm.output_messages."), dspy.in_response("text"), _OUTPUT),
        offered_tools=(lambda span: span.indexed("llm.tools."), parsed("llm.invocation_parameters", "tools")),
        tool_name=("tool.name", _handoff_name, dspy.tool_name),
        tool_call_id=("tool.id", "tool_call.id"),
        tool_arguments=("input.value",),
        tool_result=("output.value",),
        query=(parsed("input.value", "query"), "input.value"),
        documents=(_documents,),
    ),
    namespaces=(
        "openinference.",
        "input.",
        "output.",
        "llm.",
        "agent.",
        "graph.",
        "tool.",
        "crew_",
        "smolagents.",
        "agno.",
        "task_",
        "metadata",
    ),
)

# LangChain.js records a run's outputs with their wrapping, and a reply's tool calls have their ids only there.
OPENINFERENCE_LANGCHAIN_JS = Convention(
    scopes=("@arizeai/openinference-instrumentation-langchain",),
    kind=_kind,
    facts=Facts(output=(_bare_output,), output_messages=(_OUTPUT,), tool_result=(_bare_output,)),
)
