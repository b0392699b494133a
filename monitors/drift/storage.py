"""Load and save a stream, and accept one of its incidents."""

from typing import NamedTuple

import msgspec
import zstandard
from sqlalchemy import Connection, select

from tracegrade.monitors.alerts.alert import Alert, firing, get_alert, key_of, resolve
from tracegrade.monitors.drift import recovery
from tracegrade.monitors.drift.stream import Incident, Stream
from tracegrade.monitors.drift.tables import drift_streams
from tracegrade.store.bulk import upsert_into
from tracegrade.store.errors import Conflict

_decode = msgspec.msgpack.Decoder(Stream).decode


class Source(NamedTuple):
    service: str
    environment: str | None

    @property
    def key(self) -> str:
        return key_of(*self)

    def alert_key(self, incident: Incident) -> str:
        return key_of(*self, incident.key)


def load_stream(connection: Connection, source: Source, *, lock: bool = False) -> tuple[Stream, int]:
    """With its revision, which is 0 if it has never been saved."""
    query = select(drift_streams.c.state, drift_streams.c.revision).where(drift_streams.c.key == source.key)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return (_decode(zstandard.decompress(row.state)), row.revision) if row else (Stream(), 0)


def packed(stream: Stream) -> bytes:
    """Verdicts are left out: they come late and can be replaced, so each look reads them anew."""
    for run in stream.runs:
        run.verdicts = None
    return zstandard.compress(msgspec.msgpack.encode(stream), 1)


def save_stream(connection: Connection, source: Source, state: bytes, revision: int, due_at: int | None) -> bool:
    """False if someone else has saved it since `revision` was loaded."""
    values = {"state": state, "revision": revision + 1, "due_at": due_at}
    new = upsert_into(connection, drift_streams).values(key=source.key, **source._asdict(), **values)
    saving = new.on_conflict_do_update(
        index_elements=["key"],
        set_={name: new.excluded[name] for name in values},
        where=drift_streams.c.revision == revision,
    )
    return connection.scalar(saving.returning(drift_streams.c.revision)) is not None


def accept_change(connection: Connection, alert_id: int, now: int) -> Alert:
    """Make what a drift alert found the new normal. Accepting it twice is harmless."""
    alert = get_alert(connection, alert_id)
    if alert.kind != "drift":
        raise Conflict(f"Alert {alert_id} is of the kind {alert.kind}. Only drift can be accepted as the new normal.")
    source = Source(str(alert.service), alert.environment)
    stream, revision = load_stream(connection, source, lock=True)
    open_ids = {key: each.id for key, each in firing(connection, "drift").items()}
    for incident in [each for each in stream.incidents if open_ids.get(source.alert_key(each)) == alert_id]:
        recovery.accept(stream, incident)
        save_stream(connection, source, packed(stream), revision, now)
    resolve(connection, alert_id, "accepted", now)
    if (alert := get_alert(connection, alert_id)).resolution != "accepted":
        raise Conflict(f"Alert {alert_id} has already resolved ({alert.resolution}), so there is nothing to accept.")
    return alert
