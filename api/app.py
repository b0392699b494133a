"""The HTTP application: OTLP, REST and the health checks on one port."""

from fastapi import FastAPI
from starlette.types import ASGIApp

from tracegrade import __version__
from tracegrade.api.access.gate import Gate
from tracegrade.api.access.http import DECLARED_KEY, guard_every_route
from tracegrade.api.body_limit import BodyLimit
from tracegrade.api.context import Context
from tracegrade.api.dashboard.site import add_dashboard
from tracegrade.api.problems import MEDIA_TYPE, Problem, answer_errors_as_problems
from tracegrade.api.routes import (
    alerts,
    as_code,
    calibration,
    compare,
    deletion,
    evalsets,
    evaluators,
    exports,
    feedback,
    health,
    keys,
    monitors,
    providers,
    suite_history,
    suite_runs,
    traces,
    webhooks,
)
from tracegrade.api.write_turns import WRITE_TURN
from tracegrade.collector.ingest import Ingest
from tracegrade.collector.otlp.http import OtlpReceiver


def build_app(context: Context, ingest: Ingest, gate: Gate) -> ASGIApp:
    rest = FastAPI(
        title="Tracegrade",
        version=__version__,
        docs_url=None,  # both of FastAPI's pages load scripts from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": Problem, "description": "A problem document", "content": {MEDIA_TYPE: {}}}},
    )
    rest.state.context = context
    answer_errors_as_problems(rest)
    rest.include_router(health.probes)
    rest.include_router(health.router)
    for module in (
        traces,
        deletion,
        monitors,
        evaluators,
        providers,
        as_code,
        evalsets,
        suite_runs,
        suite_history,
        compare,
        alerts,
        webhooks,
        exports,
        keys,
        feedback,
        calibration,
    ):
        rest.include_router(module.router, prefix="/api/v1", dependencies=[DECLARED_KEY, WRITE_TURN])
    add_dashboard(rest)
    guard_every_route(rest, gate)
    return OtlpReceiver(BodyLimit(rest), ingest, context.refusals, gate.admit_export)


def build_probes(context: Context) -> ASGIApp:
    """All that a worker serves."""
    app = FastAPI(openapi_url=None)
    app.state.context = context
    answer_errors_as_problems(app)
    app.include_router(health.probes)
    return app
