"""How a caller names a trace or a conversation: for feedback, a label, a capture or a deletion."""

from typing import Any

from pydantic import Field
from sqlalchemy import Connection, func, select

from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import summaries, trace_tags
from tracegrade.collector.tags import tag
from tracegrade.monitors.fields import Definition, TraceId
from tracegrade.store.errors import Invalid

AMBIGUOUS = (
    'Several conversations have this session id. Give the service and the environment, with "" for no environment.'
)

_LATEST_TURNS = 100


class WhichConversation(Definition):
    service: str | None = Field(None, max_length=1000, description="Where several conversations share the session id.")
    environment: str | None = Field(None, max_length=1000, description='The same. "" means none.')

    def fits(self, service: str, environment: str | None) -> bool:
        return self.service in (None, service) and self.environment in (None, environment or "")


class Subject(WhichConversation):
    trace_id: TraceId | None = None
    session_id: str | None = Field(None, min_length=1, max_length=1000, coerce_numbers_to_str=True)

    def check(self) -> None:
        """Raises `Invalid`."""
        if (self.trace_id is None) == (self.session_id is None):
            raise Invalid("trace_id", "Give either a trace_id or, for a conversation, a session_id.")


def latest_turns(connection: Connection, subject: Subject, conversation: int | None = None) -> list[Any]:
    """The summary of the latest turn of each conversation that fits. Replays count only if there is nothing else."""
    narrowing = (
        (summaries.c.conversation, conversation),
        (summaries.c.service, subject.service),
        (func.coalesce(summaries.c.environment, ""), subject.environment),
    )
    query = (
        select(summaries)
        .where(trace_tags.c.tag == tag("session_id", str(subject.session_id)))
        .where(trace_tags.c.trace_key == summaries.c.trace_key)
        .where(*(column == value for column, value in narrowing if value is not None))
        .order_by(trace_tags.c.start_time.desc(), trace_tags.c.trace_key.desc())
    )
    turns = connection.execute(query.limit(_LATEST_TURNS)).all()
    turns = [turn for turn in turns if not turn.is_replay] or turns
    # A trace that shares the session id but is no agent run, such as a page load, is not a turn.
    turns = [turn for turn in turns if listing_of(turn).agent_names] or turns
    return list({turn.conversation: turn for turn in reversed(turns)}.values())


def conversations_with(connection: Connection, session_id: str, which: WhichConversation) -> list[Any]:
    """The `service` and `environment` of each conversation that fits, and the `trace_key` of one of its turns."""
    place = (summaries.c.service, summaries.c.environment)
    query = select(*place, func.max(summaries.c.trace_key).label("trace_key")).where(
        trace_tags.c.tag == tag("session_id", session_id), trace_tags.c.trace_key == summaries.c.trace_key
    )
    rows = connection.execute(query.group_by(*place).order_by(*place))
    return [row for row in rows if which.fits(row.service, row.environment)]
