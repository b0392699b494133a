"""How to connect an agent, and whether its traces are getting through."""

import tomllib
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from tracegrade.api.context import Server
from tracegrade.api.dashboard.arrivals import fault_of
from tracegrade.api.dashboard.rendering import page
from tracegrade.collector.listing import all_services
from tracegrade.evaluators.suggestions import choices
from tracegrade.store.errors import Invalid

router = APIRouter()

FRAMEWORKS = tomllib.loads((Path(__file__).parents[1] / "frameworks.toml").read_text())
_LATEST_SERVICES = 5


@router.get("/connect")
def connect(server: Server, request: Request) -> HTMLResponse:
    chosen = request.query_params.get("framework") or next(iter(FRAMEWORKS))
    if chosen not in FRAMEWORKS:
        raise Invalid("framework", f"There is no such framework. {choices(chosen, FRAMEWORKS)}")
    with server.database.read() as connection:
        services = all_services(connection)
        latest = sorted(services, key=lambda service: -service.last_seen)[:_LATEST_SERVICES]
        faults = {service.name: fault_of(connection, service.name) for service in latest}
    return page(
        request,
        "overview/connect.html",
        frameworks=FRAMEWORKS,
        chosen=chosen,
        address=str(request.base_url).rstrip("/"),
        services=latest,
        faults=faults,
        refusals=server.refusals.recent(),
    )
