"""What an evaluator is applied to at each level, and the skips that come before any evaluator."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tracegrade.collector.model import AgentRun, Conversation, LlmCall, Message, Trace, Turn, error_message
from tracegrade.evaluators.expected import Expected
from tracegrade.evaluators.outcomes import Failure, Skip

Level = Literal["trace", "agent", "llm", "session"]

_NOT_AN_AGENT_RUN = Skip("not_an_agent_run", "The trace has no agent, model call or tool call.")
_INCOMPLETE = Skip("incomplete_trace", "The top of the trace never arrived, so only parts of the run can be seen.")
_AWAITING_INPUT = Skip("awaiting_input", "The run paused for a person's answer, so it is not finished.")
_NO_LLM_CALLS = Skip("no_llm_calls", "No model was called.")
_UNREADABLE = Failure("evaluator_failed", "Tracegrade could not read this trace. The server's log has the cause.")


@dataclass(frozen=True, slots=True)
class Target:
    trace: Trace  # of a conversation, the last turn
    run: AgentRun | None = None
    call: LlmCall | None = None
    conversation: Conversation | None = None
    foregone: Skip | Failure | None = None  # the outcome, if it is known without evaluating
    earlier: Sequence[Message] = ()  # the conversation's stored turns before a trace that records none itself
    expected: Expected | None = None

    @property
    def turn(self) -> Turn:
        return self.conversation or self.run or self.trace

    @property
    def span_id(self) -> str | None:
        part = self.call or self.run
        return part.span.id.hex() if part else None

    @property
    def label(self) -> str | None:
        if self.conversation:
            return self.conversation.session_id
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
    if unfit := _unfit(trace):
        return [Target(trace, foregone=unfit)]
    if level == "session":
        return [conversation_target([trace])]
    if level == "trace":
        return [Target(trace, foregone=_unfinished(trace))]
    runs = [run for run in trace.agents if not agents or run.name in agents]
    if not runs:
        present = ", ".join(dict.fromkeys(run.name for run in trace.agents[:20]))
        absent = Skip("no_matching_agent", f"None of {', '.join(agents)} ran. The trace's agents are {present}.")
        return [Target(trace, foregone=absent)]
    if level == "agent":
        return [Target(trace, run, foregone=_unfinished(run)) for run in runs]
    calls = [call for call in trace.llm_calls if not agents or call.agent in agents]
    return [Target(trace, call=call, foregone=_unavailable(call)) for call in calls] or [
        Target(trace, foregone=_NO_LLM_CALLS)
    ]


def conversation_target(traces: Sequence[Trace]) -> Target:
    """A trace that shares the session id but is no agent run, such as a page load, is not a turn."""
    conversation = Conversation([trace for trace in traces if _unfit(trace) is not _NOT_AN_AGENT_RUN] or traces)
    foregone = _unfinished(conversation)
    for turn in conversation.turns:
        if unfit := _unfit(turn):
            foregone = replace(unfit, explanation=f"Trace {turn.trace_id}: {unfit.explanation}")
    return Target(conversation.last, conversation=conversation, foregone=foregone)


def _unfit(trace: Trace) -> Skip | Failure | None:
    if not trace.interpreted:
        return _UNREADABLE
    if not trace.agents:
        return _NOT_AN_AGENT_RUN
    return None if trace.complete else _INCOMPLETE


def _unfinished(turn: Turn) -> Skip | Failure | None:
    return _unavailable(turn.answering_call) or (_AWAITING_INPUT if turn.awaiting_input else None)


def _unavailable(call: LlmCall | None) -> Skip | None:
    if call is None or not call.error:
        return None
    cause = error_message(call.span)
    return Skip("agent_unavailable", "The agent's own model call failed" + (f": {cause[:300]}" if cause else "."))
