"""Take a product through its trials, one fresh store at a time."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from statistics import median

from benchmarks.figures import ON_AN_EMPTY_STORE, Trial, plan
from benchmarks.measures import measure, request_bodies
from benchmarks.million import measure_million
from benchmarks.processes import MEGABYTE, is_quiet, memory
from benchmarks.products.product import Product
from benchmarks.waiting import wait_until
from benchmarks.workloads.sources import Source
from benchmarks.workloads.template import Template
from benchmarks.workloads.workload import build
from tracegrade.store.bulk import grouped


@dataclass(frozen=True)
class Result:
    """It has a value, or says why the product has none, or says what failed."""

    product: str
    figure: str
    workload: str = ""
    value: float | None = None
    lacking: str | None = None
    failure: str | None = None
    sent: dict[str, int] | None = None
    rounds: tuple[float, ...] = ()  # if the value is their median


def with_medians(results: Iterable[Result]) -> Iterator[Result]:
    """One result for each figure that was taken several times. One failure fails it."""
    for first, *others in grouped(results, attrgetter("product", "figure", "workload")).values():
        if others and (values := tuple(each.value for each in (first, *others) if each.value is not None)):
            failed = next((each for each in (first, *others) if each.failure), None)
            yield failed or replace(first, value=median(values), rounds=values)
        else:
            yield first


@dataclass
class Runner:
    product: type[Product]
    sources: Mapping[str, Sequence[Source]]
    scale: float
    seed: int
    _empty_store: dict[str, list[float]] = field(default_factory=lambda: {figure: [] for figure in ON_AN_EMPTY_STORE})

    def __post_init__(self) -> None:
        self.product.log().write_text("")

    def run(self, figures: Collection[str]) -> Iterator[Result]:
        name, lacks = self.product.name, self.product.lacks
        for trial in plan(figures, list(self.sources)):
            yield from (Result(name, f, trial.workload, lacking=lacks[f]) for f in trial.figures if f in lacks)
            if possible := tuple(figure for figure in trial.figures if figure not in lacks):
                yield from self._trial(replace(trial, figures=possible))
        if wanted := sorted(ON_AN_EMPTY_STORE.intersection(figures)):
            yield from self._over_all_starts(wanted)

    def _trial(self, trial: Trial) -> list[Result]:
        sizes = self.product.spans
        spans = max(1, round((sizes.get(trial.transport) or sizes.get(trial.workload) or sizes["large"]) * self.scale))
        sources, sent = self.sources[trial.workload], None
        if trial.transport == "million":
            take = partial(measure_million, sources=sources, spans=spans)
        else:
            workload = build([Template(source) for source in sources], spans, self.seed, time.time_ns())
            bodies = request_bodies(workload, trial.transport, self.product.grpc_request_bytes)
            take = partial(measure, trial=trial, workload=workload, bodies=bodies)
            sent = {"spans": workload.spans, "traces": len(workload.trace_ids), "protobuf_bytes": workload.size}
            sent = sent | {"requests": len(bodies)} if bodies else None
        values: dict[str, float] = {}
        failure = None
        try:
            with self.product.running() as product:
                self._greet(product, f"{spans:,} {trial.workload} spans, {trial.transport}")
                for figure, value in take(product):
                    values[figure] = value
                    if figure in trial.figures:
                        print(f"  {figure}: {value:,.1f}", file=sys.stderr)
        except Exception as error:  # the other trials are still worth having
            failure = self._failed(error)
        results = (Result(self.product.name, figure, trial.workload, sent=sent) for figure in trial.figures)
        return [
            replace(r, value=values[r.figure]) if r.figure in values else replace(r, failure=failure) for r in results
        ]

    def _over_all_starts(self, figures: list[str]) -> list[Result]:
        try:
            if not self._empty_store["idle"]:
                with self.product.running() as product:
                    self._greet(product, "no spans")
        except Exception as error:
            failure = self._failed(error)
            return [Result(self.product.name, figure, failure=failure) for figure in figures]
        return [Result(self.product.name, figure, value=median(self._empty_store[figure])) for figure in figures]

    def _greet(self, product: Product, load: str) -> None:
        """Let it finish starting, and note what that took."""
        print(f"{product.name}: {load} (pid {product.processes[0].pid}, {product.http.base_url})", file=sys.stderr)
        wait_until(lambda: is_quiet(product.processes), "the server to go idle")
        self._empty_store["start"].append(product.start_seconds)
        self._empty_store["help"].append(product.help_seconds())
        self._empty_store["idle"].append(memory(product.processes) / MEGABYTE)

    def _failed(self, error: Exception) -> str:
        failure = f"{type(error).__name__}: {error}"
        print(f"  FAILED. {failure} See {self.product.log()}", file=sys.stderr)
        return failure
