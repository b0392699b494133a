"""A run is one stretch of a monitor's work. This module starts, counts, cancels and shows runs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, exists, func, select

from tracegrade.collector.settling import last_settled_seq
from tracegrade.monitors.calibration.verdicts import keep_verdicts
from tracegrade.monitors.fields import Definition
from tracegrade.monitors.monitor import Monitor, monitor_named, update_monitor
from tracegrade.monitors.spending import UsageView, usage_in
from tracegrade.monitors.tables import Stage, pending_judgements, runs
from tracegrade.monitors.tally import Tally, tally
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import Conflict, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

Trigger = Literal["created", "schedule", "manual", "edit", "rerun"]
RunStatus = Literal["queued", "running", "succeeded", "partial", "failed", "cancelled"]

_RUNS = select(
    runs,
    select(func.count(pending_judgements.c.trace_key.distinct()))
    .where(pending_judgements.c.run_id == runs.c.id, pending_judgements.c.stage == Stage.NEW)
    .scalar_subquery()
    .label("traces_waiting"),
)


class Progress(BaseModel):
    done: int = Field(description="Traces that have all their results.")
    total: int | None = Field(description="Null until the run starts.")


class RunRequest(Definition):
    bypass_cache: bool = Field(False, description="Ask the judges again, and pay again, where a verdict is cached.")


class Run(Tally):
    id: int
    trigger: Trigger
    status: RunStatus = Field(description="`partial` if some results are errors, and `failed` if all are.")
    progress: Progress
    usage: UsageView
    bypass_cache: bool
    created_at: Timestamp
    started_at: Timestamp | None
    finished_at: Timestamp | None


def list_runs(connection: Connection, name: str, page: PageRequest) -> Page[Run]:
    monitor = monitor_named(connection, name)
    return fetch_page(connection, _RUNS.where(runs.c.monitor_id == monitor.id), [runs.c.id], page, _view)


def get_run(connection: Connection, name: str, run_id: int) -> Run:
    return _view(_row(connection, monitor_named(connection, name), run_id))


def latest_run(connection: Connection, monitor: Monitor) -> Run | None:
    row = connection.execute(_RUNS.where(runs.c.monitor_id == monitor.id).order_by(runs.c.id.desc()).limit(1)).first()
    return _view(row) if row else None


def run_now(connection: Connection, name: str, request: RunRequest, now: int) -> Run:
    """A future monitor takes what has settled since its last run. A past one scores its whole range again."""
    monitor = _active(connection, name)
    if monitor.is_past:
        started = start_over(connection, monitor, "manual", now)
    else:
        started = start_next(connection, monitor, "manual", last_settled_seq(connection), now)
    update_run(connection, started, now, bypass_cache=request.bypass_cache)
    return get_run(connection, name, started)


def rerun(connection: Connection, name: str, run_id: int, request: RunRequest, now: int) -> Run:
    """Score a run's traces again, with the monitor and its evaluators as they are now."""
    monitor = _active(connection, name)
    earlier = _row(connection, monitor, run_id)
    if _view(earlier).finished_at is None:
        raise Conflict(f"Run {run_id} has not finished. Wait for it, or cancel it first.")
    if monitor.is_past:
        started = start_over(connection, monitor, "rerun", now)
    else:
        started = _start(connection, monitor, "rerun", earlier.from_seq, earlier.to_seq, now)
    update_run(connection, started, now, bypass_cache=request.bypass_cache)
    return get_run(connection, name, started)


def cancel_run(connection: Connection, name: str, run_id: int, now: int) -> Run:
    """The results so far stay. The rest of the run's traces are left unscored until a rerun."""
    monitor = monitor_named(connection, name, lock=True)
    run = _row(connection, monitor, run_id)
    owes = connection.scalar(select(exists().where(pending_judgements.c.run_id == run_id)))
    if run.reading or owes:
        _cancel(connection, run, now)
    elif not run.cancelled:
        raise Conflict(f"Run {run_id} has already finished: it is {_view(run).status}.")
    return get_run(connection, name, run_id)


def start_next(connection: Connection, monitor: Monitor, trigger: Trigger, to_seq: int, now: int) -> int:
    update_monitor(connection, monitor, cursor=to_seq)
    return _start(connection, monitor, trigger, monitor.cursor or 0, to_seq, now)


def start_over(connection: Connection, monitor: Monitor, trigger: Trigger, now: int) -> int:
    """Begin again from the first trace, in place of whatever the monitor was doing."""
    cancel_unfinished(connection, monitor, now)
    to_seq = None if monitor.is_past else last_settled_seq(connection)
    update_monitor(connection, monitor, cursor=to_seq)
    return _start(connection, monitor, trigger, 0, to_seq, now)


def cancel_unfinished(connection: Connection, monitor: Monitor, now: int) -> None:
    waiting = select(pending_judgements.c.run_id).where(
        pending_judgements.c.monitor_id == monitor.id, pending_judgements.c.stage == Stage.NEW
    )
    unfinished = _RUNS.where(runs.c.monitor_id == monitor.id, runs.c.reading | runs.c.id.in_(waiting))
    for run in connection.execute(unfinished).all():
        _cancel(connection, run, now)


def _cancel(connection: Connection, run: Any, now: int) -> None:
    update_run(connection, run.id, now, reading=False, cancelled=True, traces_read=run.traces_read - run.traces_waiting)
    connection.execute(pending_judgements.delete().where(pending_judgements.c.run_id == run.id))


def update_run(connection: Connection, run_id: int, now: int, **values: Any) -> None:
    connection.execute(runs.update().where(runs.c.id == run_id).values(updated_at=now, **values))


def recounted(run: Any, added: Iterable[Any], removed: Iterable[Any]) -> dict[str, int]:
    """A run's counts after a change of results. What an earlier run found stays on that run's record."""
    counts = Counter(run.counts)
    counts.update(f"{row.status}:{row.reason or ''}" for row in added)
    counts.subtract(f"{row.status}:{row.reason or ''}" for row in removed if row.run_id == run.id)
    return dict(+counts)


def _start(
    connection: Connection, monitor: Monitor, trigger: Trigger, from_seq: int, to_seq: int | None, now: int
) -> int:
    keep_verdicts(connection, monitor.id)
    new = runs.insert().values(
        monitor_id=monitor.id,
        trigger=trigger,
        from_seq=from_seq,
        to_seq=to_seq,
        cursor=from_seq,
        reading=True,
        cancelled=False,
        bypass_cache=False,
        traces_read=0,
        counts={},
        created_at=now,
        updated_at=now,
    )
    return int(connection.scalars(new.returning(runs.c.id)).one())


def _active(connection: Connection, name: str) -> Monitor:
    if (monitor := monitor_named(connection, name, lock=True)).is_feedback:
        raise Conflict(f"Monitor '{name}' holds the feedback that applications post, so it has no runs.")
    if monitor.paused:
        raise Conflict(f"Monitor '{name}' is paused. Resume it first.")
    return monitor


def _row(connection: Connection, monitor: Monitor, run_id: int) -> Any:
    query = _RUNS.where(runs.c.monitor_id == monitor.id, runs.c.id == run_id)
    if not 0 < run_id <= MAX_INTEGER or (row := connection.execute(query).first()) is None:
        raise NotFound(f"Monitor '{monitor.name}' has no run {run_id}.")
    return row


def _view(row: Any) -> Run:
    counts = Tally(**tally((*key.split(":", 1), count) for key, count in row.counts.items()))
    is_over = not row.reading and not row.traces_waiting
    return Run(
        **{name: row._mapping[name] for name in ("id", "trigger", "bypass_cache", "created_at", "started_at")},
        status=_status(row, counts, is_over),
        progress=Progress(done=row.traces_read - row.traces_waiting, total=row.traces_total),
        usage=usage_in(row),
        **dict(counts),
        finished_at=row.updated_at if is_over else None,
    )


def _status(row: Any, counts: Tally, is_over: bool) -> RunStatus:
    if row.cancelled:
        return "cancelled"
    if not is_over:
        return "running" if row.started_at else "queued"
    if not counts.errors:
        return "succeeded"
    return "partial" if counts.scored or counts.skipped else "failed"
