"""Pending judgements as jobs. Each provider has a queue, and a worker takes from it only while it has slots."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

from procrastinate.jobs import Job

from tracegrade.collector.tags import tag
from tracegrade.monitors.checks import Check, JudgeCheck
from tracegrade.monitors.judging.queue import TAKEN_PER_SLOT, due_rows, queued_checks
from tracegrade.monitors.judging.worker import JudgeWorker
from tracegrade.store.bulk import grouped
from tracegrade.store.database import Database
from tracegrade.store.jobs import defer_unless_queued, end, job_app, repeat, take_jobs

_PLANNING = "planning"
_LOCAL = "local checks"
_LOCAL_JOBS = 4
_LOCAL_BATCH = 50
_SHIFT_SECONDS = 5
_POLL_SECONDS = 0.1


class JudgementJobs:
    def __init__(self, database: Database, worker: JudgeWorker, clock: Callable[[], int] = time.time_ns) -> None:
        self._database = database
        self._worker = worker
        self._clock = clock
        self._stop = asyncio.Event()
        self._app = job_app(database)
        self._plan = self._app.task(name="plan judgements", queue=_PLANNING)(self._plan_for_a_while)
        self._judge = self._app.task(name="judge")(self._work_on)
        self._takers: dict[str, tuple[int, asyncio.Task[None]]] = {}
        self._retired: list[asyncio.Task[None]] = []

    async def run(self, stop: asyncio.Event) -> None:
        self._stop = stop
        async with self._app.open_async():
            await repeat(self._follow_checks, 2 * _POLL_SECONDS, stop)
            self._worker.withdraw_all()
            await end([*self._retired, *(task for _, task in self._takers.values())])

    async def _work_on(self, monitor_id: int, check: str, ids: list[int]) -> None:
        await self._worker.work_on(monitor_id, ids)

    async def _follow_checks(self) -> None:
        """Take from the queue of each provider that has work, and see that somebody is planning."""
        checks = await self._worker.withdraw_unwanted()
        for queue, concurrency in ({_PLANNING: 1} | dict(map(_queue_of, checks))).items():
            before, task = self._takers.get(queue, (0, None))
            if before != concurrency:
                self._retired += [task] if task and task.cancel() else []
                self._takers[queue] = concurrency, asyncio.create_task(take_jobs(self._app, [queue], concurrency))
        if checks:
            await defer_unless_queued(self._app, [self._plan.configure(lock=_PLANNING, queueing_lock=_PLANNING).job])

    async def _plan_for_a_while(self) -> None:
        """Its lock makes it the only planner, so a judgement is in one job at a time."""
        deadline = time.monotonic() + _SHIFT_SECONDS
        while time.monotonic() < deadline and not self._stop.is_set():
            jobs = list(await self._app.job_manager.list_jobs_async(task=self._judge.name))
            new, unwanted = await asyncio.to_thread(self._next_jobs, jobs)
            for job in unwanted:
                await self._app.job_manager.cancel_job_by_id_async(int(job.id or 0), delete_job=True)
            if new:
                await self._app.job_manager.batch_defer_jobs_async(new)
            await asyncio.sleep(_POLL_SECONDS)

    def _next_jobs(self, jobs: list[Job]) -> tuple[list[Job], list[Job]]:
        """Only a few are queued ahead, so that the newest traces still come first."""
        by_check = grouped(jobs, lambda job: (job.task_kwargs["monitor_id"], job.task_kwargs["check"]))
        new: list[Job] = []
        wanted = set()
        with self._database.read() as connection:
            for monitor, check in queued_checks(connection):
                own, (queue, _) = by_check.get((monitor.id, _label(check)), []), _queue_of(check)
                wanted |= {job.id for job in own if job.queue == queue}
                is_judge = isinstance(check, JudgeCheck)
                ahead = sum(len(_ids(job)) for job in own if job.status == "todo" or not is_judge)
                rows = due_rows(
                    connection, monitor, check, [each for job in own for each in _ids(job)], ahead, self._clock()
                )
                new += self._jobs_for(monitor.id, check, queue, rows)
        return new, [job for job in jobs if job.status == "todo" and job.id not in wanted]

    def _jobs_for(self, monitor_id: int, check: Check, queue: str, rows: list[Any]) -> Iterator[Job]:
        size = 1 if isinstance(check, JudgeCheck) else _LOCAL_BATCH
        for start in range(0, len(rows), size):
            first, ids = rows[start], [row.id for row in rows[start : start + size]]
            # A second monitor's same question waits for the first's, and then finds its answer in the cache.
            subject = f"{check.use.evaluator} on {first.conversation or first.trace_key}"
            lock = subject if isinstance(check, JudgeCheck) else f"{monitor_id} {_label(check)} {first.id % 2}"
            arguments: dict[str, Any] = {"monitor_id": monitor_id, "check": _label(check), "ids": ids}
            yield self._judge.configure(queue=queue, lock=lock, task_kwargs=arguments).job


def _queue_of(check: Check) -> tuple[str, int]:
    """With how many of its jobs one worker takes at once."""
    if not isinstance(check, JudgeCheck):
        return _LOCAL, _LOCAL_JOBS
    return f"provider {tag('provider', check.provider.name)}", TAKEN_PER_SLOT * check.provider.max_concurrency


def _label(check: Check) -> str:
    return str(tag("check", check.name))  # a name may hold what JSON in PostgreSQL cannot


def _ids(job: Job) -> Any:
    return job.task_kwargs["ids"]
