"""Find the other turns of a trace's conversation."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, select

from tracegrade.collector.model import Message
from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import settled_traces, summaries, trace_tags, trace_texts, traces
from tracegrade.collector.tags import tag
from tracegrade.store.columns import MAX_INTEGER

_EARLIER_TURNS = 20


def turns_with(connection: Connection, trace_key: int, limit: int, up_to_key: int = MAX_INTEGER) -> Sequence[Any]:
    """The latest turns, oldest first: `trace_key`, `trace_id`, `size`, `origin`, `heard_at`, and `seq` if settled."""
    if (query := _latest_turns(connection, trace_key)) is None:
        return []
    seq = select(settled_traces.c.seq).where(settled_traces.c.trace_key == summaries.c.trace_key).label("seq")
    query = query.add_columns(traces.c.trace_id, traces.c.size, traces.c.origin, summaries.c.heard_at, seq)
    query = query.where(traces.c.key == summaries.c.trace_key, traces.c.key <= up_to_key)
    return connection.execute(query.limit(limit)).all()[::-1]


def said_before(connection: Connection, trace_key: int, start_time: int) -> list[Message]:
    """The questions and answers of the last few turns before a trace."""
    if (query := _latest_turns(connection, trace_key)) is None:
        return []
    query = query.add_columns(trace_texts.c.input, trace_texts.c.output).where(
        trace_texts.c.trace_key == summaries.c.trace_key, trace_tags.c.start_time < start_time
    )
    return [
        Message(role, text)
        for turn in reversed(connection.execute(query.limit(_EARLIER_TURNS)).all())
        for role, text in (("user", turn.input), ("assistant", turn.output))
        if text
    ]


def _latest_turns(connection: Connection, trace_key: int) -> Select[*tuple[Any, ...]] | None:
    own = select(summaries.c.conversation, summaries.c.is_replay, summaries.c.listing).where(
        summaries.c.trace_key == trace_key
    )
    if (row := connection.execute(own).first()) is None or row.conversation is None:
        return None
    session = tag("session_id", str(listing_of(row).session_id))
    return (
        select(summaries.c.trace_key)
        .where(trace_tags.c.tag == session, trace_tags.c.trace_key == summaries.c.trace_key)
        .where(summaries.c.conversation == row.conversation, summaries.c.is_replay == row.is_replay)
        .order_by(trace_tags.c.start_time.desc(), trace_tags.c.trace_key.desc())
    )
