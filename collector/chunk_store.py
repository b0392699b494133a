"""Write chunks, and read them back as traces."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import zstandard
from sqlalchemy import ColumnElement, Connection, Label, select

from tracegrade.collector.chunks import Chunk
from tracegrade.collector.model import Trace, stand_in
from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.tables import chunks, traces, unread
from tracegrade.store.bulk import insert_rows, one_of
from tracegrade.store.database import Database

MAX_TRACE_BYTES = 256 * MEBIBYTE
_OVERFULL = f"the trace has grown past {MAX_TRACE_BYTES // MEBIBYTE} MiB"
# A growing trace is read whole after each arrival. Waiting in proportion to its size keeps that work linear.
READ_DELAY_PER_BYTE = 50  # nanoseconds
_KEYS_PER_QUERY = 5000
_DECODED_TOGETHER = 32  # so that the code that decodes, and then the caller's, stays in the processor's cache
_BATCH_BYTES = 32 * MEBIBYTE

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Delivery:
    is_logs: bool
    origin: str
    chunks: list[Chunk]


def store_chunks(database: Database, deliveries: Sequence[Delivery], now: int) -> dict[bytes, str]:
    """Commit the chunks. Returns the traces whose chunks were left out, each with the reason."""
    origins: dict[bytes, str] = {}
    added: dict[bytes, int] = defaultdict(int)
    for delivery in deliveries:
        for chunk in delivery.chunks:
            origins.setdefault(chunk.trace_id, delivery.origin)
            added[chunk.trace_id] += chunk.size
    if not added:
        return {}
    ids = sorted(added)  # one order for every writer, so that two cannot deadlock
    with database.write() as connection:
        insert_rows(
            connection,
            traces,
            [(trace_id, origins[trace_id], now, added[trace_id]) for trace_id in ids],
            columns=("trace_id", "origin", "received_at", "size"),
            on_conflict="(trace_id) DO UPDATE SET size = traces.size + excluded.size",
            are_distinct=True,
        )
        kept: dict[bytes, tuple[int, int]] = {}
        for start in range(0, len(ids), _KEYS_PER_QUERY):
            wanted = traces.c.trace_id.in_(ids[start : start + _KEYS_PER_QUERY])
            found = connection.execute(select(traces.c.trace_id, traces.c.key, traces.c.size).where(wanted)).all()
            kept.update((trace_id, (key, size)) for trace_id, key, size in found if size <= MAX_TRACE_BYTES)
        rows = [
            (kept[chunk.trace_id][0], delivery.is_logs, chunk.payload)
            for delivery in deliveries
            for chunk in delivery.chunks
            if chunk.trace_id in kept
        ]
        insert_rows(connection, chunks, rows, columns=("trace_key", "is_logs", "payload"))
        insert_rows(
            connection,
            unread,
            [(key, size, now, now + size * READ_DELAY_PER_BYTE) for key, size in sorted(kept.values())],
            on_conflict="(trace_key) DO UPDATE SET size = excluded.size, heard_at = excluded.heard_at",
            are_distinct=True,
        )
    return {trace_id: _OVERFULL for trace_id in ids if trace_id not in kept}


class TraceLoader:
    """Reads stored traces, with the settings that reading depends on."""

    def __init__(self, session_attributes: Sequence[str] = ()) -> None:
        self._session_attributes = tuple(session_attributes)

    def load(self, connection: Connection, keys: Collection[int]) -> Iterator[tuple[int, Trace]]:
        """Fetches now, and decodes a few traces at a time later. A trace with only log records so far is left out."""
        return self._decode(_chunks_by_trace(connection, keys))

    def load_in_any_order(self, connection: Connection, keys: Collection[int]) -> Iterator[tuple[int, Trace]]:
        """Traces of one size tend to be of one shape, and a processor is a tenth quicker at like after like."""
        return self._decode(sorted(_chunks_by_trace(connection, keys), key=lambda rows: rows[0][-1]))

    def _decode(self, stored: Sequence[Sequence[Any]]) -> Iterator[tuple[int, Trace]]:
        decompress = zstandard.ZstdDecompressor().decompress
        for start in range(0, len(stored), _DECODED_TOGETHER):
            decoded = []
            for rows in stored[start : start + _DECODED_TOGETHER]:
                key, trace_id, *_ = rows[0]
                spans: list[bytes] = []
                logs: list[bytes] = []
                try:
                    for _, _, is_logs, payload, _ in rows:
                        (logs if is_logs else spans).append(decompress(payload))
                    trace = self._read(key, spans, logs) if spans else None
                except Exception:
                    trace = stand_in(trace_id.hex())
                if trace:
                    decoded.append((key, trace))
            yield from decoded

    def _read(self, key: int, spans: list[bytes], logs: list[bytes]) -> Trace:
        try:
            return Trace(spans, logs, self._session_attributes)
        except Exception:
            log.exception("The dialect readers failed on stored trace %d. It is read as bare spans.", key)
        return Trace(spans, logs, interpret=False)

    def load_one(self, connection: Connection, key: int) -> Trace | None:
        return next((trace for _, trace in self.load(connection, [key])), None)

    def load_as_one(self, connection: Connection, keys: Sequence[int]) -> Trace:
        """For an agent that makes several traces of one turn. At least one must have a span."""
        return next(self._decode([list(chain(*_chunks_by_trace(connection, keys)))]))[1]


def _chunks_by_trace(connection: Connection, keys: Collection[int]) -> list[list[Any]]:
    trace_id = select(traces.c.trace_id).where(traces.c.key == chunks.c.trace_key).scalar_subquery()
    query = select(chunks.c.trace_key, trace_id, chunks.c.is_logs, chunks.c.payload, size_of(chunks.c.trace_key))
    query = query.where(one_of(chunks.c.trace_key, keys))
    rows = connection.execute(query.order_by(chunks.c.trace_key, chunks.c.id)).all()
    return [list(own) for _, own in groupby(rows, itemgetter(0))]


def size_of(trace_key: ColumnElement[int]) -> Label[int]:
    return select(traces.c.size).where(traces.c.key == trace_key).scalar_subquery().label("size")


def batch_length(sizes: Iterable[int]) -> int:
    """How many of these traces, from the first, make a batch that fits in memory. At least one."""
    count = total = 0
    for size in sizes:
        if count and total + size > _BATCH_BYTES:
            break
        count, total = count + 1, total + size
    return count
