"""Labels, and how far an evaluator agrees with them."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from tracegrade.api.context import Server
from tracegrade.monitors.calibration import labels
from tracegrade.monitors.calibration.labels import LabelRequest, NewLabel, StoredLabel
from tracegrade.monitors.calibration.report import Calibration, CalibrationRequest, calibration
from tracegrade.monitors.calibration.review import ReviewQueue, ReviewRequest, review_queue
from tracegrade.monitors.calibration.trial import Trial, TrialEstimate, TrialRequest, plan_trial, run_trial
from tracegrade.monitors.fields import DryRun
from tracegrade.store.paging import Page

router = APIRouter(tags=["Calibration"])


@router.post("/labels", status_code=201)
def give_label(server: Server, label: NewLabel) -> StoredLabel:
    """Say what an evaluator should have said. A target's earlier label is replaced."""
    with server.database.read() as connection:
        checked = labels.checked_label(connection, server.loader, label)
    with server.database.write() as connection:
        return labels.save_label(connection, checked, server.clock())


@router.get("/labels")
def list_labels(server: Server, query: Annotated[LabelRequest, Query()]) -> Page[StoredLabel]:
    """Labels, newest first."""
    with server.database.read() as connection:
        return labels.list_labels(connection, query)


@router.delete("/labels/{label_id}", status_code=204)
def delete_label(server: Server, label_id: int) -> None:
    """Delete a label, and the verdicts that were kept for it."""
    with server.database.write() as connection:
        labels.delete_label(connection, label_id)


@router.get("/evaluators/{name}/review-queue")
def get_review_queue(server: Server, name: str, query: Annotated[ReviewRequest, Query()]) -> ReviewQueue:
    """Results to label next: as many passes as fails, spread over time."""
    with server.database.read() as connection:
        return review_queue(connection, name, query)


@router.get("/evaluators/{name}/calibration")
def get_calibration(server: Server, name: str, query: Annotated[CalibrationRequest, Query()]) -> Calibration:
    """Agreement with the labels, for each version and judge model."""
    with server.database.read() as connection:
        return calibration(connection, name, query)


@router.post("/evaluators/{name}/try")
async def try_evaluator(
    server: Server, name: str, request: TrialRequest, query: Annotated[DryRun, Query()]
) -> Trial | TrialEstimate:
    """Run a draft on the labelled targets, and save nothing. With `dry_run`, only say what it would cost."""
    if query.dry_run:
        return (await run_in_threadpool(plan_trial, server.database, server.loader, name, request)).estimate
    return await run_trial(server.database, server.loader, server.evaluation, name, request)
