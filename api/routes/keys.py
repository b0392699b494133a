"""The keys that callers present."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from tracegrade.api.access import keys
from tracegrade.api.access.http import Calling, TheGate
from tracegrade.api.access.keys import KeyView, MadeKey, NewKey
from tracegrade.api.context import Server
from tracegrade.store.paging import Page, PageRequest

router = APIRouter(prefix="/keys", tags=["Keys"])


@router.get("")
def list_keys(server: Server, page: Annotated[PageRequest, Query()]) -> Page[KeyView]:
    """Keys, newest first, with those that were revoked."""
    with server.database.read() as connection:
        return keys.list_keys(connection, page)


@router.post("", status_code=201)
def create_key(server: Server, gate: TheGate, caller: Calling, new: NewKey, response: Response) -> MadeKey:
    """Make a key, and show it once. The first key closes an open server for good."""
    with server.database.write() as connection:
        made = keys.create_key(connection, new, server.clock(), was_open=caller is None)
    gate.keyring.changed()
    response.headers["Cache-Control"] = "no-store"
    return made


@router.delete("/{name}", status_code=204)
def revoke_key(server: Server, gate: TheGate, name: str) -> None:
    """Revoke a key, and end its sign-ins. Its name is free again."""
    with server.database.write() as connection:
        keys.revoke_key(connection, name, server.clock())
    gate.keyring.changed()
