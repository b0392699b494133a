"""A result: one evaluator's outcome on one target, as it is stored and as it is served."""

from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from tracegrade.collector.json_text import json_or_text
from tracegrade.evaluators.outcomes import Outcome, Status
from tracegrade.evaluators.targets import Level, Target
from tracegrade.monitors.checks import Check
from tracegrade.store.times import Timestamp


class Finding(BaseModel):
    evaluator: str
    evaluator_version: int
    level: Level
    span_id: str | None
    target: str | None = Field(description="The agent's name, the model, or the session id.")
    status: Status
    score: float | None
    passed: bool | None
    reason: str | None
    explanation: str
    params: Annotated[dict[str, Any], BeforeValidator(json_or_text)]
    prompt: str | None = Field(description="What the judge was sent.")
    reply: str | None = Field(description="What the judge said.")
    input_tokens: int | None = Field(description="The judge's, over all its tries. Null for rules and code.")
    output_tokens: int | None
    cost_usd: float | None = Field(description="Null if the model has no price.")
    cached: bool | None = Field(description="Whether the verdict came from the cache, and so cost nothing.")


class Result(Finding):
    monitor: str
    trace_id: str
    run_id: int
    revision: int = Field(description="The revision of the trace that was evaluated.")
    start_time: Timestamp = Field(description="The trace's.")
    created_at: Timestamp


class ResultRow(NamedTuple):
    """A row of `results`, without its id."""

    monitor_id: int
    trace_key: int
    run_id: int
    revision: int
    start_time: int
    evaluator: str
    status: str
    score: float | None
    passed: bool | None
    reason: str | None
    agent: str | None
    model: str | None
    version: str | None
    environment: str | None
    evaluator_version: int
    level: str
    span_id: str | None
    target: str | None
    created_at: int
    params: str
    explanation: str
    prompt: str | None
    reply: str | None
    conversation: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cached: bool | None


def finding_fields(check: Check, target: Target, outcome: Outcome) -> dict[str, Any]:
    exchange = outcome.exchange
    usage = exchange and exchange.usage
    return {
        "evaluator": check.name,
        "evaluator_version": check.version,
        "level": check.level,
        "span_id": target.span_id,
        "target": target.label,
        "status": outcome.status,
        "score": outcome.score,
        "passed": outcome.passed,
        "reason": outcome.reason,
        "explanation": outcome.explanation,
        "params": check.params_json,
        "prompt": exchange and exchange.prompt,
        "reply": exchange and exchange.reply,
        "input_tokens": usage and usage.input_tokens,
        "output_tokens": usage and usage.output_tokens,
        "cost_usd": usage and usage.cost_usd,
        "cached": usage and usage.cached,
    }


def result_row(
    monitor_id: int, run_id: int, subject: Any, check: Check, target: Target, outcome: Outcome, now: int
) -> ResultRow:
    """`subject` is the trace's row of `summaries`."""
    return ResultRow(
        monitor_id=monitor_id,
        trace_key=subject.trace_key,
        run_id=run_id,
        revision=subject.revision,
        start_time=subject.start_time,
        agent=target.agent,
        model=target.model,
        version=target.run.version if target.run else subject.version,
        environment=subject.environment,
        created_at=now,
        conversation=subject.conversation if check.level == "session" else None,
        **finding_fields(check, target, outcome),
    )
