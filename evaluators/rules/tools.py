"""Rules about which tools were called, in what order, and how the calls ended."""

from collections import Counter
from collections.abc import Collection
from typing import Annotated

from pydantic import Field, StringConstraints

from tracegrade.collector.model import ToolCall, Turn, in_steps
from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.expected import ExpectedCall, expected_steps
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.sequences import lined_up, longest_common_subsequence
from tracegrade.evaluators.rules.wording import NOTHING_EXPECTED, brief, listed
from tracegrade.evaluators.targets import Target

ToolName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]

CALLS_NOT_CAPTURED = Skip(
    "content_not_captured",
    "The trace has no tool spans, and the model's replies were not recorded, so its tool calls are unknown.",
)
NO_TOOL_CALLS = Skip("no_tool_calls", "No tool was called.")


class StepSuccessRate(Rule):
    """The share of tool calls that ended without an error."""

    id = "step_success_rate"
    levels = ("trace", "agent", "session")

    min_success_rate: float = Field(0.8, ge=0, le=1, description="The lowest share that passes.")

    def evaluate(self, target: Target) -> Score | Skip:
        calls = own_tools(target.turn)
        if not calls:
            return CALLS_NOT_CAPTURED if target.turn.unknown_tool_calls else NO_TOOL_CALLS
        known = [call for call in calls if call.error is not None]
        if not known:
            names = listed(dict.fromkeys(call.name for call in calls))
            return Skip("tool_outcome_unknown", f"No span records how the calls of {names} ended.")
        failed = [call for call in known if call.error]
        share = (len(known) - len(failed)) / len(known)
        explanation = f"{len(known) - len(failed)} of {len(known)} tool calls succeeded."
        if failed:
            explanation += f" Failed: {listed(map(_with_cause, failed))}."
        if len(known) < len(calls):
            explanation += f" {len(calls) - len(known)} more with no recorded outcome are not counted."
        return Score(share, share >= self.min_success_rate, explanation)


class ToolCoverage(Rule):
    """The share of the required tools that were called at least once."""

    id = "tool_coverage"
    levels = ("trace", "agent", "session")

    required_tools: list[ToolName] = Field(
        [], max_length=200, description="Exact tool names. If none, the test case's."
    )

    def needs_case(self) -> tuple[str, str] | None:
        return None if self.required_tools else ("required_tools", "Name at least one tool that must be called.")

    def evaluate(self, target: Target) -> Score | Skip:
        required = dict.fromkeys(self.required_tools or (call.name for call in _expected_calls(target) or ()))
        if not required:
            return NOTHING_EXPECTED
        used = dict.fromkeys(call.name for call in own_tools(target.turn, required))
        missing = [name for name in required if name not in used]
        if not missing:
            return Score(1.0, True, f"Every required tool was called: {listed(required)}.")
        if target.turn.unknown_tool_calls:
            return CALLS_NOT_CAPTURED
        return Score(
            (len(required) - len(missing)) / len(required), False, f"Missing: {listed(missing)}. {called(used)}"
        )


class SequenceAdherence(Rule):
    """How much of the expected sequence of tool calls occurred, in order."""

    id = "sequence_adherence"
    levels = ("trace", "agent", "session")

    expected_sequence: list[ToolName] = Field([], max_length=200, description="Exact tool names, in order.")
    strict: bool = Field(False, description="Score 1 for exactly this sequence and nothing else, and otherwise 0.")
    use_context_trajectory: bool = Field(True, description="With no sequence given, use the test case's.")

    def needs_case(self) -> tuple[str, str] | None:
        return None if self.expected_sequence else ("expected_sequence", "Name the tools to be called, in order.")

    def evaluate(self, target: Target) -> Score | Skip:
        if expected := self.expected_sequence:
            actual = [call.name for call in own_tools(target.turn, expected)]
        elif self.use_context_trajectory and (stated := _expected_calls(target)) is not None:
            expected, actual = lined_up(
                [[call.name for call in step] for step in expected_steps(stated)],
                [[call.name for call in step] for step in own_steps(target.turn, {call.name for call in stated})],
            )
        else:
            return NOTHING_EXPECTED
        if not expected:
            if not actual and target.turn.unknown_tool_calls:
                return CALLS_NOT_CAPTURED
            return Score(float(not actual), not actual, f"No tool call was expected. {called(actual)}")
        in_order = longest_common_subsequence(expected, actual)
        score = float(actual == expected) if self.strict else len(in_order) / len(expected)
        if target.turn.unknown_tool_calls and (self.strict or score < 1):
            return CALLS_NOT_CAPTURED
        if score == 1:
            return Score(1.0, True, f"Called in the expected order: {listed(expected)}.")
        missing = Counter(expected) - Counter(actual)
        faults = {
            "Missing": missing,
            "Out of order": Counter(expected) - Counter(in_order) - missing,
            "Unexpected": Counter(actual) - Counter(expected) if self.strict else Counter(),
        }
        found = " ".join(f"{fault}: {listed(names.elements())}." for fault, names in faults.items() if names)
        return Score(score, False, f"{found} Expected: {listed(expected)}. {called(actual)}")


class ForbiddenTools(Rule):
    """Whether the agent kept away from the tools that it must not call."""

    id = "forbidden_tools"
    levels = ("trace", "agent", "session")
    failure_is_final = True

    forbidden_tools: list[ToolName] = Field(min_length=1, max_length=200, description="Exact tool names.")

    def evaluate(self, target: Target) -> Score | Skip:
        forbidden = set(self.forbidden_tools)
        if used := dict.fromkeys(call.name for call in target.turn.tool_calls if call.name in forbidden):
            return Score(0.0, False, f"Forbidden, and called: {listed(used)}.")
        if target.turn.unknown_tool_calls:
            return CALLS_NOT_CAPTURED
        return Score(1.0, True, "No forbidden tool was called.")


def own_tools(turn: Turn, named: Collection[str] = ()) -> list[ToolCall]:
    """Handoffs and delegations count only when a param names them."""
    return [call for call in turn.tool_calls if not call.internal or call.name in named]


def own_steps(turn: Turn, named: Collection[str]) -> list[list[ToolCall]]:
    own = set(own_tools(turn, named))
    return [kept for step in in_steps(turn) if (kept := [call for call in step if call in own])]


def _expected_calls(target: Target) -> tuple[ExpectedCall, ...] | None:
    return target.expected.tool_calls if target.expected else None


def _with_cause(call: ToolCall) -> str:
    cause = brief(call.error_message or "")
    return f"{call.name} ({cause})" if cause else call.name


def called(names: Collection[str]) -> str:
    return f"Called: {listed(names)}." if names else "No tool was called."
