"""Keep one piece of work that raises from stopping the rest."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.times import SECOND

Params = ParamSpec("Params")
Result = TypeVar("Result")

_REST_SECONDS = 30

log = logging.getLogger(__name__)


class Quarantine:
    """Work that fails is rested and then tried again. It is never given up, which would leave a hole."""

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._resting_until: dict[str, int] = {}

    def attempt(
        self, what: str, work: Callable[Params, Result], /, *args: Params.args, **kwargs: Params.kwargs
    ) -> Result | None:
        """None if `what` is resting, or fails now."""
        if self._resting_until.get(what, 0) > self._clock():
            return None
        try:
            return work(*args, **kwargs)
        except StorageUnavailable:
            raise
        except Exception:
            log.exception("%s failed, and will be tried again in %d s.", what, _REST_SECONDS)
            self._resting_until[what] = self._clock() + _REST_SECONDS * SECOND
            return None
