"""Reading, settling and scoring as jobs. Each stream of work has a lock, so one worker has it at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from procrastinate.jobs import Job
from procrastinate.tasks import Task

from tracegrade.collector.indexing import lanes_with_work
from tracegrade.monitors.schedule import Schedule
from tracegrade.monitors.scoring import streams_with_work
from tracegrade.monitors.worker import Worker
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.jobs import (
    STALLED_SECONDS,
    defer_unless_queued,
    end,
    job_app,
    release_stalled_jobs,
    repeat,
    take_jobs,
)
from tracegrade.store.times import SECOND

_READING = "reading"
_SCORING = "scoring"
_SHIFT_SECONDS = 0.5
_LOOK_SECONDS = 0.15
_AFTER_A_FAULT_SECONDS = 1
_TICKS_APART = 5 * SECOND  # every worker keeps the schedule, and their clocks may be this far apart
_FIRST = 1  # the priority of the small jobs that new traces wait for

log = logging.getLogger(__name__)


class BatchJobs:
    def __init__(self, database: Database, worker: Worker, clock: Callable[[], int] = time.time_ns) -> None:
        self._database = database
        self._worker = worker
        self._clock = clock
        self._app = app = job_app(database)
        self._read = app.task(name="read spans", queue=_READING)(self._read_lane)
        self._settle = app.task(name="settle traces", queue=_SCORING)(self._settle_traces)
        self._score = app.task(name="score", queue=_SCORING)(self._score_stream)
        chores = app.task(name="chores", queue=_SCORING, lock="chores", queueing_lock="chores")(self._do_chores)
        app.periodic(cron="* * * * * *")(chores)
        self._release_after = time.monotonic()
        self._worked_at = time.monotonic()

    async def run(self, stop: asyncio.Event) -> None:
        with closing(Schedule(self._database)) as schedule:
            async with self._app.open_async():
                taking = asyncio.create_task(take_jobs(self._app, [_READING, _SCORING], 1))
                await repeat(lambda: self._hand_out(schedule), _LOOK_SECONDS, stop, self._after_a_fault)
                await end([taking])

    async def assist(self, stop: asyncio.Event, linger_seconds: float) -> None:
        """Only read, and end once there has been nothing to read for a while."""

        async def stop_when_idle() -> None:
            if time.monotonic() - self._worked_at > linger_seconds:
                stop.set()

        async with self._app.open_async():
            taking = asyncio.create_task(take_jobs(self._app, [_READING], 1))
            await repeat(stop_when_idle, 1, stop)
            await end([taking])

    async def _hand_out(self, schedule: Schedule) -> None:
        await defer_unless_queued(self._app, await asyncio.to_thread(self._jobs_wanted, schedule))
        if time.monotonic() >= self._release_after:
            await release_stalled_jobs(self._app)
            self._release_after = time.monotonic() + 1

    def _jobs_wanted(self, schedule: Schedule) -> list[Job]:
        self._worker.tick(schedule.due_monitors(), _TICKS_APART)
        with self._database.read() as connection:
            jobs = [_job(self._read, 0, lane=lane) for lane in lanes_with_work(connection, self._clock())]
            jobs += [
                _job(self._score, 0 if stream else _FIRST, stream=stream) for stream in streams_with_work(connection)
            ]
            return [*jobs, _job(self._settle, _FIRST)] if self._worker.has_quiet_traces(connection) else jobs

    def _after_a_fault(self) -> None:
        self._worker.listen_afresh()
        # While the database was down, no worker could show that it is alive.
        self._release_after = time.monotonic() + STALLED_SECONDS

    def _read_lane(self, lane: int) -> None:
        if self._for_a_shift(lambda: self._worker.index(lane)):
            self._worked_at = time.monotonic()

    def _settle_traces(self) -> None:
        self._for_a_shift(self._worker.settle)

    def _score_stream(self, stream: int) -> None:
        self._for_a_shift(lambda: self._worker.score(stream))

    def _do_chores(self, timestamp: int) -> None:
        self._for_a_shift(self._worker.do_chores)

    def _for_a_shift(self, batch: Callable[[], object]) -> int:
        """Returns how many batches that was. A fault ends the job, and the next look makes another."""
        deadline, count = time.monotonic() + _SHIFT_SECONDS, 0
        try:
            while time.monotonic() < deadline and batch():
                count += 1
        except StorageUnavailable as error:  # reads may still work, as on a full disk, so only a job can tell
            log.warning("Work waits for the database: %s", error)
            self._worker.listen_afresh()
            time.sleep(_AFTER_A_FAULT_SECONDS)
        return count


def _job(task: Task[Any, Any, Any], priority: int, **arguments: Any) -> Job:
    lock = " ".join([task.name, *map(str, arguments.values())])
    return task.configure(lock=lock, queueing_lock=lock, priority=priority, task_kwargs=arguments).job
