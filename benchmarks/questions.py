"""What is asked of a large store: each filter, common and rare, alone and together, and some that match nothing."""

import time
from collections.abc import Sequence
from random import Random
from typing import Any
from urllib.parse import quote

from benchmarks.products.tracegrade import Tracegrade
from benchmarks.workloads.prose import WORDS
from tracegrade.store.times import DAY, to_rfc3339

_OF_TRACES = (
    *("", "service={service}", "version={version}", "environment={environment}", "environment=staging"),
    *("session_id={session_id}", "user_id={user_id}", "agent={agent}", "tool=sumTool", "tool=divideTool"),
    *("error=true", "error=false", "attr.tenant={tenant}", "since={since}&until={until}", "origin=import"),
    *("origin=live", "service={service}&origin=replay", "q={rare_word}&service={service}", "q=the&user_id={user_id}"),
    *("passed=true", "passed=false", "max_score=0.4", "sort=worst", "feedback=thumbs"),
    *("q=the", "q={word}", "q={rare_word}", "q={word}+{rare_word}", "q=the+and+of", "q=nowhere"),
    *("service={service}&q={word}", "service={service}&version={version}&error=true", "q={word}&until={until}"),
    *("service={service}&passed=false", "service={service}&sort=worst", "tool=divideTool&passed=true"),
    *("service={service}&environment=nowhere", "error=true&passed=true", "q={word}&sort=worst"),
)
_OF_THE_MONITOR = (
    *("summary", "summary?since={since}&until={until}", "summary?group_by=version", "summary?group_by=environment"),
    *("timeseries", "timeseries?bucket=hour", "timeseries?bucket=minute", "timeseries?group_by=version"),
    *("timeseries?since={since}&until={until}", "runs", "scores", "scores?passed=false", "scores?status=error"),
    *("scores?evaluator=tool_coverage", "scores?evaluator=nowhere", "scores?reason=no_tool_calls"),
    *("scores?version={version}", "scores?version={version}&passed=false", "scores?environment=nowhere"),
)
_QUESTIONS = (
    *(f"/traces?{query}".removesuffix("?") for query in _OF_TRACES),
    *(f"/monitors/tools/{path}" for path in _OF_THE_MONITOR),
    *("/traces/{trace_id}", "/traces/{trace_id}/scores", "/services", "/services/{service}/traffic", "/alerts"),
)


class Questions:
    def __init__(self, product: Tracegrade, trace_ids: Sequence[str], first_start: int, last_start: int) -> None:
        self._http = product.http
        self._random = Random(0)
        self._starts = first_start, last_start - DAY
        self._traces: list[Any] = [product.get_trace(trace_id).raise_for_status().json() for trace_id in trace_ids]

    def timed(self) -> dict[str, float]:
        """Each once, in ms, about a trace, a day and words that are chosen afresh."""
        times = {}
        for question in _QUESTIONS:
            address = "/api/v1" + question.format_map(self._values())
            started = time.perf_counter()
            self._http.get(address).raise_for_status()
            times[question] = 1000 * (time.perf_counter() - started)
        return times

    def _values(self) -> dict[str, str]:
        random = self._random
        trace, since = random.choice(self._traces), random.randrange(*self._starts)
        values = trace | {
            "agent": trace["agents"][0]["name"] if trace["agents"] else None,
            "tenant": trace["resources"][0].get("tenant"),
            "since": to_rfc3339(since),
            "until": to_rfc3339(since + DAY),
            "word": random.choice(WORDS[:300]),
            "rare_word": random.choice(WORDS[300:]),
        }
        return {name: quote(str(value), safe="") for name, value in values.items() if not isinstance(value, list)}
