"""What the routes are given."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.refusals import RefusalLog
from tracegrade.store.database import Database
from tracegrade.store.vault import Vault


@dataclass(frozen=True, slots=True)
class Context:
    database: Database
    loader: TraceLoader
    vault: Vault
    refusals: RefusalLog
    is_working: Callable[[], bool]
    is_stopping: Callable[[], bool]
    clock: Callable[[], int] = time.time_ns


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]
