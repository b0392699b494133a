"""What an evaluator is applied to at each level, and the skips that come before any evaluator."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from tracegrade.collector.model import AgentRun, LlmCall, Trace, Turn, error_message
from tracegrade.evaluators.outcomes import Failure, Skip

Level = Literal["trace", "agent", "llm"]

_NOT_AN_AGENT_RUN = Skip("not_an_agent_run", "The trace has no agent, model call or tool call.")
_INCOMPLETE = Skip("incomplete_trace", "The top of the trace never arrived, so only parts of the run can be seen.")
_NO_LLM_CALLS = Skip("no_llm_calls", "No model was called.")
_UNREADABLE = Failure("evaluator_failed", "Tracegrade could not read this trace. The server's log has the cause.")


@dataclass(frozen=True, slots=True)
class Target:
    trace: Trace
    run: AgentRun | None = None
    call: LlmCall | None = None
    foregone: Skip | Failure | None = None  # the outcome, if it is known without evaluating

    @property
    def turn(self) -> Turn:
        return self.run or self.trace

    @property
    def span_id(self) -> str | None:
        part = self.call or self.run
        return part.span.id.hex() if part else None

    @property
    def label(self) -> str | None:
        return self.model if self.call else self.run.name if self.run else None

    @property
    def agent(self) -> str | None:
        if self.call:
            return self.call.agent
        return self.run.name if self.run else next((run.name for run in self.trace.agents), None)

    @property
    def model(self) -> str | None:
        call = self.call or self.turn.answering_call
        return call.model if call else None


def targets(trace: Trace, level: Level, agents: Collection[str] = ()) -> list[Target]:
    """Never empty: where there is nothing to evaluate, one target says why."""
    if not trace.interpreted:
        return [Target(trace, foregone=_UNREADABLE)]
    if not trace.agents:
        return [Target(trace, foregone=_NOT_AN_AGENT_RUN)]
    if not trace.complete:
        return [Target(trace, foregone=_INCOMPLETE)]
    if level == "trace":
        return [Target(trace, foregone=_unavailable(trace.answering_call))]
    runs = [run for run in trace.agents if not agents or run.name in agents]
    if not runs:
        present = ", ".join(dict.fromkeys(run.name for run in trace.agents[:20]))
        absent = Skip("no_matching_agent", f"None of {', '.join(agents)} ran. The trace's agents are {present}.")
        return [Target(trace, foregone=absent)]
    if level == "agent":
        return [Target(trace, run, foregone=_unavailable(run.answering_call)) for run in runs]
    calls = [call for call in trace.llm_calls if not agents or call.agent in agents]
    return [Target(trace, call=call, foregone=_unavailable(call)) for call in calls] or [
        Target(trace, foregone=_NO_LLM_CALLS)
    ]


def _unavailable(call: LlmCall | None) -> Skip | None:
    if call is None or not call.error:
        return None
    cause = error_message(call.span)
    return Skip("agent_unavailable", "The agent's own model call failed" + (f": {cause[:300]}" if cause else "."))
