"""Let many requests wait for traces to settle, at the cost of one query at a time."""

import asyncio
from contextlib import suppress

from tracegrade.collector.settling import last_settled_seq
from tracegrade.store.database import Database

_POLL_SECONDS = 0.2
_LONGEST_SECONDS = 2  # a trace may have settled just before the watch began


class SettleWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: int | None = None
        self._watching: asyncio.Task[None] | None = None

    async def more_settled(self, seconds: float) -> None:
        """Returns when a trace may have settled, and after `seconds` at the latest."""
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(self._watching), seconds)

    async def _watch(self) -> None:
        before = self._seen
        for _ in range(round(_LONGEST_SECONDS / _POLL_SECONDS)):
            await asyncio.sleep(_POLL_SECONDS)
            self._seen = await asyncio.to_thread(self._head)
            if self._seen != before:
                return

    def _head(self) -> int:
        with self._database.read() as connection:
            return last_settled_seq(connection)
