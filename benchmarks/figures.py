"""The figures, and which fresh store each is taken on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Figure(NamedTuple):
    title: str
    unit: str
    goal: float | None = None  # how many times better than the better peer

    @property
    def more_is_better(self) -> bool:
        return self.unit.endswith(("/s", "%"))


FIGURES = {
    "http": Figure("Ingest, HTTP protobuf", "spans/s", 40),
    "grpc": Figure("Ingest, gRPC", "spans/s", 40),
    "json": Figure("Ingest, OTLP JSON", "spans/s", 10),
    "single": Figure("Ingest, one trace a request", "spans/s", 10),
    "disk": Figure("Disk a span", "bytes", 4),
    "list": Figure("List 50 traces", "ms", 2),
    "get": Figure("Get one trace", "ms", 2),
    "monitor": Figure("Past monitor, three rules", "traces/s", 400),
    "scores": Figure("Get its scores", "ms", 2),
    "live": Figure("Ingest at half the peak, with a monitor live", "spans/s"),
    "live_lag_first": Figure("Export to score then, p99 of the first third", "s"),
    "live_lag_last": Figure("The same of the last third", "s"),
    "million_ingest": Figure("Ingest at a million traces, of the rate when empty", "%"),
    "million_monitor": Figure("Past monitor over them", "traces/s"),
    "million_memory": Figure("Peak memory in that", "MB"),
    "million_read": Figure("The slowest kind of query there, p95", "ms"),
    "million_read_busy": Figure("The same during ingest", "ms"),
    "million_page": Figure("The slowest dashboard page there", "ms"),
    "judge": Figure("Judge calls, of an ideal 64", "calls/s"),
    "judge_live": Figure("The same beside live traffic", "calls/s"),
    "export": Figure("Live export, p99", "ms"),
    "export_judging": Figure("The same while judging", "ms"),
    "lag": Figure("Live export to rule score, p99", "s"),
    "lag_judging": Figure("The same while judging", "s"),
    "suite": Figure("A suite of 200 cases, start to end", "s"),
    "page": Figure("The slowest dashboard page", "ms"),
    "long_trace": Figure("A 10,000-span trace opens in a browser", "s"),
    "start": Figure("Start to ready", "s", 10),
    "help": Figure("The command's --help", "s"),
    "idle": Figure("Idle memory", "MB"),
    "peak": Figure("Peak memory in ingest", "MB"),
}
ON_A_FULL_STORE = {"disk", "list", "get", "monitor", "scores"}
ON_AN_EMPTY_STORE = {"start", "help", "idle"}
WHILE_JUDGING = {"judge", "judge_live", "export", "export_judging", "lag", "lag_judging"}
IN_THE_DASHBOARD = {"page", "long_trace"}
AT_HALF_THE_PEAK = {key for key in FIGURES if key.startswith("live")}
AT_A_MILLION = {key for key in FIGURES if key.startswith("million")}
_OWN_STORES = {"judge": WHILE_JUDGING, "pages": IN_THE_DASHBOARD, "live": AT_HALF_THE_PEAK, "million": AT_A_MILLION}
_SHARED_STORES = {"http": ON_A_FULL_STORE, **_OWN_STORES}
ONLY_OURS = dict.fromkeys({"suite"}.union(*_OWN_STORES.values()), "it is measured for Tracegrade only")
_FIRST_WORKLOAD_ONLY = {"json", "single", "list", "get", "monitor", "scores", *ONLY_OURS}


@dataclass(frozen=True)
class Trial:
    """One fresh store, filled one way."""

    workload: str
    transport: str
    figures: tuple[str, ...]


def plan(figures: Collection[str], workloads: Sequence[str]) -> list[Trial]:
    """Figures that need a full store share the one that HTTP filled. Sampling memory slows ingest, so it is apart."""
    trials = []
    for workload in workloads:
        left_out = ON_AN_EMPTY_STORE | (set() if workload == workloads[0] else _FIRST_WORKLOAD_ONLY)
        by_store: dict[str, list[str]] = {}
        for figure in FIGURES:
            if figure in figures and figure not in left_out:
                store = next((name for name, sharing in _SHARED_STORES.items() if figure in sharing), figure)
                by_store.setdefault(store, []).append(figure)
        for store, taken in by_store.items():
            trials.append(Trial(workload, "http" if store == "peak" else store, tuple(taken)))
    return trials
