"""One store that is filled to a million traces, scored, and then asked every kind of question."""

import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from benchmarks.pages import slowest_page
from benchmarks.processes import MEGABYTE, is_quiet, peak_memory_during
from benchmarks.products.tracegrade import Tracegrade
from benchmarks.questions import Questions
from benchmarks.senders import ingest
from benchmarks.waiting import percentile, wait_until
from benchmarks.workloads.sources import Source, labelled
from benchmarks.workloads.template import Template
from benchmarks.workloads.workload import WEEK, Workload, build

_STAGES = 20  # one at a time is in memory, and each is a new version of the agents
_ROUNDS = 20
_MONTH = 30 * WEEK // 7


def measure_million(product: Tracegrade, sources: Sequence[Source], spans: int) -> Iterator[tuple[str, float]]:
    now = time.time_ns()

    def stage(number: int) -> Workload:
        """Those after the last are further traffic, which starts in the same stretch of time."""
        templates = [Template(source) for source in labelled(sources, version=f"1.{number}")]
        end = now - _MONTH * max(_STAGES - 1 - number, 0) // _STAGES
        return build(templates, max(spans // _STAGES, 1), number, end, _MONTH // _STAGES)

    rates, trace_ids = [], []
    for number in range(_STAGES + 1):
        workload = stage(number)
        bodies = workload.batches()
        wait_until(lambda: is_quiet(product.processes), "the server to go idle")
        rates.append(workload.spans / ingest(product, "http", bodies, workload.spans))
        trace_ids += workload.trace_ids
        print(f"  {len(trace_ids):,} traces, {rates[-1]:,.0f} spans/s", file=sys.stderr)
    yield "million_ingest", 100 * rates[-1] / rates[0]

    wait_until(lambda: next(product.items("/traces"))["state"] == "settled", "traces to settle", 1)
    seconds, peak = peak_memory_during(partial(product.score_the_past, len(trace_ids)), product.processes)
    yield "million_monitor", len(trace_ids) / seconds
    yield "million_memory", peak / MEGABYTE

    questions = Questions(product, Random(0).sample(trace_ids, min(len(trace_ids), 500)), now - _MONTH, now)
    yield "million_read", _slowest("idle", [questions.timed() for _ in range(_ROUNDS)])
    rounds: list[dict[str, float]] = []
    for number in range(_STAGES + 1, _STAGES + 1 + _ROUNDS):
        workload = stage(number)
        with ThreadPoolExecutor(1) as beside:
            sending = beside.submit(ingest, product, "http", workload.batches(), workload.spans)
            rounds.append(questions.timed())
            while not sending.done():
                rounds.append(questions.timed())
            sending.result()
        if len(rounds) >= _ROUNDS:
            break
    yield "million_read_busy", _slowest("in ingest", rounds)
    yield "million_page", slowest_page(product)


def _slowest(when: str, rounds: list[dict[str, float]]) -> float:
    times = {question: percentile([each[question] for each in rounds], 95) for question in rounds[0]}
    for question in sorted(times, key=times.__getitem__):
        print(f"  {times[question]:7.1f} ms  p95 {when}  {question}", file=sys.stderr)
    return max(times.values())
