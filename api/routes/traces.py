"""Services, traces and a trace's scores."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tracegrade.api.context import Server
from tracegrade.collector import listing, lookup, traffic
from tracegrade.collector.detail import TraceDetail, describe_trace
from tracegrade.collector.reindexing import Reindexed, reindex_batch
from tracegrade.monitors import scores
from tracegrade.monitors.scores import ScoredTraceRow, TraceScores
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(tags=["Traces"])

_ATTRIBUTE = "attr."
_POLL_SECONDS = 0.2


class TraceQuery(scores.TraceRequest):
    @model_validator(mode="before")
    @classmethod
    def _gather_attributes(cls, query: dict[str, Any]) -> dict[str, Any]:
        attributes = {key.removeprefix(_ATTRIBUTE): value for key, value in query.items() if key.startswith(_ATTRIBUTE)}
        rest = {key: value for key, value in query.items() if not key.startswith(_ATTRIBUTE)}
        return rest | {"attributes": attributes} if attributes else rest


class Wait(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(0, ge=0, le=600, description="Seconds to hold the reply until `state` is `done`.")


@router.get("/services")
def list_services(server: Server, page: Annotated[PageRequest, Query()]) -> Page[listing.Service]:
    """Every `service.name` that has sent a span."""
    with server.database.read() as connection:
        return listing.list_services(connection, page)


@router.get("/services/{name:path}/traffic")
def list_traffic(server: Server, name: str, query: Annotated[traffic.TrafficRequest, Query()]) -> Page[traffic.Traffic]:
    """A service's traces and failed runs in each minute, hour or day. Replays are left out."""
    with server.database.read() as connection:
        return traffic.list_traffic(connection, name, query)


@router.get("/traces")
def list_traces(server: Server, query: Annotated[TraceQuery, Query()]) -> Page[ScoredTraceRow]:
    """Traces, newest or worst first."""
    with server.database.read() as connection:
        return scores.list_traces(connection, query)


@router.get("/traces/{trace_id}")
def get_trace(server: Server, trace_id: str) -> TraceDetail:
    """One trace: what was read from it, and every span."""
    with server.database.read() as connection:
        stored, trace = lookup.read_trace(connection, server.loader, trace_id)
    return describe_trace(stored, trace)


@router.get("/traces/{trace_id}/scores")
async def get_scores(server: Server, request: Request, trace_id: str, query: Annotated[Wait, Query()]) -> TraceScores:
    """A trace's results, and where it stands with each monitor. With `wait`, it need not have arrived yet."""

    def look() -> TraceScores | None:
        with server.database.read() as connection:
            return scores.scores_of_trace(connection, trace_id)

    deadline = time.monotonic() + query.wait
    found = await run_in_threadpool(look)
    while found is None or found.state != "done":
        if (left := deadline - time.monotonic()) <= 0 or server.is_stopping() or await request.is_disconnected():
            break
        await asyncio.sleep(min(left, _POLL_SECONDS))
        async with server.polling_turn:  # however many wait, they take one thread between them
            found = await run_in_threadpool(look)
    if found is None and not query.wait:
        raise lookup.unknown_trace(trace_id)
    return found or scores.awaited_scores(trace_id)


@router.post("/reindex")
def reindex(server: Server, after: Annotated[int, Query(ge=0, le=MAX_INTEGER)] = 0) -> Reindexed:
    """Read one batch of stored traces again, for lists and filters. `tracegrade reindex` does them all."""
    return reindex_batch(server.database, server.loader, after)
