"""Monitors, their runs and their results."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from tracegrade.api.context import Server
from tracegrade.monitors import management, reports, runs, scores
from tracegrade.monitors.definition import MonitorDefinition, MonitorEdit
from tracegrade.monitors.estimate import Estimate, estimate
from tracegrade.monitors.fields import DryRun
from tracegrade.monitors.management import MonitorView
from tracegrade.monitors.monitor import monitor_named
from tracegrade.monitors.reports import Series, SeriesRequest, Summary, SummaryRequest
from tracegrade.monitors.result import Result
from tracegrade.monitors.runs import Run, RunRequest
from tracegrade.monitors.scores import ResultRequest
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(prefix="/monitors", tags=["Monitors"])


@router.get("")
def list_monitors(server: Server, page: Annotated[PageRequest, Query()]) -> Page[MonitorView]:
    """Monitors, by name."""
    with server.database.read() as connection:
        return management.list_monitors(connection, page, server.clock())


@router.post("", status_code=201, responses={200: {"model": Estimate, "description": "A dry run"}})
def create_monitor(
    server: Server, definition: MonitorDefinition, query: Annotated[DryRun, Query()], response: Response
) -> MonitorView | Estimate:
    """Create a monitor. A past one starts its run at once. With `dry_run`, only say what it would take."""
    if query.dry_run:
        response.status_code = 200
        with server.database.read() as connection:
            return estimate(connection, server.loader, *management.completed(connection, definition), server.clock())
    with server.database.write() as connection:
        return management.create_monitor(connection, definition, server.clock())


@router.get("/{name}")
def get_monitor(server: Server, name: str) -> MonitorView:
    """One monitor, with its latest run."""
    with server.database.read() as connection:
        return management.get_monitor(connection, name, server.clock())


@router.get("/{name}/estimate")
def estimate_monitor(server: Server, name: str) -> Estimate:
    """A dry run of a saved monitor, on the traces that are stored now."""
    with server.database.read() as connection:
        monitor = monitor_named(connection, name)
        definition, checks = management.completed(connection, monitor.definition)
        return estimate(connection, server.loader, definition, checks, server.clock(), monitor.last_key)


@router.patch("/{name}")
def edit_monitor(server: Server, name: str, edit: MonitorEdit) -> MonitorView:
    """Replace the fields that are given. A past monitor then runs again."""
    with server.database.write() as connection:
        return management.edit_monitor(connection, name, edit, server.clock())


@router.delete("/{name}", status_code=204)
def delete_monitor(server: Server, name: str) -> None:
    """Delete a monitor, with its runs and results."""
    management.delete_monitor(server.database, name, server.clock())


@router.post("/{name}/pause")
def pause_monitor(server: Server, name: str) -> MonitorView:
    """Stop scoring, and keep the place."""
    with server.database.write() as connection:
        return management.set_paused(connection, name, True, server.clock())


@router.post("/{name}/resume")
def resume_monitor(server: Server, name: str) -> MonitorView:
    """Catch up from where the monitor was paused, and go on."""
    with server.database.write() as connection:
        return management.set_paused(connection, name, False, server.clock())


@router.post("/{name}/run", status_code=201)
def run_monitor(server: Server, name: str, request: RunRequest | None = None) -> Run:
    """Start a run without waiting for the interval."""
    with server.database.write() as connection:
        return runs.run_now(connection, name, request or RunRequest(), server.clock())


@router.get("/{name}/runs")
def list_runs(server: Server, name: str, page: Annotated[PageRequest, Query()]) -> Page[Run]:
    """Runs, newest first."""
    with server.database.read() as connection:
        return runs.list_runs(connection, name, page)


@router.get("/{name}/runs/{run_id}")
def get_run(server: Server, name: str, run_id: int) -> Run:
    """One run, with its progress."""
    with server.database.read() as connection:
        return runs.get_run(connection, name, run_id)


@router.post("/{name}/runs/{run_id}/rerun", status_code=201)
def rerun(server: Server, name: str, run_id: int, request: RunRequest | None = None) -> Run:
    """Score a run's traces again, with the monitor as it is now."""
    with server.database.write() as connection:
        return runs.rerun(connection, name, run_id, request or RunRequest(), server.clock())


@router.post("/{name}/runs/{run_id}/cancel")
def cancel_run(server: Server, name: str, run_id: int) -> Run:
    """Stop a run. Its results so far stay."""
    with server.database.write() as connection:
        return runs.cancel_run(connection, name, run_id, server.clock())


@router.get("/{name}/scores")
def list_results(server: Server, name: str, query: Annotated[ResultRequest, Query()]) -> Page[Result]:
    """Results, newest trace first."""
    with server.database.read() as connection:
        return scores.list_results(connection, name, query)


@router.get("/{name}/summary")
def get_summary(server: Server, name: str, query: Annotated[SummaryRequest, Query()]) -> Summary:
    """Each evaluator's counts, mean and pass rate."""
    with server.database.read() as connection:
        return reports.summary(connection, name, query)


@router.get("/{name}/timeseries")
def get_timeseries(server: Server, name: str, query: Annotated[SeriesRequest, Query()]) -> Series:
    """The summary for each minute, hour or day, oldest first."""
    with server.database.read() as connection:
        return reports.time_series(connection, name, query)
