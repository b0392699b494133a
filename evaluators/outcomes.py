"""The three things that evaluating can give. Only a score says anything about the agent."""

from dataclasses import dataclass
from typing import ClassVar, Literal

Status = Literal["scored", "skipped", "error"]


@dataclass(frozen=True, slots=True)
class Exchange:
    """What a judge was sent, and what it said."""

    prompt: str
    reply: str | None


@dataclass(frozen=True, slots=True)
class Score:
    score: float
    passed: bool
    explanation: str
    exchange: Exchange | None = None

    status: ClassVar[Status] = "scored"
    reason: ClassVar[None] = None


@dataclass(frozen=True, slots=True)
class Skip:
    """There was nothing to judge."""

    reason: str
    explanation: str
    exchange: Exchange | None = None

    status: ClassVar[Status] = "skipped"
    score: ClassVar[None] = None
    passed: ClassVar[None] = None


@dataclass(frozen=True, slots=True)
class Failure:
    """We could not evaluate."""

    reason: str
    explanation: str
    exchange: Exchange | None = None
    can_pass: bool = False  # trying again later may work

    status: ClassVar[Status] = "error"
    score: ClassVar[None] = None
    passed: ClassVar[None] = None


Outcome = Score | Skip | Failure
