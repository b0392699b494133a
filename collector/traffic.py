"""How many traces each service had, and how many of those runs failed, kept up to date as traces are read."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import msgpack
from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from tracegrade.collector.summary import Listing, Summary
from tracegrade.collector.tables import services, traffic
from tracegrade.store.bulk import insert_rows
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import BUCKET_SECONDS, MINUTE, SECOND, BucketSize, TimeRange, Timestamp, within

_ADD = "traces = traffic.traces + excluded.traces, failed = traffic.failed + excluded.failed"


class TrafficRequest(TimeRange, PageRequest):
    bucket: BucketSize = "hour"
    limit: int = Field(1000, ge=1, le=1000)


class Traffic(BaseModel):
    start: Timestamp
    traces: int
    failed: int = Field(description="Traces whose run failed.")


def count_traffic(connection: Connection, added: Iterable[Summary], removed: Iterable[Any]) -> None:
    """`added` holds no replays, and `removed` holds rows of `summaries`."""
    changes = [(1, new.start_time, new.listing) for new in added]
    changes += [(-1, row.start_time, msgpack.decode(row.listing, type=Listing)) for row in removed if not row.is_replay]
    by_minute: Counter[tuple[str, int, bool]] = Counter()
    for sign, start, listing in changes:
        for service in listing.spans_by_service:
            by_minute[service, start - start % MINUTE, listing.error] += sign
    totals: dict[tuple[str, int, int], list[int]] = {}
    for (service, start, has_failed), count in by_minute.items():
        for grain in BUCKET_SECONDS.values():
            amounts = totals.setdefault((service, grain, start - start % (grain * SECOND)), [0, 0])
            amounts[0] += count
            amounts[1] += count * has_failed
    rows = sorted((*key, *amounts) for key, amounts in totals.items() if any(amounts))  # so that none deadlock
    insert_rows(connection, traffic, rows, on_conflict=f"(service, grain, start_time) DO UPDATE SET {_ADD}")


def take_out_of_traffic(connection: Connection, deleted: Iterable[Any]) -> None:
    """Call it with their locked rows of `summaries`, in the transaction that deletes the traces."""
    count_traffic(connection, (), deleted)


def list_traffic(connection: Connection, service: str, request: TrafficRequest) -> Page[Traffic]:
    """Oldest first: each whole bucket that the range touches, unless it is empty."""
    if connection.scalar(select(services.c.name).where(services.c.name == service)) is None:
        raise NotFound(f"No service named '{service[:256]}' has sent a span.")
    grain = BUCKET_SECONDS[request.bucket]
    low, high = request.bounds()
    query = select(traffic.c.start_time.label("start"), traffic.c.traces, traffic.c.failed).where(
        traffic.c.service == service,
        traffic.c.grain == grain,
        traffic.c.traces > 0,
        *within(traffic.c.start_time, low and low - low % (grain * SECOND), high),
    )
    order = [traffic.c.start_time]
    return fetch_page(connection, query, order, request, lambda row: Traffic(**row._mapping), descending=False)


def active_minutes(connection: Connection, service: str) -> list[int]:
    """The first and the last minute in which a trace of the service started. Empty if it has only replays."""
    these = (traffic.c.service == service, traffic.c.grain == BUCKET_SECONDS["minute"], traffic.c.traces > 0)
    ends = (connection.scalar(select(end(traffic.c.start_time)).where(*these)) for end in (func.min, func.max))
    return [minute for minute in ends if minute is not None]
