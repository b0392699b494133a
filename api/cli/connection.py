"""Reach the running server, and call its REST API."""

import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from tracegrade.api.cli.failure import CommandError

_TIMEOUT_SECONDS = 120
_LONGEST_HOLD_SECONDS = 3600  # a judge may be kept to a slow pace
_LARGEST_PAGE = 1000


class Refused(CommandError):
    """A problem document. `errors` has its fields, each with the mend."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.status: int = problem["status"]
        self.errors: list[tuple[str, str]] = [(each["field"], each["message"]) for each in problem.get("errors", ())]


@contextmanager
def connected(server: str) -> Iterator[httpx.Client]:
    url = server if "://" in server else f"http://{server}"
    url = url.rstrip("/").removesuffix("/api/v1")  # the server's banner gives both addresses
    key = os.environ.get("TRACEGRADE_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):  # httpx's own complaint would quote it
        raise CommandError("TRACEGRADE_API_KEY must be one line of printable ASCII.")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        with httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT_SECONDS, verify=_trust()) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        mend = "Start `tracegrade serve`, or give --server."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            mend = "Use a name that its certificate has. For a private CA, set TRACEGRADE_CA_CERT to the CA's file."
        elif isinstance(error, httpx.RemoteProtocolError | httpx.ReadError) and url.startswith("http://"):
            mend = "Give --server its HTTP port, not the gRPC one, and https:// if it has TLS."
        raise CommandError(f"Cannot reach {url} ({error}). {mend}") from None


def _trust() -> ssl.SSLContext | bool:
    if not (path := os.environ.get("TRACEGRADE_CA_CERT")):
        return True
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise CommandError(f"TRACEGRADE_CA_CERT: {path} is not a PEM certificate ({error.strerror}).") from None


@contextmanager
def rest_api(server: str) -> Iterator["Api"]:
    with connected(server) as client:
        yield Api(client)


class Api:
    """A route is given as its parts under /api/v1, so that a name that was typed stays one part."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self.url = str(client.base_url).rstrip("/")

    def get(self, *route: str | int, **query: Any) -> Any:
        return self._call("GET", route, query)

    def post(self, *route: str | int, body: Any = None, **query: Any) -> Any:
        return self._call("POST", route, query, body)

    def delete(self, *route: str | int, **query: Any) -> Any:
        return self._call("DELETE", route, query)

    def items(self, *route: str | int, limit: int | None = None, **query: Any) -> Iterator[Any]:
        """Up to `limit` items of a list, or all of them, fetched a page at a time."""
        cursor, count = None, 0
        while count != limit:
            size = min(limit - count, _LARGEST_PAGE) if limit else _LARGEST_PAGE
            page = self.get(*route, **query, limit=size, cursor=cursor)
            yield from page["items"]
            count += len(page["items"])
            if (cursor := page["next_cursor"]) is None:
                return

    def _call(self, method: str, route: tuple[str | int, ...], query: Mapping[str, Any], body: Any = None) -> Any:
        response = self._client.request(
            method,
            _path(route),
            params={name: value for name, value in query.items() if value is not None},
            json=body,
            timeout=_TIMEOUT_SECONDS + max(query.get("wait") or 0, _LONGEST_HOLD_SECONDS if method == "DELETE" else 0),
        )
        return _json_in(response)

    @asynccontextmanager
    async def waiting_posts(self) -> AsyncIterator[Callable[..., Awaitable[Any]]]:
        """A `post` for many calls at once, each of which the server may hold for long."""
        timeout = httpx.Timeout(_LONGEST_HOLD_SECONDS, connect=_TIMEOUT_SECONDS)
        limits = httpx.Limits(
            max_connections=None, max_keepalive_connections=0
        )  # httpx searches its pool for each call
        async with httpx.AsyncClient(
            base_url=self.url, headers=self._client.headers, timeout=timeout, limits=limits, verify=_trust()
        ) as client:

            async def post(*route: str | int, body: Any) -> Any:
                return _json_in(await client.post(_path(route), json=body))

            yield post


def _path(route: tuple[str | int, ...]) -> str:
    # Left as they are, the dots of a name such as .. would lead to another route.
    return "/api/v1/" + "/".join(quote(str(part), safe="").replace(".", "%2E") for part in route)


def _json_in(response: httpx.Response) -> Any:
    media_type = response.headers.get("content-type", "").partition(";")[0]
    if response.status_code == httpx.codes.NO_CONTENT:
        return None
    if response.is_success and media_type == "application/json":
        return response.json()
    if media_type == "application/problem+json":
        raise Refused(response.json())
    mend = "Check TRACEGRADE_API_KEY" if response.status_code in (401, 403) else "Check --server"
    raise CommandError(
        f"{response.url.copy_with(raw_path=b'/')} answered {response.status_code}, and not as Tracegrade. {mend}."
    )
