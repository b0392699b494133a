"""The one decision that REST, the pages and both OTLP receivers share."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address

from tracegrade.api.access.credentials import offered_cookie, offered_keys
from tracegrade.api.access.keyring import Keyring
from tracegrade.api.access.keys import Caller
from tracegrade.api.access.origins import is_cross_site, is_local_host
from tracegrade.api.access.roles import Role, covers, roles_covering
from tracegrade.collector.otlp.signals import Forbidden, Unauthenticated, Unavailable
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

# What a stranger is told repeats nothing that they sent, so they can fill only so many rows of the refused exports.
_NO_KEY = "This server needs a key. Send it as Authorization: Bearer KEY. The command takes it from TRACEGRADE_API_KEY."
_WRONG_KEY = "The key is not one of this server's, or it has been revoked."
_FOREIGN_HOST = "This server has no keys, so call it localhost or by its IP address. With a key, it takes any name."
_CROSS_SITE = "Pages of other sites may not call this server. A proxy must pass on Host, or set X-Forwarded-Host."
_NO_DATABASE = "The database is not available, so keys cannot be checked. Try again shortly."


def is_exposed(address: str) -> bool:
    """Whether other machines can reach a socket that is bound to this address."""
    return not ip_address(address).is_loopback


class Gate:
    """Its refusals are `Unauthenticated`, `Forbidden` and `Unavailable`."""

    def __init__(
        self,
        database: Database,
        *,
        always_closed: bool,
        admin_key: str | None = None,
        clock: Callable[[], int] = time.time_ns,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self.always_closed = always_closed
        self.keyring = Keyring(database, admin_key, clock, timer)

    async def admit(self, method: str, headers: Mapping[str, str], needed: Role | None) -> Caller | None:
        """Gives no caller if the route or the whole server is open."""
        if is_cross_site(method, headers):
            raise Forbidden(_CROSS_SITE)
        if needed is None:
            return None
        with _needing_the_database():
            if self.always_closed or await self.keyring.has_had_keys():
                return await self._holder(offered_keys(headers), offered_cookie(headers), needed)
        if not is_local_host(headers.get("host", "localhost")):
            raise Forbidden(_FOREIGN_HOST)
        return None

    async def admit_export(self, headers: Mapping[str, str]) -> str | None:
        caller = await self.admit("POST", headers, "ingest")
        return caller.service if caller else None

    async def admit_to_dashboard(self, key: str) -> Caller:
        with _needing_the_database():
            return await self._holder([key], "", "read")

    async def _holder(self, keys: list[str], cookie: str, needed: Role) -> Caller:
        if (caller := await self.keyring.holder(keys, cookie)) is None:
            raise Unauthenticated(_WRONG_KEY if keys else _NO_KEY)
        if not covers(caller.role, needed):
            raise Forbidden(f"The key '{caller.name}' has the role {caller.role}. This needs {roles_covering(needed)}.")
        return caller


@contextmanager
def _needing_the_database() -> Iterator[None]:
    try:
        yield
    except StorageUnavailable:  # its own words name the database's host
        raise Unavailable(_NO_DATABASE) from None
