"""Post, list and delete feedback."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, bindparam, func, select

from tracegrade.collector.settling import last_settled_seq
from tracegrade.collector.tables import settle_counter, traces
from tracegrade.collector.tags import tag
from tracegrade.monitors.definition import MonitorDefinition
from tracegrade.monitors.feedback.attaching import State, attach, rewrite_results
from tracegrade.monitors.feedback.tables import feedback
from tracegrade.monitors.feedback.vote import Vote
from tracegrade.monitors.fields import TraceId, inside
from tracegrade.monitors.management import create_monitor
from tracegrade.monitors.monitor import Monitor, monitor_named, monitor_with_id, select_monitors, update_monitor
from tracegrade.monitors.references import AMBIGUOUS
from tracegrade.store.bulk import one_of
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

MOST_ON_A_SUBJECT = 1000

_FEEDBACK = select(feedback, traces.c.trace_id).outerjoin_from(feedback, traces)
_ANY_OWNER = select(feedback.c.monitor_id).limit(1)
_REPLACE = feedback.update().where(feedback.c.id == bindparam("feedback_id"))


class Feedback(Vote):
    feedback_id: int
    score: float
    state: State = Field(description="Only `attached` feedback counts. The rest is dropped after a time.")
    attached_to: str | None = Field(description="The trace that holds its result.")
    posted_at: Timestamp


class FeedbackRequest(PageRequest):
    trace_id: TraceId | None = Field(None, description="Posted for this trace.")
    session_id: str | None = Field(None, description="Posted for this conversation.")
    name: str | None = None
    passed: bool | None = None
    state: State | None = None


def post_feedback(connection: Connection, vote: Vote, now: int) -> Feedback:
    return post_votes(connection, [vote], now, place="")[0]


def post_votes(connection: Connection, votes: Sequence[Vote], now: int, place: str = "items[{}]") -> list[Feedback]:
    """All or none. `place` is where an error says that a vote is."""
    for index, vote in enumerate(votes):
        with inside(place.format(index)):
            vote.check()
    monitor = _locked_monitor(connection, now)
    ids = _store(connection, monitor, votes, now)
    of_subjects = one_of(feedback.c.subject, {vote.subject for vote in votes})
    crowded = select(feedback.c.subject).where(of_subjects).group_by(feedback.c.subject)
    full = set(connection.scalars(crowded.having(func.count() > MOST_ON_A_SUBJECT)))
    attach(connection, monitor.id, connection.execute(select(feedback).where(one_of(feedback.c.id, ids))).all())

    rows = connection.execute(_FEEDBACK.where(one_of(feedback.c.id, ids))).all()
    by_identity = {row.identity: _view(row) for row in rows}
    by_ballot = {view.ballot: view for view in by_identity.values()}
    views = [by_identity.get(vote.identity) or by_ballot[vote.ballot] for vote in votes]
    for index, view in enumerate(views):
        with inside(place.format(index)):
            if view.subject in full:
                field = "trace_id" if view.trace_id else "session_id"
                raise Invalid(field, f"It may have at most {MOST_ON_A_SUBJECT:,} votes.")
            if view.state == "ambiguous":
                raise Invalid("service", AMBIGUOUS)
    return views


def list_feedback(connection: Connection, request: FeedbackRequest) -> Page[Feedback]:
    subjects = request.model_dump(include={"trace_id", "session_id"}, exclude_none=True)
    wanted = request.model_dump(include={"name", "passed", "state"}, exclude_none=True)
    query = _FEEDBACK.where(
        *(feedback.c.subject == tag(field, value) for field, value in subjects.items()),
        *(feedback.c[column] == value for column, value in wanted.items()),
    )
    if request.state not in (None, "attached"):
        query = query.where(feedback.c.trace_key.is_(None))  # which has an index
    return fetch_page(connection, query, [feedback.c.id], request, _view)


def delete_feedback(connection: Connection, feedback_id: int) -> None:
    monitor = monitor_with_feedback(connection, lock=True)
    if monitor and 0 < feedback_id <= MAX_INTEGER:
        gone = feedback.delete().where(feedback.c.id == feedback_id).returning(feedback.c.trace_key)
        if keys := connection.scalars(gone).all():
            rewrite_results(connection, monitor.id, [key for key in keys if key])
            return
    raise NotFound(f"There is no feedback {feedback_id}.")


def monitor_with_feedback(connection: Connection, *, lock: bool = False) -> Monitor | None:
    """The feedback monitor, if it has any. With none, this is one look at an empty table."""
    monitor_id = connection.scalar(_ANY_OWNER)
    return None if monitor_id is None else monitor_with_id(connection, monitor_id, lock=lock)


def _locked_monitor(connection: Connection, now: int) -> Monitor:
    if monitor := monitor_with_feedback(connection, lock=True):
        return monitor
    connection.execute(select(settle_counter).with_for_update())  # so that two first posts make one monitor
    everyone = select_monitors(connection)
    if (name := next((each.name for each in everyone if each.is_feedback), None)) is None:
        taken = {each.name for each in everyone}
        names = ("feedback" if number == 1 else f"feedback-{number}" for number in count(1))
        name = next(name for name in names if name not in taken)
        create_monitor(connection, MonitorDefinition(name=name, type="feedback"), now)
    monitor = monitor_named(connection, name, lock=True)
    if connection.scalar(_ANY_OWNER) is None:  # nothing moved the cursor while there was nothing to attach
        update_monitor(connection, monitor, cursor=last_settled_seq(connection))
    return monitor


def _store(connection: Connection, monitor: Monitor, votes: Sequence[Vote], now: int) -> list[int]:
    """Returns the ids of the votes' rows. A vote that is sent again as it was changes nothing."""
    latest = {vote.identity: vote for vote in votes}
    these = select(feedback.c.identity, feedback.c.id, feedback.c.posted).where(
        one_of(feedback.c.subject, {vote.subject for vote in votes}), feedback.c.identity.in_(latest)
    )
    stored = {row.identity: row for row in connection.execute(these)}
    new, changed = [], []
    for identity, vote in latest.items():
        posted = vote.model_dump(exclude_defaults=True)
        values = {"score": vote.scaled, "passed": vote.passes, "posted": posted, "posted_at": now}
        if (row := stored.get(identity)) is None:
            keys = {"monitor_id": monitor.id, "subject": vote.subject, "identity": identity, "name": vote.name}
            new.append({**keys, **values, "state": "waiting"})
        elif row.posted != posted:
            changed.append({"feedback_id": row.id, **values})
    for statement, rows in ((feedback.insert(), new), (_REPLACE, changed)):
        if rows:
            connection.execute(statement, rows)
    return [row.id for row in connection.execute(these)]


def _view(row: Any) -> Feedback:
    return Feedback(
        **row.posted | {"passed": row.passed},
        feedback_id=row.id,
        score=row.score,
        state=row.state,
        attached_to=row.trace_id and row.trace_id.hex(),
        posted_at=row.posted_at,
    )
