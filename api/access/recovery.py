"""The way back in, for whoever can reach the database."""

import secrets
from contextlib import closing

from sqlalchemy import inspect

from tracegrade.api.access.keys import NewKey, create_key
from tracegrade.api.access.tables import api_keys
from tracegrade.api.settings import Settings
from tracegrade.store.errors import NotFound
from tracegrade.store.migrate import refuse_newer


def recovery_key(settings: Settings, now: int) -> str:
    """Nothing is made or migrated: a key in a new, empty database would open no door."""
    if not settings.database_url and not any(settings.data_dir.expanduser().glob("*.db")):
        raise NotFound(f"There is no database in {settings.data_dir}.")
    with closing(settings.database()) as database:
        refuse_newer(database)
        with database.write() as connection:
            if not inspect(connection).has_table(api_keys.name):
                raise NotFound(f"No server of this release has run on {database.location}.")
            return create_key(connection, NewKey(name=f"recovered-{secrets.token_hex(3)}", role="admin"), now).key
