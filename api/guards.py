"""Checks that come before any route."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.api.access.roles import SAFE_METHODS
from tracegrade.collector.otlp.weight import json_weight

_MEBIBYTE = 1024 * 1024
_TAKE_LARGE_BODIES = ("/api/v1/evalsets", "/api/v1/suite-runs")
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")


def is_cross_site(method: str, headers: Mapping[str, str]) -> bool:
    """Whether a page of another site made this request, by a form or a script. A link from one is fine."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if origin is None and method in SAFE_METHODS:
        return False
    if site is not None:  # the browser's own verdict, which no proxy changes. Plain HTTP gets it only on loopback
        return site not in ("same-origin", "none")
    # A page cannot set X-Forwarded-Host without a preflight, and none is ever granted.
    hosts = (headers.get("host"), headers.get("x-forwarded-host", "").partition(",")[0].strip() or None)
    return origin is not None and origin.partition("://")[2] not in hosts


def is_local_host(host: str) -> bool:
    """A web page can reach loopback through a name of its own, and is then not cross-site."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in _LOCAL_NAMES or name.endswith(".localhost") or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        mebibytes, weigh = (32, json_weight) if scope["path"].startswith(_TAKE_LARGE_BODIES) else (1, len)
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + weigh(message.get("body", b""))) > mebibytes * _MEBIBYTE:
                tiny = "" if weigh is len else " Tiny objects and lists count for more than their size."
                raise HTTPException(413, f"This request's body may be at most {mebibytes} MiB.{tiny}")
            return message

        await self._app(scope, counted, send)
