"""Find a trace by its id, and say how far along it is."""

import re
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.model import Trace
from tracegrade.collector.tables import settled_traces, summaries, traces, unread
from tracegrade.store.errors import Invalid, NotFound

_BY_ID = (
    select(
        *(traces.c.key, traces.c.origin, traces.c.received_at, summaries.c.revision, summaries.c.records),
        *(summaries.c.sample, summaries.c.conversation),
        *(settled_traces.c.seq, unread.c.trace_key.is_not(None)),
    )
    .select_from(traces.outerjoin(summaries).outerjoin(settled_traces).outerjoin(unread))
    .where(traces.c.trace_id == bindparam("trace_id"))
)


class StoredTrace(NamedTuple):
    key: int
    origin: str
    received_at: int
    revision: int | None  # None until it is first read
    records: int | None
    sample: int | None
    conversation: int | None
    seq: int | None  # None while it is open
    has_unread_chunks: bool

    @property
    def is_settled(self) -> bool:
        return self.seq is not None and not self.has_unread_chunks


def find_trace(connection: Connection, trace_id: str) -> StoredTrace | None:
    if not re.fullmatch(r"[0-9a-fA-F]{32}", trace_id):
        raise Invalid("trace_id", "A trace id is 32 hex digits.")
    row = connection.execute(_BY_ID, {"trace_id": bytes.fromhex(trace_id)}).first()
    return StoredTrace(*row) if row else None


def read_trace(connection: Connection, loader: TraceLoader, trace_id: str) -> tuple[StoredTrace, Trace]:
    stored = find_trace(connection, trace_id)
    trace = stored and loader.load_one(connection, stored.key)
    if stored is None or trace is None:
        raise unknown_trace(trace_id)
    return stored, trace


def unknown_trace(trace_id: str) -> NotFound:
    return NotFound(f"No span of trace {trace_id.lower()} has been received.")
