"""Judges against a mock model, alone and beside live traffic that a rule monitor is scoring."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from benchmarks.products.tracegrade import TOOL_RULES, Tracegrade
from benchmarks.senders import PROTOBUF, http_sender
from benchmarks.waiting import Failure, percentile, wait_until
from benchmarks.workloads.workload import Workload
from tests.support.model_server import GOOD, ModelServer

_ANSWER_SECONDS = 0.5
_CONCURRENCY = 32
_LIVE_TRACES_A_SECOND = 200
_EXPORTS_A_SECOND = 10
_SHARE_JUDGED = 0.15


def measure_judging(product: Tracegrade, workload: Workload) -> Iterator[tuple[str, float]]:
    """The first traces are stored and judged. The rest are the live traffic: half without the judge, half with."""
    traces = list(zip(workload.trace_ids, workload.single_traces(), strict=True))
    stored = max(round(len(traces) * _SHARE_JUDGED), 1)
    half = (stored + len(traces)) // 2
    with http_sender(product.port, PROTOBUF, {}) as send:
        for _, body in traces[:stored]:
            send(body)
    wait_until(lambda: len(list(product.items("/traces"))) == stored, "the traces to be listed")
    product.finish_ingest(stored)

    with ModelServer() as model:
        model.script = lambda _: time.sleep(_ANSWER_SECONDS) or GOOD
        provider = {"name": "mock", "model": "openai/gpt-4o-mini", "api_base": model.url}
        product.post("/providers", provider | {"max_concurrency": _CONCURRENCY})
        judge = {"evaluator": "helpfulness", "params": {"provider": "mock"}}
        product.post("/monitors", {"name": "judge", "type": "past", "evaluators": [judge]})
        product.finished_run("judge")  # which also loads litellm
        yield "judge", _calls_a_second(product)

        product.post("/monitors", {"name": "rules", "interval_seconds": 1, "evaluators": TOOL_RULES})
        yield from zip(("export", "lag"), _live_delays(product, traces[stored:half]), strict=True)
        with ThreadPoolExecutor(1) as beside:
            rate = beside.submit(_calls_a_second, product)
            yield from zip(("export_judging", "lag_judging"), _live_delays(product, traces[half:]), strict=True)
            yield "judge_live", rate.result()


def _calls_a_second(product: Tracegrade) -> float:
    started = time.perf_counter()
    product.post("/monitors/judge/run", {"bypass_cache": True})
    run = product.finished_run("judge")
    if run["status"] != "succeeded":
        raise Failure(f"The judge's run ended as {run}.")
    return run["usage"]["calls"] / (time.perf_counter() - started)


def _live_delays(product: Tracegrade, traces: Sequence[tuple[str, bytes]]) -> tuple[float, float]:
    """The 99th percentiles of an export's time in ms, and of the seconds from a trace's export to its rule scores."""
    size = _LIVE_TRACES_A_SECOND // _EXPORTS_A_SECOND
    sent_at, export_ms, started = {}, [], time.time()
    with http_sender(product.port, PROTOBUF, {}) as send:
        for number, first in enumerate(range(0, len(traces), size)):
            time.sleep(max(started + number / _EXPORTS_A_SECOND - time.time(), 0))
            now = time.time()
            send(b"".join(body for _, body in traces[first : first + size]))
            export_ms.append(1000 * (time.time() - now))
            sent_at.update((trace_id, now) for trace_id, _ in traces[first : first + size])
    product.http.get(f"/api/v1/traces/{traces[-1][0]}/scores", params={"wait": 120}).raise_for_status()
    lags = [
        datetime.fromisoformat(result["created_at"]).timestamp() - sent_at[result["trace_id"]]
        for result in product.items("/monitors/rules/scores", evaluator="tool_coverage")
        if result["trace_id"] in sent_at
    ]
    if len(lags) != len(traces):
        raise Failure(f"{len(lags)} live traces were scored, of {len(traces)}.")
    return percentile(export_ms, 99), percentile(lags, 99)
