"""LlamaIndex's habits under OpenInference, which records each method call as a span."""

import re
from typing import Any

from tracegrade.collector.dialects.span import Span

_STEPS = (".run_agent_step", ".call_tool")
_AGENT_NAME = re.compile(r"current_agent_name='([^'\\]+)'")


def is_request_helper(span: Span) -> bool:
    """Every method of a model class is marked LLM, even those that only build the request."""
    return "._prepare_" in span.name and span.scope.name.endswith(".llama_index")


def is_agent_step(span: Span) -> bool:
    """Agents have no spans. Their steps are siblings, and a tool's step belongs to the agent that spoke last."""
    return span.name.endswith(_STEPS) and span.scope.name.endswith(".llama_index")


def agent_of_step(step: Span) -> str | None:
    names = _AGENT_NAME.findall(step.text("input.value")) if step.name.endswith(_STEPS[0]) else ()
    return str(names[-1]) if names else None


def span_of_run(step: Span) -> Span:
    """A lone agent's run is its whole workflow. Among several agents, each has only its first step to point to."""
    return step if step.parent is None or step.name.startswith("AgentWorkflow.") else step.parent


def holds_workflow_state(span: Span) -> bool:
    """A workflow and its steps record the engine's state where their input should be."""
    return span.scope.name.endswith(".llama_index") and span.text("input.value").startswith(
        ('{"init_state":', '{"ctx": "<')
    )


def tool_output(result: Any) -> Any:
    """What the tool returned, if `result` is the ToolOutput around it."""
    is_wrapped = isinstance(result, dict) and "raw_output" in result and "tool_name" in result
    return result["raw_output"] if is_wrapped else result
