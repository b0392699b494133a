"""Procrastinate's jobs, on a database that misbehaves."""

import asyncio
from contextlib import asynccontextmanager, closing

import pytest

from tracegrade.api.schema import metadata
from tracegrade.store import jobs
from tracegrade.store.database import Database
from tracegrade.store.migrate import migrate
from tracegrade.store.vault import Vault

FIRST_DELETE_FAILS = """
CREATE SEQUENCE deletes;
CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('deletes') = 1 THEN RAISE disk_full; END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER fail_once BEFORE DELETE ON procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION fail_once()
"""


@pytest.fixture
def database(new_postgres_database, monkeypatch):
    monkeypatch.setattr(jobs, "_AFTER_A_FAULT_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "_HEARTBEAT_SECONDS", 0.01)
    with closing(Database(new_postgres_database())) as database:
        migrate(database, metadata, Vault("a secret for tests"))
        yield database


@asynccontextmanager
async def taking(database, *works):
    """The jobs share a lock, so each must be finished before the next starts."""
    app = jobs.job_app(database)
    async with asyncio.timeout(60), app.open_async():
        for work in works:
            await app.task(name=work.__name__, queue="queue", lock="lock")(work).defer_async()
        taker = asyncio.create_task(jobs.take_jobs(app, ["queue"], 1))
        try:
            yield taker
        finally:
            await jobs.end([taker])


def test_a_job_that_fails_is_logged_and_frees_its_lock_even_if_the_database_refuses_at_first(database, caplog):
    with database.write() as connection:
        connection.exec_driver_sql(FIRST_DELETE_FAILS)
    reached = asyncio.Event()

    async def first():
        raise KeyError("a fault of ours")

    async def second():
        reached.set()

    async def run():
        async with taking(database, first, second):
            await reached.wait()

    asyncio.run(run())
    assert "'first' failed" in caplog.text and "a fault of ours" in caplog.text


def test_a_worker_that_is_stopping_shows_that_it_is_alive_until_its_jobs_end(database):
    started, may_end, beats = asyncio.Event(), asyncio.Event(), set()

    async def slow():
        started.set()
        await may_end.wait()

    def heartbeats():
        with database.read() as connection:
            return set(connection.exec_driver_sql("SELECT last_heartbeat FROM procrastinate_workers").scalars())

    async def run():
        async with taking(database, slow) as taker:
            await started.wait()
            taker.cancel()
            try:
                while len(beats) < 5:
                    beats.update(await asyncio.to_thread(heartbeats))
            finally:
                may_end.set()
            await asyncio.wait([taker])

    asyncio.run(run())
    assert heartbeats() == set()
