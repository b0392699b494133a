"""The results that each destination is owed. They are put here in the transaction that stores them."""

from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any

import msgspec
import zstandard
from sqlalchemy import Connection, func, select

from tracegrade.monitors.exports.tables import destinations, outbox
from tracegrade.monitors.outbound.endpoint import Endpoints
from tracegrade.monitors.result import ResultRow
from tracegrade.monitors.tables import monitors
from tracegrade.store.bulk import insert_rows, one_of

DESTINATIONS = Endpoints(destinations, "destination")
BATCH = 500
MOST_QUEUED = 1_000_000
_LONGEST_EXPLANATION = 2000  # so that a batch stays under the 4 MiB that many receivers take


class Owed(msgspec.Struct, array_like=True):
    monitor: str
    explanation: str
    trace_key: int
    span_id: str | None
    revision: int
    created_at: int
    evaluator: str
    evaluator_version: int
    level: str
    target: str | None
    status: str
    score: float | None
    passed: bool | None
    reason: str | None


_copied = attrgetter(*Owed.__struct_fields__[2:])


def enqueue_results(connection: Connection, monitor_id: int, rows: Sequence[ResultRow]) -> None:
    if not rows or not (stored := DESTINATIONS.all_kept(connection)):
        return
    monitor = connection.execute(select(monitors.c.name).where(monitors.c.id == monitor_id)).scalar_one()
    if takers := [each.id for each in stored if monitor in (each.settings["monitors"] or [monitor])]:
        batches = (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))
        payloads = [(len(batch), packed([_owed(monitor, row) for row in batch])) for batch in batches]
        owed = [(taker, *each) for taker in takers for each in payloads]
        insert_rows(connection, outbox, owed, columns=("destination_id", "events", "payload"))


def next_batch(connection: Connection, destination_id: int) -> tuple[list[int], list[Owed]]:
    """The oldest rows' ids, and the results in them."""
    oldest = connection.execute(_sizes(destination_id).order_by(outbox.c.id).limit(BATCH)).all()
    totals = accumulate(row.events for row in oldest)
    ids = [row.id for row, total in zip(oldest, totals, strict=True) if total <= BATCH]
    payloads = connection.scalars(select(outbox.c.payload).where(one_of(outbox.c.id, ids)).order_by(outbox.c.id))
    return ids, [owed for payload in payloads for owed in unpacked(payload)]


def queued(connection: Connection, destination_id: int) -> int:
    return connection.scalar(select(func.sum(outbox.c.events)).where(outbox.c.destination_id == destination_id)) or 0


def overflow(connection: Connection, destination_id: int, waiting: int) -> dict[int, int]:
    """The oldest rows that must go for the rest to fit, each with its number of events."""
    excess, going = waiting - MOST_QUEUED, {}
    if excess > 0:
        for row in connection.execute(_sizes(destination_id).order_by(outbox.c.id).limit(excess)).all():
            going[row.id] = row.events
            if (excess := excess - row.events) <= 0:
                break
    return going


def packed(results: Sequence[Owed]) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(results), level=1)


def unpacked(payload: bytes) -> list[Owed]:
    return msgspec.msgpack.decode(zstandard.decompress(payload), type=list[Owed])


def _sizes(destination_id: int) -> Any:
    return select(outbox.c.id, outbox.c.events).where(outbox.c.destination_id == destination_id)


def _owed(monitor: str, row: ResultRow) -> Owed:
    return Owed(monitor, row.explanation[:_LONGEST_EXPLANATION], *_copied(row))
