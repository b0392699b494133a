"""The versions that a service has run, in each environment."""

from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, func, select

from tracegrade.collector.tables import services, summaries, trace_tags
from tracegrade.collector.tags import tag
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import Page, PageRequest, page_by_name
from tracegrade.store.times import TimeRange, Timestamp

EXACT_TRACES = 50_000  # the newest. As many again stand for all the older ones
# Multiples of the golden ratio fall evenly, so no rhythm in the traffic can hide a version from the sample.
_STRIDE, _SLOTS = 40_503, 65_537


class VersionRequest(TimeRange, PageRequest):
    environment: str | None = None
    limit: int = Field(1000, ge=1, le=1000)


class Version(BaseModel):
    version: str | None = Field(description="Null for the traces that name none.")
    environment: str | None
    first_seen: Timestamp
    last_seen: Timestamp
    traces: int
    sampled: bool = Field(description="Whether the times and the count are estimated from a sample.")


def list_versions(connection: Connection, service: str, request: VersionRequest) -> Page[Version]:
    """Oldest first."""
    found = versions_of(connection, service, request.environment, request)
    return page_by_name(found, lambda each: f"{each.first_seen:020}{(each.version, each.environment)!a}", request)


def versions_of(connection: Connection, service: str, environment: str | None, period: TimeRange) -> list[Version]:
    if connection.scalar(select(services.c.name).where(services.c.name == service)) is None:
        raise NotFound(f"No service named '{service[:256]}' has sent a span.")
    started = trace_tags.c.start_time
    in_period = [trace_tags.c.tag == tag("service", service), *period.covers(started)]
    parts: list[tuple[list[ColumnElement[bool]], float]] = [(in_period, 1)]
    newest_first = select(started).where(*in_period).order_by(started.desc())
    if (edge := connection.scalar(newest_first.offset(EXACT_TRACES).limit(1))) is not None:
        older = [*in_period, started <= edge]
        count = connection.execute(select(func.count()).where(*older)).scalar_one()
        slots = min(_SLOTS * EXACT_TRACES // count + 1, _SLOTS)
        parts = [
            ([*in_period, started > edge], 1),
            ([*older, trace_tags.c.trace_key * _STRIDE % _SLOTS < slots], _SLOTS / slots),
        ]
    found: dict[tuple[str | None, str | None], Version] = {}
    for conditions, weight in parts:
        for version, where, first, last, count in _grouped(connection, service, environment, conditions):
            newer = found.get((version, where))
            found[version, where] = Version(
                version=version,
                environment=where,
                first_seen=first,
                last_seen=newer.last_seen if newer else last,
                traces=round(count * weight) + (newer.traces if newer else 0),
                sampled=weight > 1,
            )
    return list(found.values())


def tagged_runs(service: str) -> list[ColumnElement[bool]]:
    """Joins `trace_tags` to the service's summaries, without replays."""
    return [
        summaries.c.trace_key == trace_tags.c.trace_key,
        # With its whole key, a tag is one lookup even if the planner, not knowing a new version, starts from summaries.
        summaries.c.start_time == trace_tags.c.start_time,
        summaries.c.service == service,
        ~summaries.c.is_replay,
    ]


def _grouped(connection: Connection, service: str, environment: str | None, tagged: list[ColumnElement[bool]]) -> Any:
    started, group = trace_tags.c.start_time, (summaries.c.version, summaries.c.environment)
    query = select(*group, func.min(started), func.max(started), func.count()).where(*tagged, *tagged_runs(service))
    if environment is not None:
        query = query.where(summaries.c.environment == environment)
    return connection.execute(query.group_by(*group))
