"""Put the gate before every route, page and file of the application."""

from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tracegrade.api.access.credentials import offered_keys
from tracegrade.api.access.gate import Gate
from tracegrade.api.access.keys import Caller
from tracegrade.api.access.roles import role_needed
from tracegrade.api.problems import answer, wants_a_page
from tracegrade.collector.otlp.http import REFUSAL_HEADERS, http_status
from tracegrade.collector.otlp.signals import Refused, Unauthenticated, Unavailable

# For the OpenAPI document alone: the gate has checked the key before a route is found.
DECLARED_KEY = Depends(HTTPBearer(scheme_name="key", auto_error=False))
_SCRAPE = ("GET", "/metrics")
_DATABASE_DOWN = "# TYPE tracegrade_database_up gauge\ntracegrade_database_up 0.0\n"


def guard_every_route(app: FastAPI, gate: Gate) -> None:
    app.state.gate = gate
    app.add_middleware(_Guard, gate=gate)
    app.exception_handler(Refused)(_refuse)


class _Guard:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app = app
        self._gate = gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.caller = None
        needed = role_needed(request.method, scope["path"])
        try:
            request.state.caller = await self._gate.admit(request.method, request.headers, needed)
        except Refused as refusal:
            is_outage_scrape = isinstance(refusal, Unavailable) and (request.method, scope["path"]) == _SCRAPE
            reply = self._metrics_in_an_outage(request) if is_outage_scrape else await _refuse(request, refusal)
            await reply(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _metrics_in_an_outage(self, request: Request) -> ASGIApp:
        """No row can revoke the configured key. Anyone else learns only what /readyz tells everyone."""
        if self._gate.keyring.has_configured(offered_keys(request.headers)):
            return self._app
        return Response(_DATABASE_DOWN, media_type=CONTENT_TYPE_LATEST)


async def _refuse(request: Request, refusal: Refused) -> Response:
    if isinstance(refusal, Unauthenticated) and wants_a_page(request):
        here = f"{quote(request.scope['path'])}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': here})}", 303)
    status = http_status(refusal)
    return await answer(request, HTTPException(status, str(refusal), REFUSAL_HEADERS.get(status)))


async def _gate(request: Request) -> Gate:
    gate: Gate = request.app.state.gate
    return gate


async def _caller(request: Request) -> Caller | None:
    caller: Caller | None = request.state.caller
    return caller


TheGate = Annotated[Gate, Depends(_gate)]
Calling = Annotated[Caller | None, Depends(_caller)]  # None on an open server
