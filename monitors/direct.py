"""Run a check now, for a preview or a suite. A provider's limits hold, but there is no cache or budget."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.judge.tokens import estimate_tokens
from tracegrade.evaluators.outcomes import Failure, Outcome
from tracegrade.evaluators.targets import Target
from tracegrade.monitors.calling.client import LiteLlmClient
from tracegrade.monitors.checks import Check, JudgeCheck
from tracegrade.monitors.provider import Provider
from tracegrade.monitors.provider_health import claim_start
from tracegrade.store.database import Database
from tracegrade.store.times import SECOND
from tracegrade.store.vault import Vault

_LOCAL_THREADS = 4


class DirectEvaluation:
    def __init__(self, database: Database, vault: Vault, clock: Callable[[], int]) -> None:
        self._database = database
        self._vault = vault
        self._clock = clock
        self._slots: dict[tuple[str, int], asyncio.Semaphore] = {}
        self._local_slots = asyncio.Semaphore(_LOCAL_THREADS)  # so that endless loops cannot take every thread

    async def run(self, check: Check, targets: Sequence[Target]) -> list[Outcome]:
        if not isinstance(check, JudgeCheck):
            async with self._local_slots:
                return await asyncio.to_thread(check.run, targets)
        provider = check.provider
        client = _PacedClient(LiteLlmClient(provider, self._vault), self._seconds_to_wait)
        lane = (provider.name, provider.max_concurrency)
        slots = self._slots.setdefault(lane, asyncio.Semaphore(provider.max_concurrency))

        async def judge(target: Target) -> Outcome:
            async with slots:
                return await check.judge.run(target, client)

        return await asyncio.gather(*map(judge, targets))

    def _seconds_to_wait(self, provider: Provider, tokens: int) -> float:
        with self._database.write() as connection:
            now = self._clock()
            return (claim_start(connection, provider, tokens, now) - now) / SECOND


@dataclass(frozen=True, slots=True)
class _PacedClient:
    client: LiteLlmClient
    seconds_to_wait: Callable[[Provider, int], float]

    @property
    def context_tokens(self) -> int | None:
        return self.client.context_tokens

    async def complete(self, request: Request) -> Completion | Failure:
        if (provider := self.client.provider).has_rate_limit:
            tokens = estimate_tokens(request.prompt) + request.max_tokens
            await asyncio.sleep(await asyncio.to_thread(self.seconds_to_wait, provider, tokens))
        return await self.client.complete(request)
