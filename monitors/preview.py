"""Try an evaluator on a stored trace, and keep nothing."""

import asyncio
from typing import Any

from pydantic import BaseModel, Field

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.lookup import read_trace
from tracegrade.evaluators.targets import Level, Target
from tracegrade.monitors.catalogue import entry_named
from tracegrade.monitors.checks import Check
from tracegrade.monitors.custom_evaluators import EvaluatorEdit
from tracegrade.monitors.definition import EvaluatorUse
from tracegrade.monitors.direct import DirectEvaluation
from tracegrade.monitors.drafts import check_to_try, draft_entry
from tracegrade.monitors.fields import Definition, Label
from tracegrade.monitors.result import Finding, finding_fields
from tracegrade.monitors.subjects import targets_of
from tracegrade.store.database import Database

_MAX_TARGETS = 50


class PreviewRequest(Definition):
    trace_id: str
    params: dict[str, Any] = Field(default_factory=dict)
    level: Level | None = None
    agents: list[Label] = Field(default_factory=list, max_length=100)


class DraftPreviewRequest(PreviewRequest):
    draft: EvaluatorEdit = Field(description="A judge or a code evaluator, as for POST. It needs no name.")


class Preview(BaseModel):
    items: list[Finding] = Field(description=f"The outcomes on the first {_MAX_TARGETS} targets.")
    prompt: str | None = Field(description="The first prompt that was sent to a judge.")


async def preview(
    database: Database, loader: TraceLoader, evaluation: DirectEvaluation, name: str, request: PreviewRequest
) -> Preview:
    """With a `DraftPreviewRequest`, `name` is only what its outcomes are called."""

    def prepare() -> tuple[Check, list[Target]]:
        draft = None
        if isinstance(request, DraftPreviewRequest):
            draft = draft_entry(name, request.draft, request.level or "trace")
        with database.read() as connection:
            entry = draft or entry_named(connection, name)
            use = EvaluatorUse(evaluator=name, **request.model_dump(exclude={"trace_id", "draft"}))
            check = check_to_try(connection, entry, use)
            stored, trace = read_trace(connection, loader, request.trace_id)
            return check, targets_of(connection, loader, check, stored.key, trace)[:_MAX_TARGETS]

    check, targets = await asyncio.to_thread(prepare)
    outcomes = await evaluation.run(check, targets)
    items = [Finding(**finding_fields(check, *pair)) for pair in zip(targets, outcomes, strict=True)]
    return Preview(items=items, prompt=next((item.prompt for item in items if item.prompt), None))
