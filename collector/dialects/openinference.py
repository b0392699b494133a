"""OpenInference. https://arize-ai.github.io/openinference/spec/semantic_conventions.html"""

import re
from typing import Any

from tracegrade.collector.dialects.convention import Convention, Facts, dig, indexed_prompt, parsed
from tracegrade.collector.dialects.span import Kind, Span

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


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(span.text(_KIND).upper())
    if kind is Kind.AGENT and span.scope.name.endswith(".langchain"):
        # There AGENT only means that the run's name contains "agent".
        if "tool.name" in span.attributes:
            return Kind.TOOL
        return Kind.AGENT if span.name == "AgentExecutor" else Kind.WORKFLOW
    return kind


def _input(span: Span) -> Any:
    """A CrewAI agent's span holds the agent's configuration where its input should be."""
    return None if "task_key" in span.attributes else span.first((_INPUT,))


def _workflow_name(span: Span) -> str | None:
    is_graph = span.scope.name.endswith(".langchain") and not span.name.startswith("Runnable")
    return span.name if is_graph else None


def _handoff_name(span: Span) -> str | None:
    """The OpenAI Agents SDK names the span "handoff to X", and the model's call transfer_to_x."""
    target = span.name.removeprefix("handoff to ")
    return None if target == span.name else "transfer_to_" + re.sub(r"\W", "_", target).lower()


def _documents(span: Span) -> list[Any] | None:
    return [dig(item, "document") for item in span.indexed("retrieval.documents.") or ()] or None


OPENINFERENCE = Convention(
    markers=(_KIND,),
    kind=_kind,
    facts=Facts(
        agent_name=("agent.name", "graph.node.name", "graph.node.id"),
        workflow_name=(_workflow_name,),
        input=(_input,),
        output=(_OUTPUT,),
        model=("llm.model_name",),
        provider=("llm.provider", "llm.system"),
        temperature=(parsed("llm.invocation_parameters", "temperature"),),
        input_tokens=("llm.token_count.prompt",),
        output_tokens=("llm.token_count.completion",),
        cache_read_tokens=("llm.token_count.prompt_details.cache_read",),
        finish_reason=("llm.finish_reason",),
        input_messages=(indexed_prompt("llm.input_messages.", ("llm.token_count.prompt",)), _INPUT, "llm.prompts"),
        output_messages=(lambda span: span.indexed("llm.output_messages."), _OUTPUT),
        offered_tools=(lambda span: span.indexed("llm.tools."), parsed("llm.invocation_parameters", "tools")),
        tool_name=("tool.name", _handoff_name),
        tool_call_id=("tool.id", "tool_call.id"),
        tool_arguments=("input.value",),
        tool_result=("output.value",),
        query=("input.value",),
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
        "task_",
        "metadata",
    ),
)
