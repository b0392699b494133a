"""Try an evaluator on a stored trace, and keep nothing."""

import asyncio
from typing import Any

from pydantic import BaseModel, Field

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.lookup import read_trace
from tracegrade.evaluators.targets import Level, Target
from tracegrade.monitors.catalogue import get_evaluator
from tracegrade.monitors.checks import Check, RuleCheck, resolve_check
from tracegrade.monitors.definition import EvaluatorUse, Label
from tracegrade.monitors.fields import Definition
from tracegrade.monitors.judge_client import LiteLlmClient
from tracegrade.monitors.result import Finding, finding_fields
from tracegrade.store.database import Database

_MAX_TARGETS = 50


class PreviewRequest(Definition):
    trace_id: str
    params: dict[str, Any] = Field(default_factory=dict)
    level: Level | None = None
    agents: list[Label] = Field(default_factory=list, max_length=100)


class Preview(BaseModel):
    items: list[Finding] = Field(description=f"The outcomes on the first {_MAX_TARGETS} targets.")
    prompt: str | None = Field(description="The first prompt that was sent to a judge.")


async def preview(database: Database, loader: TraceLoader, name: str, request: PreviewRequest) -> Preview:
    def prepare() -> tuple[Check, list[Target]]:
        with database.read() as connection:
            get_evaluator(connection, name)
            check = resolve_check(connection, EvaluatorUse(evaluator=name, **request.model_dump(exclude={"trace_id"})))
            _, trace = read_trace(connection, loader, request.trace_id)
        return check, check.targets(trace)[:_MAX_TARGETS]

    check, targets = await asyncio.to_thread(prepare)
    if isinstance(check, RuleCheck):
        outcomes = await asyncio.to_thread(lambda: [check.rule.run(target) for target in targets])
    else:
        client = LiteLlmClient(check.provider, asyncio.Semaphore(check.provider.max_concurrency))
        outcomes = await asyncio.gather(*(check.judge.run(target, client) for target in targets))
    items = [Finding(**finding_fields(check, *pair)) for pair in zip(targets, outcomes, strict=True)]
    return Preview(items=items, prompt=next((item.prompt for item in items if item.prompt), None))
