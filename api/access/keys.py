"""Make, list and revoke keys."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import Connection, Row, bindparam, func, insert, select, text, update

from tracegrade.api.access.roles import Role
from tracegrade.api.access.tables import api_keys
from tracegrade.monitors.fields import Definition, Name
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

MAX_KEYS = 1000  # every replica reads them all, each second
_PREFIX = "tgk_"
_HINT_LENGTH = len(_PREFIX) + 6
_IS_LIVE = api_keys.c.revoked_at.is_(None)


@dataclass(frozen=True, slots=True)
class Caller:
    """Whoever holds one key."""

    key_id: int
    name: str
    role: Role
    service: str | None
    digest: bytes = field(repr=False)


class NewKey(Definition):
    name: Name
    role: Role
    service: str | None = Field(None, min_length=1, max_length=256, description="An ingest key's only `service.name`.")

    @model_validator(mode="after")
    def _only_ingest_is_tied(self) -> Self:
        if self.service and self.role != "ingest":
            raise Invalid("service", "Only an ingest key can be tied to a service. Leave it out.")
        return self


class KeyView(BaseModel):
    name: str
    role: Role
    service: str | None
    hint: str = Field(description="How the key starts.")
    created_at: Timestamp
    last_used_at: Timestamp | None = Field(description="To the minute.")
    revoked_at: Timestamp | None


class MadeKey(KeyView):
    key: str = Field(repr=False, description="It is never shown again.")
    admin_key: str | None = Field(
        None, repr=False, description="Made as well, if this key closed an open server and is not an admin key."
    )


def digest_of(key: str) -> bytes:
    """A key is 192 random bits, so a slow hash would add nothing."""
    return sha256(key.encode(errors="replace")).digest()


def create_key(connection: Connection, new: NewKey, now: int, *, was_open: bool = False) -> MadeKey:
    _take_turn(connection)
    names = set(connection.scalars(select(api_keys.c.name).where(_IS_LIVE)))
    if new.name in names:
        raise Conflict(f"There is already a key named '{new.name}'. Revoke it, or choose another name.")
    if len(names) >= MAX_KEYS and new.role != "admin":
        raise Conflict(f"There are already {MAX_KEYS:,} keys. Revoke one first.")
    locks_out = was_open and new.role != "admin" and not _has_had_keys(connection)
    made = _store(connection, new, now)
    if locks_out:
        for_its_maker = NewKey(name="owner" if new.name == "admin" else "admin", role="admin")
        made.admin_key = _store(connection, for_its_maker, now).key
    return made


def first_admin_key(connection: Connection, now: int) -> str | None:
    """Of several replicas that start at once, one gets it."""
    _take_turn(connection)
    return None if _has_had_keys(connection) else _store(connection, NewKey(name="admin", role="admin"), now).key


def list_keys(connection: Connection, page: PageRequest) -> Page[KeyView]:
    return fetch_page(connection, select(api_keys), [api_keys.c.id], page, _view)


def revoke_key(connection: Connection, name: str, now: int) -> None:
    revoking = update(api_keys).where(api_keys.c.name == name, _IS_LIVE).values(revoked_at=now)
    if not connection.execute(revoking).rowcount:
        raise NotFound(f"There is no key named '{name[:128]}', or it is already revoked.")


def key_holders(connection: Connection) -> list[Caller] | None:
    """None if there has never been a key."""
    columns = api_keys.c["id", "name", "role", "service", "digest"]
    callers = [Caller(*row) for row in connection.execute(select(*columns).where(_IS_LIVE))]
    return callers if callers or _has_had_keys(connection) else None


def record_use(connection: Connection, times: Mapping[int, int]) -> None:
    is_later = func.coalesce(api_keys.c.last_used_at, 0) < bindparam("at", type_=api_keys.c.last_used_at.type)
    connection.execute(
        update(api_keys).where(api_keys.c.id == bindparam("key_id"), is_later).values(last_used_at=bindparam("at")),
        [{"key_id": key_id, "at": at} for key_id, at in sorted(times.items())],  # one order, so no deadlock
    )


def _take_turn(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":  # SQLite has one writer as it is
        connection.execute(text("LOCK TABLE api_keys IN EXCLUSIVE MODE"))


def _has_had_keys(connection: Connection) -> bool:
    return connection.scalar(select(api_keys.c.id).limit(1)) is not None


def _store(connection: Connection, new: NewKey, now: int) -> MadeKey:
    key = _PREFIX + secrets.token_hex(24)
    values = new.model_dump() | {"digest": digest_of(key), "hint": key[:_HINT_LENGTH], "created_at": now}
    return MadeKey(**connection.execute(insert(api_keys).values(values).returning(api_keys)).one()._asdict(), key=key)


def _view(row: Row[*tuple[Any, ...]]) -> KeyView:
    return KeyView(**row._asdict())
