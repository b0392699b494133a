"""The one way in for both transports. Concurrent exports share a commit, and each is answered once it is on disk."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Literal

from google.protobuf.message import Message
from prometheus_client import Counter as Metric

from tracegrade.collector.backlog import BacklogLimit
from tracegrade.collector.chunk_store import Delivery, store_chunks
from tracegrade.collector.chunks import SplitExport, split_export
from tracegrade.collector.masking import Masker, masked
from tracegrade.collector.otlp.compression import decompress
from tracegrade.collector.otlp.json_encoding import json_to_protobuf
from tracegrade.collector.otlp.signals import Refused, Signal, Unavailable, export_response
from tracegrade.collector.otlp.weight import check_weight, is_dense, json_weight, protobuf_weight
from tracegrade.store.database import Database

Origin = Literal["live", "import"]

_MAX_CHUNKS_PER_COMMIT = 2000
_BUDGET_IN_REQUESTS = 4  # how many requests of the largest size may be in memory at once
_LONGEST_WAIT_SECONDS = 3  # with the database's own wait, within the 10 s after which an exporter gives up
_BUSY = "The server is busy. Send this export again shortly."
_RECORDS = Metric("tracegrade_otlp_records", "Spans and GenAI log records received.", ["signal", "outcome"])

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Export:
    signal: Signal
    body: bytes
    is_json: bool = False
    encoding: str = ""
    origin: Origin = "live"
    only_service: str | None = None


class Ingest:
    """Decodes and stores on one thread: a second would only queue for the interpreter lock, holding the database's."""

    def __init__(
        self,
        database: Database,
        max_request_bytes: int,
        clock: Callable[[], int] = time.time_ns,
        mask: Masker = masked,
        max_unread_traces: int = 0,
    ) -> None:
        self.max_request_bytes = max_request_bytes
        self._database = database
        self._clock = clock
        self._mask = mask
        self._held_bytes = 0
        self._backlog = BacklogLimit(database, max_unread_traces)
        self._storing_since: float | None = None
        self._queue: SimpleQueue[tuple[Export, Future[Message], float] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="ingest", daemon=True)
        self._thread.start()

    @contextmanager
    def admission(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that counts a request's bytes as they arrive, and refuses when memory is spoken for."""
        if (since := self._storing_since) and time.monotonic() - since > _LONGEST_WAIT_SECONDS:
            raise Unavailable("The database is locked or slow. Send this export again shortly.")
        mine = 0

        def hold(size: int) -> None:
            nonlocal mine
            if self._held_bytes + size > _BUDGET_IN_REQUESTS * self.max_request_bytes:
                raise Unavailable(_BUSY)
            mine += size
            self._held_bytes += size

        try:
            yield hold
        finally:
            self._held_bytes -= mine

    def submit(self, export: Export) -> Future[Message]:
        """The future gives the OTLP response, or raises a `Refused`."""
        reply: Future[Message] = Future()
        if export.signal is Signal.METRICS:
            reply.set_result(export_response(export.signal))
        else:
            self._queue.put((export, reply, time.monotonic()))
        return reply

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _work(self) -> None:
        batch: list[tuple[Export, SplitExport, Future[Message]]] = []
        chunks = 0
        while job := self._queue.get():
            export, reply, queued_at = job
            if reply.set_running_or_notify_cancel():
                try:
                    if time.monotonic() - queued_at > _LONGEST_WAIT_SECONDS:
                        raise Unavailable(_BUSY)
                    self._backlog.check()
                    split = self._split(export)
                except Exception as error:
                    reply.set_exception(error if isinstance(error, Refused) else _unavailable(error))
                else:
                    batch.append((export, split, reply))
                    chunks += len(split.chunks)
            if batch and (self._queue.empty() or chunks >= _MAX_CHUNKS_PER_COMMIT):
                self._commit(batch)
                batch, chunks = [], 0
        self._commit(batch)

    def _split(self, export: Export) -> SplitExport:
        body = decompress(export.body, export.encoding, self.max_request_bytes)
        if export.is_json:
            check_weight(json_weight(body), self.max_request_bytes)
            body = json_to_protobuf(export.signal, body)
        if dense := is_dense(body):
            check_weight(protobuf_weight(body), self.max_request_bytes)
        max_bytes = _BUDGET_IN_REQUESTS * self.max_request_bytes
        return split_export(
            export.signal, body, max_bytes, export.only_service, protobuf_weight if dense else len, self._mask
        )

    def _commit(self, batch: list[tuple[Export, SplitExport, Future[Message]]]) -> None:
        deliveries = [Delivery(export.signal is Signal.LOGS, export.origin, split.chunks) for export, split, _ in batch]
        self._storing_since = time.monotonic()
        try:
            overfull = store_chunks(self._database, deliveries, self._clock())
        except Exception as error:
            refusal = _unavailable(error)
            for _, _, reply in batch:
                reply.set_exception(refusal)
            return
        finally:
            self._storing_since = None
        for export, split, reply in batch:
            stored = 0
            for chunk in split.chunks:
                if reason := overfull.get(chunk.trace_id):
                    split.rejected[reason] += chunk.records
                else:
                    stored += chunk.records
            _RECORDS.labels(export.signal.value, "stored").inc(stored)
            reply.set_result(_response(export.signal, split.rejected))


def _response(signal: Signal, rejected: Counter[str]) -> Message:
    message = " ".join(f"{count} rejected because {reason}." for reason, count in rejected.items())
    if message:
        _RECORDS.labels(signal.value, "rejected").inc(rejected.total())
        log.warning("Part of an export of %s was not stored: %s", signal.value, message)
    return export_response(signal, rejected.total(), message)


def _unavailable(error: Exception) -> Unavailable:
    """Whatever went wrong on our side, the sender must keep its data and try again."""
    log.error("An export could not be stored: %r", error)
    return Unavailable(f"The export could not be stored ({str(error)[:200]}). Send it again shortly.")
