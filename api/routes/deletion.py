"""Deleting traces, with everything that was made from them."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Context, Server
from tracegrade.monitors.references import WhichConversation
from tracegrade.monitors.retention.requests import Deleted, Eraser
from tracegrade.suites.forgetting import forget_replays

router = APIRouter(tags=["Traces"])


@router.delete("/traces/{trace_id}")
def delete_trace(server: Server, trace_id: str) -> Deleted:
    """Delete a trace, with its results, judge prompts, cached verdicts, feedback and labels. Evalsets stay."""
    return _eraser(server).trace(trace_id)


@router.delete("/conversations/{session_id:path}")
def delete_conversation(server: Server, session_id: str, which: Annotated[WhichConversation, Query()]) -> Deleted:
    """Delete every turn of a conversation."""
    return _eraser(server).conversation(session_id, which)


@router.delete("/services/{name:path}")
def delete_service(server: Server, name: str) -> Deleted:
    """Delete every trace that has a span of the service, with other services' spans in it."""
    return _eraser(server).service(name)


def _eraser(server: Context) -> Eraser:
    return Eraser(server.database, server.loader, server.clock, forget_replays)
