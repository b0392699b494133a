"""Send each destination what it is owed, a batch at a time and at least once."""

import gzip
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from sqlalchemy import Connection, exists, select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.monitors.exports.events import export_request, judged_traces
from tracegrade.monitors.exports.outbox import DESTINATIONS, next_batch, overflow, queued
from tracegrade.monitors.exports.tables import destinations, outbox
from tracegrade.monitors.outbound.endpoint import UNREADABLE, stored_secrets
from tracegrade.monitors.outbound.posting import Poster, Reply
from tracegrade.store.bulk import delete_where_in
from tracegrade.store.database import Database
from tracegrade.store.times import MINUTE, SECOND
from tracegrade.store.vault import Vault

_LONGEST_BACKOFF = MINUTE
_LONGEST_RETRY_AFTER = 10 * MINUTE  # the queue is cut to size only after a request
# These blame the batch, which would block all that follow it. Any other refusal can be mended, so the batch waits.
_BAD_BATCH = (400, 413, 422)
_HEADERS = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EventSender:
    database: Database
    vault: Vault
    clock: Callable[[], int]
    loader: TraceLoader
    poster: Poster = field(default_factory=Poster)

    def due(self, connection: Connection) -> list[int]:
        is_owed = exists().where(outbox.c.destination_id == destinations.c.id)
        return list(connection.scalars(select(destinations.c.id).where(DESTINATIONS.is_free(self.clock()), is_owed)))

    def send_next(self, destination_id: int) -> bool:
        """Returns whether more was waiting. What has come since is left to gather into a batch."""
        with self.database.write() as connection:
            if (destination := DESTINATIONS.claim(connection, destination_id, self.clock())) is None:
                return False
        with self.database.read() as connection:
            ids, owed = next_batch(connection, destination_id)
            judged = judged_traces(connection, self.loader, {result.trace_key for result in owed})
            waiting = queued(connection, destination_id)
            excess = overflow(connection, destination_id, waiting)
        results = [result for result in owed if result.trace_key in judged]
        status: dict[str, Any] = {}
        if results:
            reply = self._post(destination, export_request(results, judged, destination.settings["explanations"]))
            status = _status_after(destination, reply, len(results), self.clock())
            if reply.error and reply.error != destination.error:
                log.warning("Results cannot be sent to destination %s: %s", destination.name, reply.error)
        done = set() if status.get("failures") else set(ids)
        dropped = sum(excess[row] for row in excess.keys() - done) + (len(owed) - len(results) if done else 0)
        with self.database.write() as connection:
            if DESTINATIONS.release(connection, destination, dropped=destination.dropped + dropped, **status):
                delete_where_in(connection, outbox.c.id, done | excess.keys())
        return waiting > len(owed)

    def _post(self, destination: Any, body: bytes) -> Reply:
        if not (secrets := stored_secrets(self.vault, destination)):
            return UNREADABLE
        import httpx

        url = httpx.URL(secrets["url"])
        url = url.copy_with(path="/v1/logs") if url.path == "/" else url
        return self.poster.post(str(url), secrets["headers"] | _HEADERS, gzip.compress(body, 1), self.clock())


def _status_after(destination: Any, reply: Reply, events: int, now: int) -> dict[str, Any]:
    if reply.error and reply.status not in _BAD_BATCH:
        backoff = min(SECOND << min(destination.failures, 16), _LONGEST_BACKOFF)
        wait = max(backoff, min(reply.retry_after, _LONGEST_RETRY_AFTER))
        return {"error": reply.error, "failures": destination.failures + 1, "wait_until": now + wait}
    rejected = events if reply.error else min(_rejected_in(reply.body), events)
    return {
        "error": reply.error or (f"{destination.host} rejected {rejected} of {events} events." if rejected else None),
        "failures": 0,
        "wait_until": 0,
        "sent": destination.sent + events - rejected,
        "rejected": destination.rejected + rejected,
        "last_sent_at": now if rejected < events else destination.last_sent_at,
    }


def _rejected_in(body: bytes) -> int:
    try:
        return max(int(ExportLogsServiceResponse.FromString(body).partial_success.rejected_log_records), 0)
    except DecodeError:  # some receivers answer in JSON, whatever they were sent
        return 0
