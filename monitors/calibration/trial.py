"""Try a draft, or other params, on an evaluator's labelled targets, beside the evaluator as it is. Nothing is saved."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader, batch_length
from tracegrade.collector.tables import traces
from tracegrade.evaluators.outcomes import Outcome, Usage
from tracegrade.evaluators.targets import Level, Target
from tracegrade.monitors.calibration.labels import StoredLabel, label_in
from tracegrade.monitors.calibration.report import CalibrationReport, Setup, labels_of, report, verdicts_by_setup
from tracegrade.monitors.catalogue import Entry, entry_named
from tracegrade.monitors.checks import Check, JudgeCheck, check_of
from tracegrade.monitors.custom_evaluators import EvaluatorEdit
from tracegrade.monitors.definition import Dollars, EvaluatorUse
from tracegrade.monitors.direct import DirectEvaluation
from tracegrade.monitors.drafts import check_to_try, draft_entry
from tracegrade.monitors.estimate import Cost, calls_for, cost_of
from tracegrade.monitors.fields import Definition, require_same_name
from tracegrade.monitors.monitor import monitors_using
from tracegrade.monitors.subjects import conversation_of, targets_of, turns_of
from tracegrade.store.bulk import grouped, one_of
from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, Invalid

_AT_ONCE = 50
_ERRORS_THAT_STOP = 10  # with nothing else in their batch, as from a dead provider or an endless loop


class TrialRequest(Definition):
    draft: EvaluatorEdit | None = Field(None, description="As for PUT. With none, only `params` are tried.")
    params: dict[str, Any] = Field(default_factory=dict, description="Over those of the monitor that runs it.")
    monitor: str | None = Field(None, description="By default, the first that runs the evaluator.")
    limit: int = Field(100, ge=1, le=500, description="How many labels, from the latest.")
    budget_usd: Dollars = Field(10, description="It is refused if the estimate's `max_cost_usd` is above this.")


class TrialEstimate(Cost):
    labels: int
    labels_left_out: int = Field(description="Beyond the `limit`, or at another level.")


class ChangedVerdict(BaseModel):
    label: StoredLabel
    current_explanation: str
    draft_explanation: str


class Spent(BaseModel):
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = Field(description="Null if the model has no price.")


class Trial(BaseModel):
    draft: CalibrationReport
    current: CalibrationReport
    fixed: list[ChangedVerdict] = Field(
        description="The current version disagrees with the label, and the draft agrees."
    )
    broken: list[ChangedVerdict] = Field(
        description="The current version agrees, and the draft disagrees, skips or errs."
    )
    usage: Spent
    estimate: TrialEstimate


@dataclass(frozen=True, slots=True)
class _Side:
    check: Check
    setup: Setup
    verdicts: dict[int, Any]  # by the label's id


@dataclass(frozen=True, slots=True)
class Plan:
    batches: list[Sequence[Any]]  # of labels
    draft: _Side
    current: _Side
    estimate: TrialEstimate


def plan_trial(database: Database, loader: TraceLoader, name: str, request: TrialRequest) -> Plan:
    """The current version is asked only about the targets on which it has no stored answer."""
    draft, current = _checks(database, name, request)
    with database.read() as connection:
        every_label = labels_of(connection, name)
        if not (labelled := [row for row in every_label if row.level == current.level][: request.limit]):
            raise Conflict(f"'{name}' has no labels at the level {current.level}. Give some with POST /api/v1/labels.")
        stored = verdicts_by_setup(connection, name, every_label).get(setup := _setup(current, current.version), {})
        answered = {label_id: verdict for label_id, verdict in stored.items() if verdict.status != "error"}
        sides = _Side(draft, _setup(draft, None), {}), _Side(current, setup, answered)
        batches = list(_batches(connection, labelled))
        amounts: Counter[str] = Counter()
        for side in sides:
            if isinstance(side.check, JudgeCheck):
                targets = (each for batch in batches for each in _unanswered(connection, loader, side, batch).values())
                amounts.update(calls_for(connection, side.check, targets, use_cache=False))
    left_out = len(every_label) - len(labelled)
    return Plan(batches, *sides, TrialEstimate(**cost_of(amounts), labels=len(labelled), labels_left_out=left_out))


async def run_trial(
    database: Database, loader: TraceLoader, evaluation: DirectEvaluation, name: str, request: TrialRequest
) -> Trial:
    plan = await asyncio.to_thread(plan_trial, database, loader, name, request)
    if (most := plan.estimate.max_cost_usd or 0) > request.budget_usd:
        raise Invalid("budget_usd", f"The trial may cost up to {most:.3g} USD. Raise this, or lower the limit.")

    def load(side: _Side, batch: Sequence[Any]) -> dict[int, Target]:
        with database.read() as connection:
            return _unanswered(connection, loader, side, batch)

    usage = Usage()
    for side in (plan.draft, plan.current):
        for batch in plan.batches:
            outcomes = await _evaluated(evaluation, side.check, await asyncio.to_thread(load, side, batch))
            side.verdicts.update(outcomes)
            usage = sum((outcome.exchange.usage for outcome in outcomes.values() if outcome.exchange), usage)
            if len(outcomes) >= _ERRORS_THAT_STOP and all(outcome.status == "error" for outcome in outcomes.values()):
                break
    return await asyncio.to_thread(_compared, plan, usage)


async def _evaluated(evaluation: DirectEvaluation, check: Check, targets: dict[int, Target]) -> dict[int, Outcome]:
    """A check is run on the targets of one trace at a time."""
    groups = grouped(targets, lambda label_id: targets[label_id].trace.trace_id).values()
    answers = await asyncio.gather(*(evaluation.run(check, [targets[each] for each in group]) for group in groups))
    return dict(zip(chain(*groups), chain(*answers), strict=True))


def _checks(database: Database, name: str, request: TrialRequest) -> tuple[Check, Check]:
    """The draft's and the current version's. A param that one of them does not have is left to the other."""
    with database.read() as connection:
        entry = entry_named(connection, name)
        in_use = _use_in_a_monitor(connection, name, request.monitor)
    level: Level = (in_use and in_use.level) or entry.levels[0]
    inherited = in_use.params if in_use else {}
    draft = entry
    if request.draft:
        draft = draft_entry(name, request.draft, level)
        require_same_name(request.draft.name, name)
        if level not in draft.levels:
            raise Invalid("draft.level", f"The labels are for the level {level}, so the draft must be too.")
    # Another provider brings its own model.
    base = {key: value for key, value in inherited.items() if key != "model" or "provider" not in request.params}
    tried = _known_to(draft, base) | request.params
    use = EvaluatorUse(evaluator=name, level=level, params=tried)
    with database.read() as connection:
        as_it_is = use.model_copy(update={"params": inherited if in_use else _known_to(entry, request.params)})
        return check_to_try(connection, draft, use), check_of(connection, entry, as_it_is)


def _use_in_a_monitor(connection: Connection, name: str, wanted: str | None) -> EvaluatorUse | None:
    for monitor in monitors_using(connection, evaluator=name):
        if wanted in (None, monitor.name):
            return next(use for use in monitor.definition.evaluators if use.evaluator == name)
    if wanted is not None:
        raise Invalid("monitor", f"No monitor named '{wanted[:128]}' runs '{name}'.")
    return None


def _known_to(entry: Entry, params: dict[str, Any]) -> dict[str, Any]:
    known = {field.alias or name for name, field in entry.params_model.model_fields.items()}
    return {name: value for name, value in params.items() if name in known}


def _setup(check: Check, version: int | None) -> Setup:
    model = check.provider.model if isinstance(check, JudgeCheck) else None
    return Setup.of(version, check.level, model, check.params_json)


def _batches(connection: Connection, labelled: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """So many at a time that their traces fit in memory."""
    of_traces = select(traces.c.key, traces.c.size).where(one_of(traces.c.key, {row.trace_key for row in labelled}))
    sizes = dict(connection.execute(of_traces).all())
    for row in (row for row in labelled if row.level == "session"):
        sizes[row.trace_key] = sum(turn.size for turn in turns_of(connection, row.trace_key))
    while labelled:
        length = batch_length(sizes[row.trace_key] for row in labelled[:_AT_ONCE])
        yield labelled[:length]
        labelled = labelled[length:]


def _unanswered(connection: Connection, loader: TraceLoader, side: _Side, batch: Sequence[Any]) -> dict[int, Target]:
    """By the label's id. A conversation is taken as far as it had gone when it was labelled."""
    wanted = [row for row in batch if row.id not in side.verdicts]
    if side.check.level == "session":
        return {
            row.id: conversation_of(connection, loader, turns[: keys.index(row.trace_key) + 1])[1]
            for row in wanted
            for turns in [turns_of(connection, row.trace_key)]
            if row.trace_key in (keys := [turn.trace_key for turn in turns])
        }
    found = {
        (key, target.span_id): target
        for key, trace in loader.load(connection, {row.trace_key for row in wanted})
        for target in targets_of(connection, loader, side.check, key, trace)
    }
    # Where a whole trace is skipped, its one target has no span.
    targets = {row.id: found.get((row.trace_key, row.span_id)) or found.get((row.trace_key, None)) for row in wanted}
    return {label_id: target for label_id, target in targets.items() if target}


def _compared(plan: Plan, usage: Usage) -> Trial:
    labelled = [row for batch in plan.batches for row in batch]
    fixed: list[ChangedVerdict] = []
    broken: list[ChangedVerdict] = []
    for row in labelled:
        before, after = plan.current.verdicts.get(row.id), plan.draft.verdicts.get(row.id)
        if before is None or after is None or before.status != "scored":
            continue
        if (before.passed == row.passed) != (after.passed == row.passed):
            change = ChangedVerdict(
                label=label_in(row), current_explanation=before.explanation, draft_explanation=after.explanation
            )
            (fixed if after.passed == row.passed else broken).append(change)
    draft, current = (report(side.setup, labelled, side.verdicts, len(labelled)) for side in (plan.draft, plan.current))
    spent = Spent(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cost_usd=usage.cost_usd)
    return Trial(draft=draft, current=current, fixed=fixed, broken=broken, usage=spent, estimate=plan.estimate)
