"""Suites, the history of one, and a run's report."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from fastapi import APIRouter, Request, Response

from tracegrade.api.context import Server
from tracegrade.api.dashboard.charts import Frame, Mark, Point
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import link, page
from tracegrade.api.routes.suite_history import RunId
from tracegrade.store.bulk import grouped
from tracegrade.store.paging import Page, PageRequest, page_by_name
from tracegrade.store.times import to_nanoseconds
from tracegrade.suites import history
from tracegrade.suites.reports import wording
from tracegrade.suites.reports.failures import failures
from tracegrade.suites.reports.report import SuiteRun, causes
from tracegrade.suites.runs import get_case, get_report

router = APIRouter()

Item = TypeVar("Item")
_HELPERS = {"wording": wording, "nanoseconds": to_nanoseconds}
_TICKS = 6


@router.get("/suites")
def suites(request: Request, server: Server) -> Response:
    with server.database.read() as connection:
        found = history.list_suites(connection, query_as(PageRequest, request))
    return page(request, "suites/list.html", 200, suites=found, **_HELPERS)


@router.get("/suites/{name}")
def suite(request: Request, server: Server, name: str) -> Response:
    with server.database.read() as connection:
        runs = history.list_runs(connection, name, query_as(PageRequest, request))
    rated = [run for run in reversed(runs.items) if run.counts and run.counts.evaluated and not run.is_partial]
    chart = {
        "frame": Frame(0, len(rated) - 1),
        "points": [_point(index, run) for index, run in enumerate(rated)],
        "ticks": [Mark(index, f"#{run.id}") for index, run in enumerate(rated)][:: -(len(rated) // _TICKS + 1)],
        "targets": rated[-1].targets if rated else None,
    }
    return page(request, "suites/history.html", 200, name=name, runs=runs, **chart, **_HELPERS)


@router.get("/suite-runs/{run_id}")
def suite_run(
    request: Request,
    server: Server,
    run_id: RunId,
    show: Literal["failures", "cases"] | None = None,
    case: str | None = None,
) -> Response:
    with server.database.read() as connection:
        if case is not None:
            run, trials = get_case(connection, run_id, case)
            return page(request, "suites/case.html", 200, report=run, case=case, trials=trials, **_HELPERS)
        report = get_report(connection, run_id)
    cases = grouped(report.trials, lambda trial: trial.thread)
    show = show or ("failures" if report.counts.failed else "cases")
    listed: Sequence[object] = failures(report) if show == "failures" else list(cases.values())
    shown = _page_of(listed, query_as(PageRequest, request))
    unchecked = causes([trial for trial in report.trials if trial.status == "unchecked"])
    return page(request, "suites/run.html", 200, report=report, show=show, shown=shown, unchecked=unchecked, **_HELPERS)


def _point(index: int, run: SuiteRun) -> Point:
    rate = run.counts.pass_rate if run.counts else None
    title = f"Run {run.id}: {wording.percent(rate)}" + (f", {wording.commit_name(run.commit)}" if run.commit else "")
    return Point(index, rate or 0, title=title, href=link("suite-runs", run.id))


def _page_of(items: Sequence[Item], request: PageRequest) -> Page[Item]:
    places = page_by_name(range(len(items)), "{:09d}".format, request)
    return Page(items=[items[place] for place in places.items], next_cursor=places.next_cursor)
