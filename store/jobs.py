"""Procrastinate, on the same PostgreSQL as everything else.

A job says only "look here". The work itself is in our own tables, so a job that is lost is simply made again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

import psycopg
from procrastinate import App, JobContext, PsycopgConnector
from procrastinate.connector import BaseConnector
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager

from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

STALLED_SECONDS = 10
DATABASE_FAULTS = (ConnectorException, StorageUnavailable)

_HEARTBEAT_SECONDS = 2
_POLL_SECONDS = 0.5  # a job that waited for its lock is announced to nobody
_AFTER_A_FAULT_SECONDS = 1

log = logging.getLogger(__name__)


class _SteadyManager(JobManager):
    """Keeps "a job is held by a live worker" true through a fault of the database."""

    def __init__(self, connector: BaseConnector) -> None:
        super().__init__(connector)
        self._heartbeats: dict[int, asyncio.Task[None]] = {}

    async def register_worker(self) -> int:
        """Procrastinate's own heartbeat ends before the jobs in hand do, and they would be given to another worker."""
        worker_id = await super().register_worker()
        self._heartbeats[worker_id] = asyncio.create_task(self._beat(worker_id))
        return worker_id

    async def unregister_worker(self, worker_id: int) -> None:
        await end([self._heartbeats.pop(worker_id)])
        await super().unregister_worker(worker_id)

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        """Left unfinished by a worker that lives on, a job would keep its lock for ever."""
        while True:
            try:
                return await super().finish_job(job, status, delete_job)
            except ConnectorException as error:
                if isinstance(error.__cause__, psycopg.errors.RaiseException):  # it has been ended already
                    return None
            await asyncio.sleep(_AFTER_A_FAULT_SECONDS)

    async def _beat(self, worker_id: int) -> None:
        while worker_id in self._heartbeats:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            with suppress(ConnectorException):
                await self.update_heartbeat(worker_id)


def job_app(database: Database) -> App:
    logging.getLogger("procrastinate").setLevel(logging.CRITICAL)  # a line a job. We log the faults ourselves
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
    url = database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    options = {"connect_timeout": 5, "prepare_threshold": None, "client_encoding": "utf8"}
    # Left to go on, the pool doubles its wait after each failure, and so outlasts an outage by as long again.
    pool: dict[str, Any] = {"min_size": 1, "max_size": 4, "timeout": 5, "reconnect_timeout": 2}
    app = App(connector=PsycopgConnector(conninfo=url, kwargs=options, **pool))
    app.job_manager = _SteadyManager(app.connector)
    return app


async def take_jobs(app: App, queues: Iterable[str], concurrency: int) -> None:
    """Until it is cancelled, which lets the jobs in hand finish. Procrastinate's worker ends with the database."""
    while True:
        with suppress(ConnectorException):
            await app.run_worker_async(
                queues=queues,
                concurrency=concurrency,
                delete_jobs="always",
                install_signal_handlers=False,
                fetch_job_polling_interval=_POLL_SECONDS,
                worker_middleware=[_log_failure],
                stalled_worker_timeout=6 * STALLED_SECONDS,
            )
        if (task := asyncio.current_task()) and task.cancelling():
            return
        await asyncio.sleep(_AFTER_A_FAULT_SECONDS)


async def _log_failure(do_job: Callable[[], Awaitable[object]], context: JobContext, _worker: Any) -> None:
    try:
        await do_job()
    except DATABASE_FAULTS:  # whoever hands out the jobs reports those
        pass
    except Exception:
        log.exception("The job %r failed, and will be made again.", context.job.task_name)
        await asyncio.sleep(_AFTER_A_FAULT_SECONDS)


async def defer_unless_queued(app: App, jobs: Iterable[Job]) -> None:
    """Each has a `queueing_lock`. Looking first keeps refused inserts out of PostgreSQL's log."""
    if wanted := list(jobs):
        queued = set()
        for queue in {job.queue for job in wanted}:
            queued |= {job.queueing_lock for job in await app.job_manager.list_jobs_async(queue=queue, status="todo")}
        for job in wanted:
            if job.queueing_lock not in queued:
                with suppress(AlreadyEnqueued):
                    await app.job_manager.defer_job_async(job)


async def release_stalled_jobs(app: App) -> None:
    """A killed worker's jobs keep their locks. They are ended, not retried: a successor may already be queued."""
    for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS):
        await app.job_manager.finish_job(job, Status.FAILED, delete_job=True)


async def repeat(
    step: Callable[[], Awaitable[object]],
    seconds: float,
    stop: asyncio.Event,
    after_a_fault: Callable[[], object] = bool,
) -> None:
    while not stop.is_set():
        pause = seconds
        try:
            await step()
        except DATABASE_FAULTS as error:
            log.warning("Work waits for the database: %s", str(error.__cause__ or error).partition("\n")[0])
            after_a_fault()
            pause = _AFTER_A_FAULT_SECONDS
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), pause)


async def end(tasks: Iterable[asyncio.Task[None]]) -> None:
    ending = [task for task in tasks if task.cancel()]
    await asyncio.gather(*ending, return_exceptions=True)
