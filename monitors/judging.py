"""Drain the pending judgements. Each provider has its own slots, so a slow or dead one holds up no other."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tenacity import before_sleep_log, retry, retry_if_exception_type, wait_fixed

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.evaluators.evaluator import crashed
from tracegrade.evaluators.outcomes import Outcome
from tracegrade.evaluators.targets import Target
from tracegrade.monitors.judge_client import LiteLlmClient
from tracegrade.monitors.judge_queue import Judgement, active_judges, due_judgements, store_judgement
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


class JudgeWorker:
    def __init__(self, database: Database, loader: TraceLoader, clock: Callable[[], int] = time.time_ns) -> None:
        self._database = database
        self._loader = loader
        self._clock = clock
        self._writer = ThreadPoolExecutor(1, "verdicts")
        self._slots: dict[tuple[str, str | None, int], asyncio.Semaphore] = {}
        self._tasks: dict[asyncio.Task[None], Judgement] = {}

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await self.take_due()
            except StorageUnavailable as error:
                log.warning("Judging waits for the database: %s", error)
                await asyncio.sleep(1)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _POLL_SECONDS)

    async def finish(self, seconds: float) -> None:
        """Give the calls in flight time to end: they are being paid for."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def take_due(self) -> int:
        """Start what is due and has room. Returns how many judgements that was."""
        taken: dict[tuple[int, str], list[Judgement]] = defaultdict(list)
        for judgement in self._tasks.values():
            taken[judgement.pending.monitor_id, judgement.check.name].append(judgement)
        due = await asyncio.to_thread(self._fetch, taken)
        for judgement in due:
            task = asyncio.create_task(self._judge(judgement))
            self._tasks[task] = judgement
            task.add_done_callback(self._release)
        return len(due)

    def _release(self, task: asyncio.Task[None]) -> None:
        """One that could not even store its failure stays taken until the process restarts."""
        if task.cancelled() or task.exception() is None:
            del self._tasks[task]
        else:
            log.error("A judgement could not be stored.", exc_info=task.exception())

    def _fetch(self, taken: dict[tuple[int, str], list[Judgement]]) -> list[Judgement]:
        due: list[Judgement] = []
        with self._database.read() as connection:
            for monitor_id, check in active_judges(connection):
                busy = taken[monitor_id, check.name]
                due += due_judgements(connection, self._loader, (monitor_id, check), busy, self._clock())
        return due

    async def _judge(self, judgement: Judgement) -> None:
        check, provider = judgement.check, judgement.check.provider
        lane = (provider.name, None if check.judge.params.provider else provider.model, provider.max_concurrency)
        client = LiteLlmClient(provider, self._slots.setdefault(lane, asyncio.Semaphore(provider.max_concurrency)))
        rendering = asyncio.Semaphore(provider.max_concurrency)  # a long trace's prompts are not all made at once

        async def judge(target: Target) -> Outcome:
            async with rendering:
                return await check.judge.run(target, client)

        outcomes = await asyncio.gather(*map(judge, judgement.targets))
        in_writer = asyncio.get_running_loop().run_in_executor
        try:
            await in_writer(self._writer, self._store, judgement, outcomes)
        except Exception as error:  # left pending, it would be asked and paid for again without end
            failures = [crashed(error, target) for target in judgement.targets]
            await in_writer(self._writer, self._store, judgement, failures)

    # These verdicts are paid for, so they wait for the database however long it takes.
    @retry(
        retry=retry_if_exception_type(StorageUnavailable),
        wait=wait_fixed(1),
        before_sleep=before_sleep_log(log, logging.WARNING),
    )
    def _store(self, judgement: Judgement, outcomes: Sequence[Outcome]) -> None:
        with self._database.write() as connection:
            store_judgement(connection, judgement, outcomes, self._clock())
