"""What happened when a thread was sent to the agent, as the command tells it to the server."""

from pydantic import BaseModel, Field

from tracegrade.monitors.definition import Uses
from tracegrade.monitors.fields import Definition, Label
from tracegrade.suites.evalsets.model import Turn


class Fault(Definition):
    """Why something could not be evaluated."""

    reason: Label
    explanation: str


class SentTurn(Definition):
    case: Turn
    sent_at: int = Field(description="Nanoseconds since the epoch, by the sender's clock.")
    replied_at: int
    answer: str | None = Field(None, description="Null if it is to be taken from the trace.")
    fault: Fault | None = None


class Verification(Definition):
    exit_code: int
    output: str


class Replayed(Definition):
    session_id: Label
    description: str = ""
    reviewed: bool = True
    evaluators: Uses
    turns: list[SentTurn] = Field(fail_fast=True)
    verification: Verification | None = None
    fault: Fault | None = Field(None, description="Of the agent's start, or of one of the thread's commands.")
    seconds: float = Field(0, ge=0)
    wait: float = Field(20, ge=0, le=600, description="Seconds for the traces to start arriving.")


class LastAnswer(BaseModel):
    answer: str | None
