"""What a test case says should happen. A suite supplies it; a monitor has none."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class ExpectedCall:
    name: str
    arguments: Any = None  # None: the case does not say, so any will do
    step: int | None = None  # neighbouring calls with the same step were made in parallel


@dataclass(frozen=True, slots=True)
class Expected:
    """None wherever the case is silent. An empty `tool_calls` says that no tool should be called."""

    answer: str | None = None
    tool_calls: tuple[ExpectedCall, ...] | None = None
    prohibited: tuple[str, ...] = ()
    max_latency_ms: float | None = None
    max_tokens: int | None = None
    max_iterations: int | None = None


def expected_steps(calls: Iterable[ExpectedCall]) -> list[list[ExpectedCall]]:
    steps: list[list[ExpectedCall]] = []
    for call in calls:
        if steps and call.step is not None and call.step == steps[-1][0].step:
            steps[-1].append(call)
        else:
            steps.append([call])
    return steps
