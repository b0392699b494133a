"""The few calls that scenarios make."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.faults.nodes import Node
from benchmarks.waiting import Failure, wait_until

_POLL_SECONDS = 0.25
_BACKLOGS = ("unread_traces", "open_traces", "monitor_lag_seconds", "pending_judgements")


def get(node: Node, path: str, **params: Any) -> Any:
    return node.http.get(f"/api/v1{path}", params=params).raise_for_status().json()


def create(node: Node, path: str, **body: Any) -> None:
    if (response := node.http.post(f"/api/v1{path}", json=body)).status_code != 201:
        raise Failure(f"POST {path} was answered with {response.text}")


def items(node: Node, path: str) -> Iterator[Any]:
    page = get(node, path, limit=1000)
    yield from page["items"]
    while page["next_cursor"]:
        page = get(node, path, limit=1000, cursor=page["next_cursor"])
        yield from page["items"]


def gauges(node: Node) -> Counter[str]:
    """Each metric, summed over its labels."""
    sums: Counter[str] = Counter()
    for family in text_string_to_metric_families(node.http.get("/metrics").raise_for_status().text):
        sums[family.name.removeprefix("tracegrade_")] = sum(sample.value for sample in family.samples)
    return sums


def await_idle(node: Node) -> None:
    """It fails only if work stands still, so a slow machine may take as long as it needs."""
    most_results, is_idle = 0, False

    def has_moved() -> bool:
        nonlocal most_results, is_idle
        now, before = gauges(node), most_results
        is_idle = bool(now["database_up"]) and not any(now[backlog] for backlog in _BACKLOGS)
        most_results = max(before, now["results"])
        return is_idle or most_results > before

    while not is_idle:
        time.sleep(_POLL_SECONDS)
        wait_until(has_moved, "a backlog to shrink", _POLL_SECONDS)
