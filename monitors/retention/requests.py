"""Delete a trace, a conversation or a service. Each returns once everything has gone, and is harmless to repeat."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import chain, islice

from msgspec import msgpack
from pydantic import BaseModel, Field
from sqlalchemy import select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.deletion import BATCH, tagged_batches, unread_with_tag
from tracegrade.collector.lookup import find_trace, unknown_trace
from tracegrade.collector.settling import last_trace_key
from tracegrade.collector.tables import services, summaries, traffic
from tracegrade.collector.tags import conversation_key, tag
from tracegrade.collector.traffic import require_service
from tracegrade.monitors.drift.storage import Source
from tracegrade.monitors.drift.tables import drift_streams
from tracegrade.monitors.references import AMBIGUOUS, WhichConversation, conversations_with
from tracegrade.monitors.retention.erased import Erased
from tracegrade.monitors.retention.erasing import erase_batch
from tracegrade.monitors.retention.mentions import clear_mentions, drop_stream
from tracegrade.monitors.retention.quotations import clear_quotations
from tracegrade.monitors.retention.tables import erasures
from tracegrade.store.bulk import delete_where_in
from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, NotFound
from tracegrade.store.times import MINUTE

SECOND_PASS_AFTER = 15 * MINUTE  # by when a judge's call that was in flight has ended
_BATCHES_A_PASS = 200
_CLOCKS_APART = MINUTE


class Deleted(BaseModel):
    traces: int = Field(description="How many were deleted.")


@dataclass(frozen=True, slots=True)
class Eraser:
    database: Database
    loader: TraceLoader
    clock: Callable[[], int]
    before_each_batch: Callable[[Database, Collection[int]], None]  # for the tables of packages above this one

    def trace(self, trace_id: str) -> Deleted:
        with self.database.read() as connection:
            if (stored := find_trace(connection, trace_id)) is None:
                raise unknown_trace(trace_id)
        return self._erase([], [[stored.key]])

    def conversation(self, session_id: str, which: WhichConversation) -> Deleted:
        session = tag("session_id", session_id)
        waiting = unread_with_tag(self.database, self.loader, session)
        unread = {key: summary for key, summary in waiting.items() if which.fits(summary.service, summary.environment)}
        with self.database.read() as connection:
            found = [*conversations_with(connection, session_id, which), *unread.values()]
        fitting = {conversation_key(each.service, each.environment, session_id) for each in found}
        if not fitting:
            raise NotFound(f"There is no such conversation with the session id '{session_id[:256]}'.")
        if len(fitting) > 1:
            raise Conflict(AMBIGUOUS)
        listed = tagged_batches(self.database, session, summaries.c.conversation == fitting.pop())
        return self._erase(list(unread), listed)

    def service(self, name: str) -> Deleted:
        """Every trace with a span of it goes whole. One that is first received meanwhile stays."""
        with self.database.read() as connection:
            so_far = summaries.c.trace_key <= last_trace_key(connection)
        own = tag("service", name)
        unread = list(unread_with_tag(self.database, self.loader, own))
        with self.database.read() as connection:
            if not unread:
                require_service(connection, name)
        deleted = self._erase(unread, tagged_batches(self.database, own, so_far))
        with self.database.write() as connection:  # what retention had left of it
            connection.execute(services.delete().where(services.c.name == name, services.c.traces == 0))
            if connection.scalar(select(services.c.name).where(services.c.name == name)) is None:
                connection.execute(traffic.delete().where(traffic.c.service == name))
            streams = select(drift_streams.c.environment).where(drift_streams.c.service == name)
            for environment in connection.scalars(streams).all():
                drop_stream(connection, Source(name, environment), self.clock())
        clear_mentions(self.database, Erased(services={name}), self.clock())
        return deleted

    def _erase(self, unread: list[int], listed: Iterable[list[int]]) -> Deleted:
        count = 0
        batches = chain((unread[start : start + BATCH] for start in range(0, len(unread), BATCH)), listed)
        while parts := [self._erase_batch(keys) for keys in islice(batches, _BATCHES_A_PASS)]:
            erased = Erased.joined(parts)
            clear_quotations(self.database, erased, _CLOCKS_APART)
            clear_mentions(self.database, erased, self.clock())
            count += len(erased.keys)
        return Deleted(traces=count)

    def _erase_batch(self, keys: list[int]) -> Erased:
        self.before_each_batch(self.database, keys)
        return erase_batch(self.database, keys, self.clock())


def clear_again(database: Database, now: int) -> bool:
    """For work that was in hand during a deletion, and for one that a crash cut short. Returns whether any was due."""
    with database.read() as connection:
        oldest = connection.execute(select(erasures).order_by(erasures.c.id).limit(_BATCHES_A_PASS)).all()
    if not (due := [row for row in oldest if row.erased_at <= now - SECOND_PASS_AFTER]):
        return False
    erased = Erased.joined(msgpack.decode(row.details, type=Erased) for row in due)
    clear_quotations(database, erased)
    clear_mentions(database, erased, now)
    with database.write() as connection:
        delete_where_in(connection, erasures.c.id, [row.id for row in due])
    return True
