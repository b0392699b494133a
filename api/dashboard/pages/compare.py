"""Two versions or time ranges of a service, side by side."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from tracegrade.api.context import Server
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.collector.listing import all_services, rows_by_id
from tracegrade.monitors.compare.comparison import compare
from tracegrade.monitors.compare.sides import CompareRequest
from tracegrade.monitors.compare.versions import VersionRequest, list_versions
from tracegrade.store.errors import Invalid

router = APIRouter()

_TIMES = ("baseline_since", "baseline_until", "candidate_since", "candidate_until")
_NO_OFFSET = re.compile(r"[\d-]+T[\d:.]+")
_PROMINENCE = ("worse", "changed", "better", "no_clear_change", "too_little_data")


@router.get("/compare")
def comparison(request: Request, server: Server, service: str = "") -> Response:
    with server.database.read() as connection:
        services = all_services(connection)
        if not service and len(services) != 1:
            return page(request, "alerts/choose_service.html", services=services)
        service = service or services[0].name
        versions = list_versions(connection, service, VersionRequest.model_validate({})).items[::-1]
        try:
            status, shown = 200, _compared(connection, service, _asked(request))
        except Invalid as mistake:
            status, shown = 422, {"mistake": mistake}
    return page(request, "alerts/compare.html", status, service=service, versions=versions, **shown)


def _asked(request: Request) -> CompareRequest:
    """A browser's time field gives no offset. Ours are in UTC."""
    times = {name: request.query_params.get(name, "") for name in _TIMES}
    in_utc = {name: f"{time}Z" for name, time in times.items() if _NO_OFFSET.fullmatch(time)}
    return query_as(CompareRequest, request, **in_utc)


def _compared(connection: Connection, service: str, asked: CompareRequest) -> dict[str, Any]:
    found = compare(connection, service, asked)
    signals = sorted(found.signals, key=lambda each: _PROMINENCE.index(each.verdict))
    trace_ids = {trace_id for each in signals for trace_id in (*each.baseline.trace_ids, *each.candidate.trace_ids)}
    return {"comparison": found, "signals": signals, "examples": rows_by_id(connection, trace_ids)}
