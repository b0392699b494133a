"""The figures, and which fresh store each is taken on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Figure(NamedTuple):
    title: str
    unit: str

    @property
    def more_is_better(self) -> bool:
        return self.unit.endswith("/s")


FIGURES = {
    "http": Figure("Ingest, HTTP protobuf", "spans/s"),
    "grpc": Figure("Ingest, gRPC", "spans/s"),
    "json": Figure("Ingest, OTLP JSON", "spans/s"),
    "single": Figure("Ingest, one trace a request", "spans/s"),
    "disk": Figure("Disk a span", "bytes"),
    "list": Figure("List 50 traces", "ms"),
    "get": Figure("Get one trace", "ms"),
    "monitor": Figure("Past monitor, three rules", "traces/s"),
    "scores": Figure("Get its scores", "ms"),
    "judge": Figure("Judge calls, of an ideal 64", "calls/s"),
    "judge_live": Figure("The same beside live traffic", "calls/s"),
    "export": Figure("Live export, p99", "ms"),
    "export_judging": Figure("The same while judging", "ms"),
    "lag": Figure("Live export to rule score, p99", "s"),
    "lag_judging": Figure("The same while judging", "s"),
    "suite": Figure("A suite of 200 cases, start to end", "s"),
    "page": Figure("The slowest dashboard page", "ms"),
    "long_trace": Figure("A 10,000-span trace opens in a browser", "s"),
    "start": Figure("Start to ready", "s"),
    "idle": Figure("Idle memory", "MB"),
    "peak": Figure("Peak memory in ingest", "MB"),
}
ON_A_FULL_STORE = {"disk", "list", "get", "monitor", "scores"}
ON_AN_EMPTY_STORE = {"start", "idle"}
WHILE_JUDGING = {"judge", "judge_live", "export", "export_judging", "lag", "lag_judging"}
IN_THE_DASHBOARD = {"page", "long_trace"}
SCORING = {"monitor", "scores", "suite", *WHILE_JUDGING, *IN_THE_DASHBOARD}
_SHARED_STORES = {"http": ON_A_FULL_STORE, "judge": WHILE_JUDGING, "pages": IN_THE_DASHBOARD}
_FIRST_WORKLOAD_ONLY = {"json", "single", "list", "get", *SCORING}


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
