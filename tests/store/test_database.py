import sqlite3
import stat
from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import text

from tracegrade.api.schema import metadata
from tracegrade.store import database as database_module
from tracegrade.store.database import Database
from tracegrade.store.errors import Conflict, Invalid, StorageUnavailable
from tracegrade.store.migrate import alembic_config, migrate
from tracegrade.store.vault import Vault

VAULT = Vault("a secret for tests")


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        migrate(database, metadata, VAULT)
        yield database


@pytest.mark.filterwarnings("ignore:.*expression-based index")  # SQLite cannot describe one; PostgreSQL checks it
def test_the_migrations_build_exactly_the_tables_that_the_code_declares(database):
    migrate(database, metadata, VAULT)
    with database.write() as connection:
        command.check(alembic_config(connection, metadata, VAULT))
        assert connection.execute(text("SELECT last_seq FROM settle_counter")).all() == [(0,)]


def test_a_database_from_a_newer_release_is_refused(database):
    with database.write() as connection:
        connection.execute(text("UPDATE tracegrade_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer Tracegrade"):
        migrate(database, metadata, VAULT)


def test_a_read_sees_one_moment(database):
    last = text("SELECT last_seq FROM settle_counter")
    with database.read() as reader:
        assert reader.scalar(last) == 0
        with database.write() as writer:
            writer.execute(text("UPDATE settle_counter SET last_seq = 1"))
        assert reader.scalar(last) == 0


def test_a_sqlite_store_is_durable_and_private_and_says_when_it_is_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "_WAIT_SECONDS", 0)
    path = tmp_path / "odd?name%" / "store.db"
    with closing(Database(path)) as database:
        with database.write() as connection:
            assert connection.scalar(text("PRAGMA synchronous")) == 2
        assert {stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()} == {0o600}
        with closing(sqlite3.connect(path)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            with pytest.raises(StorageUnavailable, match="locked"), database.write():
                pass


@pytest.mark.parametrize("url", ["nonsense", "mysql://me:secret@host/db", "sqlite://"])
def test_an_unusable_url_is_refused_without_being_repeated(url):
    with pytest.raises(Invalid, match="postgresql://USER") as refusal:
        Database(url)
    assert "secret" not in str(refusal.value)


def test_a_user_who_may_not_make_tables_is_told_what_to_grant(new_postgres_database):
    with closing(Database(new_postgres_database())) as owned, owned.write() as connection:
        connection.exec_driver_sql(f"CREATE ROLE guest_{owned.url.database} LOGIN")
    guest = owned.url.set(username=f"guest_{owned.url.database}").render_as_string()
    with closing(Database(guest)) as database, pytest.raises(StorageUnavailable, match=r"permission denied.*owner"):
        migrate(database, metadata, VAULT)
