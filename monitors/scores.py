"""Results as users ask for them: by trace, by monitor, and as a column of the trace list."""

from operator import itemgetter
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, FromClause, bindparam, exists, select

from tracegrade.collector.filters import TraceFilter
from tracegrade.collector.finding import trace_query
from tracegrade.collector.listing import TRACE_ROWS, TraceRow, row_fields
from tracegrade.collector.lookup import find_trace
from tracegrade.collector.tables import summaries, traces
from tracegrade.evaluators.outcomes import Status
from tracegrade.monitors.feedback.tables import feedback
from tracegrade.monitors.monitor import monitor_named
from tracegrade.monitors.result import Result
from tracegrade.monitors.result_store import overall_score
from tracegrade.monitors.standing import Standing, standings
from tracegrade.monitors.tables import NOT_PASSED, monitors, results, trace_scores
from tracegrade.monitors.totals import GROUP_COLUMNS, stretches_with
from tracegrade.store.bulk import one_of
from tracegrade.store.paging import Page, PageRequest, fetch_page, position_of
from tracegrade.store.times import TimeRange, overlap, within

RESULTS = select(results, monitors.c.name.label("monitor"), traces.c.trace_id).select_from(
    results.join(monitors).join(traces)
)
_ROWS = TRACE_ROWS.outerjoin(trace_scores, trace_scores.c.trace_key == traces.c.key).add_columns(
    *trace_scores.c["score", "passed"]
)
_RESULTS_OF_TRACE = RESULTS.where(results.c.trace_key == bindparam("key")).order_by(results.c.monitor_id, results.c.id)
_RESULTS_OF_CONVERSATION = RESULTS.where(results.c.conversation == bindparam("key")).order_by(results.c.id)


class TraceScores(BaseModel):
    trace_id: str
    state: Literal["pending", "done"] = Field(description="`done` once it is settled and no monitor is pending.")
    score: float | None = Field(description="The mean of its evaluators' means.")
    passed: bool | None = Field(description="False if any result failed, and null with no scores.")
    items: list[Result]
    conversation: list[Result] = Field(description="The session-level results, whichever of its turns holds them.")
    monitors: list[Standing]


class ResultRequest(TimeRange, PageRequest):
    evaluator: str | None = None
    status: Status | None = None
    reason: str | None = None
    passed: bool | None = None
    agent: str | None = None
    model: str | None = None
    version: str | None = None
    environment: str | None = None


class TraceRequest(TraceFilter, TimeRange, PageRequest):
    max_score: float | None = Field(None, ge=0, le=1, description="Traces whose overall score is at most this.")
    passed: bool | None = None
    origin: Literal["live", "import", "replay"] | None = None
    feedback: str | None = Field(
        None, description="Traces with a vote of this name. `passed` and `max_score` then go by that vote."
    )
    sort: Literal["newest", "worst"] = Field("newest", description="`worst` lists only scored traces, lowest first.")


class ScoredTraceRow(TraceRow):
    score: float | None
    passed: bool | None


def scores_of_trace(connection: Connection, trace_id: str) -> TraceScores | None:
    """None for a trace that has not been received."""
    if (stored := find_trace(connection, trace_id)) is None:
        return None
    rows = connection.execute(_RESULTS_OF_TRACE, {"key": stored.key}).all()
    of_conversation = (
        connection.execute(_RESULTS_OF_CONVERSATION, {"key": stored.conversation}) if stored.conversation else ()
    )
    conversation = [_result(row) for row in of_conversation]
    by_monitor = standings(connection, stored, rows)
    is_done = stored.is_settled and all(standing.state != "pending" for standing in by_monitor)
    score, passed = overall_score(rows)
    return TraceScores(
        trace_id=trace_id.lower(),
        state="done" if is_done else "pending",
        score=score,
        passed=passed,
        items=[_result(row) for row in rows],
        conversation=conversation,
        monitors=by_monitor,
    )


def awaited_scores(trace_id: str) -> TraceScores:
    return TraceScores(
        trace_id=trace_id.lower(), state="pending", score=None, passed=None, items=[], conversation=[], monitors=[]
    )


def list_results(connection: Connection, name: str, request: ResultRequest) -> Page[Result]:
    monitor = monitor_named(connection, name)
    wanted = request.model_dump(include={*GROUP_COLUMNS, "passed"}, exclude_none=True)
    query = RESULTS.where(
        results.c.monitor_id == monitor.id, *(results.c[column] == value for column, value in wanted.items())
    )
    if request.reason or request.passed is False or request.status in ("skipped", "error"):
        query = query.where(NOT_PASSED)
    order = [results.c.start_time, results.c.id]
    position = position_of(request, order)
    bounds = overlap(request.bounds(), (None, position[0] + 1 if position else None))
    stretches = stretches_with(connection, monitor.id, wanted, bounds) if wanted else [bounds]
    parts = (query.where(*within(results.c.start_time, *stretch)) for stretch in stretches)
    return fetch_page(connection, parts, order, request, _result)


def list_traces(connection: Connection, request: TraceRequest) -> Page[ScoredTraceRow]:
    by_vote = request.feedback is not None
    by_score = [] if by_vote else _scored_as(trace_scores, request)
    is_ranked = request.sort == "worst"
    index = trace_scores if by_score or is_ranked else feedback if by_vote else summaries
    query, key, order = trace_query(connection, request, request, request.origin, index, not is_ranked)
    if is_ranked:
        order.insert(0, -trace_scores.c.score)
    if index is trace_scores:
        query = query.where(*_joined(trace_scores, key), *by_score)
    if by_vote:
        query = query.where(*_joined(feedback, key), *_first_fitting_vote(request))
    keys = fetch_page(connection, query, order, request, itemgetter(0))
    rows = {row.trace_key: row for row in connection.execute(_ROWS.where(one_of(summaries.c.trace_key, keys.items)))}
    return Page(items=[ScoredTraceRow(**row_fields(rows[key])) for key in keys.items], next_cursor=keys.next_cursor)


def _joined(table: FromClause, key: ColumnElement[int]) -> list[ColumnElement[bool]]:
    return [] if key is table.c.trace_key else [table.c.trace_key == key]


def _scored_as(scores: FromClause, request: TraceRequest) -> list[ColumnElement[bool]]:
    return [
        *([] if request.max_score is None else [scores.c.score <= request.max_score]),
        *([] if request.passed is None else [scores.c.passed == request.passed]),
    ]


def _first_fitting_vote(request: TraceRequest) -> list[ColumnElement[bool]]:
    """So that a trace with several is listed once."""
    earlier = feedback.alias()
    same = [earlier.c[name] == feedback.c[name] for name in ("name", "start_time", "trace_key")]
    has_earlier = exists().where(*same, earlier.c.id < feedback.c.id, *_scored_as(earlier, request))
    attached = feedback.c.name == request.feedback, feedback.c.trace_key.is_not(None)
    return [*attached, *_scored_as(feedback, request), ~has_earlier]


def _result(row: Any) -> Result:
    return Result(**{**row._mapping, "trace_id": row.trace_id.hex()})
