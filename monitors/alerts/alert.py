"""An alert fires once and resolves once, however many workers look and however often."""

import logging
from collections.abc import Collection, Mapping
from hashlib import blake2b
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.monitors.alerts.tables import alerts
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.webhooks.deliveries import enqueue_alert
from tracegrade.store.bulk import upsert_into
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.database import Database
from tracegrade.store.errors import NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

Kind = Literal["drift", "threshold", "judge_failing", "budget_spent", "monitor_behind", "service_quiet", "disk_full"]
State = Literal["firing", "resolved"]
Resolution = Literal["recovered", "accepted", "removed"]

_IS_FIRING = alerts.c.resolved_at.is_(None)

log = logging.getLogger(__name__)


class Alarm(BaseModel):
    """What a check has found."""

    service: str | None = None
    environment: str | None = None
    monitor: str | None = None
    subject: str = Field(description="The tool, evaluator, provider or other thing that it is about.")
    message: str
    trace_ids: list[str] = Field([], description="Examples.")
    details: dict[str, Any] = Field({}, description="The figures behind the message. They depend on the kind.")


class Alert(Alarm):
    id: int
    kind: Kind
    state: State
    fired_at: Timestamp
    resolved_at: Timestamp | None
    resolution: Resolution | None = Field(description="`removed` if its rule, monitor or baseline no longer exists.")


class AlertRequest(PageRequest):
    kind: Kind | None = None
    state: State | None = None
    service: str | None = None
    environment: str | None = None
    monitor: str | None = None


def alarm_about(monitor: Monitor, subject: str, message: str, **more: Any) -> Alarm:
    place = monitor.definition.filter.model_dump(include={"service", "environment"})
    return Alarm(**place, monitor=monitor.name, subject=subject, message=message, **more)


def key_of(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def firing(connection: Connection, kind: Kind) -> dict[str, Alert]:
    """By key."""
    return {row.key: _alert(row) for row in connection.execute(select(alerts).where(_IS_FIRING, alerts.c.kind == kind))}


def fire(connection: Connection, kind: Kind, key: str, alarm: Alarm, now: int) -> None:
    """If it is already firing, only its wording and figures change, and nobody is told again."""
    values = alarm.model_dump(mode="json")
    if connection.execute(
        alerts.update().where(_IS_FIRING, alerts.c.kind == kind, alerts.c.key == key), values
    ).rowcount:
        return
    new = upsert_into(connection, alerts).values(kind=kind, key=key, fired_at=now, **values)
    if row := connection.execute(new.on_conflict_do_nothing().returning(alerts)).first():
        _announce(connection, _alert(row), now)


def resolve(connection: Connection, alert_id: int, resolution: Resolution, now: int) -> None:
    ending = alerts.update().where(_IS_FIRING, alerts.c.id == alert_id).values(resolved_at=now, resolution=resolution)
    if row := connection.execute(ending.returning(alerts)).first():
        _announce(connection, _alert(row), now)


def reconcile(
    database: Database, kind: Kind, found: Mapping[str, Alarm | None], now: int, undecided: Collection[str] = ()
) -> None:
    """`found` has every key that was checked: its alarm, or None if all is well. Others no longer exist."""
    with database.read() as connection:
        before = firing(connection, kind)
    news = {
        key: alarm
        for key, alarm in found.items()
        if alarm and (key not in before or alarm.message != before[key].message)
    }
    over = {key: alert for key, alert in before.items() if not found.get(key) and key not in undecided}
    if news or over:
        with database.write() as connection:
            for key, alarm in news.items():
                fire(connection, kind, key, alarm, now)
            for key, alert in over.items():
                resolve(connection, alert.id, "recovered" if key in found else "removed", now)


def list_alerts(connection: Connection, request: AlertRequest) -> Page[Alert]:
    wanted = request.model_dump(include={"kind", "service", "environment", "monitor"}, exclude_none=True)
    query = select(alerts).where(*(alerts.c[column] == value for column, value in wanted.items()))
    if request.state:
        query = query.where(_IS_FIRING if request.state == "firing" else ~_IS_FIRING)
    return fetch_page(connection, query, [alerts.c.id], request, _alert)


def get_alert(connection: Connection, alert_id: int) -> Alert:
    query = select(alerts).where(alerts.c.id == alert_id)
    if not 0 < alert_id <= MAX_INTEGER or (row := connection.execute(query).first()) is None:
        raise NotFound(f"There is no alert {alert_id}.")
    return _alert(row)


def _announce(connection: Connection, alert: Alert, now: int) -> None:
    log.warning("Alert %d (%s) is %s: %r", alert.id, alert.kind, alert.state, alert.message)
    enqueue_alert(connection, alert.model_dump(mode="json"), now)


def _alert(row: Any) -> Alert:
    return Alert(**row._mapping, state="firing" if row.resolved_at is None else "resolved")
