"""The names that a prompt or a user's function can reach at each level."""

from typing import Any

from tracegrade.evaluators.targets import Level, Target
from tracegrade.evaluators.views.sessions import SessionView
from tracegrade.evaluators.views.spans import LlmView
from tracegrade.evaluators.views.turns import AgentView, TraceView

# At each level, the first name is the thing being evaluated.
ROOTS: dict[Level, dict[str, type]] = {
    "trace": {"trace": TraceView},
    "agent": {"agent_trace": AgentView, "trace": TraceView},
    "llm": {"llm_span": LlmView, "trace": TraceView},
    "session": {"session": SessionView},
}


def scope_of(target: Target) -> dict[str, Any]:
    return {
        "trace": TraceView(target.trace),
        "agent_trace": target.run and AgentView(target.run),
        "llm_span": target.call and LlmView(target.call),
        "session": target.conversation and SessionView(target.conversation),
    }
