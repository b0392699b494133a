"""A stored monitor, and which traces are its."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, select

from tracegrade.collector.tables import summaries
from tracegrade.collector.tags import SAMPLE_RANGE
from tracegrade.monitors.definition import EvaluatorUse, MonitorDefinition
from tracegrade.monitors.tables import Stage, monitors, pending_judgements
from tracegrade.store.bulk import one_of
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import NotFound
from tracegrade.store.times import TimeRange


@dataclass(frozen=True, slots=True)
class Monitor:
    id: int
    name: str
    definition: MonitorDefinition
    version: int
    paused: bool
    boundary_key: int
    cursor: int | None
    created_at: int

    @property
    def is_past(self) -> bool:
        return self.definition.type == "past"

    @property
    def is_feedback(self) -> bool:
        return self.definition.type == "feedback"

    @property
    def scores_conversations(self) -> bool:
        return any(use.level == "session" for use in self.definition.evaluators)

    @property
    def last_key(self) -> int:
        """Of the traces that it can see."""
        return self.boundary_key if self.is_past else MAX_INTEGER

    def takes_arrival(self, trace_key: Any) -> Any:
        """Whether a trace was first received on this monitor's side of its making. Takes a key or a column."""
        if self.is_past:
            return trace_key <= self.boundary_key
        return trace_key > (0 if self.definition.start else self.boundary_key)

    def sample_limit(self, use: EvaluatorUse) -> int:
        return round((use.sampling_rate or self.definition.sampling_rate) * SAMPLE_RANGE)

    def conditions(self, connection: Connection) -> dict[str, ColumnElement[bool]]:
        """What a row of `summaries` must meet, each under the state of a trace that does not."""
        definition = self.definition
        period = TimeRange(since=definition.start, until=definition.end)
        return {
            "out_of_range": and_(self.takes_arrival(summaries.c.trace_key), *period.covers(summaries.c.start_time)),
            "filtered_out": and_(~summaries.c.is_replay, *definition.filter.conditions(connection, summaries)),
            "sampled_out": summaries.c.sample < max(map(self.sample_limit, definition.evaluators)),
        }


def select_monitors(connection: Connection, *conditions: ColumnElement[bool], lock: bool = False) -> list[Monitor]:
    """Whoever changes a monitor's runs or results locks the monitor first."""
    query = select(monitors).where(*conditions).order_by(monitors.c.id)
    rows = connection.execute(query.with_for_update(key_share=True) if lock else query)
    return [monitor_from(row) for row in rows]


def lock_monitors(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """The lock of `select_monitors`, without the work of reading their definitions."""
    connection.execute(select(monitors.c.id).where(*conditions).order_by(monitors.c.id).with_for_update(key_share=True))


def monitor_from(row: Any) -> Monitor:
    stored = {column.name: row._mapping[column] for column in monitors.c}
    stored["definition"] = MonitorDefinition.model_validate(row.definition)
    return Monitor(**stored)


def monitor_named(connection: Connection, name: str, *, lock: bool = False) -> Monitor:
    for monitor in select_monitors(connection, monitors.c.name == name, lock=lock):
        return monitor
    raise NotFound(f"There is no monitor named '{name[:128]}'.")


def monitor_with_id(connection: Connection, monitor_id: int, *, lock: bool = False) -> Monitor | None:
    return next(iter(select_monitors(connection, monitors.c.id == monitor_id, lock=lock)), None)


def update_monitor(connection: Connection, monitor: Monitor, **values: Any) -> None:
    connection.execute(monitors.update().where(monitors.c.id == monitor.id).values(**values))


def retry_failed_now(connection: Connection, monitor_ids: Collection[int]) -> None:
    """An edit, or the end of an outage, may be the mend that failed judgements await."""
    lock_monitors(connection, one_of(monitors.c.id, monitor_ids))
    queue = pending_judgements.c
    waiting = (one_of(queue.monitor_id, monitor_ids), queue.stage >= Stage.FAILED, queue.due_at > 0)
    connection.execute(pending_judgements.update().where(*waiting).values(due_at=0))


def monitors_using(
    connection: Connection, *, evaluator: str | None = None, provider: str | None = None
) -> list[Monitor]:
    def is_used(use: EvaluatorUse) -> bool:
        return use.evaluator == evaluator or (provider is not None and use.provider_name == provider)

    return [monitor for monitor in select_monitors(connection) if any(map(is_used, monitor.definition.evaluators))]


def names_of(found: list[Monitor]) -> str:
    return ", ".join(f"'{monitor.name}'" for monitor in found)
