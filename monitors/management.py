"""Create, show, edit, pause and delete monitors."""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from tracegrade.collector.settling import last_settled_seq, last_trace_key
from tracegrade.evaluators.suggestions import choices
from tracegrade.monitors.calibration.sources import note_sources
from tracegrade.monitors.calibration.verdicts import keep_verdicts
from tracegrade.monitors.checks import Check, resolve_checks
from tracegrade.monitors.definition import MonitorDefinition, MonitorEdit
from tracegrade.monitors.fields import require_same_name, validated
from tracegrade.monitors.judging.requeueing import follow_edit
from tracegrade.monitors.monitor import Monitor, monitor_from, monitor_named, select_monitors, update_monitor
from tracegrade.monitors.provider_health import HealthView, health_of
from tracegrade.monitors.result_store import lock_revisions, replace_results
from tracegrade.monitors.runs import Run, latest_run, start_over
from tracegrade.monitors.spending import Budget, BudgetView, UsageView, usage_of_monitor
from tracegrade.monitors.tables import Stage, monitors, pending_judgements, results
from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, Invalid
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

_DELETE_BATCH = 3000


class Backlog(BaseModel):
    """Judgements still owed, one for each evaluator and trace or conversation."""

    waiting: int
    retrying: int = Field(description="Their errors are stored, and they are tried again by themselves.")
    over_budget: int


class MonitorView(MonitorDefinition):
    state: Literal["active", "paused"]
    created_at: Timestamp
    last_run: Run | None
    providers: list[HealthView] = Field(description="How each provider that its judges use is doing.")
    backlog: Backlog
    usage: UsageView = Field(description="Since the monitor was made.")
    budget: BudgetView = Field(description="Today's.")


def list_monitors(connection: Connection, page: PageRequest, now: int) -> Page[MonitorView]:
    def build(row: Any) -> MonitorView:
        return _view(connection, monitor_from(row), now)

    return fetch_page(connection, select(monitors), [monitors.c.name], page, build, descending=False)


def get_monitor(connection: Connection, name: str, now: int) -> MonitorView:
    return _view(connection, monitor_named(connection, name), now)


def create_monitor(connection: Connection, definition: MonitorDefinition, now: int) -> MonitorView:
    name = definition.name
    definition, _ = completed(connection, definition)
    if select_monitors(connection, monitors.c.name == name):
        raise Conflict(f"A monitor named '{name}' exists. Choose another name, or change that one with PATCH.")
    if definition.type == "feedback" and (others := [each for each in select_monitors(connection) if each.is_feedback]):
        raise Conflict(f"Monitor '{others[0].name}' already holds the feedback. Change that one with PATCH.")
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
    monitor = monitor_named(connection, name)
    note_sources(connection, monitor.id, definition.evaluators)
    if definition.type == "past" or definition.start:
        start_over(connection, monitor, "created", now)
    return get_monitor(connection, name, now)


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
    after, checks = completed(connection, validated(MonitorDefinition, merged))
    update_monitor(connection, monitor, definition=after.model_dump(mode="json"), version=monitor.version + 1)

    note_sources(connection, monitor.id, after.evaluators)
    follow_edit(connection, monitor_named(connection, name), before, checks)
    changed = after.scoring_changes_from(before)
    has_new_start = "start" in changed and after.start is not None
    if has_new_start or (monitor.is_past and changed):
        start_over(connection, monitor, "edit", now)
    return get_monitor(connection, name, now)


def set_paused(connection: Connection, name: str, paused: bool, now: int) -> MonitorView:
    """A paused monitor keeps its place, and catches up when it is resumed."""
    monitor = monitor_named(connection, name, lock=True)
    update_monitor(connection, monitor, paused=paused, version=monitor.version + 1)
    return get_monitor(connection, name, now)


def delete_monitor(database: Database, name: str, now: int) -> None:
    """Its results go in batches, so that ingest never waits long for the database."""
    with database.write() as connection:
        set_paused(connection, name, True, now)
        keep_verdicts(connection, monitor_named(connection, name).id)
    while True:
        with database.write() as connection:
            monitor = monitor_named(connection, name, lock=True)
            scored = select(results.c.trace_key).where(results.c.monitor_id == monitor.id).limit(_DELETE_BATCH)
            if not (keys := set(connection.scalars(scored))):
                connection.execute(monitors.delete().where(monitors.c.id == monitor.id))
                return
            replace_results(connection, monitor.id, dict.fromkeys(lock_revisions(connection, keys), ()))


def completed(connection: Connection, definition: MonitorDefinition) -> tuple[MonitorDefinition, list[Check]]:
    """The definition with its defaults filled in, and its checks."""
    if definition.start and definition.end and definition.start >= definition.end:
        raise Invalid("end", "Give an end that is after the start.")
    if definition.type == "feedback":
        bare = MonitorDefinition(name=definition.name, type="feedback")
        if given := definition.scoring_changes_from(bare):
            raise Invalid(given[0], "A feedback monitor takes all feedback, and runs nothing. Remove this field.")
    checks = resolve_checks(connection, definition)
    names = [check.name for check in checks]
    for index, rule in enumerate(definition.alerts):
        if rule.evaluator and names and rule.evaluator not in names:
            mend = choices(rule.evaluator, names)
            raise Invalid(
                f"alerts[{index}].evaluator", f"The monitor has no evaluator named '{rule.evaluator}'. {mend}"
            )
    return definition.model_copy(update={"evaluators": [check.use for check in checks]}), checks


def _view(connection: Connection, monitor: Monitor, now: int) -> MonitorView:
    queue = pending_judgements.c
    by_stage = select(queue.stage, func.count()).where(queue.monitor_id == monitor.id).group_by(queue.stage)
    owed = Counter(dict(connection.execute(by_stage).all()))
    providers = dict.fromkeys(use.health_name for use in monitor.definition.evaluators)
    return MonitorView(
        **dict(monitor.definition),
        state="paused" if monitor.paused else "active",
        created_at=monitor.created_at,
        last_run=latest_run(connection, monitor),
        providers=[health_of(connection, name).view() for name in providers if name],
        backlog=Backlog(
            waiting=owed[Stage.NEW], retrying=owed[Stage.HELD] + owed[Stage.FAILED], over_budget=owed[Stage.OVER_BUDGET]
        ),
        usage=usage_of_monitor(connection, monitor.id),
        budget=Budget(connection, monitor, now).view(),
    )
