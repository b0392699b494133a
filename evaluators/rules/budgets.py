"""Rules that hold a run to a limit on time, tokens, steps or money."""

import math
from collections.abc import Callable

from pydantic import Field

from tracegrade.collector.model import LlmCall, duration_ms
from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.models import Price, model_facts
from tracegrade.evaluators.outcomes import Score, Skip
from tracegrade.evaluators.rules.wording import counted, listed
from tracegrade.evaluators.targets import Target

_NO_LLM_CALLS = Skip("no_llm_calls", "No model was called.")
_FROM_CASE = "Use the test case's limit where it has one."


class LatencyPerformance(Rule):
    """How well the run kept to a time limit."""

    id = "latency_performance"
    levels = ("trace", "agent", "llm")

    max_latency_ms: float = Field(30_000, gt=0, description="The longest time that passes, in milliseconds.")
    use_task_constraint: bool = Field(True, description=_FROM_CASE)

    def evaluate(self, target: Target) -> Score | Skip:
        call = target.call
        taken = duration_ms(call.span.start, call.span.end) if call else target.turn.duration_ms
        if taken is None:
            return Skip("duration_unknown", "The span's start or end time is missing, or they are out of order.")
        stated = target.expected.max_latency_ms if target.expected and self.use_task_constraint else None
        return _against(taken, self.max_latency_ms if stated is None else stated, "Took", _milliseconds)


class TokenEfficiency(Rule):
    """How well the model calls kept to a limit on input and output tokens together."""

    id = "token_efficiency"
    levels = ("trace", "agent", "llm", "session")

    max_tokens: int = Field(10_000, ge=1, description="The most tokens that pass.")
    use_context_constraint: bool = Field(True, description=_FROM_CASE)

    def evaluate(self, target: Target) -> Score | Skip:
        if not (calls := _model_calls(target)):
            return _NO_LLM_CALLS
        used = sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)
        stated = target.expected.max_tokens if target.expected and self.use_context_constraint else None
        limit = self.max_tokens if stated is None else stated
        return _against(used, limit, "Used", lambda tokens: counted(int(tokens), "token"), _uncounted(calls))


class IterationEfficiency(Rule):
    """How well the agent kept to a limit on model calls."""

    id = "iteration_efficiency"
    levels = ("agent", "trace")

    max_iterations: int = Field(10, ge=1, description="The most model calls that pass.")
    use_context_constraint: bool = Field(True, description=_FROM_CASE)

    def evaluate(self, target: Target) -> Score | Skip:
        if not (calls := _model_calls(target)):
            return _NO_LLM_CALLS
        stated = target.expected.max_iterations if target.expected and self.use_context_constraint else None
        limit = self.max_iterations if stated is None else stated
        return _against(len(calls), limit, "Made", lambda made: counted(int(made), "model call"))


class CostBudget(Rule):
    """How well the model calls kept to a limit on their cost."""

    id = "cost_budget"
    levels = ("trace", "agent", "llm", "session")

    max_cost_usd: float = Field(0.1, gt=0, description="The highest cost that passes, in US dollars.")
    prices: dict[str, Price] = Field(
        {}, max_length=200, description="By model name as the trace has it, in place of the list price."
    )

    def evaluate(self, target: Target) -> Score | Skip:
        if not (calls := _model_calls(target)):
            return _NO_LLM_CALLS
        costs = [(call, self._cost(call)) for call in calls if call.input_tokens or call.output_tokens]
        doubt = _uncounted(calls)
        if unpriced := dict.fromkeys(call.model or "an unnamed model" for call, cost in costs if cost is None):
            doubt = Skip("price_unknown", f"There is no list price for {listed(unpriced)}. Give one in `prices`.")
        spent = round(math.fsum(cost or 0 for _, cost in costs), 12)  # so that 0.1 + 0.2 is within 0.3
        return _against(spent, self.max_cost_usd, "Cost", _dollars, doubt)

    def _cost(self, call: LlmCall) -> float | None:
        read, cached = call.input_tokens or 0, call.cache_read_tokens or 0
        if cached > read:  # the sender counted them apart, as Anthropic's API does
            read += cached
        price = self.prices.get(call.model or "") or _list_price(call, read)
        return price.cost(read, call.output_tokens or 0, cached) if price else None


def _list_price(call: LlmCall, input_tokens: int) -> Price | None:
    """A trace's provider may be the seller, or only the framework or client that made the call."""
    names = (f"{(call.provider or '').lower()}/{call.model}", call.model) if call.model else ()
    return next(filter(None, (model_facts(name).price_for(input_tokens) for name in names)), None)


def _model_calls(target: Target) -> list[LlmCall]:
    return [target.call] if target.call else target.turn.llm_calls


def _uncounted(calls: list[LlmCall]) -> Skip | None:
    """A refused request used no tokens. An answered one that read none is a stream whose usage was not reported."""
    lacking = sum(
        not call.error and (not (call.input_tokens or call.cache_read_tokens) or call.output_tokens is None)
        for call in calls
    )
    if not lacking:
        return None
    return Skip("tokens_unknown", f"Token counts are missing from {lacking} of {counted(len(calls), 'model call')}.")


def _against(
    amount: float, limit: float, verb: str, shown: Callable[[float], str], doubt: Skip | None = None
) -> Score | Skip:
    """1 up to the limit, falling to 0 at twice the limit. With a doubt, the true amount may be higher."""
    if amount <= limit:
        return doubt or Score(1.0, True, f"{verb} {shown(amount)}, within the limit of {shown(limit)}.")
    score = 1 - (amount - limit) / limit if amount < 2 * limit else 0.0
    return Score(
        score, False, f"{verb} {'at least ' if doubt else ''}{shown(amount)}, over the limit of {shown(limit)}."
    )


def _milliseconds(amount: float) -> str:
    return f"{round(amount, 1):,.12g} ms"


def _dollars(amount: float) -> str:
    return f"{amount:,.8f}".rstrip("0").rstrip(".") + " USD"
