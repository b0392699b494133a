"""A run from its plan to its report."""

import json
from collections.abc import Mapping

import zstandard
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, func, select

from tracegrade.store.bulk import insert_rows
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.suites.history import RunRow, add_cases, described, run_row
from tracegrade.suites.plan import Gates, PlannedTrial, RunPlan
from tracegrade.suites.reports.report import Report, SuiteRun, build_report
from tracegrade.suites.results import TrialResult
from tracegrade.suites.tables import suite_runs, suite_trials
from tracegrade.suites.verdict import count, count_by_case, decided_cases, judge_gates, overall_verdict

__all__ = [
    "Report",
    "decode_results",
    "finish_run",
    "get_case",
    "get_report",
    "planned_trial",
    "record_trial",
    "start_run",
]

Decoded = Mapping[bytes, TrialResult]  # by the stored bytes, so that a result which is replaced meanwhile is read anew


def start_run(connection: Connection, plan: RunPlan, now: int) -> int:
    if len({trial.session_id for trial in plan.trials}) < len(plan.trials):
        raise Invalid("trials", "Give each trial a session id of its own.")
    run = suite_runs.insert().values(
        suite=plan.suite,
        git_commit=plan.commit and plan.commit.model_dump(),
        gates=plan.gates.model_dump(),
        is_partial=plan.is_partial,
        started_at=now,
    )
    run_id: int = connection.execute(run.returning(suite_runs.c.id)).scalar_one()
    rows = [
        (run_id, trial.session_id, position, trial.model_dump_json().encode(), None)
        for position, trial in enumerate(plan.trials)
    ]
    insert_rows(connection, suite_trials, rows)
    return run_id


def planned_trial(connection: Connection, run_id: int, session_id: str, *, lock: bool = False) -> PlannedTrial:
    if run_row(connection, run_id, lock=lock).finished_at is not None:
        raise Conflict(f"Suite run {run_id} is finished, and takes no more trials.")
    plan = connection.scalar(select(suite_trials.c.plan).where(_trial(run_id, session_id)))
    if plan is None:
        raise NotFound(f"Suite run {run_id} has no trial with the session id {session_id!r}.")
    return PlannedTrial.model_validate_json(plan)


def record_trial(connection: Connection, run_id: int, result: TrialResult) -> None:
    """A second result for a session replaces the first. The plan says which thread, and so which gates, it is of."""
    plan = planned_trial(connection, run_id, result.session_id, lock=True)
    fields = result.model_dump() | plan.model_dump(include={"thread", "trial", "tags"})
    # An agent's reply can hold half of a surrogate pair, which no report could then be written with.
    stored = zstandard.compress(json.dumps(fields, ensure_ascii=False).encode(errors="replace"))
    connection.execute(suite_trials.update().where(_trial(run_id, result.session_id)).values(result=stored))


def decode_results(connection: Connection, run_id: int) -> Decoded:
    """Most of the work of `finish_run`, to be done before the write that would hold up ingest."""
    stored = connection.scalars(select(suite_trials.c.result).filter_by(run_id=run_row(connection, run_id).id))
    return {result: _decode(result) for result in stored if result}


def finish_run(connection: Connection, run_id: int, now: int, decoded: Decoded | None = None) -> Report:
    run = run_row(connection, run_id, lock=True)
    trials = _trials(connection, run_id, decoded=decoded)
    if run.finished_at is None:
        verdict = overall_verdict(judge_gates(Gates(**run.gates), trials))
        outcome = {"verdict": verdict, "counts": count(trials).model_dump()}
        connection.execute(
            suite_runs.update().where(suite_runs.c.id == run_id).values(finished_at=now, outcome=outcome)
        )
        add_cases(connection, run, decided_cases(count_by_case(trials)))
    return _report(connection, run_row(connection, run_id), trials)


def get_report(connection: Connection, run_id: int) -> Report:
    return _report(connection, run_row(connection, run_id), _trials(connection, run_id))


def get_case(connection: Connection, run_id: int, thread: str) -> tuple[SuiteRun, list[TrialResult]]:
    """The run, and the trials of one of its cases. No other trial is read."""
    (run,) = described(connection, [run_row(connection, run_id)])
    opening = b'{"thread":' + to_json(thread)  # of its plans
    if not (trials := _trials(connection, run_id, func.substr(suite_trials.c.plan, 1, len(opening)) == opening)):
        raise NotFound(f"Suite run {run_id} has no case '{thread[:256]}'.")
    return run, trials


def _report(connection: Connection, run: RunRow, trials: list[TrialResult]) -> Report:
    return build_report(described(connection, [run])[0], Gates(**run.gates), trials)


def _trial(run_id: int, session_id: str) -> ColumnElement[bool]:
    return (suite_trials.c.run_id == run_id) & (suite_trials.c.session_id == session_id)


def _trials(
    connection: Connection, run_id: int, *only: ColumnElement[bool], decoded: Decoded | None = None
) -> list[TrialResult]:
    trial, known = suite_trials.c, decoded or {}
    query = select(trial.plan, trial.result).where(trial.run_id == run_id, *only).order_by(trial.position)
    return [
        (known.get(result) or _decode(result)) if result else _not_run(plan)
        for plan, result in connection.execute(query)
    ]


def _decode(result: bytes) -> TrialResult:
    return TrialResult(**json.loads(zstandard.decompress(result)))


def _not_run(plan: bytes) -> TrialResult:
    return TrialResult(
        **PlannedTrial.model_validate_json(plan).model_dump(exclude={"trace_ids"}),
        status="error",
        reason="not_run",
        explanation="The run did not get as far as this trial.",
        seconds=0,
        turns=[],
    )
