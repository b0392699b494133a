"""Checks that come before any route."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.api.problems import problem

MAX_BODY_BYTES = 1024 * 1024
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")


class LocalCallersOnly:
    """A web page can reach a loopback port, by a form or through a name of its own that resolves there."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not _is_local(host):
            refusal = "This server listens on loopback, so it answers only to localhost or an IP address."
        elif origin is not None and origin.partition("://")[2] != host:
            refusal = "Pages of other sites may not call this server."
        else:
            await self._app(scope, receive, send)
            return
        await problem(403, refusal)(scope, receive, send)


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in _LOCAL_NAMES or name.endswith(".localhost") or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, "A REST request's body may be at most 1 MiB.")
            return message

        await self._app(scope, counted, send)
