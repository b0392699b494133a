"""A dry run: how many traces, calls and dollars a monitor would take. It calls no model and stores nothing."""

from collections import Counter
from collections.abc import Iterable
from math import ceil
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, func, select

from tracegrade.collector.chunk_store import TraceLoader, batch_length, size_of
from tracegrade.collector.tables import summaries
from tracegrade.evaluators.judge.template import Prompt
from tracegrade.evaluators.judge.tokens import estimate_tokens
from tracegrade.evaluators.targets import Target
from tracegrade.monitors.checks import Check, JudgeCheck
from tracegrade.monitors.definition import MonitorDefinition
from tracegrade.monitors.judging.verdict_cache import cache_key, find_verdicts
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.subjects import targets_of
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.times import DAY

_SAMPLE = 200
_TYPICAL_REPLY_TOKENS = 200
_SCRAMBLED_KEY = summaries.c.trace_key * 1_327_217_885 % 2_147_483_647  # an even sample, and the same each time


class Cost(BaseModel):
    calls: int = Field(description="Without retries, and without those that the verdict cache can answer.")
    cached_calls: int
    unpriced_calls: int = Field(description="Of `calls`, those to a model that has no price.")
    input_tokens: int
    cost_usd: float | None = Field(description="With replies of a typical length. Null if no call has a price.")
    max_cost_usd: float | None = Field(description="If every reply is as long as `max_tokens` allows.")


class EvaluatorEstimate(Cost):
    name: str
    subjects: int = Field(description="Traces, or at the session level conversations.")


class Workload(Cost):
    traces: int
    evaluators: list[EvaluatorEstimate]
    days_of_budget: int = Field(description="How many daily budgets it takes.")


class Estimate(Workload):
    covers: Literal["stored_traces", "one_day"] = Field(
        description="What it would score at once. With nothing of the past to score, the same as `per_day`."
    )
    per_day: Workload | None = Field(description="For a future monitor, going by the last 24 hours.")


def estimate(
    connection: Connection,
    loader: TraceLoader,
    definition: MonitorDefinition,
    checks: list[Check],
    now: int,
    up_to_key: int | None = None,
) -> Estimate:
    if definition.type == "feedback":
        nothing = Workload(traces=0, evaluators=[], days_of_budget=0, **cost_of(Counter()))
        return Estimate(**dict(nothing), covers="stored_traces", per_day=None)
    as_past = definition.model_copy(update={"type": "past"})
    monitor = Monitor(0, definition.name, as_past, 0, False, MAX_INTEGER if up_to_key is None else up_to_key, None, now)
    wanted = list(monitor.conditions(connection).values())
    per_day = None
    if definition.type == "future":
        last_day = summaries.c.start_time.between(now - DAY, now + DAY)
        per_day = _workload(connection, loader, monitor, checks, [*wanted, last_day], use_cache=False)
        if definition.start is None:
            return Estimate(**dict(per_day), covers="one_day", per_day=per_day)
    stored = _workload(connection, loader, monitor, checks, wanted, use_cache=True)
    return Estimate(**dict(stored), covers="stored_traces", per_day=per_day)


def _workload(
    connection: Connection,
    loader: TraceLoader,
    monitor: Monitor,
    checks: list[Check],
    wanted: list[ColumnElement[bool]],
    use_cache: bool,
) -> Workload:
    total: Counter[str] = Counter()
    evaluators = []
    for check in checks:
        subjects = select(summaries.c.trace_key).where(*wanted, summaries.c.sample < monitor.sample_limit(check.use))
        if check.level == "session":
            firsts = subjects.with_only_columns(func.min(summaries.c.trace_key)).where(
                summaries.c.conversation.is_not(None)
            )
            subjects = select(summaries.c.trace_key).where(
                summaries.c.trace_key.in_(firsts.group_by(summaries.c.conversation))
            )
        count = connection.scalar(select(func.count()).select_from(subjects.subquery())) or 0
        amounts: Counter[str] = Counter()
        if isinstance(check, JudgeCheck) and count:
            query = subjects.add_columns(size_of(summaries.c.trace_key)).order_by(_SCRAMBLED_KEY).limit(_SAMPLE)
            sample = connection.execute(query).all()
            keys = [row.trace_key for row in sample[: batch_length(row.size for row in sample)]]
            targets = (
                target
                for key, trace in loader.load(connection, keys)
                for target in targets_of(connection, loader, check, key, trace)
            )
            calls = calls_for(connection, check, targets, use_cache)
            amounts.update({name: amount * count / len(keys) for name, amount in calls.items()})
        total.update(amounts)
        evaluators.append(EvaluatorEstimate(name=check.name, subjects=count, **cost_of(amounts)))
    limits = monitor.definition
    budgets = (
        (total["cost_usd"], limits.daily_budget_usd),
        (round(total["unpriced_calls"]), limits.daily_budget_calls),
    )
    return Workload(
        traces=connection.scalar(select(func.count()).select_from(summaries).where(*wanted)) or 0,
        evaluators=evaluators,
        days_of_budget=max(ceil(amount / budget) for amount, budget in budgets),
        **cost_of(total),
    )


def calls_for(
    connection: Connection, check: JudgeCheck, targets: Iterable[Target], use_cache: bool
) -> dict[str, float]:
    judge, provider = check.judge, check.provider
    asked = [
        (cache_key(provider, judge.request(prompt)), estimate_tokens(prompt.text))
        for target in targets
        if isinstance(prompt := judge.prepare(target, provider.known_context_tokens()), Prompt)
    ]
    cached = find_verdicts(connection, {key for key, _ in asked}) if use_cache else {}
    paid = [tokens for key, tokens in asked if key not in cached]
    amounts = {"calls": len(paid), "cached_calls": len(asked) - len(paid), "input_tokens": sum(paid)}
    if (price := provider.known_price()) is None:
        return {**amounts, "unpriced_calls": len(paid)}
    longest = judge.params.max_tokens
    return {
        **amounts,
        "cost_usd": price.cost(sum(paid), len(paid) * min(_TYPICAL_REPLY_TOKENS, longest)),
        "max_cost_usd": price.cost(sum(paid), len(paid) * longest),
    }


def cost_of(amounts: Counter[str]) -> dict[str, Any]:
    counts = {name: round(amounts[name]) for name in ("calls", "cached_calls", "unpriced_calls", "input_tokens")}
    has_price = not counts["calls"] or counts["unpriced_calls"] < counts["calls"]
    return counts | {name: round(amounts[name], 6) if has_price else None for name in ("cost_usd", "max_cost_usd")}
