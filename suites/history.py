"""Past runs, and the cases that changed in each. Nothing here reads a trial."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Row, func, select, true, tuple_

from tracegrade.store.bulk import insert_rows, one_of
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import to_rfc3339
from tracegrade.suites.reports.report import SuiteRun
from tracegrade.suites.tables import suite_cases, suite_runs

RunRow = Row[*tuple[Any, ...]]
_UNFINISHED = {"verdict": "unfinished", "counts": None}


class Suite(BaseModel):
    name: str
    latest_run: SuiteRun


def list_suites(connection: Connection, request: PageRequest) -> Page[Suite]:
    latest = select(suite_runs).where(
        suite_runs.c.id.in_(select(func.max(suite_runs.c.id)).group_by(suite_runs.c.suite))
    )
    page = fetch_page(connection, latest, [suite_runs.c.suite], request, lambda row: row, descending=False)
    suites = [Suite(name=run.suite, latest_run=run) for run in described(connection, page.items)]
    return Page(items=suites, next_cursor=page.next_cursor)


def list_runs(connection: Connection, suite: str, request: PageRequest) -> Page[SuiteRun]:
    query = select(suite_runs).where(suite_runs.c.suite == suite)
    page = fetch_page(connection, query, [suite_runs.c.id], request, lambda row: row)
    if not page.items and not request.cursor:
        raise NotFound(f"No suite named {suite!r} has been run.")
    return Page(items=described(connection, page.items), next_cursor=page.next_cursor)


def run_row(connection: Connection, run_id: int, *, lock: bool = False) -> RunRow:
    query = select(suite_runs).where(suite_runs.c.id == min(max(run_id, 0), MAX_INTEGER))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFound(f"There is no suite run {run_id}.")
    return row


def described(connection: Connection, rows: Sequence[RunRow]) -> list[SuiteRun]:
    runs = {
        row.id: SuiteRun(
            id=row.id,
            suite=row.suite,
            commit=row.git_commit,
            is_partial=row.is_partial,
            targets=row.gates,
            started_at=to_rfc3339(row.started_at),
            finished_at=None if row.finished_at is None else to_rfc3339(row.finished_at),
            newly_failing=[],
            newly_passing=[],
            **row.outcome or _UNFINISHED,
        )
        for row in rows
    }
    case = suite_cases.c
    changes = select(case.thread, case.run_id, case.passed).where(case.changed == true(), one_of(case.run_id, runs))
    for thread, run_id, passed in sorted(map(tuple, connection.execute(changes))):
        (runs[run_id].newly_passing if passed else runs[run_id].newly_failing).append(thread)
    return list(runs.values())


def add_cases(connection: Connection, run: RunRow, passed: Mapping[str, bool]) -> None:
    insert_rows(connection, suite_cases, [(run.id, thread, run.suite, ok, False) for thread, ok in passed.items()])
    _mark_changes(connection, suite_cases.c.run_id == run.id)
    _mark_changes(connection, _next_after(run))  # a run that started later may have finished sooner


def delete_run(connection: Connection, run_id: int) -> None:
    _mark_changes(connection, _next_after(run_row(connection, run_id, lock=True)), ignoring=run_id)
    connection.execute(suite_runs.delete().where(suite_runs.c.id == run_id))


def _next_after(run: RunRow) -> ColumnElement[bool]:
    """For each of the run's cases, its next row."""
    own, later = suite_cases.alias("own"), suite_cases.alias("later")
    following = select(func.min(later.c.run_id)).where(
        later.c.suite == run.suite, later.c.thread == own.c.thread, later.c.run_id > run.id
    )
    rows = select(following.scalar_subquery(), own.c.thread).where(own.c.run_id == run.id)
    return tuple_(suite_cases.c.run_id, suite_cases.c.thread).in_(rows)


def _mark_changes(connection: Connection, rows: ColumnElement[bool], ignoring: int | None = None) -> None:
    case, earlier = suite_cases.c, suite_cases.alias("earlier").c
    before = (
        select(earlier.passed)
        .where(earlier.suite == case.suite, earlier.thread == case.thread, earlier.run_id < case.run_id)
        .where(earlier.run_id != ignoring)
        .order_by(earlier.run_id.desc())
        .limit(1)
    )
    changed = func.coalesce(before.scalar_subquery(), case.passed) != case.passed
    connection.execute(suite_cases.update().where(rows).values(changed=changed))
