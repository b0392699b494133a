"""Bring a database up to this release's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, MetaData, func, select

from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict
from tracegrade.store.vault import Vault

_MIGRATION_LOCK = 0x7472_6163


def alembic_config(connection: Connection, metadata: MetaData, vault: Vault) -> Config:
    config = Config(attributes={"connection": connection, "metadata": metadata, "vault": vault})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def migrate(database: Database, metadata: MetaData, vault: Vault) -> None:
    """Apply every missing migration in one transaction, so that a crash leaves the schema as it was."""
    with database.write() as connection:
        if not database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        try:
            command.upgrade(alembic_config(connection, metadata, vault), "head")
        except CommandError as error:
            raise Conflict(f"The database was written by a newer Tracegrade or by another program: {error}") from error
    database.checkpoint()
