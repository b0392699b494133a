"""Tell a request that a foreign web page made from one that its user meant."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from tracegrade.api.access.roles import SAFE_METHODS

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
