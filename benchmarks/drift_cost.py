"""What drift detection costs a server that ingests and scores flat out: `python -m benchmarks.drift_cost`."""

import argparse
import signal
import time
from functools import partial
from statistics import median

from benchmarks.measures import SENDERS
from benchmarks.products.tracegrade import TOOL_RULES, Tracegrade
from benchmarks.senders import PROTOBUF, http_sender, send_all
from benchmarks.waiting import wait_until
from benchmarks.workloads import sources
from benchmarks.workloads.template import Template
from benchmarks.workloads.workload import Workload, build


class WithDrift(Tracegrade):
    def variables(self) -> dict[str, str]:
        return {"TRACEGRADE_SETTLE_SECONDS": "1"}  # so that scoring and drift overlap with ingest


class WithoutDrift(WithDrift):
    def variables(self) -> dict[str, str]:
        return super().variables() | {"TRACEGRADE_DRIFT": "false"}


def cpu_seconds(server: Tracegrade) -> float:
    root = server.processes[0]
    return sum(sum(process.cpu_times()[:4]) for process in (root, *root.children(recursive=True)))


def ingest_and_score(product: type[Tracegrade], workload: Workload) -> tuple[float, float]:
    """Seconds and CPU seconds, from the first request until every trace has its results."""
    bodies, expected = workload.batches(), len(workload.trace_ids) * len(TOOL_RULES)
    with product.running() as server:
        server.post("/monitors", {"name": "tools", "interval_seconds": 1, "evaluators": TOOL_RULES})
        started, used = time.perf_counter(), cpu_seconds(server)
        send_all(bodies, partial(http_sender, server.port, PROTOBUF, {}), SENDERS)
        wait_until(lambda: server.results_of("tools") >= expected, "every trace to be scored", 0.25)
        return time.perf_counter() - started, cpu_seconds(server) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    workload = build([Template(source) for source in sources.small()], arguments.spans, 1, time.time_ns())
    ratios = []
    for _ in range(arguments.rounds):
        off, on = (ingest_and_score(product, workload) for product in (WithoutDrift, WithDrift))
        print(f"off: {off[0]:.1f} s, {off[1]:.1f} s of CPU; on: {on[0]:.1f} s, {on[1]:.1f} s of CPU", flush=True)
        ratios.append((on[0] / off[0], on[1] / off[1]))
    seconds, cpu = (median(column) - 1 for column in zip(*ratios, strict=True))
    print(
        f"{len(workload.trace_ids):,} traces. With drift, the median is {seconds:+.1%} in time and {cpu:+.1%} in CPU."
    )


if __name__ == "__main__":
    main()
