"""Waiting, always with an end, and how long it took."""

import time
from collections.abc import Callable, Sequence
from statistics import quantiles

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 300


class Failure(Exception):
    """A figure cannot be trusted."""


def wait_until(holds: Callable[[], object], what: str, every: float = 0.02, patience: int = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"Waited {patience} s for {what}.")
        time.sleep(every)


def percentile(values: Sequence[float], rank: int) -> float:
    return quantiles(values, n=100, method="inclusive")[rank - 1] if len(values) > 1 else values[0]
