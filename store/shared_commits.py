"""Let many coroutines write through few transactions."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from sqlalchemy import Connection
from tenacity import before_sleep_log, retry, retry_if_exception_type, wait_fixed

from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

_GATHER_SECONDS = 0.01

log = logging.getLogger(__name__)


class SharedCommits(Generic[Item, Result]):
    """`write` takes a batch of items, and gives a result for each. It waits out a database that is unavailable."""

    def __init__(self, database: Database, write: Callable[[Connection, Sequence[Item]], Sequence[Result]]) -> None:
        self._database = database
        self._write = write
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        committed: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, committed))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await asyncio.shield(committed)

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            batch, self._waiting = self._waiting, []
            await self._deliver(batch)

    async def _deliver(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._commit([item for item, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            for alone in batch:  # so that only the item at fault fails
                await self._deliver([alone])
        else:
            for (_, committed), result in zip(batch, results, strict=True):
                committed.set_result(result)

    @retry(
        retry=retry_if_exception_type(StorageUnavailable),
        wait=wait_fixed(1),
        before_sleep=before_sleep_log(log, logging.WARNING),
    )
    async def _commit(self, items: list[Item]) -> Sequence[Result]:
        def commit() -> Sequence[Result]:
            with self._database.write() as connection:
                return self._write(connection, items)

        return await asyncio.to_thread(commit)
