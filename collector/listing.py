"""Lists of traces and services."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import structs
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import services, settled_traces, summaries, trace_texts, traces
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

_SHOWN_CHARACTERS = 2000
_SERVICES = select(services).where(services.c.traces > 0)
TRACE_ROWS = select(
    *summaries.c["trace_key", "service", "version", "environment", "revision", "start_time", "listing"],
    *traces.c["trace_id", "origin"],
    *trace_texts.c["input", "output"],
    settled_traces.c.seq.label("settled"),
).select_from(summaries.join(traces).join(trace_texts).outerjoin(settled_traces))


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


def list_services(connection: Connection, page: PageRequest) -> Page[Service]:
    return fetch_page(
        connection, _SERVICES, [services.c.name], page, lambda row: Service(**row._mapping), descending=False
    )


def all_services(connection: Connection) -> list[Service]:
    return [Service(**row._mapping) for row in connection.execute(_SERVICES.order_by(services.c.name))]


def rows_by_id(connection: Connection, trace_ids: Iterable[str]) -> dict[str, TraceRow]:
    """Those of a few traces that are still stored."""
    wanted = traces.c.trace_id.in_([bytes.fromhex(trace_id) for trace_id in trace_ids])
    return {row.trace_id.hex(): TraceRow(**row_fields(row)) for row in connection.execute(TRACE_ROWS.where(wanted))}


def row_fields(row: Any) -> dict[str, Any]:
    """The fields of a `TraceRow`, from a row of `TRACE_ROWS`."""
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
