"""Find each turn's traces: by the trace id that it was sent with, or else among those of its session."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, exists, func, select

from tracegrade.collector.summary import listing_of
from tracegrade.collector.tables import settled_traces, summaries, trace_tags, trace_texts, traces, unread
from tracegrade.collector.tags import tag
from tracegrade.suites.replayed import SentTurn

_MOST_TRACES = 5000
_TRACES = select(
    *(traces.c.key, traces.c.trace_id, trace_texts.c.input),
    *(summaries.c.start_time, summaries.c.heard_at, summaries.c.listing),
    (
        exists().where(settled_traces.c.trace_key == traces.c.key) & ~exists().where(unread.c.trace_key == traces.c.key)
    ).label("is_settled"),
).select_from(traces.outerjoin(summaries).outerjoin(trace_texts, trace_texts.c.trace_key == traces.c.key))


@dataclass(frozen=True, slots=True)
class Match:
    by_turn: list[list[Any]]  # each turn's traces that are agent runs, with `key`, `trace_id` and `heard_at`
    bare: list[bool]  # for each turn, whether a trace came that is no agent run
    is_settled: bool


def match_traces(connection: Connection, session_id: str, trace_ids: Sequence[str], turns: Sequence[SentTurn]) -> Match:
    sent_with = [bytes.fromhex(trace_id) for trace_id in trace_ids[: len(turns)]]
    own = {row.trace_id: row for row in connection.execute(_TRACES.where(traces.c.trace_id.in_(sent_with)))}
    by_turn = [[own[each]] if each in own and _is_agent_run(own[each]) else [] for each in sent_with]
    others: list[Any] = []
    if lacking := [index for index, found in enumerate(by_turn) if not found]:
        in_session = select(trace_tags.c.trace_key).where(trace_tags.c.tag == tag("session_id", session_id))
        query = _TRACES.where(traces.c.key.in_(in_session)).order_by(summaries.c.start_time, traces.c.key)
        others = [row for row in connection.execute(query.limit(_MOST_TRACES)) if row.trace_id not in own]
        shared = assign_to_turns([row for row in others if _is_agent_run(row)], [turns[index] for index in lacking])
        for index, found in zip(lacking, shared, strict=True):
            by_turn[index] = found
    bare = [each in own or any(not _is_agent_run(row) for row in others) for each in sent_with]
    return Match(by_turn, bare, all(row.is_settled for row in (*own.values(), *others)))


def assign_to_turns(found: Sequence[Any], turns: Sequence[SentTurn]) -> list[list[Any]]:
    """The agent's clock may be off, so its question and its order are believed before its time."""
    messages = [turn.case.message.strip() for turn in turns]
    if len(found) == len(turns) and all(
        row.input == message or row.input not in messages for row, message in zip(found, messages, strict=True)
    ):
        return [[row] for row in found]
    times_said = Counter(messages)
    shares: list[list[Any]] = [[] for _ in turns]
    for row in found:
        if times_said[row.input] == 1 or len(turns) == 1:
            shares[messages.index(row.input) if len(turns) > 1 else 0].append(row)
            continue
        during = (index for index, turn in enumerate(turns) if turn.sent_at <= row.start_time <= turn.replied_at)
        if (index := next(during, None)) is not None:
            shares[index].append(row)
    return shares


def unlinked_services(connection: Connection, since: int) -> list[str]:
    """The services that have lately sent traces which no suite could claim."""
    latest = select(func.max(traces.c.key) - 200).scalar_subquery()
    recent = (summaries.c.trace_key > latest, summaries.c.heard_at >= since, ~summaries.c.is_replay)
    return sorted(connection.scalars(select(summaries.c.service).where(*recent).distinct()))


def _is_agent_run(row: Any) -> bool:
    return row.listing is not None and bool(listing_of(row).agent_names)
