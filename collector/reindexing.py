"""Read stored traces again, so that a better reader or a new setting also mends their summaries."""

from pydantic import BaseModel, Field
from sqlalchemy import select

from tracegrade.collector.chunk_store import TraceLoader, batch_length
from tracegrade.collector.indexing import rewrite_summaries
from tracegrade.collector.settling import last_trace_key
from tracegrade.collector.summary import summarise
from tracegrade.collector.tables import traces
from tracegrade.store.database import Database

_BATCH = 500


class Reindexed(BaseModel):
    traces: int = Field(description="How many this call read.")
    position: int = Field(description="Pass it as `after` to go on.")
    end: int = Field(description="Every trace has been read once `position` reaches this.")


def reindex_batch(database: Database, loader: TraceLoader, after: int) -> Reindexed:
    """No trace is reopened, so nothing is scored or paid for again."""
    with database.read() as connection:
        end = last_trace_key(connection)
        query = select(traces.c.key, traces.c.size, traces.c.received_at).where(traces.c.key > after)
        found = connection.execute(query.order_by(traces.c.key).limit(_BATCH)).all()
        received = {key: time for key, _, time in found[: batch_length(size for _, size, _ in found)]}
        loaded = loader.load(connection, received)
    read = {key: summarise(trace, received[key]) for key, trace in loaded}
    with database.write() as connection:
        rewrite_summaries(connection, read)
    return Reindexed(traces=len(read), position=max(received, default=end), end=end)
