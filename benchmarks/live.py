"""Steady traffic at half the peak rate, with a rule monitor scoring it as it comes."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.products.tracegrade import TOOL_RULES, Tracegrade
from benchmarks.senders import PROTOBUF, SENDERS, http_sender, ingest, send_all
from benchmarks.waiting import percentile, wait_until
from benchmarks.workloads.workload import SPANS_A_REQUEST, Workload

_SHARE_AT_PEAK = 4  # a quarter
_SAMPLES = 200


def measure_live(product: Tracegrade, workload: Workload) -> Iterator[tuple[str, float]]:
    """If the monitor keeps up, the last third of the traces wait no longer for their scores than the first."""
    split = len(workload.copies) // _SHARE_AT_PEAK
    first, steady = Workload(workload.copies[:split]), Workload(workload.copies[split:])
    rate = first.spans / ingest(product, "http", first.batches(), first.spans) / 2
    product.finish_ingest(len(first.trace_ids))
    product.post("/monitors", {"name": "rules", "interval_seconds": 1, "evaluators": TOOL_RULES})
    bodies, due, spans = steady.batches(), [], 0
    for copy in steady.copies:
        spans += copy.spans
        due.append((copy.trace_ids[-1], (spans - 1) // SPANS_A_REQUEST * SPANS_A_REQUEST / rate))

    started = time.time()
    send_all(bodies, partial(http_sender, product.port, PROTOBUF, {}), SENDERS, rate / SPANS_A_REQUEST)
    yield "live", steady.spans / (time.time() - started)
    wait_until(lambda: product.results_of("rules") >= len(steady.trace_ids) * len(TOOL_RULES), "the scores", 0.5)

    def lag(traces: Sequence[tuple[str, float]]) -> float:
        sample = traces[:: max(len(traces) // _SAMPLES, 1)]
        return percentile([product.scored_at(trace_id) - started - offset for trace_id, offset in sample], 99)

    third = max(len(due) // 3, 1)
    yield "live_lag_first", lag(due[:third])
    yield "live_lag_last", lag(due[-third:])
