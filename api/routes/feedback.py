"""Scores that applications post themselves."""

from typing import Annotated

from fastapi import APIRouter, Query

from tracegrade.api.context import Server
from tracegrade.monitors.feedback import storage
from tracegrade.monitors.feedback.storage import Feedback, FeedbackRequest
from tracegrade.monitors.feedback.vote import Vote, Votes
from tracegrade.store.paging import Page

router = APIRouter(prefix="/feedback", tags=["Feedback"])


@router.post("", status_code=201)
def post_feedback(server: Server, vote: Vote) -> Feedback:
    """Score a trace or a conversation, which need not have arrived yet. The same vote again replaces the first."""
    with server.database.write() as connection:
        return storage.post_feedback(connection, vote, server.clock())


@router.post("/batch", status_code=201)
def post_feedback_batch(server: Server, votes: Votes) -> Page[Feedback]:
    """Many votes, of which all or none are stored."""
    with server.database.write() as connection:
        return Page(items=storage.post_votes(connection, votes.items, server.clock()), next_cursor=None)


@router.get("")
def list_feedback(server: Server, query: Annotated[FeedbackRequest, Query()]) -> Page[Feedback]:
    """Feedback, newest first, with what is still waiting for its trace."""
    with server.database.read() as connection:
        return storage.list_feedback(connection, query)


@router.delete("/{feedback_id}", status_code=204)
def delete_feedback(server: Server, feedback_id: int) -> None:
    """Take back a vote, and its result."""
    with server.database.write() as connection:
        storage.delete_feedback(connection, feedback_id)
