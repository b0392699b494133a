"""Find what a request offers as proof. Headers are named in lower case, in HTTP and gRPC alike."""

import base64
from collections.abc import Mapping

from starlette.requests import cookie_parser

from tracegrade.api.access.sign_ins import COOKIE


def offered_keys(headers: Mapping[str, str]) -> list[str]:
    """There can be two: a proxy may use Authorization for its own ends."""
    scheme, _, value = headers.get("authorization", "").strip().partition(" ")
    scheme = scheme.lower()
    authorization = value.strip() if scheme == "bearer" else _password(value) if scheme == "basic" else ""
    return [key for key in (authorization, headers.get("x-amp-api-key", "").strip()) if key]


def offered_cookie(headers: Mapping[str, str]) -> str:
    return cookie_parser(headers.get("cookie", "")).get(COOKIE, "")


def _password(encoded: str) -> str:
    try:
        return base64.b64decode(encoded).decode().partition(":")[2]
    except ValueError:
        return ""
