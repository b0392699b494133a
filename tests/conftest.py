import asyncio
import os

import pytest
from hypothesis import settings

from tests.support.model_server import ModelServer
from tests.support.postgres import postgres_programs, running_postgres
from tests.support.rig import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def new_postgres_database():
    if postgres_programs() is None:
        give_up = pytest.fail if os.environ.get("TEST_REQUIRE_SERVICES") else pytest.skip
        give_up("PostgreSQL is not installed: no initdb on PATH or under /usr/lib/postgresql.")
    with running_postgres("fsync=off") as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("new_postgres_database")()


@pytest.fixture(scope="session")
def runner():
    """One event loop for every judge, as in a worker: litellm keeps its connections between calls."""
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def rig(database_url, runner):
    """On each database in turn."""
    rig = Rig(database_url, runner)
    yield rig
    rig.close()


@pytest.fixture
def sqlite_rig(tmp_path, runner):
    """For behaviour that no database has a part in."""
    rig = Rig(tmp_path / "test.db", runner)
    yield rig
    rig.close()


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
