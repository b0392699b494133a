"""Create, show, edit, pause and delete monitors."""

from typing import Any, Literal

from sqlalchemy import Connection, literal, select

from tracegrade.collector.settling import last_settled_seq, last_trace_key
from tracegrade.collector.tables import summaries
from tracegrade.monitors.checks import JudgeCheck, resolve_checks
from tracegrade.monitors.definition import MonitorDefinition, MonitorEdit
from tracegrade.monitors.fields import require_same_name, validated
from tracegrade.monitors.monitor import (
    Monitor,
    monitor_from,
    monitor_named,
    retry_judges_now,
    select_monitors,
    update_monitor,
)
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.runs import Run, latest_run, start_over
from tracegrade.monitors.tables import monitors, pending_judgements, results
from tracegrade.store.columns import AnyText
from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, Invalid
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

_DECIDES_RESULTS = ("start", "end", "filter", "sampling_rate", "evaluators")
_DELETE_BATCH = 3000


class MonitorView(MonitorDefinition):
    state: Literal["active", "paused"]
    created_at: Timestamp
    last_run: Run | None


def list_monitors(connection: Connection, page: PageRequest) -> Page[MonitorView]:
    def build(row: Any) -> MonitorView:
        return _view(connection, monitor_from(row))

    return fetch_page(connection, select(monitors), [monitors.c.name], page, build, descending=False)


def get_monitor(connection: Connection, name: str) -> MonitorView:
    return _view(connection, monitor_named(connection, name))


def create_monitor(connection: Connection, definition: MonitorDefinition, now: int) -> MonitorView:
    name = definition.name
    definition, _ = _completed(connection, definition)
    if select_monitors(connection, monitors.c.name == name):
        raise Conflict(f"A monitor named '{name}' exists. Choose another name, or change that one with PATCH.")
    # In this order: a trace beyond the boundary then cannot have settled at or before the cursor.
    cursor, boundary_key = last_settled_seq(connection), last_trace_key(connection)
    connection.execute(
        monitors.insert().values(
            name=name,
            definition=definition.model_dump(mode="json"),
            version=1,
            paused=False,
            boundary_key=boundary_key,
            cursor=cursor,
            created_at=now,
        )
    )
    if definition.type == "past" or definition.start:
        start_over(connection, monitor_named(connection, name), "created", now)
    return get_monitor(connection, name)


def edit_monitor(connection: Connection, name: str, edit: MonitorEdit, now: int) -> MonitorView:
    """A past monitor runs again. A future one goes on from where it is, unless it is given another `start`."""
    monitor = monitor_named(connection, name, lock=True)
    before = monitor.definition
    require_same_name(edit.name, name)
    if edit.type not in (None, before.type):
        raise Invalid("type", "A monitor's type cannot be changed. Create another monitor instead.")
    merged = before.model_dump() | edit.model_dump(exclude_unset=True, exclude={"name", "type"})
    if merged["filter"] is None:
        del merged["filter"]
    after, judges = _completed(connection, validated(MonitorDefinition, merged))
    update_monitor(connection, monitor, definition=after.model_dump(mode="json"), version=monitor.version + 1)

    _follow_edit_in_queue(connection, monitor_named(connection, name), before, judges)
    changed = {field for field in _DECIDES_RESULTS if getattr(before, field) != getattr(after, field)}
    has_new_start = "start" in changed and after.start is not None
    if has_new_start or (monitor.is_past and changed):
        start_over(connection, monitor, "edit", now)
    return get_monitor(connection, name)


def set_paused(connection: Connection, name: str, paused: bool) -> MonitorView:
    """A paused monitor keeps its place, and catches up when it is resumed."""
    monitor = monitor_named(connection, name, lock=True)
    update_monitor(connection, monitor, paused=paused, version=monitor.version + 1)
    return get_monitor(connection, name)


def delete_monitor(database: Database, name: str) -> None:
    """Its results go in batches, so that ingest never waits long for the database."""
    with database.write() as connection:
        set_paused(connection, name, True)
    while True:
        with database.write() as connection:
            monitor = monitor_named(connection, name, lock=True)
            scored = select(results.c.trace_key).where(results.c.monitor_id == monitor.id).limit(_DELETE_BATCH)
            if not (keys := set(connection.scalars(scored))):
                connection.execute(monitors.delete().where(monitors.c.id == monitor.id))
                return
            replace_results(connection, monitor.id, dict.fromkeys(lock_revisions(connection, keys), ()))


def _follow_edit_in_queue(
    connection: Connection, monitor: Monitor, before: MonitorDefinition, judges: list[str]
) -> None:
    """A trace that is still waiting for a judge is not yet scored, so it gets the judges that the monitor has now."""
    queue = pending_judgements.c
    own = queue.monitor_id == monitor.id
    earlier = [use.name for use in before.evaluators]
    for use in monitor.definition.evaluators:
        if use.name in judges and use.name not in earlier:
            kept = (queue.monitor_id, queue.trace_key, queue.run_id, queue.revision, queue.start_time, queue.attempts)
            waiting = (
                select(*kept, literal(use.name, AnyText), literal(0))
                .where(own, queue.attempts == 0, queue.trace_key == summaries.c.trace_key)
                .where(summaries.c.sample < monitor.sample_limit(use))
                .distinct()
            )
            connection.execute(pending_judgements.insert().from_select([*kept, queue.evaluator, queue.due_at], waiting))
    connection.execute(pending_judgements.delete().where(own, queue.evaluator.not_in(judges)))
    retry_judges_now(connection, monitor)


def _completed(connection: Connection, definition: MonitorDefinition) -> tuple[MonitorDefinition, list[str]]:
    """The definition with its defaults filled in, and the names of its judges."""
    if definition.start and definition.end and definition.start >= definition.end:
        raise Invalid("end", "Give an end that is after the start.")
    checks = resolve_checks(connection, definition)
    judges = [check.name for check in checks if isinstance(check, JudgeCheck)]
    return definition.model_copy(update={"evaluators": [check.use for check in checks]}), judges


def _view(connection: Connection, monitor: Monitor) -> MonitorView:
    return MonitorView(
        **dict(monitor.definition),
        state="paused" if monitor.paused else "active",
        created_at=monitor.created_at,
        last_run=latest_run(connection, monitor),
    )
