"""Label an evaluator's results, see how far it agrees, and try a draft on the labels."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from tracegrade.api.context import Server
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.routes.calibration import try_evaluator
from tracegrade.monitors.calibration.report import CalibrationRequest, calibration
from tracegrade.monitors.calibration.review import ReviewRequest, review_queue
from tracegrade.monitors.calibration.trial import TrialRequest
from tracegrade.monitors.catalogue import entry_named
from tracegrade.monitors.fields import DryRun
from tracegrade.monitors.monitor import monitors_using

router = APIRouter()


@router.get("/evaluators/{name}/review")
def review(request: Request, server: Server, name: str) -> HTMLResponse:
    query = query_as(ReviewRequest, request)
    with server.database.read() as connection:
        return page(
            request,
            "evaluators/review.html",
            evaluator=entry_named(connection, name).view,
            queue=review_queue(connection, name, query).items,
            users=monitors_using(connection, evaluator=name),
            chosen=query.monitor,
        )


@router.get("/evaluators/{name}/calibration")
def calibration_report(request: Request, server: Server, name: str) -> HTMLResponse:
    with server.database.read() as connection:
        evaluator = entry_named(connection, name).view
        found = calibration(connection, name, query_as(CalibrationRequest, request))
    return page(request, "evaluators/calibration.html", evaluator=evaluator, calibration=found)


@router.post("/fragments/evaluators/{name}/try")
async def trial(
    request: Request, server: Server, name: str, body: TrialRequest, query: Annotated[DryRun, Query()]
) -> HTMLResponse:
    reply = await try_evaluator(server, name, body, query)
    return page(request, f"evaluators/{'trial_estimate' if query.dry_run else 'trial'}.html", name=name, trial=reply)
