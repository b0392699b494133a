"""Tell a suite's traffic from production's. A suite registers its trace and session ids before it sends."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select

from tracegrade.collector.tables import replay_ids, traces
from tracegrade.store.bulk import insert_rows, one_of
from tracegrade.store.times import DAY

_KEPT = 2 * DAY


def register_replays(
    connection: Connection, trace_ids: Collection[str], session_ids: Collection[str], now: int
) -> None:
    connection.execute(replay_ids.delete().where(replay_ids.c.created_at < now - _KEPT))
    ids = {*map(bytes.fromhex, trace_ids), *map(_session, session_ids)}
    insert_rows(connection, replay_ids, [(each, now) for each in sorted(ids)], on_conflict="DO NOTHING")


def replays_among(connection: Connection, sessions: Mapping[int, str | None]) -> set[int]:
    """The keys of the replays among these traces, each of which is given with its session id."""
    if connection.scalar(select(replay_ids.c.id).limit(1)) is None:
        return set()
    by_trace = select(traces.c.key).where(one_of(traces.c.key, sessions), traces.c.trace_id == replay_ids.c.id)
    keys = set(connection.scalars(by_trace))
    named = {key: _session(session_id) for key, session_id in sessions.items() if session_id and key not in keys}
    if named:
        registered = set(connection.scalars(select(replay_ids.c.id).where(replay_ids.c.id.in_(set(named.values())))))
        keys.update(key for key, session in named.items() if session in registered)
    return keys


def _session(session_id: str) -> bytes:
    return f"session of a suite {session_id}".encode()  # longer than a trace id, so never taken for one
