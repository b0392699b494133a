"""Checks that come before any route."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.api.problems import problem
from tracegrade.collector.otlp.http import Objection

_MEBIBYTE = 1024 * 1024
_TAKE_LARGE_BODIES = ("/api/v1/evalsets", "/api/v1/suite-runs")
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")


def foreign_caller(headers: Headers) -> str | None:
    """Why a loopback server refuses this request. A web page can reach one by a form, or through a name of its own."""
    host, origin = headers.get("host", "localhost"), headers.get("origin")
    if not _is_local(host):
        return f"This server listens on loopback, so call it localhost or by its IP address, not {host[:100]!r}."
    if origin is not None and origin.partition("://")[2] != host:
        return "Pages of other sites may not call this server."
    return None


def anyone(_headers: Headers) -> None:
    """On any other address, the server may go by any name."""


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in _LOCAL_NAMES or name.endswith(".localhost") or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


class RestGuard:
    def __init__(self, app: ASGIApp, objection: Objection) -> None:
        self._app = app
        self._objection = objection

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if reason := self._objection(Headers(scope=scope)):
            await problem(403, reason)(scope, receive, send)
            return
        size, mebibytes = 0, 32 if scope["path"].startswith(_TAKE_LARGE_BODIES) else 1

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > mebibytes * _MEBIBYTE:
                raise HTTPException(413, f"This request's body may be at most {mebibytes} MiB.")
            return message

        await self._app(scope, counted, send)
