"""Lists of traces and services."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from msgspec import structs
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, FromClause, Select, select

from tracegrade.collector.filters import TraceFilter
from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import services, settled_traces, summaries, trace_tags, trace_texts, traces
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import TimeRange, Timestamp

_SHOWN_CHARACTERS = 2000
_FEW = 2000
_SERVICES = select(services).where(services.c.traces > 0)


class Service(BaseModel):
    name: str
    traces: int
    spans: int
    last_seen: Timestamp


class TraceHeader(BaseModel):
    """What a list row and a whole trace both say."""

    trace_id: str
    service: str
    version: str | None
    environment: str | None
    origin: str
    state: Literal["open", "settled"]
    complete: bool
    revision: int
    start_time: Timestamp
    duration_ms: float | None
    session_id: str | None
    user_id: str | None
    input: str | None
    output: str | None
    error: bool = Field(description="Whether the run failed, not whether some span did.")
    input_tokens: int | None
    output_tokens: int | None


class TraceRow(TraceHeader):
    span_count: int
    llm_call_count: int
    agent_names: list[str]
    tool_names: list[str]


class TraceQuery(NamedTuple):
    select: Select[*tuple[Any, ...]]
    order: list[ColumnElement[int]]


def list_services(connection: Connection, page: PageRequest) -> Page[Service]:
    return fetch_page(
        connection, _SERVICES, [services.c.name], page, lambda row: Service(**row._mapping), descending=False
    )


def all_services(connection: Connection) -> list[Service]:
    return [Service(**row._mapping) for row in connection.execute(_SERVICES.order_by(services.c.name))]


def trace_query(
    connection: Connection, wanted: TraceFilter, period: TimeRange, index: FromClause = summaries, by_tag: bool = True
) -> TraceQuery:
    """Newest first, walking the index of the rarest tag, or else `index`: a table with `start_time` and `trace_key`."""
    query: Select[*tuple[Any, ...]] = select(
        summaries,
        traces.c.trace_id,
        traces.c.origin,
        trace_texts.c.input,
        trace_texts.c.output,
        select(settled_traces.c.seq).where(settled_traces.c.trace_key == summaries.c.trace_key).label("settled"),
    )
    leading = wanted.tags()[:1] if by_tag else []
    if leading:
        index = trace_tags
        query = query.where(trace_tags.c.tag == leading[0])
    query = query.where(
        *(column == index.c.trace_key for column in (summaries.c.trace_key, traces.c.key, trace_texts.c.trace_key)),
        *period.covers(index.c.start_time),
        *wanted.conditions(connection, index, already_met=leading),
    )
    return TraceQuery(query, [index.c.start_time, index.c.trace_key])


def rows_by_id(connection: Connection, trace_ids: Iterable[str]) -> dict[str, TraceRow]:
    """Those of a few traces that are still stored."""
    wanted = traces.c.trace_id.in_([bytes.fromhex(trace_id) for trace_id in trace_ids])
    rows = connection.execute(trace_query(connection, TraceFilter(), TimeRange()).select.where(wanted))
    return {row.trace_id.hex(): TraceRow(**row_fields(row)) for row in rows}


def has_rare_tag(connection: Connection, wanted: TraceFilter) -> bool:
    """Whether so few traces have its leading tag that sorting them beats walking an index that is in order."""
    beyond_few = select(trace_tags.c.trace_key).where(trace_tags.c.tag.in_(wanted.tags()[:1])).offset(_FEW).limit(1)
    return bool(wanted.tags()) and connection.scalar(beyond_few) is None


def row_fields(row: Any) -> dict[str, Any]:
    """The fields of a `TraceRow`, from a row of `trace_query`."""
    listing = listing_of(row)
    return {
        **row._mapping,
        **structs.asdict(listing),
        "trace_id": row.trace_id.hex(),
        "state": "settled" if row.settled else "open",
        "input": _shortened(row.input),
        "output": _shortened(row.output),
        "span_count": sum(listing.spans_by_service.values()),
    }


def _shortened(text: str | None) -> str | None:
    return text[:_SHOWN_CHARACTERS] + "…" if text and len(text) > _SHOWN_CHARACTERS else text
