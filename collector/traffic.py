"""How many traces each service had, and how many of those runs failed, kept up to date as traces are read."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from tracegrade.collector.summary import Listing, Summary, listing_of
from tracegrade.collector.tables import services, traffic
from tracegrade.store.bulk import insert_rows
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import BUCKET_SECONDS, SECOND, BucketSize, TimeRange, Timestamp, within

_ADD = (
    "(service, grain, start_time, is_own, version, environment) DO UPDATE SET "
    "traces = traffic.traces + excluded.traces, failed = traffic.failed + excluded.failed, "
    "first_start = CASE WHEN excluded.first_start < traffic.first_start OR traffic.traces = 0 "
    "THEN excluded.first_start ELSE traffic.first_start END, "
    "last_start = CASE WHEN excluded.last_start > traffic.last_start OR traffic.traces = 0 "
    "THEN excluded.last_start ELSE traffic.last_start END"
)


class TrafficRequest(TimeRange, PageRequest):
    bucket: BucketSize = "hour"
    limit: int = Field(1000, ge=1, le=1000)


class Traffic(BaseModel):
    start: Timestamp
    traces: int
    failed: int = Field(description="Traces whose run failed.")
    versions: list[str] = Field([], description="The versions of the service that ran.")


def count_traffic(connection: Connection, added: Iterable[Summary], removed: Iterable[Any]) -> None:
    """`added` holds no replays, and `removed` holds rows of `summaries`."""
    changes: list[tuple[int, Any, Listing]] = [(1, new, new.listing) for new in added]
    changes += [(-1, row, listing_of(row)) for row in removed if not row.is_replay]
    totals: dict[tuple[Any, ...], tuple[int, int, int, int]] = {}
    for sign, trace, listing in changes:
        start, own = trace.start_time, (True, trace.version or "", trace.environment or "")
        for service in listing.spans_by_service:
            group = own if service == trace.service else (False, "", "")
            for grain in BUCKET_SECONDS.values():
                key = (service, grain, start - start % (grain * SECOND), *group)
                count, failed, first, last = totals.get(key) or (0, 0, start, start)
                totals[key] = count + sign, failed + sign * listing.error, min(first, start), max(last, start)
    rows = sorted((*key, *amounts) for key, amounts in totals.items())  # in order, so that none deadlock
    insert_rows(connection, traffic, rows, on_conflict=_ADD, are_distinct=True)


def take_out_of_traffic(connection: Connection, deleted: Iterable[Any]) -> None:
    """Call it with their locked rows of `summaries`, in the transaction that deletes the traces."""
    count_traffic(connection, (), deleted)


def require_service(connection: Connection, service: str) -> None:
    if connection.scalar(select(services.c.name).where(services.c.name == service)) is None:
        raise NotFound(f"No service named '{service[:256]}' has sent a span.")


def list_traffic(connection: Connection, service: str, request: TrafficRequest) -> Page[Traffic]:
    """Oldest first: each whole bucket that the range touches, unless it is empty."""
    require_service(connection, service)
    grain = BUCKET_SECONDS[request.bucket]
    low, high = request.bounds()
    start = traffic.c.start_time
    these = (traffic.c.service == service, traffic.c.grain == grain, traffic.c.traces > 0)
    query = select(start.label("start"), *(func.sum(traffic.c[name]).label(name) for name in ("traces", "failed")))
    query = query.where(*these, *within(start, low and low - low % (grain * SECOND), high)).group_by(start)
    page = fetch_page(connection, query, [start], request, lambda row: Traffic(**row._mapping), descending=False)
    if buckets := {bucket.start: bucket for bucket in page.items}:
        named = select(start, traffic.c.version).distinct().where(*these, start.between(min(buckets), max(buckets)))
        for at, version in connection.execute(named.where(traffic.c.version != "").order_by(traffic.c.version)):
            buckets[at].versions.append(version)
    return page


def active_minutes(connection: Connection, service: str) -> list[int]:
    """The first and the last minute in which a trace of the service started. Empty if it has only replays."""
    these = (traffic.c.service == service, traffic.c.grain == BUCKET_SECONDS["minute"], traffic.c.traces > 0)
    ends = (connection.scalar(select(end(traffic.c.start_time)).where(*these)) for end in (func.min, func.max))
    return [minute for minute in ends if minute is not None]
