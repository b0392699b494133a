"""`releases/` holds a SQLite store as each earlier schema's own code wrote it. PostgreSQL is given the same rows."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, select, text

from tests.support.rig import IDLE_SECONDS, Rig
from tests.support.spans import a_run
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
        (tables := MetaData()).reflect(target)
        for table in tables.sorted_tables:
            target.execute(table.delete())
            if rows := [dict(row) for row in source.execute(select(table)).mappings()]:
                target.execute(table.insert(), rows)
            if (column := table.autoincrement_column) is not None:
                sequence = f"pg_get_serial_sequence('{table.name}', '{column.name}')"
                target.execute(text(f"SELECT setval({sequence}, max({column.name})) FROM {table.name}"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def upgraded(request, database_url, tmp_path, runner, model):
    path = tmp_path / "test.db"
    path.write_bytes(gzip.decompress(request.param.read_bytes()))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE providers SET settings = json_set(settings, '$.api_base', ?)", [model.url])
    if database_url.startswith("postgres"):
        copy_to_postgres(path, request.param.name.partition(".")[0], database_url)
        path.unlink()
    with closing(Rig(database_url, runner)) as rig:
        yield rig


def test_everything_that_was_stored_is_still_there_and_goes_on(upgraded, model, tmp_path):
    rig = upgraded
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
