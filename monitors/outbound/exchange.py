"""One POST to a receiver that may be slow, dead or endless. What comes of it never holds the URL or a header."""

import asyncio
import re
import ssl
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

import httpx

from tracegrade import __version__
from tracegrade.monitors.calling.refusal import read_refusal
from tracegrade.monitors.outbound.address import ForbiddenAddress, require_allowed
from tracegrade.monitors.outbound.posting import Reply
from tracegrade.store.times import SECOND

_LONGEST_REPLY = 16 * 1024
_SHARE_TO_CONNECT = 0.4  # of the deadline, so that a host's next address gets its turn
_SHARE_FOR_THE_BODY = 0.1
_PASSING_STATUSES = (408, 425, 429)
_ERROR_CODE = re.compile(r"[a-z]+(_[a-z]+){1,5}")  # as Slack gives, such as channel_is_archived


@dataclass(frozen=True)
class Exchange:
    resolver: Callable[[str], list[str]]
    deadline_seconds: float

    def post(self, url: str, headers: Mapping[str, str], body: bytes, now: int) -> Reply:
        target = httpx.URL(url)
        try:
            response, content = asyncio.run(self._exchange(target, headers, body))
        except ForbiddenAddress as refusal:
            return Reply(f"{target.host} is refused. {refusal}", can_pass=False)
        except (TimeoutError, httpx.TimeoutException):
            return Reply(f"{target.host} did not answer within {self.deadline_seconds:g} s.")
        except (OSError, UnicodeError, httpx.ConnectError) as cause:
            return Reply(f"{target.host} cannot be reached: {cause}")
        except httpx.HTTPError:  # its words may quote the request or the reply
            return Reply(f"{target.host} closed the connection, or did not answer in HTTP.")
        status = response.status_code
        if response.is_success:
            return Reply(None, status, body=content)
        error = f"{target.host} answered {status}{_code_in(content, url, *headers.values())}."
        wait = read_refusal(status, response.headers, "", datetime.fromtimestamp(now / SECOND, UTC)).retry_after
        return Reply(
            f"{error} Redirects are not followed." if response.is_redirect else error,
            status,
            can_pass=status >= 500 or status in _PASSING_STATUSES,
            retry_after=int((wait or 0) * SECOND),
        )

    async def _exchange(self, url: httpx.URL, headers: Mapping[str, str], body: bytes) -> tuple[httpx.Response, bytes]:
        # A bare transport follows no redirect, logs no URL and decompresses nothing.
        async with httpx.AsyncHTTPTransport(verify=_trusted_authorities()) as transport:
            async with asyncio.timeout(self.deadline_seconds):
                *others, last = await self._addresses(url.raw_host.decode())
                for address in others:
                    with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                        response = await transport.handle_async_request(self._request(url, address, headers, body))
                        break
                else:
                    response = await transport.handle_async_request(self._request(url, last, headers, body))
            return response, await self._start_of_body(response)

    async def _addresses(self, host: str) -> list[str]:
        require_allowed(host)
        pool = ThreadPoolExecutor(1)  # asyncio would wait for a thread of its own, whatever the deadline
        lookup = pool.submit(self.resolver, host)
        pool.shutdown(wait=False)
        addresses = await asyncio.wrap_future(lookup)
        for address in addresses:
            require_allowed(address)
        return addresses

    def _request(self, url: httpx.URL, address: str, headers: Mapping[str, str], body: bytes) -> httpx.Request:
        """To the very address that was checked: a second look-up could give another."""
        own = {"host": url.netloc.decode(), "user-agent": f"Tracegrade/{__version__}"}
        return httpx.Request(
            "POST",
            url.copy_with(host=address),
            headers=own | {name.lower(): value for name, value in headers.items()},
            content=body,
            extensions={
                "sni_hostname": url.raw_host.decode(),
                "timeout": {"connect": self.deadline_seconds * _SHARE_TO_CONNECT},
            },
        )

    async def _start_of_body(self, response: httpx.Response) -> bytes:
        """The status stands, however the rest goes."""
        content = b""
        with suppress(TimeoutError, httpx.HTTPError):
            async with asyncio.timeout(self.deadline_seconds * _SHARE_FOR_THE_BODY):
                async for chunk in response.aiter_raw():
                    if len(content := content + chunk) >= _LONGEST_REPLY:
                        break
        return content[:_LONGEST_REPLY]


@cache
def _trusted_authorities() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _code_in(content: bytes, *secrets: str) -> str:
    """No more of a reply than this is kept, since it may repeat the request."""
    text = content.decode(errors="replace").strip()
    is_code = len(text) <= 64 and _ERROR_CODE.fullmatch(text) and not any(text in secret for secret in secrets)
    return f" ({text})" if is_code else ""
