"""Find traces to delete, and take them out of the collector's tables."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, literal, select, tuple_

from tracegrade.collector.chunk_store import TraceLoader, batch_length, size_of
from tracegrade.collector.indexing import withdraw_summaries
from tracegrade.collector.summary import Summary, summarise
from tracegrade.collector.tables import open_traces, summaries, trace_tags, traces, unread
from tracegrade.store.bulk import delete_where_in, one_of
from tracegrade.store.database import Database

BATCH = 500


def lock_traces(connection: Connection, keys: Collection[int]) -> tuple[Sequence[Any], Sequence[Any]]:
    """The rows of `traces` that still exist, and their summaries. Ingest, indexing and settling lock in this order."""
    stored = select(traces).where(one_of(traces.c.key, keys)).order_by(traces.c.trace_id)
    found = connection.execute(stored.with_for_update(key_share=True)).all()
    waiting = select(unread.c.trace_key).where(one_of(unread.c.trace_key, keys)).order_by(unread.c.trace_key)
    connection.execute(waiting.with_for_update()).all()
    read = select(summaries).where(one_of(summaries.c.trace_key, keys)).order_by(summaries.c.trace_key)
    listed = connection.execute(read.with_for_update()).all()
    return found, listed


def delete_traces(connection: Connection, keys: Collection[int], listed: Sequence[Any]) -> None:
    """`listed` is from `lock_traces`. Every row with a foreign key to one of the traces goes too."""
    delete_where_in(connection, open_traces.c.trace_key, keys)
    withdraw_summaries(connection, listed)
    delete_where_in(connection, traces.c.key, keys)


def oldest_traces(connection: Connection, received_before: int, up_to_key: int) -> list[int]:
    """A batch of those that are beyond either limit."""
    oldest = connection.execute(select(traces).order_by(traces.c.key).limit(BATCH))
    due = [row for row in oldest if row.received_at < received_before or row.key <= up_to_key]
    return [row.key for row in due[: batch_length(row.size for row in due)]]


def tagged_batches(database: Database, tag: int, *conditions: ColumnElement[bool]) -> Iterator[list[int]]:
    """The keys of the traces with a tag whose summaries meet the conditions, oldest first."""
    order = (trace_tags.c.start_time, trace_tags.c.trace_key)
    query = select(*order, size_of(trace_tags.c.trace_key)).where(
        trace_tags.c.tag == tag, summaries.c.trace_key == trace_tags.c.trace_key, *conditions
    )
    position = (-1, 0)
    while True:
        onward = tuple_(*order) > tuple_(*(literal(value, trace_tags.c.start_time.type) for value in position))
        with database.read() as connection:
            found = connection.execute(query.where(onward).order_by(*order).limit(BATCH)).all()
        if not (batch := found[: batch_length(row.size for row in found)]):
            return
        position = (batch[-1].start_time, batch[-1].trace_key)
        yield [row.trace_key for row in batch]


def unread_with_tag(database: Database, loader: TraceLoader, tag: int) -> dict[int, Summary]:
    """Traces that the worker has yet to read have no tags, so they are read here."""
    with database.read() as connection:
        waiting = connection.execute(select(unread.c.trace_key, unread.c.size)).all()
    found: dict[int, Summary] = {}
    start = 0
    while batch := waiting[start : start + BATCH]:
        length = batch_length(row.size for row in batch)
        with database.read() as connection:
            loaded = loader.load(connection, [row.trace_key for row in batch[:length]])
        for key, trace in loaded:
            if tag in (summary := summarise(trace, 0)).tags:
                summary.input = summary.output = None
                found[key] = summary
        start += length
    return found
