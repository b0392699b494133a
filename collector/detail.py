"""One whole trace, as it is served."""

import math
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from tracegrade.collector import model
from tracegrade.collector.listing import TraceHeader
from tracegrade.collector.lookup import StoredTrace
from tracegrade.collector.model import Document, Message, ToolDefinition
from tracegrade.collector.summary import start_time_of
from tracegrade.store.times import Timestamp

Shape = TypeVar("Shape", bound=BaseModel)

_SPAN_KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
_STATUSES = ("unset", "ok", "error")


class Agent(BaseModel):
    name: str
    span_id: str
    service: str
    version: str | None
    input: str | None
    output: str | None
    error: bool
    awaiting_input: bool


class LlmCall(BaseModel):
    span_id: str
    agent: str | None
    model: str | None
    provider: str | None
    input_messages: list[Message] | None
    output_messages: list[Message] | None
    offered_tools: list[ToolDefinition] | None
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    error: bool


class ToolCall(BaseModel):
    span_id: str
    agent: str | None
    call_id: str | None
    name: str
    arguments: Any
    result: Any
    error: bool | None = Field(description="Null when the call paused, or no span records how it ended.")
    error_message: str | None
    internal: bool = Field(description="A handoff or delegation to another agent.")


class Retrieval(BaseModel):
    span_id: str
    agent: str | None
    query: str | None
    documents: list[Document] | None


class Span(BaseModel):
    span_id: str
    parent_span_id: str | None
    name: str
    kind: str
    read_as: model.Kind
    service: str
    start_time: Timestamp
    end_time: Timestamp
    start_time_unix_nano: str
    end_time_unix_nano: str
    status: str
    status_message: str | None
    attributes: dict[str, Any]
    events: list[dict[str, Any]] = Field(description="Span events, then the GenAI log records joined to this span.")
    links: list[dict[str, Any]]
    resource: int = Field(description="An index into the trace's `resources`.")
    scope: int = Field(description="An index into the trace's `scopes`.")
    trace_state: str | None
    flags: int
    dropped_attributes_count: int
    dropped_events_count: int
    dropped_links_count: int


class TraceDetail(TraceHeader):
    awaiting_input: bool = Field(description="The run paused for a person's approval or answer.")
    content: Literal["captured", "cut", "not_captured"] = Field(
        description="Whether the sender recorded what was said."
    )
    history: list[Message] | None
    agents: list[Agent]
    llm_calls: list[LlmCall]
    tool_calls: list[ToolCall]
    retrievals: list[Retrieval]
    spans: list[Span]
    resources: list[dict[str, Any]]
    scopes: list[dict[str, Any]]


def describe_trace(stored: StoredTrace, trace: model.Trace) -> TraceDetail:
    is_current = stored.records is not None and not trace.has_grown_from(stored.records)
    resources: dict[bytes, tuple[int, Any]] = {}
    scopes: dict[bytes, tuple[int, Any]] = {}
    positions: dict[int, int] = {}

    def position(part: Any, seen: dict[bytes, tuple[int, Any]]) -> int:
        if id(part) not in positions:
            positions[id(part)] = seen.setdefault(part.SerializeToString(deterministic=True), (len(seen), part))[0]
        return positions[id(part)]

    return _from_attributes(
        TraceDetail,
        trace,
        origin=stored.origin,
        state="settled" if is_current and stored.seq is not None else "open",
        revision=(stored.revision or 0) + (not is_current),
        start_time=start_time_of(trace, stored.received_at),
        agents=[_part(Agent, run) for run in trace.agents],
        llm_calls=[_part(LlmCall, call) for call in trace.llm_calls],
        tool_calls=[
            _part(ToolCall, c, arguments=_strict(c.arguments), result=_strict(c.result)) for c in trace.tool_calls
        ],
        retrievals=[_part(Retrieval, retrieval) for retrieval in trace.retrievals],
        spans=[
            describe_span(span, position(span.resource.raw, resources), position(span.scope, scopes))
            for span in trace.spans
        ],
        resources=[_attributes(resource) for _, resource in resources.values()],
        scopes=[{"name": s.name, "version": s.version, "attributes": _attributes(s)} for _, s in scopes.values()],
    )


def _from_attributes(shape: type[Shape], source: Any, **given: Any) -> Shape:
    return shape(**{name: getattr(source, name) for name in shape.model_fields if name not in given}, **given)


def _part(shape: type[Shape], source: Any, **given: Any) -> Shape:
    return _from_attributes(shape, source, span_id=source.span.id.hex(), **given)


def describe_span(span: model.Span, resource: int, scope: int) -> Span:
    raw = span.raw
    events = [
        {"name": e.name, "time_unix_nano": str(e.time), "attributes": _strict(e.attributes), "body": _strict(e.body)}
        for e in span.events
    ]
    links = [
        {
            "trace_id": k.trace_id.hex(),
            "span_id": k.span_id.hex(),
            "trace_state": k.trace_state,
            "attributes": _attributes(k),
        }
        for k in raw.links
    ]
    return Span(
        span_id=span.id.hex(),
        parent_span_id=raw.parent_span_id.hex() or None,
        name=raw.name,
        kind=_named(_SPAN_KINDS, raw.kind),
        read_as=span.kind,
        service=span.service,
        start_time=span.start,
        end_time=span.end,
        start_time_unix_nano=str(span.start),
        end_time_unix_nano=str(span.end),
        status=_named(_STATUSES, raw.status.code),
        status_message=raw.status.message or None,
        attributes=_attributes(raw),
        events=events,
        links=links,
        resource=resource,
        scope=scope,
        trace_state=raw.trace_state or None,
        flags=raw.flags,
        dropped_attributes_count=raw.dropped_attributes_count,
        dropped_events_count=raw.dropped_events_count,
        dropped_links_count=raw.dropped_links_count,
    )


def _named(names: tuple[str, ...], number: int) -> str:
    return names[number] if 0 <= number < len(names) else str(number)


def _attributes(holder: Any) -> dict[str, Any]:
    return {key: _strict(value) for key, value in model.plain_attributes(holder.attributes).items()}


def _strict(value: Any) -> Any:
    """Spell the numbers that JSON lacks as OTLP/JSON does."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
