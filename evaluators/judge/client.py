"""How a judge reaches a model. Whoever runs the judge supplies this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tracegrade.evaluators.outcomes import Failure, Usage


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    usage: Usage
    hit_output_limit: bool = False
    filtered: bool = False  # the provider's content filter stopped the reply


@dataclass(frozen=True, slots=True)
class Request:
    prompt: str
    temperature: float | None
    max_tokens: int
    timeout_seconds: float
    has_verdict: Callable[[Completion], bool] = bool  # whether a reply is worth remembering
    first_prompt: str | None = None  # of a try that only adds a reminder, the prompt that it still answers


class JudgeClient(Protocol):
    @property
    def context_tokens(self) -> int | None:
        """How much the model can read, if that is known."""

    async def complete(self, request: Request) -> Completion | Failure:
        """One request, with no retries of its own."""
