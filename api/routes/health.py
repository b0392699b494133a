"""The routes outside /api/v1."""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from tracegrade import __version__
from tracegrade.api.context import Server
from tracegrade.api.metrics import exposition
from tracegrade.collector.refusals import Refusal
from tracegrade.collector.settling import last_settled_seq

router = APIRouter(tags=["Server"])
probes = APIRouter(tags=["Server"])


class Health(BaseModel):
    status: str = "ok"


class About(BaseModel):
    name: str = "Tracegrade"
    version: str = __version__
    api: str = "/api/v1"
    openapi: str = "/openapi.json"
    refused_exports: list[Refusal] = Field(description="The latest reasons for which exports were refused.")


@router.get("/api/v1/status")
async def about(server: Server) -> About:
    """What this server is, and why it has refused any exports."""
    return About(refused_exports=server.refusals.recent())


@probes.get("/healthz")
async def healthz() -> Health:
    """The process is up."""
    return Health()


@probes.get("/readyz")
def readyz(server: Server) -> Health:
    """The database answers, and the worker is running."""
    with server.database.read() as connection:
        last_settled_seq(connection)
    if not server.is_working():
        raise HTTPException(503, "The worker process is not running.")
    return Health()


@router.get("/metrics", response_class=Response)
def metrics(server: Server) -> Response:
    """Scores, alerts, queues and spending, in Prometheus's text format."""
    return Response(exposition(server.database, server.clock()), media_type=CONTENT_TYPE_LATEST)
