"""Signing in and out, and the keys."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from tracegrade.api.access.credentials import offered_cookie
from tracegrade.api.access.http import Calling, TheGate
from tracegrade.api.access.keys import NewKey
from tracegrade.api.access.sign_ins import COOKIE, LIFETIME, begin_sign_in, end_sign_in
from tracegrade.api.context import Server
from tracegrade.api.dashboard.rendering import page
from tracegrade.api.routes import keys
from tracegrade.monitors.fields import Definition
from tracegrade.store.paging import PageRequest
from tracegrade.store.times import SECOND

router = APIRouter()

# A browser reads // and /\ as the start of another host, and drops tabs and line breaks first.
_OWN_PAGE = re.compile(r"/(?!/)[\w\-.~%!$&'()*+,;=:@/?\[\]]*", re.ASCII)


class Offer(Definition):
    key: str = Field(repr=False)


@router.get("/sign-in")
def sign_in_page(request: Request, then: Annotated[str, Query(alias="next")] = "/") -> Response:
    return page(request, "access/sign_in.html", then=then if _OWN_PAGE.fullmatch(then) else "/")


@router.post("/sign-in", status_code=204)
async def sign_in(request: Request, server: Server, gate: TheGate, offer: Offer, response: Response) -> None:
    caller = await gate.admit_to_dashboard(offer.key.strip())

    def begin() -> str:
        with server.database.write() as connection:
            return begin_sign_in(connection, caller, server.clock())

    # Behind a proxy that ends TLS, the page's own origin says how the browser came.
    is_secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https://")
    cookie = await run_in_threadpool(begin)
    response.set_cookie(COOKIE, cookie, LIFETIME // SECOND, secure=is_secure, httponly=True, samesite="lax")


@router.post("/sign-out", status_code=204)
def sign_out(request: Request, server: Server, gate: TheGate, caller: Calling, response: Response) -> None:
    if caller:
        with server.database.write() as connection:
            end_sign_in(connection, caller, offered_cookie(request.headers))
        gate.keyring.changed()
    response.delete_cookie(COOKIE, httponly=True)


@router.get("/keys")
def keys_page(request: Request, server: Server, listing: Annotated[PageRequest, Query()]) -> Response:
    return page(request, "access/keys.html", keys=keys.list_keys(server, listing))


@router.post("/fragments/keys")
def made_key(request: Request, server: Server, gate: TheGate, caller: Calling, new: NewKey) -> Response:
    return page(request, "access/made.html", made=keys.create_key(server, gate, caller, new, Response()))
