"""Whether the tool calls are those that a test case expects, arguments included."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, JsonValue, StringConstraints, field_validator

from tracegrade.collector.model import Turn
from tracegrade.evaluators.evaluator import Params, Rule
from tracegrade.evaluators.expected import ExpectedCall, expected_steps
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.arguments import asked_for_bare, differences, recorded_arguments, shown, without
from tracegrade.evaluators.rules.pairing import Item, pair
from tracegrade.evaluators.rules.same_call import call_key
from tracegrade.evaluators.rules.tools import CALLS_NOT_CAPTURED, ToolName, called, own_steps
from tracegrade.evaluators.rules.wording import NOTHING_EXPECTED, listed
from tracegrade.evaluators.targets import Target

IgnoredKey = Annotated[str, StringConstraints(strip_whitespace=True, max_length=512, pattern=r"^(.+:)?[^:]+$")]

_DIFFERENCES_SHOWN = 5
_PASSED = {
    "strict": "The calls are the expected ones, in order.",
    "unordered": "The calls are the expected ones.",
    "subset": "No call was unexpected.",
    "superset": "Every expected call was made.",
}


class GivenCall(Params):
    name: ToolName
    arguments: dict[str, JsonValue] | None = Field(None, description="If absent, any arguments match.")
    step: int | None = Field(None, description="Neighbouring calls with the same step match in either order.")


class _Call(NamedTuple):
    name: str
    arguments: Any  # None: any will do, if it is expected, and unknown, if it was made
    step: int

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({shown(self.arguments)})"


class ToolTrajectory(Rule):
    """Whether the tool calls match the expected ones, by name and arguments."""

    id = "tool_trajectory"
    levels = ("trace", "agent", "session")

    match_mode: Literal["strict", "unordered", "subset", "superset"] = Field(
        "strict",
        description="strict: the same calls in order. unordered: in any order. "
        "subset: no unexpected call. superset: no missing call.",
    )
    ignore_arguments: bool = Field(False, description="Compare names alone.")
    ignore_keys: list[IgnoredKey] = Field(
        [], max_length=200, description="Arguments to leave out: key, outer.inner, or tool:key for one tool."
    )
    expected_calls: list[GivenCall] | None = Field(
        None, max_length=200, description="If absent, the test case's. An empty list expects no call."
    )

    @field_validator("match_mode", mode="before")
    @classmethod
    def _in_any_case(cls, mode: Any) -> Any:
        return mode.lower() if isinstance(mode, str) else mode

    def needs_case(self) -> tuple[str, str] | None:
        return ("expected_calls", "List the calls that should be made.") if self.expected_calls is None else None

    def evaluate(self, target: Target) -> Score | Skip:
        if (stated := self._stated(target)) is None:
            return NOTHING_EXPECTED
        expected = [
            _Call(call.name, self._compared(call.name, call.arguments), number)
            for number, step in enumerate(expected_steps(stated))
            for call in step
        ]
        actual = self._made(target.turn, expected)
        more_may_exist = target.turn.unknown_tool_calls
        if fault := self._fault(expected, actual, unknown_fits=True, more_may_exist=more_may_exist):
            return Score(0.0, False, fault)
        if more_may_exist and self.match_mode != "superset":
            return CALLS_NOT_CAPTURED
        unknown = dict.fromkeys(call.name for call in actual if call.arguments is None)
        if (unknown or more_may_exist) and self._fault(expected, actual, unknown_fits=False, more_may_exist=False):
            lack = f"The sender cut or did not record the arguments of {listed(unknown)}."
            return CALLS_NOT_CAPTURED if more_may_exist else Skip("content_not_captured", lack)
        return Score(1.0, True, f"{_PASSED[self.match_mode]} {called([call.name for call in actual])}")

    def _stated(self, target: Target) -> Sequence[ExpectedCall] | None:
        if self.expected_calls is not None:
            return [ExpectedCall(call.name, call.arguments, call.step) for call in self.expected_calls]
        return target.expected.tool_calls if target.expected else None

    def _compared(self, tool: str, arguments: Any) -> Any:
        if self.ignore_arguments:
            return None
        scoped = (key.rpartition(":") for key in self.ignore_keys)
        return without(arguments, [path for scope, _, path in scoped if scope in ("", tool)])

    def _made(self, turn: Turn, expected: list[_Call]) -> list[_Call]:
        bare = asked_for_bare(turn)
        unnamed = {call.name for call in expected if not isinstance(call.arguments, dict | None)}
        made = []
        for number, step in enumerate(own_steps(turn, {call.name for call in expected})):
            for call in step:
                arguments = recorded_arguments(call)
                if arguments in (None, "") and call.name in bare:
                    arguments = {}
                elif not (isinstance(arguments, dict) or call.request or call.name in unnamed):
                    arguments = None  # a span with a lone value does not say which argument it was
                made.append(_Call(call.name, self._compared(call.name, arguments), number))
        return made

    def _fault(self, expected: list[_Call], actual: list[_Call], *, unknown_fits: bool, more_may_exist: bool) -> str:
        """What is wrong, if anything. Where the trace has gaps, the flags say whether they favour the agent."""
        # Those with arguments choose first, so that an explanation blames the call that is really missing.
        choosers = sorted(expected, key=lambda call: call.arguments is None)
        offered = [_offer(call, unknown_fits) for call in actual]
        partners = pair([_want(call) for call in choosers], offered)
        missing = _other_than(choosers, set(partners.values()))
        unexpected = _other_than(actual, partners)
        counts_missing = self.match_mode != "subset" and not more_may_exist
        counts_unexpected = self.match_mode != "superset"
        if (missing and counts_missing) or (unexpected and counts_unexpected):
            faults = " ".join(_mismatches(missing, unexpected, counts_missing, counts_unexpected))
            return f"{faults} {called([call.name for call in actual])}"
        if self.match_mode == "strict" and not missing:
            in_place = pair([_want(call) for call in expected], offered, in_order=True)
            if misplaced := _other_than(actual, in_place):
                wanted, made = (listed(map(str, calls)) for calls in (expected, actual))
                return f"Out of order: {listed(map(str, misplaced))}. Expected: {wanted}. Called: {made}."
        return ""


def _want(call: _Call) -> Item:
    if call.arguments is None:
        return Item((call.name,), call.step)
    return Item((call_key(call.name, call.arguments), (call.name, None)), call.step)


def _offer(call: _Call, unknown_fits: bool) -> Item:
    if call.arguments is not None:
        return Item((call.name, call_key(call.name, call.arguments)), call.step)
    return Item((call.name, (call.name, None)) if unknown_fits else (call.name,), call.step)


def _other_than(calls: list[_Call], indexes: Collection[int]) -> list[_Call]:
    return [call for index, call in enumerate(calls) if index not in indexes]


def _mismatches(
    missing: list[_Call], unexpected: list[_Call], counts_missing: bool, counts_unexpected: bool
) -> Iterator[str]:
    """A missing and an unexpected call of one tool are told as one call with the wrong arguments."""
    spare: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, call in enumerate(unexpected):
        spare[call.name].append(index)
    meant = {spare[call.name].popleft(): index for index, call in enumerate(missing) if spare[call.name]}
    if meant:
        wrong = (_wrong_arguments(missing[wanted], unexpected[made]) for made, wanted in meant.items())
        yield f"Wrong arguments: {listed(wrong)}."
    if counts_missing and (absent := _other_than(missing, set(meant.values()))):
        yield f"Missing: {listed(map(str, absent))}."
    if counts_unexpected and (extra := _other_than(unexpected, meant)):
        yield f"Unexpected: {listed(map(str, extra))}."


def _wrong_arguments(expected: _Call, actual: _Call) -> str:
    found = islice(differences(expected.arguments, actual.arguments), _DIFFERENCES_SHOWN)
    return f"{actual.name} ({'; '.join(found)})"
