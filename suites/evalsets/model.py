"""An evalset is threads of turns. It never holds a command: those come only from a suite file."""

from typing import Any

from pydantic import Field

from tracegrade.evaluators.expected import Expected, ExpectedCall
from tracegrade.monitors.definition import Label, Uses
from tracegrade.monitors.fields import Definition, Description, Name
from tracegrade.suites.evalsets.ballerina_types import Recording
from tracegrade.suites.plan import TraceId

MAX_THREADS = 20_000
MAX_TURNS = 1000
MAX_MEBIBYTES = 32
TOO_MANY_THREADS = f"An evalset holds at most {MAX_THREADS:,} threads. Split it."

_KEPT = "What else its Ballerina file held, kept for export."


class Call(Definition):
    name: Label
    arguments: Any = Field(None, description="Left out, any will do.")


class Turn(Definition):
    message: str = Field(description="What the user says.")
    answer: str | None = Field(None, description="The expected answer.")
    tool_calls: list[Call | list[Call]] | None = Field(
        None, description="The expected calls, in order. Those in an inner list were made in parallel. [] is no call."
    )
    evaluators: Uses | None = Field(None, description="In place of the thread's or the suite's.")
    prohibited: list[str] = Field(default_factory=list)
    max_latency_ms: float | None = Field(None, gt=0)
    max_tokens: int | None = Field(None, gt=0)
    max_iterations: int | None = Field(None, gt=0)
    ballerina: Recording | None = Field(None, description=_KEPT)

    def expected(self) -> Expected:
        steps = [step if isinstance(step, list) else [step] for step in self.tool_calls or ()]
        calls = tuple(
            ExpectedCall(call.name, call.arguments, index) for index, step in enumerate(steps) for call in step
        )
        limits = (self.max_latency_ms, self.max_tokens, self.max_iterations)
        return Expected(self.answer, None if self.tool_calls is None else calls, tuple(self.prohibited), *limits)


class Thread(Definition):
    id: Label
    description: Description = ""
    tags: list[Label] = Field(default_factory=list, max_length=50)
    reviewed: bool = Field(True, description="False for a captured thread, until someone confirms it.")
    evaluators: Uses | None = Field(None, description="In place of the suite's.")
    turns: list[Turn] = Field(max_length=MAX_TURNS)
    source_traces: list[TraceId] = Field(default_factory=list, description="The traces that it was captured from.")
    ballerina: dict[str, Any] | None = Field(None, description=_KEPT)


class Evalset(Definition):
    name: Name
    description: Description = ""
    threads: list[Thread] = Field(default_factory=list, max_length=MAX_THREADS)
    ballerina: dict[str, Any] | None = Field(None, description=_KEPT)
