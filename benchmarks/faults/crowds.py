"""Hundreds of callers at once, and one reader who must still be answered."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import median
from threading import Event

from benchmarks.faults.findings import Findings
from benchmarks.faults.nodes import Node
from benchmarks.waiting import LOOPBACK, PATIENCE_SECONDS

_READS = ("/healthz", "/readyz", "/api/v1/traces?limit=50", "/api/v1/monitors/rules/summary")
_SLOWEST_READ_SECONDS = 5


def call(node: Node, method: str, path: str, body: str | None = None) -> int:
    with closing(HTTPConnection(LOOPBACK, node.port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, path, body, {"content-type": "application/json"})
        response = connection.getresponse()
        response.read()
        return response.status


@contextmanager
def crowd(size: int, every: float, act: Callable[[int], object]) -> Iterator[list[object]]:
    """Each member acts that often, if its last call is back. Yields the list of what they were answered."""
    answers: list[object] = []
    stop = Event()

    def member(number: int) -> None:
        due = time.monotonic() + every * number / size
        while not stop.wait(max(due - time.monotonic(), 0)):
            answers.append(act(number))
            due += every

    with ThreadPoolExecutor(size) as pool:
        members = [pool.submit(member, number) for number in range(size)]
        try:
            yield answers
        finally:
            stop.set()
    for each in members:
        each.result()


@contextmanager
def reading(node: Node, findings: Findings) -> Iterator[None]:
    seconds: list[float] = []

    def read(number: int) -> int:
        started = time.monotonic()
        status = call(node, "GET", _READS[number])
        seconds.append(time.monotonic() - started)
        return status

    with crowd(len(_READS), 0.5, read) as statuses:
        yield
    findings.require(set(statuses) == {200}, f"Reads were answered with {dict(Counter(statuses))}.")
    findings.figures |= {"reads": len(seconds), "median read, seconds": round(median(seconds), 3)}
    findings.aim("slowest read, seconds", max(seconds), most=_SLOWEST_READ_SECONDS)
