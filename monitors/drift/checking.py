"""Bring one stream up to date. Its state and its alerts commit together."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.tables import traces
from tracegrade.monitors.alerts.alert import Alarm, Resolution, fire, firing, resolve
from tracegrade.monitors.drift.causes import find_causes
from tracegrade.monitors.drift.detector import look
from tracegrade.monitors.drift.signals import Run
from tracegrade.monitors.drift.storage import Source, load_stream, packed, save_stream
from tracegrade.monitors.drift.stream import Incident, Stream
from tracegrade.monitors.drift.verdicts import add_verdicts, is_current
from tracegrade.monitors.drift.wording import alarm_of
from tracegrade.store.bulk import one_of
from tracegrade.store.database import Database
from tracegrade.store.times import SECOND

_BETWEEN_LOOKS_FOR_EDITS = 30 * SECOND


def check_stream(
    database: Database, loader: TraceLoader, source: Source, arrived: Mapping[int, Run], horizon: int, now: int
) -> bool:
    """`arrived` is by settle number. False if someone else changed the stream meanwhile, and nothing was stored."""
    with database.read() as connection:
        stream, revision = load_stream(connection, source)
        new = list({run.key: run for seq, run in arrived.items() if seq > stream.seq}.values())
        if not new and not revision:
            return True
        stream.seq = max([stream.seq, *arrived])
        add_verdicts(connection, [*stream.runs, *new])
        endings: dict[str, Resolution] = {source.alert_key(incident): "removed" for incident in stream.incidents}
        _drop_edited_evaluators(connection, stream)
        endings.update({source.alert_key(incident): "recovered" for incident in stream.incidents})
        is_waiting = look(stream, new, horizon)
        alarms = {source.alert_key(each): _alarm(connection, loader, source, each) for each in stream.incidents}
    has_evaluators = any(change.signal.monitor for incident in stream.incidents for change in incident.changes)
    due_at = now if is_waiting else now + _BETWEEN_LOOKS_FOR_EDITS if has_evaluators else None
    state = packed(stream)
    with database.write() as connection:
        if not save_stream(connection, source, state, revision, due_at):
            return False
        if over := endings.keys() - alarms.keys():
            for key, alert in firing(connection, "drift").items():
                if key in over:
                    resolve(connection, alert.id, endings[key], now)
        for key, alarm in alarms.items():
            fire(connection, "drift", key, alarm, now)
    return True


def _drop_edited_evaluators(connection: Connection, stream: Stream) -> None:
    for incident in stream.incidents:
        incident.changes = [c for c in incident.changes if not c.signal.monitor or is_current(connection, c.signal)]
    stream.incidents = [incident for incident in stream.incidents if incident.changes]


def _alarm(connection: Connection, loader: TraceLoader, source: Source, incident: Incident) -> Alarm:
    incident.causes = incident.causes or find_causes(connection, loader, *incident.neighbours)
    examples = one_of(traces.c.key, [key for side in incident.examples for key in side])
    found = connection.execute(select(traces.c.key, traces.c.trace_id).where(examples))
    return alarm_of(incident, *source, {key: trace_id.hex() for key, trace_id in found})
