"""What stands between a monitor's judge and its provider: the cache, the budget, the limits and the breaker."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.judge.tokens import estimate_tokens
from tracegrade.evaluators.outcomes import Failure
from tracegrade.monitors.calling.client import LiteLlmClient
from tracegrade.monitors.judging.ledger import WITHDRAWN, Call, EndedCall, Payer, admit_calls, record_ends
from tracegrade.monitors.judging.verdict_cache import cache_key
from tracegrade.monitors.provider import Provider
from tracegrade.monitors.provider_health import Health, catch_up, claim_start, claim_trial, health_of, lock_health
from tracegrade.monitors.spending import Charge
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.shared_commits import SharedCommits
from tracegrade.store.times import SECOND

Sleep = Callable[[float], Awaitable[object]]

_WELL_FOR_SECONDS = 1
# Calls that start together end together, and each then waits for the processor behind all the others.
_BETWEEN_STARTS_SECONDS = 0.004


@dataclass(slots=True)
class GatedClient:
    """One judge's client for one target."""

    gate: "CallGate"
    direct: LiteLlmClient
    payer: Payer
    withdrawn: asyncio.Event
    telling_failure: int | None  # which of its failures says something about the provider, if any does
    failures: int = 0  # of calls that were really made

    @property
    def context_tokens(self) -> int | None:
        return self.direct.context_tokens

    async def complete(self, request: Request) -> Completion | Failure:
        return await self.gate.complete(self, request)


class CallGate:
    def __init__(self, database: Database, clock: Callable[[], int], sleep: Sleep) -> None:
        self._database = database
        self._clock = clock
        self._sleep = sleep
        self._admissions = SharedCommits[Call, Completion | Failure | int](
            database, lambda connection, calls: admit_calls(connection, calls, clock())
        )
        self._ends = SharedCommits[EndedCall, bool](
            database, lambda connection, ends: record_ends(connection, ends, clock())
        )
        self._recoveries = SharedCommits(database, _catch_up)
        self._starts = SharedCommits(database, self._claim_starts)
        self._trials = SharedCommits(database, self._claim_trials)
        self._asking: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._slots: dict[tuple[str, int], asyncio.Semaphore] = {}
        self._admitted: dict[tuple[str, int], asyncio.Semaphore] = {}
        self._starting: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._well_at: dict[str, float] = defaultdict(float)
        self._failed_at: dict[str, float] = defaultdict(float)
        self._reserved: dict[int, set[asyncio.Task[Completion | Failure]]] = defaultdict(set)

    async def complete(self, client: GatedClient, request: Request) -> Completion | Failure:
        provider, tokens = client.direct.provider, estimate_tokens(request.prompt)
        most = Charge.at(provider.known_price(), tokens, request.max_tokens)
        call = Call(client.payer, provider.health_name, cache_key(provider, request), most)
        reserved = self._reserved[client.payer.monitor_id]
        # Few reserve ahead of their slot, since a crash would leave their reservations standing.
        lane = (provider.name, provider.max_concurrency)
        admitted = self._admitted.setdefault(lane, asyncio.Semaphore(2 * provider.max_concurrency))
        # Whoever asks the same question meanwhile waits, and then finds the answer in the cache.
        async with self._asking.setdefault(call.cache_key, asyncio.Lock()), admitted:
            while not client.withdrawn.is_set():
                others = set(reserved)
                answer = await self._admissions.submit(call)
                if isinstance(answer, int):
                    sending = asyncio.create_task(self._send(client, request, tokens, call, answer))
                    reserved.add(sending)
                    sending.add_done_callback(reserved.discard)
                    return await sending
                if not (
                    isinstance(answer, Failure) and answer.reason == "over_budget" and (others := others | reserved)
                ):
                    return answer
                await asyncio.wait(others, return_when=asyncio.FIRST_COMPLETED)  # it may hand some budget back
        return WITHDRAWN

    async def _send(
        self, client: GatedClient, request: Request, tokens: int, call: Call, day: int
    ) -> Completion | Failure:
        provider = client.direct.provider
        lane = (provider.name, provider.max_concurrency)
        async with self._slots.setdefault(lane, asyncio.Semaphore(provider.max_concurrency)):
            async with self._starting[provider.name]:
                await asyncio.sleep(_BETWEEN_STARTS_SECONDS)
            refusal = await self._await_turn(provider, tokens + request.max_tokens, client.withdrawn)
            reply = refusal or await client.direct.complete(request)
            if isinstance(reply, Failure) and not refusal:
                client.failures += 1
                counts = client.telling_failure is not None and (
                    client.failures == client.telling_failure or reply.reason == "judge_rejected"
                )
                await self._record(EndedCall(call, day, reply, False, counts))  # before the slot's next call
                self._failed_at[provider.health_name] = time.monotonic()
                return reply
        has_verdict = isinstance(reply, Completion) and request.has_verdict(reply)
        await self._record(EndedCall(call, day, None if refusal else reply, has_verdict))
        return reply

    async def _record(self, end: EndedCall) -> None:
        if await self._ends.submit(end):
            await self._recoveries.submit(end.call.provider)

    async def _await_turn(self, provider: Provider, tokens: int, withdrawn: asyncio.Event) -> Failure | None:
        """Returns once the call may go, or with the reason why it may not."""
        must_pace = provider.has_rate_limit
        while not withdrawn.is_set():
            health, now = await self._health(provider.health_name), self._clock()
            if refusal := health.refusal(now):
                return refusal
            if health.wait_until > now:
                await self._sleep_until(health.wait_until, withdrawn)
                must_pace = provider.has_rate_limit
            elif must_pace:
                await self._sleep_until(await self._starts.submit((provider, tokens)), withdrawn)
                must_pace = False
            elif not health.resting_until or await self._trials.submit(provider.health_name):
                return None
        return WITHDRAWN

    async def _sleep_until(self, moment: int, withdrawn: asyncio.Event) -> None:
        if (left := moment - self._clock()) > 0:
            either = [asyncio.ensure_future(self._sleep(left / SECOND)), asyncio.ensure_future(withdrawn.wait())]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            for each in either:
                each.cancel()

    async def _health(self, provider: str) -> Health:
        """A slot should not wait for the database. Good health is believed for a moment, or until a call fails."""
        started = time.monotonic()
        if self._failed_at[provider] < self._well_at[provider] > started - _WELL_FOR_SECONDS:
            return Health(provider)
        health = await asyncio.to_thread(self._stored_health, provider)
        if health.since is None and health.wait_until <= self._clock():
            self._well_at[provider] = started
        return health

    def _stored_health(self, provider: str) -> Health:
        with suppress(StorageUnavailable), self._database.read() as connection:
            return health_of(connection, provider)
        return Health(provider)

    def _claim_starts(self, connection: Connection, calls: Sequence[tuple[Provider, int]]) -> list[int]:
        lock_health(connection, (provider.name for provider, _ in calls))
        return [claim_start(connection, provider, tokens, self._clock()) for provider, tokens in calls]

    def _claim_trials(self, connection: Connection, providers: Sequence[str]) -> list[bool]:
        lock_health(connection, providers)
        return [claim_trial(connection, provider, self._clock()) for provider in providers]


def _catch_up(connection: Connection, providers: Sequence[str]) -> list[None]:
    catch_up(connection, providers)
    return [None] * len(providers)
