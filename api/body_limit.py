"""The most that the body of a REST request may hold."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.otlp.weight import json_weight

_TAKE_LARGE_BODIES = ("/api/v1/evalsets", "/api/v1/suite-runs")


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        mebibytes, weigh = (32, json_weight) if scope["path"].startswith(_TAKE_LARGE_BODIES) else (1, len)
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + weigh(message.get("body", b""))) > mebibytes * MEBIBYTE:
                tiny = "" if weigh is len else " Tiny objects and lists count for more than their size."
                raise HTTPException(413, f"This request's body may be at most {mebibytes} MiB.{tiny}")
            return message

        await self._app(scope, counted, send)
