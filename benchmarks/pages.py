"""The dashboard on a store that is full and scored: every page that links lead to, and a long trace in a browser."""

import re
import shutil
import sys
import time
from collections import deque
from collections.abc import Iterator
from html import unescape
from statistics import median
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import sync_playwright

from benchmarks.products.tracegrade import TOOL_RULES, Tracegrade
from benchmarks.senders import PROTOBUF, http_sender
from benchmarks.suite import suite_seconds
from benchmarks.waiting import Failure, wait_until
from benchmarks.workloads.workload import Workload
from tests.support.model_server import ModelServer
from tests.support.spans import TraceBuilder
from tracegrade.api.dashboard.site import page_routers

_LONG_TRACE_SPANS = 10_000
_READS = 5
_VIEWS = ("range", "sort", "group_by")  # parameters of which each value is timed
_UNLINKED = ("/traces?q=what", "/traces?passed=false", "/traces?sort=worst&error=false&max_score=0.9&range=24h")
_LINK = re.compile(r'<a [^>]*?href="(/[^"#]*)')


def measure_pages(product: Tracegrade, workload: Workload) -> Iterator[tuple[str, float]]:
    product.score_the_past(len(workload.trace_ids))
    yield "page", slowest_page(product)
    yield "long_trace", _seconds_to_open(product, _send_long_trace(product))


def slowest_page(product: Tracegrade) -> float:
    with ModelServer() as model:
        _furnish(product, model.url)
        timings = dict(_crawl(product))
    for address in sorted(timings, key=timings.__getitem__)[-10:]:
        print(f"  {timings[address]:7.1f} ms  {address}", file=sys.stderr)
    print(f"  {len(timings)} views were timed.", file=sys.stderr)
    return max(timings.values())


def _furnish(product: Tracegrade, mock_url: str) -> None:
    """One of everything that has a page."""
    product.post("/providers", {"name": "mock", "model": "openai/gpt-4o-mini", "api_base": mock_url})
    product.post("/evaluators", {"name": "own", "kind": "llm_judge", "level": "trace", "prompt": "{trace.output}"})
    never_met = {"below": 1, "window_seconds": 7 * 86400, "min_samples": 1}
    whole_past = {"start": "2000-01-01T00:00:00Z", "sampling_rate": 0.1}
    product.post("/monitors", {"name": "live", "evaluators": TOOL_RULES, "alerts": [never_met], **whole_past})
    wait_until(lambda: next(product.items("/alerts"), None), "an alert", 1)
    product.finished_run("live")
    product.post("/webhooks", {"name": "mock", "url": mock_url, "kinds": ["disk_full"]})
    for result in product.http.get("/api/v1/monitors/tools/scores?status=scored&limit=100").json()["items"]:
        product.post("/labels", {name: result[name] for name in ("evaluator", "trace_id", "passed")})
    for row in product.http.get("/api/v1/traces?passed=false&q=what").json()["items"]:
        product.post("/evalsets/cases/capture", {"trace_id": row["trace_id"]})
    suite_seconds(product.folder, server=str(product.http.base_url).rstrip("/"))


def _crawl(product: Tracegrade) -> Iterator[tuple[str, float]]:
    """One address for each route and set of parameters, with its median time in ms."""
    routes: list[Any] = [route for router in page_routers() for route in router.routes if "GET" in route.methods]
    waiting, seen = deque(["/", *_UNLINKED]), set()
    while waiting:
        _, _, path, query, _ = urlsplit(address := waiting.popleft())
        route = next((route for route in routes if route.path_regex.match(path)), None)
        view = (route and route.path, frozenset((name, name in _VIEWS and value) for name, value in parse_qsl(query)))
        if route is None or view in seen:
            continue
        seen.add(view)
        responses = [product.http.get(address, follow_redirects=True).raise_for_status() for _ in range(_READS)]
        yield address, 1000 * median(response.elapsed.total_seconds() for response in responses)
        if len(view[1]) < 2:  # or else there is a view for every set of filters
            waiting += map(unescape, _LINK.findall(responses[0].text))
    reached = {path for path, _ in seen}
    missed = {route.endpoint for route in routes} - {route.endpoint for route in routes if route.path in reached}
    print(f"  No link leads to {', '.join(r.path for r in routes if r.endpoint in missed)}.", file=sys.stderr)


def _send_long_trace(product: Tracegrade) -> str:
    trace = TraceBuilder(time.time_ns())
    agent = trace.agent()
    for number in range(_LONG_TRACE_SPANS // 2):
        trace.tool("sumTool", agent, {"a": number, "b": 1}, f"{number + 1} " * 50)
        trace.llm(agent, "Count on. " * 50, f"The count is {number + 1}.", tokens=(100, 10))
    with http_sender(product.port, PROTOBUF, {}) as send:
        send(trace.export())
    product.http.get(f"/api/v1/traces/{trace.id}/scores", params={"wait": 120}).raise_for_status()
    return trace.id


def _seconds_to_open(product: Tracegrade, trace_id: str) -> float:
    """From asking for the page until it is drawn."""
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        raise Failure("There is no chromium on PATH.")
    times = []
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        for _ in range(_READS):
            page = browser.new_page()  # with a cache of its own
            started = time.perf_counter()
            page.goto(str(product.http.base_url.join(f"/traces/{trace_id}")))
            page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
            times.append(time.perf_counter() - started)
            if f"The count is {_LONG_TRACE_SPANS // 2}." not in page.inner_text(".answer"):
                raise Failure("The long trace's page does not show its answer.")
            page.close()
    return median(times)
