"""An evalset is threads of turns. It never holds a command: those come only from a suite file."""

import json
from collections import defaultdict
from typing import Annotated, Any

from pydantic import Field, field_validator

from tracegrade.evaluators.expected import Expected, ExpectedCall
from tracegrade.monitors.definition import Uses
from tracegrade.monitors.fields import Definition, Description, Label, Name, TraceId
from tracegrade.suites.evalsets.ballerina_types import Closed, Recording

MAX_THREADS = 20_000
MAX_TURNS = 1000
MAX_MEBIBYTES = 32
TOO_MANY_THREADS = f"An evalset holds at most {MAX_THREADS:,} threads. Split it."

_KEPT = "What else its Ballerina file held, kept for export."


class Call(Definition):
    name: Label
    arguments: Any = Field(None, description="Left out, any will do.")

    @field_validator("arguments")
    @classmethod
    def _is_json(cls, arguments: Any) -> Any:
        """NaN would be stored as null, which is another expectation."""
        json.dumps(arguments, allow_nan=False)
        return arguments


class Turn(Definition):
    message: str = Field(description="What the user says.")
    answer: str | None = Field(None, description="The expected answer.")
    tool_calls: Annotated[list[Call | Annotated[list[Call], Field(fail_fast=True)]], Field(fail_fast=True)] | None = (
        Field(
            None,
            description="The expected calls, in order. Those in an inner list were made in parallel. [] is no call.",
        )
    )
    evaluators: Uses | None = Field(None, description="In place of the thread's or the suite's.")
    prohibited: list[str] = Field(default_factory=list, fail_fast=True)
    max_latency_ms: float | None = Field(None, gt=0)
    max_tokens: int | None = Field(None, gt=0)
    max_iterations: int | None = Field(None, gt=0)
    ballerina: Closed[Recording] | None = Field(None, description=_KEPT)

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
    source_traces: list[TraceId] = Field(
        default_factory=list, fail_fast=True, description="The traces that it was captured from."
    )
    ballerina: dict[str, Any] | None = Field(None, description=_KEPT)

    @field_validator("id")
    @classmethod
    def _has_an_address(cls, id: str) -> str:
        """A client would resolve `threads/..` to the evalset itself, and delete that."""
        if id in (".", ".."):
            raise ValueError("An id cannot be '.' or '..'")
        return id

    def in_place_of(self, before: "Thread") -> "Thread":
        """An edit keeps what it is silent on and nobody types: the review, the sources and Ballerina's recordings."""
        recordings: defaultdict[str, list[Recording | None]] = defaultdict(list)
        for turn in reversed(before.turns):
            recordings[turn.message].append(turn.ballerina)
        turns = []
        for turn in self.turns:
            kept = recordings[turn.message].pop() if recordings[turn.message] else None
            turns.append(turn.model_copy(update={"ballerina": kept}) if kept and not turn.ballerina else turn)
        silent = {"reviewed", "source_traces", "ballerina"} - self.model_fields_set
        return self.model_copy(update={field: getattr(before, field) for field in silent} | {"turns": turns})


class Evalset(Definition):
    name: Name
    description: Description = ""
    threads: list[Thread] = Field(default_factory=list, max_length=MAX_THREADS)
    ballerina: dict[str, Any] | None = Field(None, description=_KEPT)
