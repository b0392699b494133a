"""The names that a prompt or a user's function can reach at each level."""

from typing import Any

from tracegrade.evaluators.targets import Level, Target
from tracegrade.evaluators.views.expected import ExpectedView
from tracegrade.evaluators.views.sessions import SessionView
from tracegrade.evaluators.views.spans import LlmView
from tracegrade.evaluators.views.turns import AgentView, TraceView

# At each level, the first name is the thing being evaluated.
ROOTS: dict[Level, dict[str, type]] = {
    "trace": {"trace": TraceView, "expected": ExpectedView},
    "agent": {"agent_trace": AgentView, "trace": TraceView, "expected": ExpectedView},
    "llm": {"llm_span": LlmView, "trace": TraceView, "expected": ExpectedView},
    "session": {"session": SessionView, "expected": ExpectedView},
}


def scope_of(target: Target) -> dict[str, Any]:
    return {
        "trace": TraceView(target.trace, target.earlier),
        "agent_trace": target.run and AgentView(target.run),
        "llm_span": target.call and LlmView(target.call),
        "session": target.conversation and SessionView(target.conversation),
        "expected": ExpectedView(target.expected),
    }
