"""Do an item's action on a real server, and count the CPU time that it takes."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import REPOSITORY
from benchmarks.faults import rest
from benchmarks.faults.nodes import Node
from benchmarks.growth.stock import KEY, Stock
from benchmarks.growth.timing import cpu_seconds, ended_children_seconds, least
from benchmarks.waiting import PATIENCE_SECONDS, Failure, wait_until
from tests.support.receiver import Receiver
from tests.support.server import PROTOBUF, TRACEGRADE

_WITH_THE_WORKER = ("idle", "tracegrade import")
# These cannot be done twice, or each try is a new process anyway.
_ONCE = re.compile(r"^(idle|DELETE|tracegrade)|/(retry|cancel|accept|sign-out)$")


@contextmanager
def stocked(folder: Path, scale: float) -> Iterator[Stock]:
    folder.mkdir()
    with Receiver() as receiver, Node(folder, "server", admin_key=KEY) as node:
        node.http.headers["authorization"] = f"Bearer {KEY}"
        node.await_ready()
        stock = Stock(node, folder, scale, receiver.url)
        stock.fill()
        yield stock


def seconds_of(action: str, stock: Stock, budget_seconds: float = 0.1) -> float:
    if _ONCE.search(action):
        return _attempt(action, stock)
    return least(lambda: _attempt(action, stock), budget_seconds)


def _attempt(action: str, stock: Stock) -> float:
    node = stock.node
    if action == "tracegrade serve":
        node.kill_and_start(whole_group=True)
        node.await_ready()
        return cpu_seconds([node.process])
    # The worker's own rounds would be noise in any other item.
    has_work = action.startswith(_WITH_THE_WORKER)
    workers, server = [node.children()["worker"]] if has_work else [], [node.process]
    attempt = str(next(stock.tries))
    verb, *words = action.format_map(stock.names | {"try": attempt}).split()
    before = cpu_seconds(server + workers) + ended_children_seconds()
    if verb == "idle":
        time.sleep(float(words[0]))
    elif verb == "tracegrade":
        _command(stock, words)
    else:
        _request(stock, attempt, verb, *words[::2])
    taken = cpu_seconds(server) + ended_children_seconds()
    if has_work and verb != "idle":
        wait_until(lambda: _has_settled(node), "the traces to settle", 0.25)
    return taken + cpu_seconds(workers) - before


def _has_settled(node: Node) -> bool:
    gauges = rest.gauges(node)
    return not (gauges["unread_traces"] or gauges["open_traces"])


def _request(stock: Stock, attempt: str, method: str, path: str, file: str = "") -> None:
    body = (stock.folder / file).read_bytes().replace(b"{try}", attempt.encode()) if file else None
    headers = PROTOBUF if file.endswith(".pb") else {"content-type": "application/json"}
    response = stock.node.http.request(method, path, content=body, headers=headers)
    if response.is_error:
        raise Failure(f"{method} {path} was answered with {response.status_code}: {response.text[:500]}")


def _command(stock: Stock, words: list[str]) -> None:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TRACEGRADE_", "OTEL_"))}
    own = {"TRACEGRADE_SERVER": stock.node.url, "TRACEGRADE_API_KEY": KEY, "PYTHONPATH": str(REPOSITORY)}
    of_the_agent = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": stock.node.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{KEY}",
    }
    done = subprocess.run(
        [TRACEGRADE, *words],
        cwd=stock.folder,
        env=inherited | own | of_the_agent,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    if done.returncode:
        raise Failure(
            f"tracegrade {' '.join(words)} exited with {done.returncode}: {done.stderr or done.stdout[-500:]}"
        )
