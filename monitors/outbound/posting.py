"""What senders post with. httpx takes 12 MB, so it is loaded at the first POST."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tracegrade.monitors.outbound.address import resolve


@dataclass(frozen=True, slots=True)
class Reply:
    error: str | None
    status: int | None = None
    can_pass: bool = True
    retry_after: int = 0  # nanoseconds
    body: bytes = b""


@dataclass(frozen=True)
class Poster:
    resolver: Callable[[str], list[str]] = resolve
    deadline_seconds: float = 10

    def post(self, url: str, headers: Mapping[str, str], body: bytes, now: int) -> Reply:
        from tracegrade.monitors.outbound.exchange import Exchange

        return Exchange(self.resolver, self.deadline_seconds).post(url, headers, body, now)
