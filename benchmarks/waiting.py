"""Every wait has an end."""

import time
from collections.abc import Callable

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 300


class Failure(Exception):
    """A figure cannot be trusted."""


def wait_until(holds: Callable[[], object], what: str, every: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"Waited {PATIENCE_SECONDS} s for {what}.")
        time.sleep(every)
