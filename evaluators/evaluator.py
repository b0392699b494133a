"""What every evaluator is, and how one is run."""

import logging
from abc import abstractmethod
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from tracegrade.evaluators.outcomes import Failure, Outcome, Score, Skip
from tracegrade.evaluators.targets import Level, Target

log = logging.getLogger(__name__)

_UNFINISHED = ("agent_unavailable", "awaiting_input")


class Params(BaseModel):
    """One model gives an evaluator's validation, its stored form and its JSON Schema."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class Unusable(ValueError):
    """An evaluator's definition cannot be saved."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Rule(Params):
    """An evaluator that needs nothing but the trace. Its fields are its params, and its docstring its description."""

    id: ClassVar[str]
    version: ClassVar[int] = 1
    levels: ClassVar[tuple[Level, ...]]  # the first is the default
    failure_is_final: ClassVar[bool] = False  # nothing later can undo it, so it stands though the run never finished

    @abstractmethod
    def evaluate(self, target: Target) -> Score | Skip: ...

    def needs_case(self) -> tuple[str, str] | None:
        """If these params leave nothing to check without a test case: the param to give, and what to give it."""
        return None

    def run(self, target: Target) -> Outcome:
        foregone = target.foregone
        if foregone and not (self.failure_is_final and foregone.reason in _UNFINISHED):
            return foregone
        try:
            outcome = self.evaluate(target)
        except Exception as error:
            return crashed(error, target)
        return foregone if foregone and outcome.passed is not False else outcome


def crashed(error: Exception, target: Target) -> Failure:
    """Our own fault says nothing about the agent, and must not stop the other traces."""
    log.error("An evaluator failed on trace %s.", target.trace.trace_id, exc_info=error)
    return Failure("evaluator_failed", f"The evaluator raised {type(error).__name__}. The server's log has the cause.")
