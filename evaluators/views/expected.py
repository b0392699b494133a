"""The object for what a test case expects."""

from tracegrade.collector.model import ToolRequest
from tracegrade.evaluators.expected import Expected
from tracegrade.evaluators.outcomes import Skip
from tracegrade.evaluators.views.spans import Lacking
from tracegrade.evaluators.views.text import readable


class ExpectedView:
    def __init__(self, expected: Expected | None) -> None:
        self._expected = expected or Expected()

    @property
    def answer(self) -> str:
        if self._expected.answer is None:
            raise _nothing_expected("an expected answer")
        return self._expected.answer

    @property
    def tool_calls(self) -> list[ToolRequest]:
        if self._expected.tool_calls is None:
            raise _nothing_expected("expected tool calls")
        return [ToolRequest(None, call.name, call.arguments) for call in self._expected.tool_calls]

    def __str__(self) -> str:
        calls = [] if self._expected.tool_calls is None else [f"tool calls: {readable(self.tool_calls)}"]
        answer = [] if calls and self._expected.answer is None else [f"answer: {self.answer}"]
        return "\n".join(calls + answer)


def _nothing_expected(what: str) -> Lacking:
    return Lacking(Skip("nothing_expected", f"The evaluator needs a test case with {what}."))
