"""Find each vote its trace, and keep the feedback monitor's results equal to the votes that have one."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, select

from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import summaries, traces
from tracegrade.monitors.feedback.tables import feedback
from tracegrade.monitors.feedback.vote import Vote
from tracegrade.monitors.references import latest_turns
from tracegrade.monitors.result import ResultRow
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.tables import results
from tracegrade.store.bulk import delete_where_in, one_of

State = Literal["attached", "waiting", "ambiguous", "replay"]

_MOVE = feedback.update().where(feedback.c.id == bindparam("feedback_id"))
_IN_PARAMS = {"value", "min", "max", "user_id", "id"}


def attach(connection: Connection, monitor_id: int, rows: Sequence[Any]) -> None:
    """Put these rows of `feedback` where they now belong. The caller holds the monitor's lock."""
    votes = [Vote(**row.posted) for row in rows]
    wanted = traces.c.trace_id.in_({bytes.fromhex(vote.trace_id) for vote in votes if vote.trace_id})
    found = connection.execute(select(traces.c.trace_id, summaries).join_from(traces, summaries).where(wanted))
    by_trace_id = {summary.trace_id.hex(): [summary] for summary in found}
    by_session: dict[tuple[Any, ...], list[Any]] = {}

    def candidates(row: Any, vote: Vote) -> list[Any]:
        """A vote stays with the conversation that it found, though another may later take the same session id."""
        if vote.trace_id:
            return by_trace_id.get(vote.trace_id, [])
        if (key := (vote.session_id, vote.service, vote.environment, row.conversation)) not in by_session:
            by_session[key] = latest_turns(connection, vote, row.conversation) or latest_turns(connection, vote)
        return by_session[key]

    places = [_place(vote, candidates(row, vote)) for row, vote in zip(rows, votes, strict=True)]
    moves = [
        {"feedback_id": row.id, **place}
        for row, place in zip(rows, places, strict=True)
        if any(getattr(row, column) != value for column, value in place.items())
    ]
    if moves:
        connection.execute(_MOVE, moves)
    keys = [*(row.trace_key for row in rows), *(place["trace_key"] for place in places)]
    rewrite_results(connection, monitor_id, {key for key in keys if key})


def rewrite_results(connection: Connection, monitor_id: int, trace_keys: Collection[int]) -> None:
    """A result that is already right is left alone, so that nothing downstream sees it twice."""
    if not (keys := lock_revisions(connection, trace_keys)):
        return
    found = connection.execute(select(summaries).where(one_of(summaries.c.trace_key, keys)))
    summary_of = {summary.trace_key: summary for summary in found}
    wanted = [_result(row, vote, summary_of[row.trace_key]) for row, vote in _drop_repeats(connection, keys)]
    columns = [results.c[name] for name in ResultRow._fields]
    # The "+ 0" keeps SQLite on the index by trace.
    own = select(results.c.id, *columns).where(
        one_of(results.c.trace_key, keys), results.c.monitor_id + 0 == monitor_id
    )
    stored = {ResultRow(*row[1:]): row.id for row in connection.execute(own)}
    kept = {stored[result] for result in wanted if result in stored}
    new: dict[int, list[ResultRow]] = {row.trace_key: [] for row, row_id in stored.items() if row_id not in kept}
    for result in wanted:
        if result not in stored:
            new.setdefault(result.trace_key, []).append(result)
    if new:
        replace_results(connection, monitor_id, new, lambda row: row.id in kept)


def _place(vote: Vote, candidates: list[Any]) -> dict[str, Any]:
    if len(candidates) == 1 and not (summary := candidates[0]).is_replay:
        conversation = None if vote.trace_id else summary.conversation
        at = {"trace_key": summary.trace_key, "start_time": summary.start_time, "conversation": conversation}
        return {"state": "attached", **at}
    state: State = "waiting" if not candidates else "replay" if candidates[0].is_replay else "ambiguous"
    return {"state": state, "trace_key": None, "start_time": None, "conversation": None}


def _drop_repeats(connection: Connection, trace_keys: Collection[int]) -> list[tuple[Any, Vote]]:
    """Returns the rest. Two posts may name one conversation in two ways, which shows only once both have found it."""
    query = select(feedback).where(one_of(feedback.c.trace_key, trace_keys))
    rows = connection.execute(query.order_by(feedback.c.posted_at, feedback.c.id)).all()
    latest = {(row.trace_key, vote.ballot): (row, vote) for row in rows for vote in [Vote(**row.posted)]}
    delete_where_in(connection, feedback.c.id, {row.id for row in rows} - {row.id for row, _ in latest.values()})
    return list(latest.values())


def _result(row: Any, vote: Vote, summary: Any) -> ResultRow:
    return ResultRow(
        monitor_id=row.monitor_id,
        trace_key=row.trace_key,
        run_id=0,
        revision=summary.revision,
        start_time=summary.start_time,
        evaluator=row.name,
        status="scored",
        score=row.score,
        passed=row.passed,
        reason=None,
        agent=next(iter(listing_of(summary).agent_names), None),
        model=None,
        version=summary.version,
        environment=summary.environment,
        evaluator_version=1,
        level="trace" if vote.trace_id else "session",
        span_id=None,
        target=vote.session_id,
        created_at=row.posted_at,
        params=vote.model_dump_json(include=_IN_PARAMS, exclude_none=True),
        explanation=vote.comment or "",
        prompt=None,
        reply=None,
        conversation=row.conversation,
        input_tokens=None,
        output_tokens=None,
        cost_usd=None,
        cached=None,
    )
