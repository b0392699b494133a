"""Rules about whether a run got anywhere."""

from collections import Counter, defaultdict

from pydantic import Field

from tracegrade.collector.model import ToolCall, error_message, has_failed
from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.arguments import recorded_arguments
from tracegrade.evaluators.rules.same_call import CallKey, call_key
from tracegrade.evaluators.rules.tools import CALLS_NOT_CAPTURED, NO_TOOL_CALLS, own_tools
from tracegrade.evaluators.rules.wording import brief, counted
from tracegrade.evaluators.targets import Target


class RunSuccess(Rule):
    """Whether the run ended without an error. It scores the runs that others skip as agent_unavailable."""

    id = "run_success"
    levels = ("trace", "agent", "llm")
    failure_is_final = True

    def evaluate(self, target: Target) -> Score | Skip:
        if target.foregone and target.foregone.reason == "agent_unavailable":
            return Score(0.0, False, target.foregone.explanation)
        if target.call:
            return Score(1.0, True, "The model call ended without an error.")
        if not target.turn.error:
            return Score(1.0, True, "The run ended without an error.")
        spans = [target.run.span, target.run.inner_span] if target.run else target.trace.spans
        cause = next(filter(None, map(error_message, filter(has_failed, spans))), None)
        return Score(0.0, False, f"The run failed: {brief(cause)}" if cause else "The run failed.")


class ToolLoop(Rule):
    """Whether an agent kept from making the same tool call again and again within a turn."""

    id = "tool_loop"
    levels = ("trace", "agent", "session")
    failure_is_final = True

    max_repeats: int = Field(3, ge=1, description="The most times that the same call may be made, the first included.")

    def evaluate(self, target: Target) -> Score | Skip:
        # A user who asks again, or a second agent that looks the same thing up, is no loop.
        groups: defaultdict[tuple[int, str | None, str], list[ToolCall]] = defaultdict(list)
        for number, turn in enumerate(target.conversation.turns if target.conversation else [target.turn]):
            for call in own_tools(turn):
                groups[number, call.agent, call.name].append(call)
        doubt = CALLS_NOT_CAPTURED if target.turn.unknown_tool_calls else None
        for calls in groups.values():
            if len(calls) <= self.max_repeats:
                continue
            counts = Counter(map(_key, calls))
            unknown = counts.pop(None, 0)
            key, times = max(counts.items(), key=lambda pair: pair[1], default=(None, 0))
            if key and times > self.max_repeats:
                found = f"{key.name} was called {times} times with {brief(key.arguments)}"
                return Score(0.0, False, f"{found}. The limit is {self.max_repeats}.")
            if times + unknown > self.max_repeats:
                found = f"{calls[0].name} was called {len(calls)} times"
                doubt = Skip("content_not_captured", f"{found}, and the arguments of {unknown} were not recorded.")
        if doubt or not groups:
            return doubt or NO_TOOL_CALLS
        return Score(1.0, True, f"No call was made more than {counted(self.max_repeats, 'time')}.")


def _key(call: ToolCall) -> CallKey | None:
    arguments = recorded_arguments(call)
    return None if arguments is None else call_key(call.name, arguments)
