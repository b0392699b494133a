"""Signatures as in Standard Webhooks: https://www.standardwebhooks.com"""

import hmac
import secrets
from base64 import b64decode, b64encode

from tracegrade.store.times import SECOND

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + b64encode(secrets.token_bytes(32)).decode()


def key_in(secret: str) -> bytes:
    try:
        key = b64decode(secret.removeprefix(_PREFIX), validate=True)
    except ValueError:
        key = b""
    if not 24 <= len(key) <= 64:
        raise ValueError(f"Give {_PREFIX} and then 24 to 64 random bytes in base64, or leave it out to have one made")
    return key


def signature_headers(secret: str, message_id: str, body: bytes, now: int) -> dict[str, str]:
    timestamp = str(now // SECOND)
    digest = hmac.digest(key_in(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{b64encode(digest).decode()}",
    }
