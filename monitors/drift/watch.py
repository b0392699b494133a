"""Drift detection in the worker: in rounds, a small step at a time, and on a small share of its time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.settling import last_settled_seq
from tracegrade.collector.tables import settled_traces, summaries
from tracegrade.monitors.drift.checking import check_stream
from tracegrade.monitors.drift.detector import BETWEEN_LOOKS
from tracegrade.monitors.drift.pace import Pace
from tracegrade.monitors.drift.signals import Run, live_runs, read_run, session_id_of
from tracegrade.monitors.drift.storage import Source
from tracegrade.monitors.drift.tables import drift_cursor, drift_streams
from tracegrade.monitors.drift.turns import number_turns
from tracegrade.monitors.quarantine import Quarantine
from tracegrade.monitors.tables import results
from tracegrade.store.bulk import insert_rows
from tracegrade.store.database import Database
from tracegrade.store.times import DAY, SECOND

_PAGE = 5000  # traces
_ROUND = 30_000
_MAX_BACKLOG = 100_000  # older traces are passed over
_RESULT_OVERLAP = 200  # SQLite uses an id again, and on PostgreSQL ids commit out of order
_FAR_AHEAD = 7 * DAY


@dataclass(slots=True)
class _Round:
    stored_seq: int
    read_seq: int
    last_seq: int
    horizon: int
    is_cut_short: bool
    arrived: dict[Source, dict[int, Run]] = field(default_factory=dict)


class DriftWatch:
    """The cursor moves at the end of a round. A stream knows what it has taken in, so a round can be done twice."""

    def __init__(
        self, database: Database, loader: TraceLoader, settle_seconds: float, clock: Callable[[], int]
    ) -> None:
        self._database = database
        self._loader = loader
        self._settling_time = int(settle_seconds * SECOND)
        self._clock = clock
        self._quarantine = Quarantine(clock)
        self._round: _Round | None = None
        self._round_due_at = 0
        self._pace = Pace(database)
        self._newest_result: tuple[Any, ...] = (0, 0)

    def step(self) -> bool:
        """Returns whether it has more to do at once."""
        started = self._clock()
        if (self._round is None and started < self._round_due_at) or not self._pace.allows_a_step(started):
            return False
        self._round = self._round or self._begin(started)
        if self._round.read_seq < self._round.last_seq:
            self._read_page(self._round)
        elif self._round.arrived:
            self._check_next(self._round, started)
        else:
            self._finish(self._round)
        self._pace.charge(self._clock() - started)
        return self._round is not None

    def _begin(self, now: int) -> _Round:
        with self._database.read() as connection:
            stored, last = connection.scalar(select(drift_cursor.c.seq)) or 0, last_settled_seq(connection)
            due = select(drift_streams.c.service, drift_streams.c.environment).where(drift_streams.c.due_at <= now)
            sources = [*connection.execute(due), *self._newly_scored(connection)]
        first = max(stored, last - _MAX_BACKLOG)
        is_cut_short = first + _ROUND < last
        self._round_due_at = now if is_cut_short else now + BETWEEN_LOOKS
        arrived: dict[Source, dict[int, Run]] = {Source(*source): {} for source in sources}
        return _Round(stored, first, min(first + _ROUND, last), now - self._settling_time, is_cut_short, arrived)

    def _newly_scored(self, connection: Connection) -> list[Any]:
        newest = connection.execute(select(results.c.id, results.c.created_at).order_by(results.c.id.desc()).limit(1))
        seen, self._newest_result = self._newest_result, tuple(newest.first() or (0, 0))
        if seen == self._newest_result:
            return []
        last = self._newest_result[0]
        recent = results.c.id > max(min(seen[0], last) - _RESULT_OVERLAP, last - _PAGE)
        scored = summaries.c.trace_key.in_(select(results.c.trace_key).where(recent))
        return list(connection.execute(select(summaries.c.service, summaries.c.environment).where(scored).distinct()))

    def _read_page(self, round_: _Round) -> None:
        seq, last = settled_traces.c.seq, min(round_.read_seq + _PAGE, round_.last_seq)
        with self._database.read() as connection:
            rows = connection.execute(live_runs().where(seq > round_.read_seq, seq <= last).order_by(seq)).all()
            runs = [(run, row) for row in rows if (run := read_run(row))]
            number_turns(connection, [(run, session_id_of(row)) for run, row in runs if run.conversation is not None])
        for run, row in runs:
            if run.start_time > run.heard_at + _FAR_AHEAD:  # it would stay the latest run for ever
                run.start_time = run.heard_at
            service, environment, number = row[-3:]
            round_.arrived.setdefault(Source(service, environment), {})[number] = run
        if round_.is_cut_short and runs:
            round_.horizon = runs[-1][0].heard_at
        round_.read_seq = last

    def _check_next(self, round_: _Round, now: int) -> None:
        source, arrived = next(iter(round_.arrived.items()))
        work = partial(check_stream, self._database, self._loader, source, arrived, round_.horizon, now)
        if self._quarantine.attempt(f"Looking for drift in {source.service!r}", work) is not False:
            del round_.arrived[source]

    def _finish(self, round_: _Round) -> None:
        if round_.last_seq > round_.stored_seq:
            with self._database.write() as connection:
                onward = "(id) DO UPDATE SET seq = excluded.seq WHERE excluded.seq > drift_cursor.seq"
                insert_rows(connection, drift_cursor, [(1, round_.last_seq)], on_conflict=onward)
        self._round = None
