"""How a judge reaches a model. Whoever runs the judge supplies this."""

from dataclasses import dataclass
from typing import Protocol

from tracegrade.evaluators.outcomes import Failure


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    hit_output_limit: bool = False


class JudgeClient(Protocol):
    async def complete(
        self, prompt: str, *, temperature: float | None, max_tokens: int, timeout_seconds: float
    ) -> Completion | Failure:
        """One request, with no retries of its own."""
