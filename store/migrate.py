"""Bring a database up to this release's schema."""

import logging
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, MetaData, exc, func, select

from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, StorageUnavailable
from tracegrade.store.vault import Vault

_MIGRATION_LOCK = 0x7472_6163
_INSUFFICIENT_PRIVILEGE = "42501"
_SCRIPTS = str(Path(__file__).with_name("migrations"))

log = logging.getLogger(__name__)


def alembic_config(connection: Connection, metadata: MetaData, vault: Vault) -> Config:
    config = Config(attributes={"connection": connection, "metadata": metadata, "vault": vault})
    config.set_main_option("script_location", _SCRIPTS.replace("%", "%%"))
    return config


def refuse_newer(database: Database) -> None:
    """Call it before anything is written to the database, or beside it."""
    with database.peek() as connection:
        stored = MigrationContext.configure(
            connection, opts={"version_table": "tracegrade_version"}
        ).get_current_heads()
    if unknown := set(stored) - {script.revision for script in ScriptDirectory(_SCRIPTS).walk_revisions()}:
        raise Conflict(
            f"{database.location} was written by a newer Tracegrade (schema {max(unknown)}), and has been left as it "
            "is. Run that release, or restore a backup made by this one."
        )


def migrate(database: Database, metadata: MetaData, vault: Vault) -> None:
    """Apply every missing migration in one transaction, so that a crash leaves the schema as it was."""
    refuse_newer(database)
    if database.is_sqlite:
        try:
            database.allow_shrinking()
        except StorageUnavailable as error:
            log.warning("The file could not be rewritten (%s). Until it is, it reuses space but never shrinks.", error)
    with database.write() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # another replica's migration may take long
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        try:
            command.upgrade(alembic_config(connection, metadata, vault), "head")
        except CommandError as error:
            raise Conflict(f"The database was written by a newer Tracegrade or by another program: {error}") from error
        except exc.ProgrammingError as error:
            if getattr(error.orig, "sqlstate", None) != _INSUFFICIENT_PRIVILEGE:
                raise
            cause = str(error.orig).partition("\n")[0]
            raise StorageUnavailable(f"{cause}. Make the URL's user the owner of the database.") from error
    database.checkpoint()
