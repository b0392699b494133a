"""The dashboard's cookie. It is random, and its stored digest is bound to one key, so it dies with that key."""

import hmac
import secrets

from sqlalchemy import Connection, delete, insert, select

from tracegrade.api.access.keys import Caller
from tracegrade.api.access.tables import sign_ins
from tracegrade.store.times import DAY

COOKIE = "tracegrade_sign_in"
LIFETIME = 7 * DAY
_MOST_FOR_A_KEY = 100


def begin_sign_in(connection: Connection, caller: Caller, now: int) -> str:
    """Returns the cookie's value."""
    newest_first = select(sign_ins.c.digest).filter_by(key_id=caller.key_id).order_by(sign_ins.c.expires_at.desc())
    is_surplus = sign_ins.c.digest.in_(newest_first.offset(_MOST_FOR_A_KEY - 1))
    connection.execute(delete(sign_ins).where((sign_ins.c.expires_at <= now) | is_surplus))
    cookie = f"{caller.key_id}.{secrets.token_hex(24)}"
    digest = cookie_digest(caller, cookie)
    connection.execute(insert(sign_ins).values(digest=digest, key_id=caller.key_id, expires_at=now + LIFETIME))
    return cookie


def end_sign_in(connection: Connection, caller: Caller, cookie: str) -> None:
    connection.execute(delete(sign_ins).filter_by(digest=cookie_digest(caller, cookie)))


def current_sign_ins(connection: Connection, now: int) -> set[bytes]:
    return set(connection.scalars(select(sign_ins.c.digest).where(sign_ins.c.expires_at > now)))


def claimed_key_id(cookie: str) -> str:
    return cookie.partition(".")[0]


def cookie_digest(caller: Caller, cookie: str) -> bytes:
    return hmac.digest(caller.digest, cookie.encode(errors="replace"), "sha256")
