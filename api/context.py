"""What the routes are given."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.refusals import RefusalLog
from tracegrade.collector.settle_watch import SettleWatch
from tracegrade.monitors.direct import DirectEvaluation
from tracegrade.store.database import Database
from tracegrade.store.vault import Vault

_WRITING_THREADS = 12  # more than may wait for the database, so that the rest are refused promptly


@dataclass(frozen=True)
class Context:
    database: Database
    loader: TraceLoader
    vault: Vault
    refusals: RefusalLog
    is_working: Callable[[], bool]
    is_stopping: Callable[[], bool]
    clock: Callable[[], int] = time.time_ns

    @cached_property
    def evaluation(self) -> DirectEvaluation:
        return DirectEvaluation(self.database, self.vault, self.clock)

    @cached_property
    def settling(self) -> SettleWatch:
        return SettleWatch(self.database)

    @cached_property
    def polling_turn(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def writing_turns(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_WRITING_THREADS)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]
