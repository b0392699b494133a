"""Drain the pending judgements. Each provider has its own slots, so a slow or dead one holds up no other."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from tracegrade.evaluators.evaluator import crashed
from tracegrade.evaluators.outcomes import Outcome
from tracegrade.evaluators.targets import Target
from tracegrade.monitors.calling.client import LiteLlmClient
from tracegrade.monitors.checks import Check, JudgeCheck
from tracegrade.monitors.judging.gate import CallGate, GatedClient, Sleep
from tracegrade.monitors.judging.ledger import WITHDRAWN, Payer
from tracegrade.monitors.judging.queue import (
    TAKEN_PER_SLOT,
    Judgement,
    JudgeQueue,
    due_rows,
    queued_checks,
    rows_with,
    still_pending,
)
from tracegrade.monitors.judging.storing import Finished, store_judgements
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.quarantine import Quarantine
from tracegrade.monitors.tables import Stage, monitors
from tracegrade.store.bulk import grouped
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.shared_commits import SharedCommits
from tracegrade.store.vault import Vault

Found = TypeVar("Found")

_POLL_SECONDS = 0.1
_BUSY_POLL_SECONDS = 0.04

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class _InHand:
    judgement: Judgement
    withdrawn: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def lane(self) -> tuple[int, str]:
        return self.judgement.pending.monitor_id, self.judgement.check.name


class JudgeWorker:
    def __init__(
        self,
        database: Database,
        queue: JudgeQueue,
        vault: Vault,
        clock: Callable[[], int] = time.time_ns,
        sleep: Sleep = asyncio.sleep,
    ) -> None:
        self._database = database
        self._queue = queue
        self._vault = vault
        self._clock = clock
        self._gate = CallGate(database, clock, sleep)
        self._quarantine = Quarantine(clock)
        self._results = SharedCommits[Finished, None](
            database, lambda connection, finished: store_judgements(connection, finished, clock())
        )
        self._local_threads = ThreadPoolExecutor(8, "evaluate")
        self._local_turns: dict[tuple[int, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._clients: dict[tuple[int, str], LiteLlmClient] = {}
        self._is_stopping = False
        self._tasks: dict[asyncio.Task[None], _InHand] = {}

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await asyncio.sleep(_BUSY_POLL_SECONDS if await self.take_due() else _POLL_SECONDS)
            except StorageUnavailable as error:
                log.warning("Judging waits for the database: %s", error)
                await asyncio.sleep(1)
        self.withdraw_all()

    def withdraw_all(self) -> None:
        """Calls in flight go on, and no other starts."""
        self._is_stopping = True
        for in_hand in self._tasks.values():
            in_hand.withdrawn.set()

    async def finish(self, seconds: float) -> None:
        """Give the calls in flight time to end: they are being paid for."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def take_due(self) -> int:
        """Start what is due and has room. Returns how many judgements that was."""
        return len(self._start(await self._look(self._due)))

    async def withdraw_unwanted(self) -> list[Check]:
        """Returns the checks that have work pending."""
        return await self._look(lambda _connection, _monitor, check, _own: [check])

    async def work_on(self, monitor_id: int, ids: list[int]) -> None:
        """Do these pending judgements of one check, as far as they are still due."""

        def load() -> list[Judgement]:
            with self._database.read() as connection:
                rows, now = rows_with(connection, ids, self._clock()), self._clock()
                for monitor, check in queued_checks(connection, monitors.c.id == monitor_id) if rows else ():
                    if check.name == rows[0].evaluator:
                        taking = partial(self._queue.judgements, connection, monitor, check, rows, [], now)
                        return self._quarantine.attempt(_taking_work(monitor, check), taking) or []
            return []

        if tasks := self._start(await asyncio.to_thread(load)):
            await asyncio.wait(tasks)

    def _start(self, due: list[Judgement]) -> list[asyncio.Task[None]]:
        started = {
            asyncio.create_task(self._work(in_hand)): in_hand
            for in_hand in map(_InHand, () if self._is_stopping else due)
        }
        for task in started:
            task.add_done_callback(self._release)
        self._tasks |= started
        return list(started)

    def _release(self, task: asyncio.Task[None]) -> None:
        """One that could not even store its failure stays taken until the process restarts."""
        if task.cancelled() or task.exception() is None:
            del self._tasks[task]
        else:
            log.error("A judgement could not be stored.", exc_info=task.exception())

    async def _look(self, at: Callable[[Connection, Monitor, Check, list[Judgement]], list[Found]]) -> list[Found]:
        """Look at each check that has work, and withdraw what is in hand but has been cancelled, paused or edited."""
        taken = list(self._tasks.values())
        by_lane = grouped(taken, lambda in_hand: in_hand.lane)
        found: list[Found] = []
        wanted: set[_InHand] = set()

        def read() -> None:
            with self._database.read() as connection:
                pending = still_pending(connection, [in_hand.judgement.pending.id for in_hand in taken])
                for monitor, check in queued_checks(connection):
                    own = by_lane.get((monitor.id, check.name), [])
                    current = (each for each in own if check.is_like(each.judgement.check))
                    wanted.update(each for each in current if each.judgement.pending.id in pending)
                    what, busy = _taking_work(monitor, check), [each.judgement for each in own]
                    found.extend(self._quarantine.attempt(what, at, connection, monitor, check, busy) or ())

        await asyncio.to_thread(read)
        for in_hand in set(taken) - wanted:
            in_hand.withdrawn.set()
        return found

    def _due(self, connection: Connection, monitor: Monitor, check: Check, taken: list[Judgement]) -> list[Judgement]:
        now = self._clock()
        rows = due_rows(connection, monitor, check, [judgement.pending.id for judgement in taken], len(taken), now)
        return self._queue.judgements(connection, monitor, check, rows, taken, now)

    async def _work(self, in_hand: _InHand) -> None:
        judgement = in_hand.judgement
        try:
            check = judgement.check
            finished = await (self._ask(in_hand, check) if isinstance(check, JudgeCheck) else self._compute(in_hand))
            if WITHDRAWN.reason not in (outcome.reason for outcome in finished.outcomes):
                await self._results.submit(finished)
        except Exception as error:  # left pending, it would be tried again without end
            await self._results.submit(Finished(judgement, [crashed(error, target) for target in judgement.targets]))

    async def _ask(self, in_hand: _InHand, check: JudgeCheck) -> Finished:
        pending = in_hand.judgement.pending
        catching_up = pending.stage == Stage.OVER_BUDGET
        payer = Payer(pending.monitor_id, pending.run_id, pending.trace_key, bool(pending.bypass_cache), catching_up)
        # One failure may be a blip, and a judgement that failed on an earlier attempt may be at fault itself.
        telling_failure = None if pending.attempts else min(check.judge.params.max_retries + 1, 2)
        direct = self._clients.get(in_hand.lane)
        if direct is None or direct.provider != check.provider:
            direct = self._clients[in_hand.lane] = LiteLlmClient(check.provider, self._vault)
        # A long trace's prompts are not all made at once.
        rendering = asyncio.Semaphore(TAKEN_PER_SLOT * check.provider.max_concurrency)

        async def judge(target: Target) -> tuple[Outcome, int]:
            client = GatedClient(self._gate, direct, payer, in_hand.withdrawn, telling_failure)
            async with rendering:
                return await check.judge.run(target, client), client.failures

        answers = await asyncio.gather(*map(judge, in_hand.judgement.targets))
        return Finished(
            in_hand.judgement, [outcome for outcome, _ in answers], any(failures for _, failures in answers)
        )

    async def _compute(self, in_hand: _InHand) -> Finished:
        """One at a time for each check, so that one user's endless loop holds up nobody else's code."""
        judgement, check = in_hand.judgement, in_hand.judgement.check
        assert not isinstance(check, JudgeCheck)
        async with self._local_turns[in_hand.lane]:
            if in_hand.withdrawn.is_set():
                return Finished(judgement, [WITHDRAWN])
            loop = asyncio.get_running_loop()
            return Finished(judgement, await loop.run_in_executor(self._local_threads, check.run, judgement.targets))


def _taking_work(monitor: Monitor, check: Check) -> str:
    return f"Taking work for {monitor.name}'s {check.name}"
