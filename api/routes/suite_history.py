"""Past runs of suites, and their reports."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict

from tracegrade.api.context import Server
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.paging import Page, PageRequest
from tracegrade.suites import history
from tracegrade.suites.reports import html_page, junit_xml
from tracegrade.suites.reports.page import CONTENT_SECURITY_POLICY
from tracegrade.suites.reports.report import Report, SuiteRun
from tracegrade.suites.runs import get_report

router = APIRouter(tags=["Suites"])

RunId = Annotated[int, Path(ge=0, le=MAX_INTEGER)]
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


class ReportRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "junit", "html"] = "json"


@router.get("/suites")
def list_suites(server: Server, page: Annotated[PageRequest, Query()]) -> Page[history.Suite]:
    """The suites that have been run, by name, each with its latest run."""
    with server.database.read() as connection:
        return history.list_suites(connection, page)


@router.get("/suites/{name}/runs")
def list_suite_runs(server: Server, name: str, page: Annotated[PageRequest, Query()]) -> Page[SuiteRun]:
    """A suite's runs, newest first, with the cases that newly fail or pass."""
    with server.database.read() as connection:
        return history.list_runs(connection, name, page)


@router.get(
    "/suite-runs/{run_id}",
    response_model=Report,
    responses={200: {"content": {"application/xml": {}, "text/html": {}}}},
)
def get_suite_run(server: Server, run_id: RunId, asked: Annotated[ReportRequest, Query()]) -> Report | Response:
    """A run's report, as JSON, JUnit XML or a page."""
    with server.database.read() as connection:
        report = get_report(connection, run_id)
    if asked.format == "junit":
        return Response(junit_xml(report), headers=_HEADERS, media_type="application/xml")
    if asked.format == "html":
        return Response(html_page(report), headers=_HEADERS, media_type="text/html")
    return report


@router.delete("/suite-runs/{run_id}", status_code=204)
def delete_suite_run(server: Server, run_id: RunId) -> None:
    """Delete a run. Later runs are then compared with the ones before it."""
    with server.database.write() as connection:
        history.delete_run(connection, run_id)
