"""Take deleted traces out of drift's memory, of alerts, and of the copies of alerts that webhooks keep."""

import json
import re
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Table, select

from tracegrade.collector.tables import traces
from tracegrade.monitors.alerts.alert import firing, resolve
from tracegrade.monitors.alerts.tables import alerts
from tracegrade.monitors.drift.storage import Source, load_stream, packed, save_stream
from tracegrade.monitors.drift.tables import drift_streams
from tracegrade.monitors.retention.erased import Erased
from tracegrade.monitors.webhooks.tables import deliveries
from tracegrade.store.database import Database

_TRACE_ID = re.compile(r'"([0-9a-f]{32})"')
_PAGE = 200


def clear_mentions(database: Database, erased: Erased, now: int) -> None:
    with database.read() as connection:
        streams = connection.execute(select(drift_streams.c.service, drift_streams.c.environment)).all()
    for source in (Source(*row) for row in streams if row.service in erased.services):
        with database.write() as connection:
            _clear_stream(connection, source, erased.keys, now)
    _clear_rows(database, alerts, ("service", "trace_ids", "details"), erased.services)
    _clear_rows(database, deliveries, ("data",), erased.services)


def drop_stream(connection: Connection, source: Source, now: int) -> None:
    connection.execute(drift_streams.delete().where(drift_streams.c.key == source.key))
    for alert in firing(connection, "drift").values():
        if (alert.service, alert.environment) == source:
            resolve(connection, alert.id, "removed", now)


def _clear_stream(connection: Connection, source: Source, keys: Collection[int], now: int) -> None:
    stream, revision = load_stream(connection, source, lock=True)
    stream.forget(run for run in stream.runs if run.key in keys)
    if not stream.runs:
        drop_stream(connection, source, now)
        return
    for incident in stream.incidents:
        for side in (*incident.examples, *incident.neighbours):
            side[:] = [key for key in side if key not in keys]
        incident.causes = _without(incident.causes, (), prompts=True)
    save_stream(connection, source, packed(stream), revision, now)


def _clear_rows(database: Database, table: Table, names: tuple[str, ...], services: Collection[str]) -> None:
    (key,) = table.primary_key
    query, position = select(key, *(table.c[name] for name in names)).order_by(key).limit(_PAGE), 0
    while True:
        with database.read() as connection:
            if not (rows := connection.execute(query.where(key > position)).all()):
                return
            stored = {row[0]: dict(zip(names, row[1:], strict=True)) for row in rows}
            gone = _gone(connection, set(_TRACE_ID.findall(json.dumps(list(stored.values())))))
        position = rows[-1][0]
        for row_id, old in stored.items():
            # An alert does not say which runs its system prompts came from, so any of its service's may have.
            new = _without(old, gone, prompts=old.get("data", old).get("service") in services)
            if new != old:
                with database.write() as connection:
                    connection.execute(table.update().where(key == row_id).values(new))


def _gone(connection: Connection, trace_ids: set[str]) -> set[str]:
    stored = select(traces.c.trace_id).where(traces.c.trace_id.in_(list(map(bytes.fromhex, trace_ids))))
    return trace_ids - {trace_id.hex() for trace_id in connection.scalars(stored)}


def _without(value: Any, trace_ids: Collection[str], *, prompts: bool) -> Any:
    if isinstance(value, list):
        return [item for item in value if not (isinstance(item, str) and item in trace_ids)]
    if not isinstance(value, dict):
        return value
    cleared = {name: _without(item, trace_ids, prompts=prompts) for name, item in value.items()}
    if prompts and isinstance(shown := cleared.get("system_prompt"), dict):
        shown.update(before=None, after=None)
    return cleared
