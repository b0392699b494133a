"""What a starting server does about keys."""

import time

from tracegrade.api.access.gate import Gate, is_exposed
from tracegrade.api.access.keys import first_admin_key
from tracegrade.api.settings import Settings
from tracegrade.store.database import Database


def gate_for(settings: Settings, database: Database, listening_on: str) -> Gate:
    always_closed = settings.require_keys or is_exposed(listening_on)
    return Gate(database, always_closed=always_closed, admin_key=settings.admin_key)


def first_key_notice(settings: Settings, database: Database, gate: Gate) -> str:
    """Make the first admin key, if one is due. The lines follow the banner, and must never go to the log."""
    if not gate.always_closed or settings.admin_key:
        return ""
    with database.write() as connection:
        key = first_admin_key(connection, time.time_ns())
    return f"\n\nThis server needs keys. Keep its admin key, which is never shown again:\n  {key}" if key else ""
