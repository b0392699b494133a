"""What each span costs each kind of process on PostgreSQL, with a monitor live: `python -m benchmarks.sizing`."""

import signal
import time
from collections import Counter
from functools import partial

import psutil
import psycopg

from benchmarks.products.tracegrade import TOOL_RULES, TracegradeOnPostgres
from benchmarks.senders import PROTOBUF, SENDERS, http_sender, send_all
from benchmarks.waiting import wait_until
from benchmarks.workloads import sources
from benchmarks.workloads.template import Template
from benchmarks.workloads.workload import Workload, build

_SPANS = {"small": 200_000, "large": 80_000}


def used(server: TracegradeOnPostgres) -> Counter[str]:
    """CPU in microseconds, and bytes."""

    def cpu(*processes: psutil.Process) -> float:
        return 1e6 * sum(sum(process.cpu_times()[:4]) for process in processes)  # with children that have ended

    collector, postgres = server.processes
    own = 1e6 * sum(collector.cpu_times()[:2])
    with psycopg.connect(server.database_url) as connection:
        [(log_bytes,)] = connection.execute("SELECT pg_current_wal_lsn() - '0/0'")
    return Counter(
        {
            "collector, µs": own,
            "workers, µs": cpu(collector, *collector.children(recursive=True)) - own,
            "PostgreSQL, µs": cpu(postgres, *postgres.children()),
            "stored, bytes": server.disk_bytes(),
            "write-ahead log, bytes": int(log_bytes),
        }
    )


def cost_of(workload: Workload) -> dict[str, float]:
    bodies = workload.batches()
    with TracegradeOnPostgres.running() as server:
        server.post("/monitors", {"name": "tools", "interval_seconds": 1, "evaluators": TOOL_RULES})
        before = used(server)
        send_all(bodies, partial(http_sender, server.port, PROTOBUF, {}), SENDERS)
        wait_until(lambda: server.results_of("tools") >= len(workload.trace_ids) * len(TOOL_RULES), "the scores", 0.5)
        return {name: amount / workload.spans for name, amount in (used(server) - before).items()}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    for size, spans in _SPANS.items():
        templates = [Template(source) for source in getattr(sources, size)()]
        cost = cost_of(build(templates, spans, 1, time.time_ns()))
        print(f"A {size} span:", "; ".join(f"{name} {amount:,.0f}" for name, amount in cost.items()), flush=True)
