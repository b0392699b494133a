"""Monitors: the list, and each one's figures, results and runs."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from tracegrade.api.context import Server
from tracegrade.api.dashboard.queries import Range, query_as, start_of
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.dashboard.trends import trends_of
from tracegrade.collector.listing import list_services
from tracegrade.monitors.management import get_monitor, list_monitors
from tracegrade.monitors.reports import SeriesRequest, SummaryRequest, summary, time_series
from tracegrade.monitors.runs import list_runs
from tracegrade.monitors.scores import ResultRequest, list_results
from tracegrade.store.paging import PageRequest

router = APIRouter()


@router.get("/monitors")
def monitor_list(request: Request, server: Server, range: Range = "all") -> HTMLResponse:
    period = query_as(SummaryRequest, request, since=start_of(range, server.clock()))
    with server.database.read() as connection:
        monitors = list_monitors(connection, query_as(PageRequest, request), server.clock())
        figures = {each.name: summary(connection, each.name, period).evaluators for each in monitors.items}
    return page(request, "monitors/list.html", monitors=monitors, figures=figures, period=range, since=period.since)


@router.get("/monitors/{name}")
@router.get("/monitors/{name}/")
def monitor_page(request: Request, server: Server, name: str, range: Range = "all") -> HTMLResponse:
    group_by = request.query_params.get("group_by") or "version"
    period = query_as(SummaryRequest, request, since=start_of(range, server.clock()), group_by=group_by)
    with server.database.read() as connection:
        monitor = get_monitor(connection, name, server.clock())
        figures = summary(connection, name, period)
        # Versions of different services are not one line of releases.
        is_one_service = monitor.filter.service or not list_services(connection, PageRequest(limit=1)).next_cursor
        by_version = "version" if is_one_service else None
        series = time_series(connection, name, SeriesRequest(**dict(period) | {"group_by": by_version}))
    return page(
        request,
        "monitors/figures.html",
        monitor=monitor,
        summary=figures,
        period=range,
        query=period,
        trends=trends_of(name, series),
    )


@router.get("/monitors/{name}/results")
def result_list(request: Request, server: Server, name: str) -> HTMLResponse:
    query = query_as(ResultRequest, request)
    with server.database.read() as connection:
        return page(
            request,
            "monitors/results.html",
            monitor=get_monitor(connection, name, server.clock()),
            figures=summary(connection, name, SummaryRequest(since=query.since, until=query.until)).evaluators,
            results=list_results(connection, name, query),
            filters=query.model_dump(mode="json", exclude_none=True, exclude={"limit", "cursor"}),
        )


@router.get("/monitors/{name}/runs")
def run_list(request: Request, server: Server, name: str) -> HTMLResponse:
    with server.database.read() as connection:
        monitor = get_monitor(connection, name, server.clock())
        runs = list_runs(connection, name, query_as(PageRequest, request))
    return page(request, "monitors/runs.html", monitor=monitor, runs=runs)
