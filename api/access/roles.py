"""The role that each request needs. It follows from the method and path alone, so a new route is closed from birth."""

import re
from typing import Literal

Role = Literal["ingest", "read", "write", "admin"]

SAFE_METHODS = ("GET", "HEAD")
_COVERS: dict[Role, tuple[Role, ...]] = {
    "ingest": ("ingest",),
    "read": ("read",),
    "write": ("read", "write"),
    "admin": ("ingest", "read", "write", "admin"),
}
# To look needs `read`, and all else needs `admin`, but for these. None is open to anyone.
_TO_LOOK: dict[str, Role | None] = {
    r"/healthz|/readyz|/sign-in|/static/[\w.-]+": None,
    r"(/api/v1)?/keys.*": "admin",
}
_TO_CHANGE: dict[str, Role | None] = {
    r"/sign-in": None,
    r"/sign-out": "read",
    r"/api/v1/(evalsets|suite-runs|feedback|labels)(/.*)?": "write",
}


def role_needed(method: str, path: str) -> Role | None:
    """For anything but an export, which needs `ingest`."""
    for pattern, role in (_TO_LOOK if method in SAFE_METHODS else _TO_CHANGE).items():
        if re.fullmatch(pattern, path, re.DOTALL):
            return role
    return "read" if method in SAFE_METHODS else "admin"


def covers(held: Role, needed: Role) -> bool:
    return needed in _COVERS[held]


def roles_covering(needed: Role) -> str:
    return " or ".join(role for role in _COVERS if covers(role, needed))
