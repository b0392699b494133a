"""What came of replaying a thread once."""

from typing import Literal

from pydantic import BaseModel, Field

from tracegrade.monitors.result import Finding
from tracegrade.suites.evalsets.model import Call

# `error`: it could not be evaluated, which says nothing about the agent. `unchecked`: every evaluator skipped.
Status = Literal["passed", "failed", "error", "unchecked"]


class Judged(BaseModel):
    status: Status
    reason: str | None = Field(None, description="Of an error, its code. Of a failure, the check that failed.")
    explanation: str | None = Field(None, description="Of an error, the likely cause. Of a failure, what was wrong.")
    findings: list[Finding] = []


class TurnResult(Judged):
    number: int = Field(description="From 1.")
    message: str
    trace_ids: list[str] = []
    expected_answer: str | None = None
    answer: str | None = None
    expected_calls: list[Call | list[Call]] | None = None
    calls: list[Call | list[Call]] | None = Field(None, description="Null if they are not known.")


class TrialResult(Judged):
    """Its own `findings` are those of the session level, and of the `verify` command."""

    thread: str
    description: str = ""
    tags: list[str] = []
    reviewed: bool = True
    trial: int = Field(description="From 1.")
    session_id: str
    seconds: float = Field(description="The time that the agent and the thread's commands took.")
    turns: list[TurnResult] = Field(description="Those that were sent.")
