"""`releases/` holds a SQLite store as each earlier schema's own code wrote it. PostgreSQL is given the same rows."""

import gzip
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, select, text

from tests.store.write_release import write_release
from tests.support.full_store import rows_by_table
from tests.support.rig import IDLE_SECONDS, Rig
from tests.support.spans import a_run
from tracegrade.api.access.keys import NewKey, create_key
from tracegrade.api.schema import metadata
from tracegrade.store.database import Database
from tracegrade.store.migrate import alembic_config
from tracegrade.store.vault import Vault

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.db.gz"))
KEY = "sk-stored-before-the-upgrade"


def copy_to_postgres(path, revision, url):
    with (
        closing(Database(url)) as database,
        database.write() as target,
        create_engine(f"sqlite:///{path}").connect() as source,
    ):
        command.upgrade(alembic_config(target, metadata, Vault("a secret for tests")), revision)
        (tables := MetaData()).reflect(target, only=lambda name, _: "procrastinate" not in name)
        for table in tables.sorted_tables:
            target.execute(table.delete())
            if rows := [dict(row) for row in source.execute(select(table)).mappings()]:
                target.execute(table.insert(), rows)
            if (column := table.autoincrement_column) is not None:
                sequence = f"pg_get_serial_sequence('{table.name}', '{column.name}')"
                target.execute(text(f"SELECT setval({sequence}, max({column.name})) FROM {table.name}"))


@pytest.fixture
def upgrade(database_url, tmp_path, runner, model):
    """Gives a rig on the stored release, and how many rows each of its tables had."""
    with ExitStack() as opened:

        def start(release):
            path = tmp_path / "test.db"
            path.write_bytes(gzip.decompress(release.read_bytes()))
            with closing(sqlite3.connect(path)) as connection, connection:
                connection.execute("UPDATE providers SET settings = json_set(settings, '$.api_base', ?)", [model.url])
                names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")} & {*metadata.tables}
                counts = {name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}
            if database_url.startswith("postgres"):
                copy_to_postgres(path, release.name.partition(".")[0], database_url)
                path.unlink()
            return opened.enter_context(closing(Rig(database_url, runner))), counts

        yield start


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("present"))


def test_a_new_fixture_has_a_row_in_every_table(present):
    assert present[1] == []


@pytest.mark.parametrize("release", [*RELEASES, None], ids=lambda path: path.name if path else "present")
def test_each_release_keeps_its_rows_and_can_be_read_scored_and_deleted(upgrade, release, present):
    rig, counts = upgrade(release or present[0])
    rows = rows_by_table(rig)
    assert {name for name, count in counts.items() if len(rows[name]) < count} == set()
    with rig.database.write() as connection:
        key = create_key(connection, NewKey(name="after-the-upgrade", role="admin"), rig.now).key
        assert not rig.database.is_sqlite or connection.scalar(text("PRAGMA auto_vacuum")) == 2
    rig.api.headers["authorization"] = rig.http.headers["authorization"] = f"Bearer {key}"
    rig.now = max(row.received_at for row in rows["traces"])

    for kind in ("traces", "evaluators", "providers", "evalsets", "suites", "alerts", "webhooks", "destinations"):
        rig.get(f"/{kind}")
    rig.monitor(name="afterwards")
    rig.settle(trace := a_run(start=rig.now))
    assert "afterwards" in {item["monitor"] for item in rig.scores(trace.id)["items"] if item["passed"]}
    for service in rig.get("/services")["items"]:
        rig.api.delete(f"/services/{service['name']}").raise_for_status()
    assert rows_by_table(rig)["traces"] == []


def test_the_first_release_is_still_there_and_goes_on(upgrade, model, tmp_path):
    rig, _ = upgrade(RELEASES[0])
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("test.db*"))
    assert [trace["input"] for trace in rig.get("/traces")["items"]] == ["Second?", "First?"]
    assert [(each["scored"], each["errors"]) for each in rig.get("/monitors/health/summary")["evaluators"]] == [
        (2, 0),
        (1, 1),
    ]
    assert rig.get("/monitors/health")["backlog"] == {"waiting": 0, "retrying": 1, "over_budget": 0}

    rig.wait(60)
    (call,) = model.calls
    assert call.headers["authorization"] == f"Bearer {KEY}"
    assert call.prompt.startswith("My own rubric")  # and not that of the built-in judge of the same name
    assert rig.get("/monitors/health")["last_run"]["status"] == "succeeded"
    assert [each["version"] for each in rig.get("/evaluators/accuracy/versions")["items"]] == [1]

    whole = {"evaluator": "tool_coverage", "level": "session", "params": {"required_tools": ["search", "book", "pay"]}}
    rig.monitor(whole, name="whole")
    rig.settle(last := a_run(["pay"], start=rig.now, attributes={"gen_ai.conversation.id": "chat-1"}))
    rig.wait(IDLE_SECONDS)
    assert [item["score"] for item in rig.scores(last.id)["conversation"]] == [1]
