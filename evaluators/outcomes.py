"""The three things that evaluating can give. Only a score says anything about the agent."""

from dataclasses import astuple, dataclass
from typing import Any, ClassVar, Literal

Status = Literal["scored", "skipped", "error"]


@dataclass(frozen=True, slots=True)
class Usage:
    """What was paid for. None where the provider gave no count, or the model has no price."""

    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0
    cached: bool = False  # the reply came from the verdict cache

    def __add__(self, later: "Usage") -> "Usage":
        pairs: Any = zip(astuple(self)[:3], astuple(later)[:3], strict=True)
        read, written, cost = (None if None in pair else sum(pair) for pair in pairs)
        return Usage(read, written, cost, later.cached)


@dataclass(frozen=True, slots=True)
class Exchange:
    """What a judge was sent, what it said, and what all the tries cost."""

    prompt: str
    reply: str | None
    usage: Usage = Usage()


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
    retry_after: float | None = None  # the seconds for which the provider asked to be left alone

    status: ClassVar[Status] = "error"
    score: ClassVar[None] = None
    passed: ClassVar[None] = None


Outcome = Score | Skip | Failure
