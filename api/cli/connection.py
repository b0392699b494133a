"""Reach the running server."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx


class ServerError(Exception):
    """The command cannot go on. The message says why."""


@contextmanager
def connected(server: str) -> Iterator[httpx.Client]:
    url = server if "://" in server else f"http://{server}"
    try:
        with httpx.Client(base_url=url, timeout=120) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServerError(f"Cannot reach {url} ({error}). Start `tracegrade serve`, or give --server.") from None
