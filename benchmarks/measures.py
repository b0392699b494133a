"""How each figure is taken, on a product that is running."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from statistics import median

import httpx

from benchmarks.figures import ON_A_FULL_STORE, Trial
from benchmarks.judging import measure_judging
from benchmarks.live import measure_live
from benchmarks.pages import measure_pages
from benchmarks.processes import MEGABYTE, peak_memory_during
from benchmarks.products.product import Product, Scoring
from benchmarks.products.tracegrade import Tracegrade
from benchmarks.senders import ingest
from benchmarks.suite import suite_seconds
from benchmarks.waiting import Failure
from benchmarks.workloads.otlp import as_json
from benchmarks.workloads.workload import SPANS_A_REQUEST, Workload

_READS = 100
_WARM_UP = 5


def request_bodies(workload: Workload, transport: str, grpc_request_bytes: int | None = None) -> list[bytes]:
    if transport in ("judge", "live"):  # which send the workload in their own way
        return []
    if transport == "single":
        return workload.single_traces()
    bodies = workload.batches(size := SPANS_A_REQUEST)
    while transport == "grpc" and grpc_request_bytes and size > 1 and max(map(len, bodies)) > grpc_request_bytes:
        bodies = workload.batches(size := size // 2)
    return [as_json(body) for body in bodies] if transport == "json" else bodies


def measure(product: Product, trial: Trial, workload: Workload, bodies: list[bytes]) -> Iterator[tuple[str, float]]:
    """Yields each figure as it is taken, so that a failure loses only those after it."""
    if trial.transport == "judge" and isinstance(product, Tracegrade):
        yield from measure_judging(product, workload)
        return
    if trial.transport == "live" and isinstance(product, Tracegrade):
        yield from measure_live(product, workload)
        return
    if trial.transport == "suite":
        yield "suite", suite_seconds(product.folder)
        return
    if trial.transport == "pages" and isinstance(product, Tracegrade):
        ingest(product, "http", bodies, workload.spans)
        yield from measure_pages(product, workload)
        return
    wanted, trace_ids = set(trial.figures), workload.trace_ids
    empty = product.disk_bytes()
    fill = partial(ingest, product, trial.transport, bodies, workload.spans)
    seconds, peak = peak_memory_during(fill, product.processes) if "peak" in wanted else (fill(), 0)
    yield trial.transport, workload.spans / seconds
    yield "peak", peak / MEGABYTE
    if not wanted & ON_A_FULL_STORE:
        return
    product.finish_ingest(len(trace_ids))
    # Less the empty schema, which would weigh most on the product that is sent least.
    yield "disk", (product.disk_bytes() - empty) / workload.spans
    chosen = _some_of(trace_ids)
    if "list" in wanted:
        yield "list", _median_ms(lambda _: product.list_traces(), chosen, must_show=trace_ids[-1])
    if "get" in wanted:
        yield "get", _median_ms(product.get_trace, chosen)
    if wanted & {"monitor", "scores"} and isinstance(product, Scoring):
        seconds, scored = product.timed_scoring(trace_ids)
        yield "monitor", len(scored) / seconds
        yield "scores", _median_ms(product.get_scores, _some_of(scored), must_show="tool_coverage")


def _some_of(trace_ids: Sequence[str]) -> list[str]:
    return Random(0).sample(trace_ids, min(len(trace_ids), _WARM_UP + _READS))


def _median_ms(read: Callable[[str], httpx.Response], trace_ids: Sequence[str], must_show: str = "") -> float:
    times = []
    for trace_id in trace_ids:
        started = time.perf_counter()
        response = read(trace_id)
        times.append(time.perf_counter() - started)
        if (must_show or trace_id) not in response.raise_for_status().text:  # an empty answer is a quick one
            raise Failure(f"{response.url} does not show {must_show or trace_id}.")
    return 1000 * median(times[_WARM_UP:] or times)
