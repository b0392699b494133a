"""The list of traces, one trace, and one of its spans."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from sqlalchemy import Connection

from tracegrade.api.context import Server
from tracegrade.api.dashboard.queries import Range, query_as, start_of
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.dashboard.transcript import bars_of, place_results, steps_of, window
from tracegrade.api.routes.traces import TraceQuery
from tracegrade.collector import model
from tracegrade.collector.detail import describe_span
from tracegrade.collector.listing import all_services
from tracegrade.collector.lookup import StoredTrace, read_trace
from tracegrade.collector.summary import start_time_of
from tracegrade.collector.tags import conversation_key
from tracegrade.monitors.calibration.labels import LabelRequest, StoredLabel, list_labels
from tracegrade.monitors.monitor import select_monitors
from tracegrade.monitors.scores import (
    ScoredTraceRow,
    TraceRequest,
    TraceScores,
    awaited_scores,
    list_traces,
    scores_of_trace,
)
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import PageRequest
from tracegrade.suites.evalsets.storage import list_evalsets

router = APIRouter()

Position = Annotated[int | None, Query(ge=0)]

_STEPS_A_PAGE = 150
_SPANS_A_PAGE = 300
_LATEST_TURNS = 200


@router.get("/traces")
def traces(server: Server, request: Request, period: Annotated[Range, Query(alias="range")] = "all") -> HTMLResponse:
    given = request.query_params
    attributes = {name: value for name, value in given.items() if name.startswith("attr.")}
    query = query_as(TraceQuery, request, since=given.get("since") or start_of(period, server.clock()), **attributes)
    with server.database.read() as connection:
        found = list_traces(connection, query)
        services = [service.name for service in all_services(connection)]
    return page(request, "traces/list.html", found=found, query=query, period=period, services=services)


@router.get("/traces/{trace_id}")
def trace(
    server: Server,
    request: Request,
    trace_id: str,
    step: Position = None,
    row: Position = None,
    span: str | None = None,
) -> HTMLResponse:
    with server.database.read() as connection:
        stored, trace = read_trace(connection, server.loader, trace_id)
        scores = scores_of_trace(connection, trace_id) or awaited_scores(trace_id)
        turns = _turns(connection, stored, trace)
        labels = _labels(connection, scores)
        evaluators = {
            (monitor.name, use.name): use.evaluator
            for monitor in select_monitors(connection)
            for use in monitor.definition.evaluators
        }
        evalsets = list_evalsets(connection, PageRequest(limit=100, cursor=None)).items
    steps = steps_of(trace)
    overall = place_results(steps, [result for result in scores.items if result not in scores.conversation])
    return page(
        request,
        "traces/trace.html",
        model=model,
        trace=trace,
        stored=stored,
        started=start_time_of(trace, stored.received_at),
        scores=scores,
        overall=overall,
        judged=[step for step in steps if step.results],
        steps=window(steps, _STEPS_A_PAGE, step, span),
        in_transcript={step.span for step in steps},
        bars=window(bars_of(trace), _SPANS_A_PAGE, row, span),
        colours={name: index for index, name in enumerate(dict.fromkeys(run.name for run in trace.agents))},
        turns=turns,
        labels=labels,
        evaluators=evaluators,
        evalsets=evalsets,
    )


@router.get("/traces/{trace_id}/spans/{span_id}")
def span(server: Server, request: Request, trace_id: str, span_id: str) -> HTMLResponse:
    with server.database.read() as connection:
        _, trace = read_trace(connection, server.loader, trace_id)
    if (found := next((span for span in trace.spans if span.id.hex() == span_id.lower()), None)) is None:
        raise NotFound(f"Trace {trace.trace_id} has no span {span_id[:64]}.")
    return page(
        request,
        "traces/span.html",
        model=model,
        trace=trace,
        span=found,
        sent=describe_span(found, resource=0, scope=0),
        call=next((call for call in trace.llm_calls if found in call.spans), None),
        tool=next((call for call in trace.tool_calls if found in call.spans and not call.request), None),
    )


def _labels(connection: Connection, scores: TraceScores) -> dict[tuple[str, str, str | None], StoredLabel]:
    """By evaluator, level and span. A conversation's are on the turn that holds its results."""
    return {
        (label.evaluator, label.level, label.span_id): label
        for trace_id in {scores.trace_id, *(result.trace_id for result in scores.conversation)}
        for label in list_labels(connection, LabelRequest.model_validate({"trace_id": trace_id, "limit": 1000})).items
        if trace_id == scores.trace_id or label.level == "session"
    }


def _turns(connection: Connection, stored: StoredTrace, trace: model.Trace) -> list[ScoredTraceRow]:
    """The latest turns of its conversation, oldest first."""
    if trace.session_id is None:
        return []
    request = TraceRequest.model_validate({"session_id": trace.session_id, "limit": _LATEST_TURNS})
    return [
        turn
        for turn in reversed(list_traces(connection, request).items)
        if conversation_key(turn.service, turn.environment, turn.session_id) == stored.conversation
        and (turn.origin == "replay") == (stored.origin == "replay")
    ]
