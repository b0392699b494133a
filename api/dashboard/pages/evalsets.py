"""Evalsets, their cases, and the editor of one."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tracegrade.api.context import Server
from tracegrade.api.dashboard.queries import query_as
from tracegrade.api.dashboard.rendering import page
from tracegrade.store.paging import PageRequest
from tracegrade.suites.evalsets import storage
from tracegrade.suites.evalsets.model import Thread, Turn
from tracegrade.suites.evalsets.typed_calls import calls_text

router = APIRouter(prefix="/evalsets")

_BLANK_TURN = Turn(message="")


@router.get("")
def evalsets(request: Request, server: Server) -> Response:
    with server.database.read() as connection:
        found = storage.list_evalsets(connection, query_as(PageRequest, request))
    return page(request, "evalsets/list.html", evalsets=found)


@router.get("/{name}")
def evalset(request: Request, server: Server, name: str) -> Response:
    asked = query_as(storage.ThreadRequest, request)
    with server.database.read() as connection:
        summary, threads = storage.summary_of(connection, name), storage.list_threads(connection, name, asked)
    return page(request, "evalsets/one.html", evalset=summary, threads=threads, asked=asked, calls_text=calls_text)


@router.get("/{name}/case")
def case(
    request: Request, server: Server, name: str, thread_id: Annotated[str | None, Query(alias="id")] = None
) -> Response:
    """With no id, a new one."""
    with server.database.read() as connection:
        if thread_id:
            thread = storage.get_thread(connection, name, thread_id)
        else:
            storage.summary_of(connection, name)
            thread = Thread.model_construct(id="", turns=[_BLANK_TURN])
    return page(request, "evalsets/case.html", name=name, thread=thread, blank=_BLANK_TURN, calls_text=calls_text)
