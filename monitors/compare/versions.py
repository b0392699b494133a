"""The versions that a service has run, in each environment."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, Field
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, cast, func, select

from tracegrade.collector.tables import summaries, traffic
from tracegrade.collector.traffic import require_service
from tracegrade.store.bulk import grouped
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.paging import Page, PageRequest, page_by_name
from tracegrade.store.times import BUCKET_SECONDS, SECOND, TimeRange, Timestamp

_COARSEST_FIRST = sorted(BUCKET_SECONDS.values(), reverse=True)


class VersionRequest(TimeRange, PageRequest):
    environment: str | None = None
    limit: int = Field(1000, ge=1, le=1000)


class Version(BaseModel):
    version: str | None = Field(description="Null for the traces that name none.")
    environment: str | None
    first_seen: Timestamp
    last_seen: Timestamp
    traces: int


def list_versions(connection: Connection, service: str, request: VersionRequest) -> Page[Version]:
    """Oldest first."""
    found = versions_of(connection, service, request.environment, request)
    return page_by_name(found, lambda each: f"{each.first_seen:020}{(each.version, each.environment)!a}", request)


def versions_of(connection: Connection, service: str, environment: str | None, period: TimeRange) -> list[Version]:
    require_service(connection, service)
    low, high = period.bounds()
    last = MAX_INTEGER if high is None else high - 1
    parts = _parts(connection, service, low or 0, last, _COARSEST_FIRST)
    wanted = (part for part in parts if environment in (None, part.environment))
    return [
        Version(
            version=version,
            environment=where,
            first_seen=min(part.first_seen for part in own),
            last_seen=max(part.last_seen for part in own),
            traces=sum(part.traces for part in own),
        )
        for (version, where), own in grouped(wanted, lambda part: (part.version, part.environment)).items()
    ]


def _parts(connection: Connection, service: str, first: int, last: int, grains: Sequence[int]) -> Iterator[Version]:
    """Buckets whose traces all started from `first` to `last`, and finer ones in place of those that an end cuts."""
    if not grains:
        yield from _counted_singly(connection, service, first, last)
        return
    totals, length = traffic.c, grains[0] * SECOND
    own = (totals.service == service, totals.grain == grains[0], totals.is_own, totals.traces > 0)
    ends = {first - first % length, last - last % length}
    overlaps = (totals.last_start >= first) & (totals.first_start <= last)
    is_cut = overlaps & ((totals.first_start < first) | (totals.last_start > last))
    cut = connection.scalars(
        select(totals.start_time).distinct().where(*own, totals.start_time.in_(ends), is_cut)
    ).all()
    whole = (*own, totals.start_time.between(min(ends), last), totals.start_time.not_in(cut), overlaps)
    amounts = func.min(totals.first_start), func.max(totals.last_start), cast(func.sum(totals.traces), BigInteger)
    yield from _by_version(connection, traffic, amounts, whole)
    for start in cut:
        yield from _parts(connection, service, max(first, start), min(last, start + length - 1), grains[1:])


def _counted_singly(connection: Connection, service: str, first: int, last: int) -> Iterator[Version]:
    started = summaries.c.start_time
    these = (started.between(first, last), summaries.c.service == service, ~summaries.c.is_replay)
    return _by_version(connection, summaries, (func.min(started), func.max(started), func.count()), these)


def _by_version(
    connection: Connection, table: Table, amounts: Sequence[ColumnElement[int]], these: Sequence[ColumnElement[bool]]
) -> Iterator[Version]:
    group = table.c.version, table.c.environment
    for version, where, first, last, count in connection.execute(
        select(*group, *amounts).where(*these).group_by(*group)
    ):
        yield Version(
            version=version or None, environment=where or None, first_seen=first, last_seen=last, traces=count
        )
