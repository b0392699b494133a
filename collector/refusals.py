"""Recent refused exports. Exporters rarely show their errors, so the server keeps them where a user will look."""

import logging
import time

from prometheus_client import Counter
from pydantic import BaseModel

from tracegrade.store.times import SECOND, Timestamp

_KEPT = 20
_LOG_EVERY = 60 * SECOND
_REFUSED = Counter("tracegrade_otlp_refused_requests", "Exports of which nothing was stored.")

log = logging.getLogger(__name__)


class Refusal(BaseModel):
    message: str
    count: int
    last_seen: Timestamp


class RefusalLog:
    def __init__(self) -> None:
        self._by_message: dict[str, Refusal] = {}

    def record(self, message: str) -> None:
        _REFUSED.inc()
        now = time.time_ns()
        earlier = self._by_message.pop(message, None)
        if earlier is None or earlier.last_seen // _LOG_EVERY != now // _LOG_EVERY:
            log.warning("Refused an export: %s", message)
        self._by_message[message] = Refusal(message=message, count=earlier.count + 1 if earlier else 1, last_seen=now)
        if len(self._by_message) > _KEPT:
            del self._by_message[next(iter(self._by_message))]

    def recent(self) -> list[Refusal]:
        return list(self._by_message.values())[::-1]
