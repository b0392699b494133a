"""Routes that are plain functions share 40 threads, first come first served. Writers may take only some of them."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from inspect import iscoroutinefunction

from fastapi import Depends, Request

from tracegrade.api.context import Server


async def _turn(request: Request, server: Server) -> AsyncIterator[None]:
    is_writer = request.method != "GET" and not iscoroutinefunction(request.scope["endpoint"])
    async with server.writing_turns if is_writer else nullcontext():
        yield


WRITE_TURN = Depends(_turn, scope="function")
